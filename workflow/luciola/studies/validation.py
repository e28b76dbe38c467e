"""The steps `validation_run` and `validation`: models cross-validated on the campaign's data."""

import hashlib
import json
from itertools import compress, product
from typing import Any

import numpy as np

from luciola.campaign.folder import VALIDATION_MARK, VALIDATION_RESULTS, VALIDATION_RUN, mark_of
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.settings.model import Surrogate
from luciola.store.atomic import write_atomically
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.description import point_group
from luciola.structures.frame import Array, Frame
from luciola.structures.twins import folds, twin_groups
from luciola.surrogates.models import fit_model
from luciola.surrogates.regression.coulomb import eigenvalues
from luciola.surrogates.regression.energy_model import TUNE_FROM, EnergyModel

_PLAIN = {"tent_map": False, "cosine_factor": False, "inertia_weight": False}
_TUNERS: dict[str, dict[str, Any]] = {
    "msfwoa": {"method": "whale"},
    "woa": {"method": "whale", **_PLAIN},
    "grey_wolf": {"method": "grey_wolf"},
    "bayesian": {"method": "bayesian"},
}


def sorted_out(campaign: Campaign) -> tuple[list[Frame], list[Frame]]:
    """The structures that are used, and the outliers."""
    frames, settings = campaign.givens.data, campaign.settings.validation
    if len({frame.purpose for frame in frames}) > 1:
        raise LuciolaError("data: only some of it is declared to be of one level of theory")
    if others := sum(not np.array_equal(f.numbers, campaign.space.numbers) for f in frames):
        raise LuciolaError(f"data: a validation is of one formula, and {others} structures are not")
    energies = np.array([frame.energy for frame in frames])
    far = np.abs(energies - np.median(energies)) > settings.outliers * energies.std()
    least = TUNE_FROM if _TUNERS.keys() & settings.models else settings.folds
    if (~far).sum() * (1 - 1 / settings.folds) < least:
        raise LuciolaError(f"data: {(~far).sum()} structures leave fewer than {least} to train on")
    return list(compress(frames, ~far)), list(compress(frames, far))


def run_files(campaign: Campaign) -> dict[tuple[str, str], str]:
    """By model and split. Their folder is named after all that a run depends on."""
    settings, digest = campaign.settings, hashlib.sha256()
    parts = {"surrogate": True, "seed": True, "validation": {"folds", "outliers"}}
    digest.update(settings.model_dump_json(include=parts).encode())  # type: ignore[arg-type]
    for frame in campaign.givens.data:
        digest.update(frame.positions.tobytes() + np.float64(frame.energy).tobytes())
    key = digest.hexdigest()[:12]
    runs = product(settings.validation.models, settings.validation.splits)
    return {(m, s): VALIDATION_RUN.format(key=key, model=m, split=s) for m, s in runs}


def mark(campaign: Campaign) -> str:
    return mark_of(VALIDATION_MARK, run_files(campaign).values())


def _library_regressor(name: str) -> Any:
    """With its library's own defaults."""
    if name == "lightgbm":
        from lightgbm import LGBMRegressor

        return LGBMRegressor(verbosity=-1)
    if name == "xgboost":
        from xgboost import XGBRegressor

        return XGBRegressor()
    from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor

    return (GradientBoostingRegressor if name == "gbdt" else RandomForestRegressor)(random_state=0)


def _settings_of(name: str, settings: Surrogate) -> Surrogate:
    if name == "gnn":
        return settings.model_copy(update={"model": "gnn", "focus": False})
    tuning = settings.tuning.model_copy(update=_TUNERS[name])
    changes = {"model": "coulomb", "regressor": "boosted", "tuning": tuning}
    return settings.model_copy(update=changes)


def validation_run(campaign: Campaign, name: str, split: str) -> None:
    """One model through all folds. A tuner sees only the fold's training labels."""
    settings, frames = campaign.settings, sorted_out(campaign)[0]
    path = campaign.folder.root / run_files(campaign)[name, split]
    groups = twin_groups(frames) if split == "twins" else np.arange(len(frames))
    fold = folds(groups, settings.validation.folds, campaign.rng(0, split))
    energies = np.array([frame.energy for frame in frames])
    size = len(campaign.space)
    features = np.array([eigenvalues(f.numbers, f.positions, size) for f in frames])
    results: dict[str, Array] = {"predicted": 0 * energies, "features": features}
    for number in np.unique(fold).tolist():
        held = fold == number
        if name == "gnn" or name in _TUNERS:
            training, rng = list(compress(frames, ~held)), campaign.rng(number, "validation")
            checkpoint = path.with_suffix(f".{number}.partial")
            surrogate = _settings_of(name, settings.surrogate)
            model = fit_model(None, training, surrogate, rng, checkpoint)
            predicted = np.array([frame.energy for frame in model.predict(frames)])
            if isinstance(model, EnergyModel):
                shap = model.regressor.shap_values(features[held])[:, :-1]  # type: ignore[attr-defined]
                results.setdefault("shap", 0 * features)[held] = shap * size
        else:
            # Centred, since single precision cannot hold a total energy.
            mean = energies[~held].mean()
            regressor = _library_regressor(name).fit(features[~held], energies[~held] - mean)
            predicted = regressor.predict(features).astype(float) + mean
        results["predicted"][held] = predicted[held]
        results.setdefault("fitted", np.where(held, np.nan, predicted))
    write_arrays(path, "validation", results)
    for checkpoint in path.parent.glob(f"{path.stem}.*.partial"):
        checkpoint.unlink()


def validation(campaign: Campaign) -> None:
    """The figure, its numbers, and the lowest structure of the data."""
    from luciola.results.report.accuracy import errors
    from luciola.results.report.validation import validation_figure
    from luciola.store.extxyz import extxyz

    root, (frames, outliers) = campaign.folder.root, sorted_out(campaign)
    files = run_files(campaign)
    runs = {run: read_arrays(root / name, "validation")[0] for run, name in files.items()}
    energies, lowest = np.array([f.energy for f in frames]), min(frames, key=lambda f: f.energy)
    numbers = {
        "structures": len(frames),
        "outliers": [frame.energy for frame in outliers],
        "lowest_energy": lowest.energy,
        "lowest_point_group": point_group(campaign.space, lowest.positions),
        "errors": [
            {"model": name, "split": split, **errors(energies, run["predicted"])}
            for (name, split), run in runs.items()
        ],
    }
    figure = validation_figure(energies, np.array(numbers["outliers"]), runs)
    campaign.folder.unmark(VALIDATION_MARK)
    campaign.publish(VALIDATION_RESULTS["lowest"], extxyz([lowest]))
    campaign.publish(VALIDATION_RESULTS["figure"], figure)
    campaign.publish(VALIDATION_RESULTS["numbers"], json.dumps(numbers, indent=2) + "\n")
    write_atomically(root / mark(campaign), "")
