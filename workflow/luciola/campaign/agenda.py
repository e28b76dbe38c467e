"""What is left to do for a trusted answer: the next verifications and checks, and what to list."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from luciola.campaign import budget
from luciola.campaign.doubts import MOST_CHECKS, Doubts
from luciola.campaign.ledger import Ledger
from luciola.campaign.problem import Problem
from luciola.campaign.requests import Check, Request, Verification
from luciola.search.basins import Basin, basins
from luciola.search.isomers import TIE, end_points, is_continued, job_ends, minima, split
from luciola.search.population import hessian
from luciola.structures.description import fragments
from luciola.structures.frame import CHECK, JOINS, PROBE, SPLITS, STUCK, VERIFY, Frame
from luciola.structures.identity import SAME_ISOMER, Catalogue
from luciola.surrogates.models import Model

_NEARLY_RELAXED = 1.0  # eV/Å; random structures have more, and a new family's first label less
_ROUGHLY_SAME = 1.5 * SAME_ISOMER  # two such labels are further from their minimum, and each other
_OTHERS = 12  # labels that are listed beside the minima
_MOST_JUDGED = 400  # labels, the lowest
# Standard deviations from which a surprise is checked, and once the target has been caught out.
_SURPRISING, _SUSPICIOUS = 5.0, 3.0


def doubts_of(problem: Problem, ledger: Ledger, model: Model) -> Doubts:
    settings, calls = problem.settings.surrogate, ledger.calls
    labels = sorted(ledger.candidates, key=lambda label: label.energy)[:_MOST_JUDGED]
    caught = any(call.votes < 0 for call in calls)
    # A model's errors have long tails. Each false alarm makes the next less likely to be heeded.
    false_alarms = sum(call.purpose == CHECK for call in calls)
    sigmas = _SUSPICIOUS if caught else _SURPRISING * 2 ** min(false_alarms, 10)
    if not (
        labels and settings.learn and (found := model.surprises(labels, settings.focus, sigmas))
    ):
        return Doubts.without_model(problem.space, calls)
    errors, outliers = found
    alone = [labels[index] for index in outliers if not labels[index].is_confirmed]
    by_name = {label.name: error for label, error in zip(labels, errors.tolist(), strict=True)}
    return Doubts(problem.space, calls, by_name, alone if caught else alone[:1])


class Agenda:
    def __init__(
        self, problem: Problem, ledger: Ledger, model: Model, seen: Ledger | None = None
    ) -> None:
        """`ledger` is the problem's, and `seen` the part that the model knows, if not all."""
        self.problem, self.ledger, self.model = problem, ledger, model
        self._space, self._settings, self._labels = (
            problem.space,
            problem.settings,
            ledger.candidates,
        )
        self._minima, self._split = minima(self._space, self._labels), split(self._labels)
        self._doubts = doubts_of(problem, seen or ledger, model)
        settled = [*self._minima, *filter(None, [self._split])]
        self._best = min((end.energy for end in settled), default=np.inf)

    @cached_property
    def _basins(self) -> list[Basin]:
        """Of the minima and the lowest other ends, lowest first."""
        others = [f for f in end_points(self._labels) if not f.converged and f.ending != JOINS]
        ends = self._minima + others[: 2 * self._room + 2 * self._settings.verification.isomers]
        found = basins(self._space, self.model, ends, self.problem.rng(0, "basins"))
        return sorted(found, key=lambda b: b.label.energy - TIE if b.label.converged else b.energy)

    @property
    def _room(self) -> int:
        return max(_OTHERS, self._settings.rerank.isomers)

    def _distinct(self) -> Iterator[Basin]:
        """The minima, and each other end that leads to none of them, nor to one before it."""
        ends = job_ends(self._labels)
        # Whatever resembles the start of a finished verification would end as that did.
        known = [
            (first.positions, end.energy)
            for end in ends.values()
            if (end.converged or end.ending in (JOINS, SPLITS)) and (first := ends.get(end.parent))
            if is_continued(first, end)
        ]
        known += [(s, b.label.energy) for b in self._basins if b.label.converged for s in b.shapes]
        shapes = Catalogue(self._space, (shape for shape, _ in known))
        energies, apart = [energy for _, energy in known], set[tuple[str, ...]]()
        for basin in self._basins:
            label, pieces = basin.label, fragments(self._space, basin.label.positions)
            like = [i for shape in basin.shapes for i in shapes.matches(shape, _ROUGHLY_SAME)]
            # It cannot lead to what lies higher than itself.
            leads_on = any(energies[index] < label.energy + 2 * TIE for index in like)
            splits_alike = pieces in apart or basin.pieces in apart
            if label.converged or not (splits_alike or (leads_on and label is not self._split)):
                yield basin
                for shape in basin.shapes:
                    shapes.add(shape)
                    energies.append(basin.energy)
            if label is self._split:
                apart.add(pieces)

    def _is_lowest(self, basin: Basin) -> bool:
        return basin is self._basins[0] or basin.label.energy < self._best - TIE < np.inf

    def _is_relaxed(self, basin: Basin) -> bool:
        return basin.is_near or basin.label.max_force < _NEARLY_RELAXED or not self.model.has_forces

    def _waiting(self, since: int, begun_only: bool) -> list[Basin]:
        """The unverified among the best distinct isomers."""
        wanted, waiting, counted = self._settings.verification.isomers, [], 0
        wasted = sum(not any(c.converged for c in job) for job in self.ledger.verifications(since))
        stuck = {call.relaxation for call in self.ledger.calls[since:] if call.ending == STUCK}
        for basin in self._distinct():
            label, lowest = basin.label, self._is_lowest(basin)
            if counted == wanted:
                break
            if label.ending == SPLITS or (label.relaxation in stuck and not lowest):
                continue
            begun = label.purpose in (VERIFY, PROBE)
            if not (begun or self._is_relaxed(basin) or (lowest and not begun_only)):
                continue
            counted += 1
            if not label.converged and wasted < budget.most_wasted(self._settings, lowest):
                waiting.append(basin)
        return waiting

    def requests(self, since: int, interlude: bool = False) -> list[Request]:
        """The next round's. None are left if all is done.

        In an `interlude` of the search, only what is begun or nearly relaxed is finished.
        """
        left = self._settings.budget.target_calls - len(self.ledger)
        waiting, suspects = self._waiting(since, interlude), self._doubts.suspects
        lowest = bool(waiting) and self._is_lowest(waiting[0])
        count = budget.verifications_now(self._settings, self.ledger, len(waiting), lowest)
        # A check is far cheaper than the verification of an isomer whose energy was wrong.
        ceiling = max((basin.label.energy for basin in waiting[:count]), default=-np.inf)
        is_urgent = any(call.energy <= ceiling for call in suspects)
        checks = suspects[: is_urgent * budget.checks_now(left, spare=True)]
        if count and not checks:
            calls = budget.verification_allotment(self._settings, len(self.ledger), count)
            return [self._verification(basin, calls) for basin in waiting[:count]]
        if not (checks or interlude):
            checks = self._doubts.unsettled([*self._lone_records(), *suspects])
            checks = checks[: budget.checks_now(left)]
        calls = budget.verification_allotment(self._settings, len(self.ledger), len(checks))
        frames = (self.problem.frame(label.positions, CHECK) for label in checks)
        return [Check(f, min(calls, MOST_CHECKS), spin=self._settings.system.spin) for f in frames]

    def _verification(self, basin: Basin, calls: int) -> Verification:
        frame = self.problem.frame(basin.start, VERIFY, parent=basin.label.relaxation)
        assumed = hessian(self._space, self.model, basin.start)
        return Verification(frame, calls, spin=self._settings.system.spin, hessian=assumed)

    def _lone_records(self) -> list[Frame]:
        """Labels that would be reported as lower than anything verified."""
        lowest = sorted(self._labels, key=lambda label: label.energy)
        if np.isinf(self._best):
            return end_points(self._labels)[:1]
        return [label for label in lowest if label.energy < self._best - 2 * TIE]

    def others(self) -> list[str]:
        """Names of the unverified labels that are worth listing."""
        return [
            basin.label.name
            for basin in self._distinct()
            if not basin.label.converged
            and (basin.label.max_force < _NEARLY_RELAXED or self._is_lowest(basin))
            and self._doubts.is_credible(basin.label)
        ][: self._room]
