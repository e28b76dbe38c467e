"""The target's slope and Hessian at one call, learnt from the forces of all calls around it.

It is a Bayesian regression, whose prior is centred on the surrogate's Hessian. A call counts for
less the further away it is, and counts again for each symmetry of the structure. No energy enters,
so a wrong one cannot bend it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from luciola.search.vibrations import Chart
from luciola.structures.frame import Array, Frame, largest_force
from luciola.structures.overlay import overlays
from luciola.structures.spaces.base import Space

# The evidence chooses among these: the assumed Hessian's error as a share of the force that it
# predicts, and that share for each bond length that an atom has moved.
_ERRORS, _ANHARMONIC = (0.5, 0.2, 1.2), (2, 5, 12, 30)
_SOFTEST = 0.005  # of the mean stiffness; the least that is assumed for a mode
_ERROR_FLOOR = 0.02  # likewise; soft modes err as if they were this much stiffer
_FURTHEST = 0.5  # bond lengths
_NEARLY_SYMMETRIC = 0.15  # bond lengths
_MOST_IMAGES, _IMAGE_WORK = 24, 3e7  # and their number times the coordinates cubed


def made_positive(stiffness: Array) -> tuple[Array, Array, float]:
    """A Hessian's eigenvalues within a sane range, its eigenvectors, and its mean stiffness."""
    values, modes = np.linalg.eigh(stiffness)
    typical = max(float(np.abs(values).mean()), 0.05)
    return np.abs(values).clip(_SOFTEST * typical, 30 * typical), modes, typical


@dataclass(frozen=True)
class _Fit:
    slope: Array
    correction: Array  # of the Hessian
    weights: Array
    evidence: float


def _fits(places: Array, slopes: Array, weights: Array) -> Iterator[_Fit]:
    """slopes = slope + places @ correction, under each prior on the correction."""
    size = places.shape[1]
    mean_place, mean_slope = (np.average(part, 0, weights) for part in (places, slopes))
    places, slopes = places - mean_place, slopes - mean_slope
    # A symmetric correction solves a Lyapunov equation, which is diagonal on these axes.
    information, axes = np.linalg.eigh(places.T * weights @ places)
    information, seen = information.clip(0), (places @ axes).T * weights @ slopes @ axes
    for error in _ERRORS:
        prior = size / error**2
        precision = information + information[:, None] + prior
        correction = axes @ ((seen + seen.T) / precision) @ axes.T
        misfit = weights @ ((slopes - places @ correction) ** 2).sum(1)
        misfit += prior * (correction**2).sum() / 2
        volume = np.log(precision / prior).sum() / 2
        volume += size * (np.log(weights.sum()) - np.log(weights).sum())
        yield _Fit(mean_slope - correction @ mean_place, correction, weights, -misfit - volume)


class Curvature:
    """All vectors are in the coordinates of `chart`, whose origin is the first of the calls."""

    def __init__(self, space: Space, calls: Sequence[Frame], assumed: Array, noise: float) -> None:
        """`assumed` is a Cartesian Hessian, and `noise` that of a force component."""
        self.space, self.chart = space, Chart(space, calls[0].positions)
        basis = self.chart.basis
        values, modes, typical = made_positive(basis.T @ assumed @ basis)
        prior, scales = modes * values @ modes.T, np.sqrt(values + _ERROR_FLOOR * typical)
        # In scaled coordinates all entries of the Hessian are equally uncertain.
        self._stretch, self._squeeze = modes / scales, modes * scales
        self.scaled_noise = noise * float(np.sqrt(np.mean(scales**-2.0)))

        sources, images = zip(*self._images(calls), strict=True)
        places, slopes, moved = map(np.array, zip(*map(self._observed, images), strict=True))
        left, places = (slopes - places @ prior) @ self._stretch, self.scaled(places)
        spoilt = moved * np.linalg.norm(places, axis=1) / np.sqrt(len(values))
        weightings = (1 / (self.scaled_noise**2 + (share * spoilt) ** 2) for share in _ANHARMONIC)
        fits = (fit for weights in weightings for fit in _fits(places, left, weights))
        fit = max(fits, key=lambda fit: fit.evidence)
        self.hessian = prior + self._squeeze @ fit.correction @ self._squeeze.T
        self.slope = self._squeeze @ fit.slope
        self.surprise = float(np.abs(np.linalg.eigvalsh(fit.correction)).max())
        """The largest share by which the assumed Hessian has proved wrong."""

        # Images repeat a call's errors, so together they are worth only as much as the best.
        best = np.zeros(len(calls))
        np.maximum.at(best, [*sources], fit.weights)
        worth = fit.weights * best[[*sources]] / np.bincount(sources, fit.weights)[[*sources]]
        self.slope_error = noise / np.sqrt(max(worth.sum() * self.scaled_noise**2, 1))
        places -= np.average(places, 0, worth)
        # The covariance of a row of the scaled Hessian, had nothing been assumed about it.
        self._ignorance = np.linalg.inv(places.T * worth @ places + np.eye(len(values)))

    def _images(self, calls: Sequence[Frame]) -> Iterator[tuple[int, Frame]]:
        """Each call's index, with the call as it is and under each symmetry of the origin."""
        space, origin = self.space, self.chart.origin
        most = int(np.clip(_IMAGE_WORK / self.chart.basis.shape[1] ** 3, 2, _MOST_IMAGES))
        symmetries = overlays(space, origin, origin, _NEARLY_SYMMETRIC * space.bond, most)
        others = [each for each in symmetries if not each.is_identity]
        for index, call in enumerate(calls):
            for copy in [call, *(each.of(call) for each in others)]:
                image = space.laid(copy, origin)
                if largest_force(image.positions - origin) < _FURTHEST * space.bond:
                    yield index, image

    def _observed(self, call: Frame) -> tuple[Array, Array, float]:
        """Its place, the energy's slope there, and its distance in bond lengths."""
        assert call.forces is not None
        (place, slopes), basis = self.chart.at(call.positions), self.chart.basis
        slope = np.linalg.solve((slopes @ basis).T, -call.forces.ravel() @ basis)
        return place, slope, self.reach(place)

    def reach(self, move: Array) -> float:
        """Bond lengths by which it moves an atom, at most."""
        return largest_force(self.chart.basis @ move) / self.space.bond

    @cached_property
    def modes(self) -> tuple[Array, Array]:
        """Stiffnesses, softest first, and their vectors as columns."""
        values, vectors = np.linalg.eigh(self.hessian)
        return values, vectors

    def doubt(self, direction: Array) -> float:
        """By how much the stiffness along a unit vector may be wrong, in eV/Å²."""
        scaled = direction @ self._squeeze
        return float(np.sqrt(scaled @ self._ignorance @ scaled) * np.linalg.norm(scaled))

    def unexplained(self, challenge: Array, flat: float) -> tuple[float, Array]:
        """How much of a random scaled vector could be an unstable mode, and where to look next.

        A mode that curves down by more than `flat` is orthogonal to every change of force that a
        stable response gives. So its share of `challenge` is at most what such changes, as far
        as calls have shown them, leave of it. That is the bound of the method of minimal residuals.
        """
        matrix = self._stretch.T @ (self.hessian + flat * np.eye(len(challenge))) @ self._stretch
        answer = np.linalg.solve(matrix @ matrix + self._ignorance, matrix @ challenge)
        share = np.sqrt(max(challenge @ (challenge - matrix @ answer), 0))
        return share / float(np.linalg.norm(challenge)), self._stretch @ self._ignorance @ answer

    def scaled(self, move: Array) -> Array:
        return move @ self._squeeze
