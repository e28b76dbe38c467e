"""The step `train`."""

from luciola.campaign.folder import MODEL, TRAINING
from luciola.campaign.state import Campaign
from luciola.surrogates.gnn.model import GNN, choose_device, describe
from luciola.surrogates.gnn.training import fit


def train(campaign: Campaign, index: int) -> None:
    """Fit the surrogate to all labels so far, starting from the last round's or the user's."""
    settings, folder = campaign.settings.surrogate, campaign.folder
    model = GNN.load(settings.file, settings.device) if settings.file else None
    checkpoint = folder.path(TRAINING, index)
    if model is None or settings.learn:
        spec = model.spec if model else describe(campaign.cluster, settings)
        if (earlier := folder.path(MODEL, index - 1)).exists():
            last = GNN.load(earlier, settings.device)
            model = last if last.spec == spec else model
        model = model or GNN(spec).to(choose_device(settings.device))
        labels = campaign.labels(folder.calls(index))
        model = fit(model, labels, settings, campaign.rng(index, "train"), checkpoint)
    model.save(folder.path(MODEL, index))
    checkpoint.unlink(missing_ok=True)
