"""The step `search`: new structures from the surrogate, or the starts of verifications."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from luciola.campaign import policy, sweep
from luciola.campaign.folder import CANDIDATES, MODEL, TRAIL
from luciola.campaign.plan import REPRESENTATIVE
from luciola.campaign.sampling import next_generation
from luciola.campaign.state import Campaign
from luciola.parallel import is_root
from luciola.search.algorithms import make_searcher
from luciola.search.firefly import Scouts
from luciola.search.isomers import end_points, still_to_verify
from luciola.search.population import TIGHT, Population, assessed, hessian, relax_population
from luciola.search.protocol import representatives, until_frozen
from luciola.search.searcher import Searcher, Walkers
from luciola.search.selection import Labelled
from luciola.search.starts import starts_from
from luciola.store.frames import from_tables, to_tables
from luciola.store.hdf5 import kind_of, read_arrays, write_arrays
from luciola.structures.frame import OWN, Array, Frame
from luciola.structures.generation import initial_structures
from luciola.structures.identity import distinct
from luciola.surrogates.models import KINDS, Model, load_model

_MOST_CANDIDATES = 600  # twice the largest batch, and some
_TO_THE_BOTTOM = 0.001, 250  # eV/Å and steps: a weak saddle point is left only slowly


def search(campaign: Campaign, index: int) -> None:
    if not campaign.settings.system.is_sweep:
        _search(campaign, index)
        return
    # Listed before any rank begins. A job that runs again skips the formulas that are done.
    waiting = [
        member
        for member in sweep.members(campaign)
        if not (member.rests(index) or member.folder.path(CANDIDATES, index).exists())
    ]
    for member in waiting:
        _search(member, index)
    if is_root():
        write_arrays(campaign.folder.path(CANDIDATES, index), "candidates", to_tables([]))


def _search(campaign: Campaign, index: int) -> None:
    folder, settings = campaign.folder, campaign.settings
    calls = campaign.calls(index)
    outlook = policy.outlook(settings, campaign.plan(index), calls)
    this = _Round(campaign, index, calls, campaign.rng(index, "search"))
    arrays: dict[str, Array] | None = to_tables([])
    if outlook.action == "search" and policy.is_sampling(settings, index + 1, len(calls)):
        arrays = next_generation(campaign, index, this.labels, this.earlier)
    elif outlook.action == "search" and this.is_lost():
        arrays = this.unjudged()
    elif outlook.action == "search":
        arrays = this.explore()
    if arrays is None:
        outlook = policy.Outlook("verify", "patience", outlook.since)
    if arrays is None or outlook.action == "verify":
        arrays = this.verification_starts()
    if is_root():
        if "searcher" in vars(this) and this.searcher.trail.keys:
            write_arrays(folder.path(TRAIL, index), "trail", this.searcher.trail.arrays())
        meta = {**asdict(outlook), "limits": policy.limits(settings)}
        write_arrays(folder.path(CANDIDATES, index), "candidates", arrays, meta)


@dataclass
class _Round:
    campaign: Campaign
    index: int
    calls: list[Frame]
    rng: Generator

    @cached_property
    def model(self) -> Model:
        path = self.campaign.folder.path(MODEL, self.index)
        return load_model(path, self.campaign.settings.surrogate.device)

    @cached_property
    def labels(self) -> list[Frame]:
        return self.campaign.labels(self.calls)

    @cached_property
    def earlier(self) -> dict[str, Array]:
        """What the round before proposed, and the state that it left."""
        path = self.campaign.folder.path(CANDIDATES, self.index - 1)
        return read_arrays(path, "candidates")[0] if path.exists() else to_tables([])

    @cached_property
    def searcher(self) -> Searcher:
        search, selection = self.campaign.settings.search, self.campaign.settings.selection
        if not search.keeps_agents:
            search = search.model_copy(update={"agents": max(search.agents, 2 * selection.batch)})
        cluster, state = self.campaign.cluster, (self.campaign.settings, self.index, self.calls)
        kappa = policy.exploration(*state)
        if policy.is_scouting(*state):
            return Scouts(
                cluster, self.model, search, kappa, labelled=Labelled(cluster, self.calls)
            )
        return make_searcher(cluster, self.model, search, kappa)

    def explore(self) -> dict[str, Array] | None:
        """The candidates and the agents; None if the agents have run out of patience."""
        settings, searcher = self.campaign.settings, self.searcher
        selection = settings.selection
        if self.index == 0 and (count := selection.representatives):
            pool, loose = max(settings.search.agents, 10 * count), 10 * settings.verification.fmax
            chosen = representatives(searcher.cluster, self.model, count, pool, loose, self.rng)
            if len(chosen):
                return self._proposal(chosen, REPRESENTATIVE)
        if selection.freeze:
            return self._freeze()
        search = settings.search
        keep = min(max(search.agents, 2 * selection.batch), _MOST_CANDIDATES)
        agents = best = self._first_agents()
        for generation in range(search.generations_for(len(searcher.cluster.alone)) + 1):
            agents = searcher.step(agents, self.rng) if generation else agents
            if search.keeps_agents:
                few = searcher.best(agents, search.best_of_generation or keep)
                best = searcher.best(best + few, keep) if generation else few
            else:
                best = agents
        if not len(best) and settings.surrogate.learn:  # everything fell apart on this model
            return self.unjudged()
        state = {"agents": agents.positions} if isinstance(searcher, Walkers) else {}
        return self._proposal(searcher.polish(best, 8 + 2 * selection.batch)) | state

    def is_lost(self) -> bool:
        """Whether there is no model, or one of so few labels that the target refuses its picks."""
        if kind_of(self.campaign.folder.path(MODEL, self.index)) not in KINDS:
            return True
        learning = self.campaign.settings.surrogate.learn and not self.campaign.data
        refused = [call.purpose == "search" and bool(call.error) for call in self.calls]
        return learning and refused[-2:] == [True, True] and sum(refused) >= len(self.labels)

    def unjudged(self) -> dict[str, Array]:
        """Random structures again, to have labels to learn from."""
        count = self.campaign.settings.selection.batch
        batch = initial_structures(self.campaign.cluster, count, self.rng)
        frames = [self.campaign.cluster.frame(p, purpose="initial", predicted=0.0) for p in batch]
        return {**to_tables(frames), "covariance": np.eye(len(frames))}

    def _first_agents(self) -> Population:
        searcher, ends = self.searcher, end_points(self.labels)
        cluster, agents = searcher.cluster, searcher.settings.agents
        others = [replace(f, purpose=OWN) for f in end_points(self.campaign.neighbours(self.index))]
        seeds = [frame.positions for frame in self.campaign.seeds]
        if len(seeds) > (room := max(agents // 2, 1)):  # they take turns
            seeds = [seeds[(self.index * room + i) % len(seeds)] for i in range(room)]
        seeds += starts_from(cluster, [*self.campaign.data, *others], 1 + agents // 8, self.rng)
        if isinstance(searcher, Walkers):
            # An agent that went to the target goes on from where the target left it.
            relaxed, known = {end.relaxation: end.positions for end in ends}, []
            for positions in self.earlier.get("agents", ()):
                name = self.campaign.calculation_name(self.index, cluster.numbers, positions)
                known.append(relaxed.get(name, positions))
                searcher.trail.link(known[-1], positions)
            return searcher.init(known or seeds, self.rng)
        survivors = [frame for frame in from_tables(self.earlier) if frame.is_candidate]
        known = [f.positions for f in (*ends[: 1 + agents // 8], *survivors[: agents // 3])]
        known += seeds
        return searcher.init([known[i] for i in distinct(cluster, known)], self.rng)

    def _freeze(self) -> dict[str, Array] | None:
        settings, searcher = self.campaign.settings, self.searcher
        ends, record = end_points(self.labels), math.inf
        lowest = min((end.energy for end in ends), default=math.inf)
        best, stale = self.earlier.get("patience", (math.inf, 0))
        best, stale = (lowest, 0) if lowest < best - policy.GAIN else (best, int(stale))
        if ends:
            known = assessed(
                searcher.cluster, self.model, np.array([e.positions for e in ends[:20]])
            )
            record = known.lower_confidence_bound(searcher.exploration).min()
        left = settings.budget.patience_generations - stale
        agents, frozen, generations = until_frozen(
            searcher,
            self._first_agents(),
            record,
            Labelled(searcher.cluster, self.calls, settings.surrogate.learn).leaves_open,
            (settings.selection.batch, settings.selection.longest_wait, left),
            self.rng,
        )
        if ends and not frozen:
            return None
        state = {"agents": agents.positions, "patience": np.array([best, stale + generations])}
        return self._proposal(agents[frozen]) | state

    def _proposal(self, population: Population, purpose: str = "search") -> dict[str, Array]:
        frames = [
            self.campaign.cluster.frame(
                positions, purpose=purpose, predicted=energy, uncertainty=sigma
            )
            for positions, energy, sigma in zip(
                population.positions, population.energies, population.uncertainties, strict=True
            )
        ]
        return {**to_tables(frames), "covariance": population.covariance}

    def verification_starts(self) -> dict[str, Array]:
        cluster, count = self.campaign.cluster, self.campaign.settings.verification.isomers
        if not count:
            return {**to_tables([]), "hessians": np.zeros(0)}
        ends = end_points(self.labels)[: 12 + 4 * count]
        labelled = np.array([end.positions for end in ends])
        shaken = cluster.shaken(labelled, 0.003, self.rng)
        relaxed = relax_population(cluster, self.model, shaken, TIGHT).positions
        # Far from its label the surrogate may have slid into another basin, or fallen apart.
        near = np.linalg.norm(relaxed - labelled, axis=2).max(1) < 0.15 * cluster.bond
        near &= [cluster.is_intact(positions) for positions in relaxed]
        starts = np.where(near[:, None, None], relaxed, labelled)
        waiting = still_to_verify(cluster, self.labels, ends, starts, count)
        if self.model.has_forces and max(waiting, default=0):
            waiting = still_to_verify(cluster, self.labels, ends, self._basins(starts), count)
        frames = [
            cluster.frame(starts[i], purpose="verify", parent=ends[i].relaxation) for i in waiting
        ]
        hessians = [hessian(cluster, self.model, frame.positions) for frame in frames]
        return {**to_tables(frames), "hessians": np.array(hessians)}

    def _basins(self, starts: Array) -> Array:
        """Where all but the lowest fall to on the surrogate, if they are shaken hard.

        A symmetric label is often a saddle point, from which the target would take dozens of calls
        to reach a minimum that is known.
        """
        cluster, basins = self.campaign.cluster, starts.copy()
        shaken = cluster.shaken(starts[1:], 0.02, self.rng)
        fallen = relax_population(cluster, self.model, shaken, _TO_THE_BOTTOM).positions
        intact = np.flatnonzero([cluster.is_intact(positions) for positions in fallen])
        basins[1 + intact] = fallen[intact]
        return basins
