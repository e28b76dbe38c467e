"""The step `search`: new structures from the surrogate, or the starts of verifications."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from luciola.campaign import policy, sweep
from luciola.campaign.agenda import Agenda, doubts_of
from luciola.campaign.doubts import checks_of
from luciola.campaign.folder import CANDIDATES, MODEL, TRAIL
from luciola.campaign.plan import REPRESENTATIVE
from luciola.campaign.sampling import next_generation
from luciola.campaign.state import Campaign
from luciola.parallel import is_root
from luciola.search.algorithms import make_searcher
from luciola.search.firefly import Scouts
from luciola.search.isomers import end_points
from luciola.search.population import Population, assessed
from luciola.search.protocol import representatives, until_frozen
from luciola.search.searcher import Searcher, Walkers
from luciola.search.selection import Labelled, select_batch
from luciola.search.splitting import barely_held
from luciola.search.starts import starts_from
from luciola.store.frames import from_tables, to_tables
from luciola.store.hdf5 import kind_of, read_arrays, write_arrays
from luciola.structures.description import fragments
from luciola.structures.frame import OWN, Array, Frame
from luciola.structures.generation import initial_structures
from luciola.structures.identity import distinct
from luciola.surrogates.models import KINDS, Model, load_model

_MOST_CANDIDATES = 600  # twice the largest batch, and some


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
    outlook, arrays = this.proposal(outlook)
    if is_root():
        if "searcher" in vars(this) and this.searcher.trail.keys:
            write_arrays(folder.path(TRAIL, index), "trail", this.searcher.trail.arrays())
        meta = {**asdict(outlook), "limits": policy.limits(settings), "others": this.others}
        write_arrays(folder.path(CANDIDATES, index), "candidates", arrays, meta)


@dataclass
class _Round:
    campaign: Campaign
    index: int
    calls: list[Frame]
    rng: Generator
    others: list[str] | None = None  # known once the verifications are looked at

    def proposal(self, outlook: policy.Outlook) -> tuple[policy.Outlook, dict[str, Array]]:
        """The candidates. They may show that the search is over, or has to wait."""
        if outlook.interlude:
            arrays = self.requests(outlook) if self.has_model else to_tables([])
            if len(arrays["frames"]):
                return replace(outlook, action="verify"), arrays
            outlook = replace(outlook, interlude=False, since=len(self.calls))
        if outlook.action == "search":
            if policy.is_sampling(self.campaign.settings, self.index + 1, len(self.calls)):
                return outlook, next_generation(
                    self.campaign, self.index, self.labels, self.earlier
                )
            found = self.unjudged() if self.is_lost() else self.explore()
            if found and (self.has_news(found) or not self.has_model):
                return outlook, found | self.checks()
            outlook = replace(outlook, action="verify", reason="exhausted" if found else "patience")
        if outlook.action == "verify" and self.has_model:
            return outlook, self.requests(outlook)
        return outlook, to_tables([]) | {"hessians": np.zeros(0)}

    def has_news(self, arrays: dict[str, Array]) -> bool:
        """Whether `select` will find something to label."""
        candidates, space = from_tables(arrays), self.campaign.space
        known = Labelled(space, self.calls, self.campaign.settings.surrogate.learn)
        rng = self.campaign.rng(self.index + 1, "select")
        return bool(select_batch(space, candidates, arrays["covariance"], known, 1, 0, rng))

    def checks(self) -> dict[str, Array]:
        """Of labels in doubt, to be made beside the next round's candidates."""
        if not self.has_model:
            return {}
        suspects = doubts_of(self.campaign, self.calls, self.model).suspects
        tables = to_tables(checks_of(self.campaign.space, suspects))
        return {f"check {name}": table for name, table in tables.items()}

    def requests(self, outlook: policy.Outlook) -> dict[str, Array]:
        agenda = Agenda(self.campaign, self.calls, self.model)
        frames, hessians = agenda.requests(outlook.since, outlook.interlude)
        self.others = agenda.others()
        return {**to_tables(frames), "hessians": hessians}

    @cached_property
    def has_model(self) -> bool:
        return kind_of(self.campaign.folder.path(MODEL, self.index)) in KINDS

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
        space, state = self.campaign.space, (self.campaign.settings, self.index, self.calls)
        kappa = policy.exploration(*state)
        if policy.is_scouting(*state):
            return Scouts(space, self.model, search, kappa, labelled=Labelled(space, self.calls))
        return make_searcher(space, self.model, search, kappa)

    def explore(self) -> dict[str, Array] | None:
        """The candidates and the agents; None if the agents have run out of patience."""
        settings, searcher = self.campaign.settings, self.searcher
        selection = settings.selection
        if self.index == 0 and (count := selection.representatives):
            pool, loose = max(settings.search.agents, 10 * count), 10 * settings.verification.fmax
            chosen = representatives(searcher.space, self.model, count, pool, loose, self.rng)
            if len(chosen):
                return self._proposal(chosen, REPRESENTATIVE)
        if selection.freeze:
            return self._freeze()
        search = settings.search
        keep = min(max(search.agents, 2 * selection.batch), _MOST_CANDIDATES)
        agents = best = self._first_agents()
        for generation in range(search.generations_for(len(searcher.space.alone)) + 1):
            agents = searcher.step(agents, self.rng) if generation else agents
            if search.keeps_agents:
                few = searcher.best(agents, search.best_of_generation or keep)
                best = searcher.best(best + few, keep) if generation else few
            else:
                best = agents
        best = searcher.polish(best, 8 + 2 * selection.batch)
        if not search.keeps_agents and (held := barely_held(searcher, self.labels)):
            best += assessed(searcher.space, self.model, np.array(held))
        if not len(best) and settings.surrogate.learn and not self._is_known_to_split():
            return self.unjudged()  # everything fell apart on a model that knows too little
        state = {"agents": agents.positions} if isinstance(searcher, Walkers) else {}
        return self._proposal(best) | state

    def _is_known_to_split(self) -> bool:
        """Whether the lowest label is one that the model chose, and is in pieces."""
        return any(
            end.purpose != "initial" and len(fragments(self.campaign.space, end.positions)) > 1
            for end in end_points(self.labels)[:1]
        )

    def is_lost(self) -> bool:
        """Whether there is no model, or one of so few labels that the target refuses its picks."""
        if not self.has_model:
            return True
        learning = self.campaign.settings.surrogate.learn and not self.campaign.data
        refused = [call.purpose == "search" and bool(call.error) for call in self.calls]
        return learning and refused[-2:] == [True, True] and sum(refused) >= len(self.labels)

    def unjudged(self) -> dict[str, Array]:
        """Random structures again, to have labels to learn from."""
        count = self.campaign.settings.selection.batch
        batch = initial_structures(self.campaign.space, count, self.rng)
        frames = [self.campaign.space.frame(p, purpose="initial", predicted=0.0) for p in batch]
        return {**to_tables(frames), "covariance": np.eye(len(frames))}

    def _first_agents(self) -> Population:
        searcher, ends = self.searcher, end_points(self.labels)
        space, agents = searcher.space, searcher.settings.agents
        others = [replace(f, purpose=OWN) for f in end_points(self.campaign.neighbours(self.index))]
        seeds = [frame.positions for frame in self.campaign.seeds]
        if len(seeds) > (room := max(agents // 2, 1)):  # they take turns
            seeds = [seeds[(self.index * room + i) % len(seeds)] for i in range(room)]
        seeds += starts_from(space, [*self.campaign.data, *others], 1 + agents // 8, self.rng)
        if isinstance(searcher, Walkers):
            # An agent that went to the target goes on from where the target left it.
            relaxed, known = {end.relaxation: end.positions for end in ends}, []
            for positions in self.earlier.get("agents", ()):
                name = self.campaign.calculation_name(self.index, space.numbers, positions)
                known.append(relaxed.get(name, positions))
                searcher.trail.link(known[-1], positions)
            return searcher.init(known or seeds, self.rng)
        survivors = [frame for frame in from_tables(self.earlier) if frame.is_candidate]
        known = [f.positions for f in (*ends[: 1 + agents // 8], *survivors[: agents // 3])]
        known += seeds
        return searcher.init([known[i] for i in distinct(space, known)], self.rng)

    def _freeze(self) -> dict[str, Array] | None:
        settings, searcher = self.campaign.settings, self.searcher
        ends, record = end_points(self.labels), math.inf
        lowest = min((end.energy for end in ends), default=math.inf)
        best, stale = self.earlier.get("patience", (math.inf, 0))
        best, stale = (lowest, 0) if lowest < best - policy.GAIN else (best, int(stale))
        if ends:
            known = assessed(searcher.space, self.model, np.array([e.positions for e in ends[:20]]))
            record = known.lower_confidence_bound(searcher.exploration).min()
        left = settings.budget.patience_generations - stale
        agents, frozen, generations = until_frozen(
            searcher,
            self._first_agents(),
            record,
            Labelled(searcher.space, self.calls, settings.surrogate.learn).leaves_open,
            (settings.selection.batch, settings.selection.longest_wait, left),
            self.rng,
        )
        if ends and not frozen:
            return None
        state = {"agents": agents.positions, "patience": np.array([best, stale + generations])}
        return self._proposal(agents[frozen]) | state

    def _proposal(self, population: Population, purpose: str = "search") -> dict[str, Array]:
        frames = [
            self.campaign.space.frame(
                positions, purpose=purpose, predicted=energy, uncertainty=sigma
            )
            for positions, energy, sigma in zip(
                population.positions, population.energies, population.uncertainties, strict=True
            )
        ]
        return {**to_tables(frames), "covariance": population.covariance}
