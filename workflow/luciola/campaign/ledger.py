"""Every call so far, and the verdict on each: the one source of counts and best energies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Self

from luciola.search.isomers import accepted
from luciola.settings.model import Verification
from luciola.store.theory import of_one_theory
from luciola.structures.frame import PROBE, RERANK, SAMPLED, SEARCH, VERIFY, Frame
from luciola.targets.plausibility import judge

GAIN = 0.01  # eV by which a label must beat the best to count as progress


@dataclass(frozen=True, eq=False)
class Ledger:
    """Its length is the number of calls that count against the budget, failed ones included."""

    stored: Sequence[Frame]  # of the campaign's own target, in order
    stored_seconds: Sequence[Frame] = ()  # of second targets, which no budget or model sees
    asked: Verification = Verification()  # noqa: RUF009 (it is frozen)

    @classmethod
    def of(cls, calls: Sequence[Frame], asked: Verification) -> Self:
        own = of_one_theory([call for call in calls if call.purpose != RERANK])
        return cls(own, [call for call in calls if call.purpose == RERANK], asked)

    def only(self, wanted: Callable[[Frame], bool]) -> Self:
        stored, seconds = ([*filter(wanted, part)] for part in (self.stored, self.stored_seconds))
        return replace(self, stored=stored, stored_seconds=seconds)

    def __len__(self) -> int:
        return len(self.stored)

    @cached_property
    def calls(self) -> list[Frame]:
        """With their votes, and an error on each that failed or cannot be right."""
        return judge(self.stored)

    @cached_property
    def second_calls(self) -> list[Frame]:
        return judge(self.stored_seconds)

    @cached_property
    def labels(self) -> list[Frame]:
        """The calls with a result. One is converged only by the thresholds that are asked now."""
        return accepted(self.calls, self.asked)

    @cached_property
    def candidates(self) -> list[Frame]:
        """The labels that could be the answer."""
        return [label for label in self.labels if label.is_candidate]

    @property
    def lowest(self) -> float:
        return min((label.energy for label in self.candidates), default=math.inf)

    @property
    def last_round(self) -> int:
        """In which a call was made, or -1."""
        return self.stored[-1].round if self.stored else -1

    def rounds_searched(self, since: int) -> int:
        """Here and below, `since` is a number of calls to leave out from the start."""
        return len({call.round for call in self.stored[since:] if call.purpose == SEARCH})

    def verifications(self, since: int = 0) -> list[list[Frame]]:
        """The calls of each."""
        calls = (call for call in self.calls[since:] if call.purpose in (VERIFY, PROBE))
        return [[*job] for _, job in groupby(calls, lambda call: call.relaxation)]

    def calls_without_gain(self, since: int = 0) -> int:
        best, last_gain = math.inf, since
        for count, call in enumerate(self.calls, 1):
            gains = call.is_candidate and not call.error and call.energy < best - GAIN
            best = call.energy if gains else best
            if gains or call.purpose in SAMPLED:
                last_gain = max(count, since)
        return len(self) - last_gain

    def keeps_failing(self, most: int, since: int) -> bool:
        # A job that has labels too shows that the target works.
        working = {label.relaxation for label in self.labels}
        streak = sum(call.relaxation not in working for call in self.calls[since:][-most:]) == most
        # So does a large round, whatever became of its last few structures.
        return streak and all(label.round < self.last_round for label in self.labels)
