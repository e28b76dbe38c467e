"""How much a label counts, and whether the others contradict its energy."""

from collections.abc import Sequence

import numpy as np

from luciola.structures.frame import Array, Frame

_WINDOW = 0.1  # eV per atom above the best label at which the noise has doubled
_FORCE = 1.0  # eV/Å, likewise
_SMALLEST = 0.12  # eV; less is never taken for a wrong energy
_MOST = 1 / 3  # of the labels


def fitted_atoms(frame: Frame) -> Array:
    """The atoms whose forces are fitted. Those that never move have little to teach."""
    everything = frame.fixed is None or frame.fixed.all()
    return np.ones(len(frame.numbers), bool) if everything else ~frame.fixed  # type: ignore[operator]


def relative_noise(frames: Sequence[Frame], focus: bool) -> Array:
    """[frames] of one composition: one, or with `focus` more for the high and the strained."""
    energies = np.array([frame.energy for frame in frames])
    excess = (energies - energies.min()) / (fitted_atoms(frames[0]).sum() * _WINDOW)
    strain = np.array([frame.rms_force for frame in frames]) / _FORCE
    return np.sqrt(1 + focus * excess**2 + focus * strain**2)


def left_out(
    misfit: Array, variances: Array, factors: Array, sigmas: float
) -> tuple[Array, list[int]]:
    """[labels] errors of leaving each energy out, and the indices of the outliers, the worst first.

    `variances` are those of the noise, and `factors` the posterior's. The worst outlier is left
    out for good before the next is looked for, so that it hides none and frames none.
    """
    factors = factors / variances[:, None]
    # The inverse covariance of the energies given the forces, and that times their misfit.
    precision, pull = np.diag(1 / variances) - factors @ factors.T, misfit / variances
    errors, outliers = np.zeros(len(misfit)), list[int]()
    while True:
        weights = np.maximum(precision.diagonal(), 1e-4 / variances)
        kept = ~np.isin(np.arange(len(misfit)), outliers)
        errors[kept] = (pull / weights)[kept]
        scores = kept * np.abs(errors) * np.sqrt(weights)
        usual = 1.48 * np.median(scores[kept])
        scores[np.abs(errors) < _SMALLEST] = 0
        worst = int(scores.argmax())
        if scores[worst] <= sigmas * usual or len(outliers) + 1 > _MOST * len(misfit):
            return errors, outliers
        outliers.append(worst)
        column = precision[worst] / weights[worst]
        pull = pull - column * pull[worst]
        precision = precision - np.outer(column, precision[worst])
