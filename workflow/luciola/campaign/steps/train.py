"""The step `train`, which fits the one model of all problems to all labels so far."""

from contextlib import suppress
from functools import partial

from luciola.campaign.folder import MODEL, TRAINING
from luciola.campaign.state import Campaign
from luciola.campaign.strategies import strategy_for
from luciola.campaign.strategies.base import Need
from luciola.errors import LuciolaError
from luciola.store.hdf5 import write_arrays
from luciola.structures.frame import REFERENCES
from luciola.surrogates.models import Model, fit_model, load_model


def train(campaign: Campaign, index: int) -> None:
    folder, plan, ledger = campaign.folder, campaign.plan(index), campaign.ledger(index)
    need = max(
        strategy_for(problem, campaign.givens).need(
            index, plan.decision(problem.name), ledger.only(problem.owns)
        )
        for problem in campaign.problems()
    )
    if need and (model := _fitted(campaign, index, need)):
        model.save(folder.path(MODEL, index))
    else:
        write_arrays(folder.path(MODEL, index), "no model", {})
    folder.path(TRAINING, index).unlink(missing_ok=True)


def _fitted(campaign: Campaign, index: int, need: Need) -> Model | None:
    """Starting from the last round's model, or the user's."""
    settings, ledger, givens = campaign.settings.surrogate, campaign.ledger(index), campaign.givens
    given = load_model(settings.file, settings.device) if settings.file else None
    new = [label for label in ledger.labels if label.purpose not in REFERENCES]
    labels, foreign, last = new + givens.labels, givens.foreign, None
    if not (settings.learn and (labels or foreign)):
        return given
    with suppress(LuciolaError):  # the last round's model only saves time
        last = load_model(campaign.folder.path(MODEL, index - 1), settings.device)
    rng, checkpoint = campaign.rng(index, "train"), campaign.folder.path(TRAINING, index)
    if settings.model == "gnn":
        from luciola.campaign.transfer import starting_network

        charge, streams = campaign.settings.system.charge, partial(campaign.rng, index)
        start = starting_network(campaign.space, settings, charge, last, given, foreign, streams)
        return fit_model(start, labels, settings, rng, checkpoint)

    # Foreign data guides these models only until they have labels, and leaves no trace.
    warm = givens.labels or any(label.round < index for label in new)
    if not (warm and last and last.spec.get("model") == settings.model):
        last = None
    if last and need < Need.SEARCH:  # it lends no Hessian
        return last
    atoms = givens.atom_energies(ledger.labels) if labels else {}
    return fit_model(last, labels or foreign, settings, rng, checkpoint, atoms)
