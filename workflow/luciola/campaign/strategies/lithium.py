"""The lithium protocol: particle swarms on the target itself, and a model of binding energies."""

from dataclasses import asdict, replace

import numpy as np

from luciola.campaign import stopping
from luciola.campaign.budget import search_calls_left
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.references import isolated_atom
from luciola.campaign.requests import Request
from luciola.campaign.strategies.base import Need, Turn
from luciola.campaign.strategies.default import Default
from luciola.errors import LuciolaError
from luciola.search.swarm import Swarm, lattice_starts
from luciola.settings import Settings
from luciola.settings.formulas import numbers_of
from luciola.structures.frame import SWARM, TRAINING, Array, Frame
from luciola.structures.spaces.base import Space


class BindingEnergies(Default):
    """The topology model learns energies relative to isolated atoms, so round 0 computes those."""

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.surrogate.model == "topology" and settings.surrogate.learn

    def opening_frames(self, random: bool) -> list[Frame]:
        missing = set(self.settings.system.numbers) - self.givens.atom_energies([]).keys()
        return [*super().opening_frames(random), *map(isolated_atom, sorted(missing))]


class SwarmStart(Default):
    """Each of the first rounds is one generation of a swarm for each of `sampling.formulas`."""

    needs_first_labels = True

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return bool(settings.sampling.generations)

    @property
    def _spaces(self) -> dict[str, Space]:
        formulas = self.settings.sampling.formulas or [self.settings.system.formula]
        return {formula: self.space.with_placed(numbers_of(formula)) for formula in formulas}

    @property
    def _most_calls(self) -> int:
        """Of one generation, isolated atoms included."""
        sampling, elements = self.settings.sampling, len(set(self.settings.system.numbers))
        return (len(self._spaces) * sampling.particles + elements) * sampling.relax_steps

    def _is_generation(self, index: int, used: int) -> bool:
        """One must fit the budget whole."""
        affordable = self._most_calls < search_calls_left(self.settings, used)
        return index < self.settings.sampling.generations and affordable

    def check(self) -> None:
        if not self._is_generation(0, 0):
            raise LuciolaError(
                f"one generation of sampling takes up to {self._most_calls} calls; "
                "raise budget.target_calls"
            )
        super().check()

    def first_structures(self) -> list[Frame]:
        frames, rng = [], self.problem.rng(0, "seed")
        for formula, space in self._spaces.items():
            starts = lattice_starts(space, self.settings.sampling.particles, rng)
            frames += self._particles(formula, space, starts, rng)
        return frames

    def opening_frames(self, random: bool) -> list[Frame]:
        return self.first_structures() if random else []

    def opening(self, random: bool) -> list[Request]:
        return self.requests(self.opening_frames(random), 0, self.settings.sampling.relax_steps)

    def outlook(self, last: Decision, ledger: Ledger) -> Decision:
        starting = bool(ledger) and self._is_generation(ledger.last_round + 1, len(ledger))
        return stopping.outlook(self.settings, last, ledger, starting)

    def need(self, index: int, last: Decision, ledger: Ledger) -> Need:
        need, goes_on = (
            super().need(index, last, ledger),
            self._is_generation(index + 1, len(ledger)),
        )
        return Need.NOTHING if need == Need.SEARCH and goes_on else need

    def search(self, turn: Turn, decision: Decision) -> Decision:
        if not self._is_generation(turn.index + 1, len(turn.ledger)):
            return super().search(turn, decision)
        frames, rng = [], self.problem.rng(turn.index, "search")
        for formula, space in self._spaces.items():
            swarm = self._advanced(turn, formula, space, rng)
            frames += self._particles(formula, space, swarm.positions, rng)
            turn.kept |= {f"{formula} {name}": value for name, value in asdict(swarm).items()}
        requests = self.requests(frames, len(turn.ledger), self.settings.sampling.relax_steps)
        return replace(decision, requests=requests)

    def _advanced(self, turn: Turn, formula: str, space: Space, rng: np.random.Generator) -> Swarm:
        sampling, planned = self.settings.sampling, (each.frame for each in turn.last.requests)
        asked = [frame for frame in planned if np.array_equal(frame.numbers, space.numbers)]
        if len(asked) != sampling.particles:  # the settings have changed
            return Swarm.at(lattice_starts(space, sampling.particles, rng), rng)
        if f"{formula} positions" in turn.memory:
            swarm = Swarm(
                *(turn.memory[f"{formula} {name}"] for name in Swarm.__dataclass_fields__)
            )
        else:
            swarm = Swarm.at(np.array([frame.positions for frame in asked]), rng)
        ends = {f.relaxation: f for f in sorted(turn.ledger.labels, key=lambda f: -f.energy)}
        reached = [ends.get(frame.relaxation, frame) for frame in asked]
        energies = np.nan_to_num([frame.energy for frame in reached], nan=np.inf)
        swarm = swarm.told(np.array([frame.positions for frame in reached]), energies)
        progress = (turn.index + 1) / sampling.generations
        return swarm.advanced(space, self.settings.search, progress, np.isinf(energies), rng)

    def _particles(
        self, formula: str, space: Space, batch: Array, rng: np.random.Generator
    ) -> list[Frame]:
        """Each that is not fit for the target gets a fresh start, as far as one can be found."""
        for _ in range(20):
            if not (unfit := np.array([not space.is_intact(each) for each in batch])).any():
                break
            batch[unfit] = lattice_starts(space, int(unfit.sum()), rng)
        system = self.settings.system
        purpose = SWARM if formula == system.formula else TRAINING
        return [space.frame(each, purpose=purpose, charge=system.charge) for each in batch]
