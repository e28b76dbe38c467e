"""Work for the target. Each kind knows how a label job carries it out.

A job that runs again must take the same steps, so they follow from the request, its plan and the
earlier rounds alone. Most jobs make one call, so what the others need is imported late.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from luciola.campaign.doubts import BESIDE
from luciola.campaign.ledger import Ledger
from luciola.errors import LuciolaError
from luciola.structures.frame import CHECK, REFERENCES, RERANK, SLAB, VERIFY, Array, Frame
from luciola.structures.spaces import space_of
from luciola.structures.spaces.base import Space
from luciola.targets.base import Target

if TYPE_CHECKING:
    from luciola.campaign.journal import Journal
    from luciola.campaign.state import Campaign


@dataclass(frozen=True)
class Assignment:
    """Who computes a request, and where its atoms may be."""

    frame: Frame  # with an error if it cannot be computed
    space: Space
    target: Target


@dataclass(frozen=True)
class Job:
    """What a request is carried out with."""

    space: Space
    journal: Journal
    earlier: Callable[[], Ledger]  # the calls of earlier rounds on the same atoms
    fmax: float
    rng: np.random.Generator


@dataclass(frozen=True, eq=False)
class Request:
    """A single point, or with more `steps` a short relaxation. The other kinds derive from it."""

    frame: Frame  # its `purpose` is stored with the calls, and tells the kind
    calls: int = 1  # that are reserved for it
    steps: int = 1
    spin: int | None = None
    hessian: Array | None = None  # that is assumed at the start

    is_charged: ClassVar[bool] = True  # to the budget

    def assignment(self, campaign: Campaign) -> Assignment | None:
        """None if it is no longer asked for."""
        # An earlier run may have planned it, under a factory's earlier code.
        frame = replace(self.frame, theory=campaign.theory)
        target = campaign.target.in_state(round(frame.charge), self.spin)
        return Assignment(
            frame, campaign.space.with_placed(campaign.space.placed_in(frame)), target
        )

    def carry_out(self, job: Job) -> Frame | None:
        """Make the calls. Returns the one at which a verification ends, with its verdict."""
        start, purpose = self.frame.positions, self.frame.purpose
        if self.steps == 1 or job.journal.target.relaxes:
            job.journal.evaluate(start, purpose, self.steps)
            return None
        from luciola.search.descent import Descent
        from luciola.search.vibrations import spring_hessian

        descent = Descent(
            job.space, job.journal.evaluate, spring_hessian(job.space, start), job.rng
        )
        descent.relax(start, purpose, self.steps, job.fmax)
        return None


class Verification(Request):
    """Relaxes an isomer, and makes sure that it is a minimum."""

    def carry_out(self, job: Job) -> Frame | None:
        from luciola.search.descent import Descent
        from luciola.search.verification import Verifier

        assert self.hessian is not None
        descent, earlier = (
            Descent(job.space, job.journal.evaluate, self.hessian, job.rng),
            job.earlier(),
        )
        return Verifier(descent, earlier.asked, earlier.labels).run(self.frame.positions)


class Check(Request):
    """Calls right beside a label, until its energy is borne out or refuted."""

    def carry_out(self, job: Job) -> None:
        earlier, spot = job.earlier().stored, self.frame.positions
        index = int(np.argmin([np.abs(call.positions - spot).max() for call in earlier]))
        while True:
            job.journal.evaluate(job.space.shaken(spot, BESIDE, job.rng), CHECK)
            verdicts = Ledger([*earlier, *job.journal.calls]).calls
            # A target that has been caught out may make the same error twice.
            needed = 2 + any(call.votes < 0 for call in verdicts)
            if not 0 <= verdicts[index].votes < needed:
                return


class Reference(Request):
    """An atom, a molecule, a crystal or the clean slab, which energies are measured from."""

    def assignment(self, campaign: Campaign) -> Assignment:
        frame = replace(self.frame, theory=campaign.theory)
        space = campaign.space.with_placed([]) if frame.purpose == SLAB else space_of(frame.numbers)
        return Assignment(frame, space, campaign.target.for_reference(frame))

    def carry_out(self, job: Job) -> Frame | None:
        return Request.carry_out(replace(self, steps=1) if len(job.space) == 1 else self, job)


class Reranking(Request):
    """An isomer under a second target."""

    is_charged = False

    def assignment(self, campaign: Campaign) -> Assignment | None:
        frame = self.frame
        if not (second := campaign.second_target(frame.theory)):
            return None
        if second.changes_since(frame.theory):
            raise LuciolaError("the physics of a target of `rerank` has changed under the campaign")
        space = second.space.with_placed(second.space.placed_in(frame))
        if not space.is_intact(frame.positions, loosely=True):
            frame = replace(frame, error="it is too long for this target's box; set options.box")
        return Assignment(frame, space, second.target)


_KINDS: dict[str, type[Request]] = {VERIFY: Verification, CHECK: Check, RERANK: Reranking}
_KINDS |= dict.fromkeys(REFERENCES, Reference)


def kind_of_request(frame: Frame) -> type[Request]:
    return _KINDS.get(frame.purpose, Request)
