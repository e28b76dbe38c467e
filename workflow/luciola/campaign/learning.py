"""The step `train`."""

from luciola.campaign import policy
from luciola.campaign.earlier import FOREIGN, OWN
from luciola.campaign.folder import MODEL, TRAINING
from luciola.campaign.state import Campaign
from luciola.store.hdf5 import kind_of, write_arrays
from luciola.structures.frame import ATOM
from luciola.surrogates.energy_model import EnergyModel
from luciola.surrogates.gnn.model import describe
from luciola.surrogates.models import KINDS, Model, fit_model, load_model


def train(campaign: Campaign, index: int) -> None:
    """Fit the surrogate to all labels so far, starting from the last round's or the user's."""
    settings, folder = campaign.settings.surrogate, campaign.folder
    calls, checkpoint = folder.calls(index), folder.path(TRAINING, index)
    action = policy.outlook(campaign.settings, campaign.plan(index), calls).action
    labels = [label for label in campaign.labels(calls) if label.purpose != ATOM]
    labels += [frame for frame in campaign.data if frame.purpose == OWN]
    # Foreign data never joins the target's labels, not even as a warm start.
    warm = not labels or any(label.purpose == OWN or label.round < index for label in labels)
    foreign = [frame for frame in campaign.data if frame.purpose == FOREIGN]
    labels, atoms = (labels, campaign.atom_energies(calls)) if labels else (foreign, {})
    model = None
    if not (action == "search" and policy.is_sampling(campaign.settings, index + 1, len(calls))):
        model = _start(campaign, index, warm)
        unneeded = action != "search" and isinstance(model, EnergyModel)  # it lends no Hessian
        if settings.learn and labels and not unneeded:
            rng = campaign.rng(index, "train")
            model = fit_model(model, labels, settings, rng, checkpoint, campaign.cluster, atoms)
    if model:
        model.save(folder.path(MODEL, index))
    else:
        write_arrays(folder.path(MODEL, index), "no model", {})
    checkpoint.unlink(missing_ok=True)


def _start(campaign: Campaign, index: int, warm: bool) -> Model | None:
    """The last round's model if it is what the settings ask for, and else the user's, if any."""
    settings, path = campaign.settings.surrogate, campaign.folder.path(MODEL, index - 1)
    given = load_model(settings.file, settings.device) if settings.file else None
    if not (warm and settings.learn and path.exists()) or kind_of(path) not in KINDS:
        return given
    last = load_model(path, settings.device)
    if isinstance(last, EnergyModel):
        return last if last.spec["model"] == settings.model else given
    wanted = given.spec if given else describe(campaign.cluster, settings)
    return last if settings.model == "gnn" and last.spec == wanted else given
