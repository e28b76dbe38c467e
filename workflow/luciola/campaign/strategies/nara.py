"""NARA's protocol: a k-means start, then rounds that end when enough agents are frozen."""

import math
from dataclasses import replace

import numpy as np

from luciola.campaign.budget import search_calls_left
from luciola.campaign.ledger import GAIN
from luciola.campaign.strategies.default import Default
from luciola.campaign.strategies.exploring import Exploration, Proposal
from luciola.search.population import assessed
from luciola.search.protocol import representatives, until_frozen
from luciola.search.selection import Labelled
from luciola.settings import Settings

_LONGEST_RELAXATION = 200  # calls


class KMeansStart(Default):
    """The first search relaxes one structure of each kind on the target, with half of the calls."""

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return bool(settings.selection.representatives)

    def explore(self, walk: Exploration) -> Proposal | None:
        settings, count = self.settings, self.settings.selection.representatives
        if walk.turn.index == 0:
            pool, loose = max(settings.search.agents, 10 * count), 10 * settings.verification.fmax
            if len(chosen := representatives(self.space, walk.model, count, pool, loose, walk.rng)):
                left = search_calls_left(settings, len(walk.turn.ledger))
                steps = max(min(left // (2 * len(chosen)), _LONGEST_RELAXATION), 1)
                size = min(len(chosen), left), steps
                return replace(walk.proposal(chosen, "representative"), size=size)
        return super().explore(walk)


class Freezing(Default):
    """Patience is counted in generations, across the rounds."""

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return settings.selection.freeze

    def explore(self, walk: Exploration) -> Proposal | None:
        selection, ends, turn, record = self.settings.selection, walk.ends, walk.turn, math.inf
        lowest = min((end.energy for end in ends), default=math.inf)
        best, stale = turn.memory.get("patience", (math.inf, 0))
        best, stale = (lowest, 0) if lowest < best - GAIN else (best, int(stale))
        if ends:
            known = assessed(self.space, walk.model, np.array([end.positions for end in ends[:20]]))
            record = known.lower_confidence_bound(walk.searcher.exploration).min()
        left = self.settings.budget.patience_generations - stale
        agents, frozen, generations = until_frozen(
            walk.searcher,
            walk.first_agents(),
            record,
            Labelled(self.space, turn.ledger.calls, self.learns).leaves_open,
            (selection.batch, selection.longest_wait, left),
            walk.rng,
        )
        if ends and not frozen:
            return None
        turn.kept |= {"agents": agents.positions, "patience": np.array([best, stale + generations])}
        return walk.proposal(agents[frozen])
