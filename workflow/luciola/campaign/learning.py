"""The step `train`."""

import hashlib
from contextlib import suppress

import numpy as np

from luciola.campaign import policy
from luciola.campaign.folder import MODEL, TRAINING
from luciola.campaign.state import Campaign
from luciola.campaign.transfer import spec_for, transferred
from luciola.errors import LuciolaError
from luciola.store.hdf5 import write_arrays
from luciola.structures.frame import FOREIGN, OWN, REFERENCES, Frame
from luciola.surrogates.energy_model import EnergyModel
from luciola.surrogates.gnn.model import GNN, choose_device, describe
from luciola.surrogates.gnn.training import fit
from luciola.surrogates.models import Model, fit_model, load_model


def train(campaign: Campaign, index: int) -> None:
    """Fit the surrogate to all labels so far, starting from the last round's or the user's."""
    folder = campaign.folder
    calls = folder.calls(index)
    action = policy.outlook(campaign.settings, campaign.plan(index), calls).action
    sampling = action == "search" and policy.is_sampling(campaign.settings, index + 1, len(calls))
    if not sampling and (model := _fitted(campaign, index, calls, action == "search")):
        model.save(folder.path(MODEL, index))
    else:
        write_arrays(folder.path(MODEL, index), "no model", {})
    folder.path(TRAINING, index).unlink(missing_ok=True)


def _fitted(campaign: Campaign, index: int, calls: list[Frame], searching: bool) -> Model | None:
    settings, path = campaign.settings.surrogate, campaign.folder.path(MODEL, index - 1)
    given = load_model(settings.file, settings.device) if settings.file else None
    if not settings.learn:
        return given
    labels = [label for label in campaign.labels(calls) if label.purpose not in REFERENCES]
    labels += [frame for frame in campaign.data if frame.purpose == OWN]
    foreign = [frame for frame in campaign.data if frame.purpose == FOREIGN]
    last = None
    if path.exists():
        with suppress(LuciolaError):  # the last round's model only saves time
            last = load_model(path, settings.device)
    rng, checkpoint = campaign.rng(index, "train"), campaign.folder.path(TRAINING, index)
    if not (labels or foreign):
        return given
    if settings.model == "gnn":
        return fit(
            _gnn_start(campaign, index, last, given, foreign), labels, settings, rng, checkpoint
        )

    # Foreign data guides these models only until they have labels, and leaves no trace.
    warm = any(label.purpose == OWN or label.round < index for label in labels)
    if not (warm and isinstance(last, EnergyModel) and last.spec["model"] == settings.model):
        last = None
    if last and not searching:  # it lends no Hessian
        return last
    atoms = campaign.atom_energies(calls) if labels else {}
    return fit_model(last, labels or foreign, settings, rng, checkpoint, atoms)


def _gnn_start(
    campaign: Campaign, index: int, last: Model | None, given: Model | None, foreign: list[Frame]
) -> GNN:
    """The last round's model if it is what the settings ask for.

    Otherwise the user's model and then their foreign data make the source of a new one.
    """
    settings, charge = campaign.settings.surrogate, campaign.settings.system.charge
    spec = describe(campaign.space, settings, charge=charge)
    if isinstance(given, GNN):
        spec = spec_for(given, campaign.space, settings, charge)
    energies = np.array([frame.energy for frame in foreign]).tobytes()
    key = hashlib.sha256(
        (settings.file.read_bytes() if settings.file else b"") + energies
    ).hexdigest()
    if isinstance(last, GNN) and (last.spec, last.source_key) == (spec, key):
        return last
    if isinstance(given, GNN):
        rng = campaign.rng(index, "transfer")
        model = transferred(given, spec, campaign.space, settings, rng).as_source(key)
    else:
        model = GNN(spec).to(choose_device(settings.device))
    model.source_key = key
    if foreign:
        model = fit(model, foreign, settings, campaign.rng(index, "source")).as_source(key)
    return model
