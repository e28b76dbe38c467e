"""One round's search of the surrogate: where its agents begin, and what they propose."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from luciola.campaign.givens import Givens, calculation_name
from luciola.campaign.problem import Problem
from luciola.campaign.strategies.base import Turn
from luciola.search.algorithms import make_searcher
from luciola.search.firefly import Scouts
from luciola.search.isomers import end_points
from luciola.search.population import Population, assessed
from luciola.search.searcher import Walkers
from luciola.search.selection import Labelled
from luciola.search.splitting import barely_held
from luciola.search.starts import starts_from
from luciola.store.frames import from_tables
from luciola.structures.description import fragments
from luciola.structures.frame import INITIAL, OWN, SEARCH, Array, Frame
from luciola.structures.identity import distinct

_MOST_CANDIDATES = 600  # twice the largest batch, and some


@dataclass(frozen=True)
class Proposal:
    frames: list[Frame]
    covariance: Array  # of their predicted energies
    size: tuple[int, int] | None = None  # how many to label and their steps, if not the usual


class Exploration:
    def __init__(
        self,
        problem: Problem,
        givens: Givens,
        turn: Turn,
        kappa: float,
        scouting: bool,
        rng: Generator,
    ) -> None:
        assert turn.model
        self.problem, self.givens, self.turn, self.rng = problem, givens, turn, rng
        self.space, self.model, self.ends = (
            problem.space,
            turn.model,
            end_points(turn.ledger.labels),
        )
        search, self._batch = problem.settings.search, problem.settings.selection.batch
        if not search.keeps_agents:
            search = search.model_copy(update={"agents": max(search.agents, 2 * self._batch)})
        self.searcher = make_searcher(self.space, self.model, search, kappa)
        if scouting:
            labelled = Labelled(self.space, turn.ledger.calls)
            self.searcher = Scouts(self.space, self.model, search, kappa, labelled=labelled)
        turn.trail = self.searcher.trail

    def first_agents(self) -> Population:
        searcher, turn, agents = self.searcher, self.turn, self.searcher.settings.agents
        others = [replace(frame, purpose=OWN) for frame in end_points(turn.neighbours)]
        seeds = [frame.positions for frame in self.givens.seeds if self.problem.owns(frame)]
        if len(seeds) > (room := max(agents // 2, 1)):  # they take turns
            seeds = [seeds[(turn.index * room + i) % len(seeds)] for i in range(room)]
        seeds += starts_from(self.space, [*self.givens.data, *others], 1 + agents // 8, self.rng)
        if isinstance(searcher, Walkers):
            # An agent that went to the target goes on from where the target left it.
            relaxed, known = {end.relaxation: end.positions for end in self.ends}, []
            for positions in turn.memory.get("agents", ()):
                name = calculation_name(
                    turn.index, self.givens.theory, self.space.numbers, positions
                )
                known.append(relaxed.get(name, positions))
                searcher.trail.link(known[-1], positions)
            return searcher.init(known or seeds, self.rng)
        survivors = [frame for frame in from_tables(turn.memory) if frame.is_candidate]
        known = [f.positions for f in (*self.ends[: 1 + agents // 8], *survivors[: agents // 3])]
        known += seeds
        return searcher.init([known[i] for i in distinct(self.space, known)], self.rng)

    def generations(self) -> Population:
        """The best distinct structures of the round's generations."""
        searcher, search = self.searcher, self.problem.settings.search
        keep = min(max(search.agents, 2 * self._batch), _MOST_CANDIDATES)
        agents = best = self.first_agents()
        for generation in range(search.generations_for(len(self.space.alone)) + 1):
            agents = searcher.step(agents, self.rng) if generation else agents
            if search.keeps_agents:
                few = searcher.best(agents, search.best_of_generation or keep)
                best = searcher.best(best + few, keep) if generation else few
            else:
                best = agents
        if isinstance(searcher, Walkers):
            self.turn.kept["agents"] = agents.positions
        best = searcher.polish(best, 8 + 2 * self._batch)
        if not search.keeps_agents and (held := barely_held(searcher, self.turn.ledger.labels)):
            best += assessed(self.space, self.model, np.array(held))
        return best

    def is_known_to_split(self) -> bool:
        """Whether the lowest label is one that the model chose, and is in pieces."""
        return any(
            end.purpose != INITIAL and len(fragments(self.space, end.positions)) > 1
            for end in self.ends[:1]
        )

    def proposal(self, found: Population, purpose: str = SEARCH) -> Proposal:
        rows = zip(found.positions, found.energies, found.uncertainties, strict=True)
        frames = [
            self.problem.frame(positions, purpose, predicted=energy, uncertainty=sigma)
            for positions, energy, sigma in rows
        ]
        return Proposal(frames, found.covariance)
