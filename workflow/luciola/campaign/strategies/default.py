"""The default strategy: label the surrogate's most promising minima, then verify the best.

The others derive from it, and replace the stages in which they differ.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from luciola.campaign import budget, stopping
from luciola.campaign.agenda import Agenda, doubts_of
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.requests import Request, kind_of_request
from luciola.campaign.strategies.base import Need, Strategy, Turn
from luciola.campaign.strategies.exploring import Exploration, Proposal
from luciola.search.selection import Labelled, select_batch
from luciola.settings import Settings
from luciola.store.frames import to_tables
from luciola.structures.frame import CHECK, INITIAL, SEARCH, SEED, Frame
from luciola.structures.generation import initial_structures

_STALLED = 10  # calls without a gain


class Default(Strategy):
    learns = True  # whether the model is fitted to the labels

    @classmethod
    def applies(cls, settings: Settings) -> bool:
        return True

    @cached_property
    def needs_first_labels(self) -> bool:  # type: ignore[override]
        return bool(self.settings.selection.initial or not self.settings.data)

    def first_structures(self) -> list[Frame]:
        size = self.settings.selection.batch
        wanted = self.settings.selection.initial or max(2, min(size, 4), size // 4)
        count = min(wanted, budget.search_calls_left(self.settings, 0))
        return self.random_structures(count, self.problem.rng(0, "seed"))

    def opening(self, random: bool) -> list[Request]:
        return self.requests(self.opening_frames(random)[: self.settings.budget.target_calls], 0)

    def opening_frames(self, random: bool) -> list[Frame]:
        room = max(budget.search_calls_left(self.settings, 0) // 4, 1)
        seeds = [
            self.problem.frame(f.positions, SEED) for f in self.givens.seeds if self.problem.owns(f)
        ]
        return (self.first_structures() if random else []) + seeds[:room]

    def outlook(self, last: Decision, ledger: Ledger) -> Decision:
        return stopping.outlook(self.settings, last, ledger)

    def need(self, index: int, last: Decision, ledger: Ledger) -> Need:
        return Need.SEARCH if self.outlook(last, ledger).action == "search" else Need.VERIFICATION

    def decide(self, turn: Turn) -> Decision:
        decision = self.outlook(turn.last, turn.ledger)
        if decision.interlude:  # unfinished verifications come before a reopened search
            if (verified := self.verify(turn, decision)).action == "verify":
                return verified
            decision = replace(decision, interlude=False, since=len(turn.ledger))
        if decision.action == "search":
            decision = self.search(turn, decision)
        return self.verify(turn, decision) if decision.action == "verify" else decision

    def search(self, turn: Turn, decision: Decision) -> Decision:
        """The next batch, with checks of the labels in doubt; or the end of the search."""
        ledger, rng = turn.ledger, self.problem.rng(turn.index, "search")
        kappa = self.settings.selection.exploration * (2 if self.is_scouting(turn) else 1)
        if self.is_lost(turn):
            proposal: Proposal | None = self.unjudged(rng)
        else:
            walk = Exploration(self.problem, self.givens, turn, kappa, self.is_scouting(turn), rng)
            proposal = self.explore(walk)
        if not proposal:
            return stopping.search_ended(decision, "patience", ledger)
        left, checks = budget.search_calls_left(self.settings, len(ledger), decision.since), []
        if turn.model:
            suspects = doubts_of(self.problem, ledger, turn.model).suspects[: max(left // 3, 0)]
            checks = [self.problem.frame(label.positions, CHECK) for label in suspects]
        count, steps = proposal.size or self.size(left - 2 * len(checks))
        known = Labelled(self.space, ledger.calls, self.learns)
        rng = self.problem.rng(turn.index + 1, "select")
        frames = select_batch(
            self.space, proposal.frames, proposal.covariance, known, count, kappa, rng
        )
        if not frames:
            return stopping.search_ended(decision, "exhausted" if count > 0 else "budget", ledger)
        turn.kept |= to_tables(proposal.frames)
        frames = [*(self._with_true_prediction(turn, frame) for frame in frames), *checks]
        return replace(decision, requests=self.requests(frames, len(ledger), steps))

    def explore(self, walk: Exploration) -> Proposal | None:
        """The candidates, or None if the agents have run out of patience."""
        best = walk.generations()
        if not len(best) and self.learns and not walk.is_known_to_split():
            return self.unjudged(walk.rng)  # everything fell apart on a model that knows too little
        return walk.proposal(best)

    def verify(self, turn: Turn, decision: Decision) -> Decision:
        """The next verifications or checks; or a stop, if none is left or the last made no call."""
        last, requests, others = turn.last, [], None
        if turn.model:
            agenda = Agenda(self.problem, turn.ledger, turn.model)
            requests, others = agenda.requests(decision.since, decision.interlude), agenda.others()
        idle = last.action == "verify" and last.requests and turn.ledger.last_round < turn.index
        if requests and not idle:
            return replace(decision, action="verify", requests=requests, others=others)
        reason = decision.reason or "budget"
        return replace(decision, action="stop", reason=reason, interlude=False, others=others)

    def size(self, left: int) -> tuple[int, int]:
        """How many structures the next round labels, and the steps for each."""
        steps = max(min(self.settings.selection.relax_steps, left), 1)
        return min(self.settings.selection.batch, left // steps), steps

    def requests(self, frames: Sequence[Frame], used: int, steps: int = 1) -> list[Request]:
        calls = budget.search_allotment(self.settings, used, len(frames), steps)
        spin = self.settings.system.spin
        return [kind_of_request(frame)(frame, calls, steps, spin) for frame in frames]

    def is_scouting(self, turn: Turn) -> bool:
        """Once the default firefly has stalled, every other round looks for other families."""
        stalled = turn.ledger.calls_without_gain() >= _STALLED and turn.index % 2 == 0
        return stalled and self.learns and not self.settings.search.keeps_agents

    def is_lost(self, turn: Turn) -> bool:
        """Whether there is no model, or one of so few labels that the target refuses its picks."""
        refused = [call.purpose == SEARCH and bool(call.error) for call in turn.ledger.calls]
        misled = refused[-2:] == [True, True] and sum(refused) >= len(turn.ledger.labels)
        return not turn.model or (misled and self.learns and not self.givens.data)

    def random_structures(self, count: int, rng: Generator, **fields: float) -> list[Frame]:
        batch = initial_structures(self.space, count, rng)
        return [self.problem.frame(positions, INITIAL, **fields) for positions in batch]

    def unjudged(self, rng: Generator) -> Proposal:
        """Random structures again, to have labels to learn from."""
        frames = self.random_structures(self.settings.selection.batch, rng, predicted=0.0)
        return Proposal(frames, np.eye(len(frames)))

    def _with_true_prediction(self, turn: Turn, frame: Frame) -> Frame:
        """None for a random structure, or if the model has another method's zero of energy."""
        informed = turn.ledger.labels or turn.neighbours or self.givens.labels or not self.learns
        if informed and frame.purpose != INITIAL:
            return frame
        return replace(frame, predicted=np.nan, uncertainty=np.nan)
