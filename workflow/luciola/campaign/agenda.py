"""What is left to do for a trusted answer: the next verifications and checks, and what to list."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from luciola.campaign import policy
from luciola.campaign.doubts import Doubts, checks_of
from luciola.campaign.state import Campaign
from luciola.search.basins import Basin, basins
from luciola.search.isomers import TIE, end_points, is_continued, job_ends, minima, split
from luciola.search.population import hessian
from luciola.store.hdf5 import kind_if_whole
from luciola.structures.description import fragments
from luciola.structures.frame import CHECK, JOINS, PROBE, SPLITS, STUCK, VERIFY, Array, Frame
from luciola.structures.identity import SAME_ISOMER, Catalogue
from luciola.surrogates.gnn.model import GNN
from luciola.surrogates.gnn.surprise import surprises
from luciola.surrogates.models import KINDS, Model, load_model

_NEARLY_RELAXED = 1.0  # eV/Å; random structures have more, and a new family's first label less
_ROUGHLY_SAME = 1.5 * SAME_ISOMER  # two such labels are further from their minimum, and each other
_OTHERS = 12  # labels that are listed beside the minima
_MOST_JUDGED = 400  # labels, the lowest
# Standard deviations from which a surprise is checked, and once the target has been caught out.
_SURPRISING, _SUSPICIOUS = 5.0, 3.0


def doubts_of(campaign: Campaign, calls: list[Frame], model: Model) -> Doubts:
    labels = sorted((c for c in calls if c.is_candidate and not c.error), key=lambda c: c.energy)
    settings, labels = campaign.settings.surrogate, labels[:_MOST_JUDGED]
    if not (labels and settings.learn and isinstance(model, GNN) and not model.head):
        return Doubts.without_model(campaign.space, calls)
    caught = any(call.votes < 0 for call in calls)
    # A model's errors have long tails. Each false alarm makes the next less likely to be heeded.
    false_alarms = sum(call.purpose == CHECK for call in calls)
    sigmas = _SUSPICIOUS if caught else _SURPRISING * 2 ** min(false_alarms, 10)
    errors, outliers = surprises(model, labels, settings.focus, sigmas)
    alone = [labels[index] for index in outliers if not labels[index].is_confirmed]
    by_name = {label.name: error for label, error in zip(labels, errors.tolist(), strict=True)}
    return Doubts(campaign.space, calls, by_name, alone if caught else alone[:1])


@dataclass
class Agenda:
    campaign: Campaign  # of one formula
    calls: list[Frame]
    model: Model
    seen: list[Frame] | None = None  # by the model, if that is not all of them

    def __post_init__(self) -> None:
        self._space, self._settings = self.campaign.space, self.campaign.settings
        self._labels = [label for label in self.campaign.labels(self.calls) if label.is_candidate]
        self._minima, self._split = minima(self._space, self._labels), split(self._labels)
        self._doubts = doubts_of(self.campaign, self.seen or self.calls, self.model)
        settled = [*self._minima, *filter(None, [self._split])]
        self._best = min((end.energy for end in settled), default=np.inf)

    @cached_property
    def _basins(self) -> list[Basin]:
        """Of the minima and the lowest other ends, lowest first."""
        others = [f for f in end_points(self._labels) if not f.converged and f.ending != JOINS]
        ends = self._minima + others[: 2 * self._room + 2 * self._settings.verification.isomers]
        found = basins(self._space, self.model, ends, self.campaign.rng(0, "basins"))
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
        wasted = policy.wasted_verifications(self.calls, since)
        stuck = {call.relaxation for call in self.calls[since:] if call.ending == STUCK}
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
            if not label.converged and wasted < policy.most_wasted(self._settings, lowest):
                waiting.append(basin)
        return waiting

    def requests(self, since: int, interlude: bool = False) -> tuple[list[Frame], Array]:
        """The next round's, and a Hessian for each verification. None are left if all is done.

        In an `interlude` of the search, only what is begun or nearly relaxed is finished.
        """
        left = self._settings.budget.target_calls - len(self.calls)
        waiting, suspects = self._waiting(since, interlude), self._doubts.suspects
        lowest = bool(waiting) and self._is_lowest(waiting[0])
        count = policy.verifications_now(self._settings, self.calls, len(waiting), lowest)
        # A check is far cheaper than the verification of an isomer whose energy was wrong.
        ceiling = max((basin.label.energy for basin in waiting[:count]), default=-np.inf)
        is_urgent = any(call.energy <= ceiling for call in suspects)
        checks = suspects[: is_urgent * policy.checks_now(left, spare=True)]
        if count and not checks:
            frames = [
                self._space.frame(basin.start, purpose=VERIFY, parent=basin.label.relaxation)
                for basin in waiting[:count]
            ]
            return frames, np.array([hessian(self._space, self.model, f.positions) for f in frames])
        if not (checks or interlude):
            checks = self._doubts.unsettled([*self._lone_records(), *suspects])
            checks = checks[: policy.checks_now(left)]
        return checks_of(self._space, checks), np.zeros(0)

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


def survey(campaign: Campaign, calls: list[Frame]) -> list[str]:
    """The labels to list beside the minima, by the latest model."""
    if kind_if_whole(path := campaign.folder.latest_model()) not in KINDS:
        return []
    seen = [call for call in calls if call.round < campaign.folder.latest_round()]
    return Agenda(campaign, calls, load_model(path, "cpu"), seen).others()
