"""A user's model, carried over to a campaign of another charge or size."""

import copy
from typing import Any

import numpy as np
from numpy.random import Generator

from luciola.search.population import relax_batch
from luciola.settings.model import Surrogate
from luciola.structures.generation import initial_structures
from luciola.structures.spaces.base import Space
from luciola.surrogates.gnn.model import GNN, describe
from luciola.surrogates.gnn.training import fit

_LESSON_ATOMS, _FEWEST, _MOST = 600, 3, 16  # in all starts together, and the number of those
_FMAX = 0.05  # eV/Å
_STAGES = (3, 10, 40)  # steps of relaxation between the structures that are learnt


def spec_for(given: GNN, space: Space, settings: Surrogate, charge: float) -> dict[str, Any]:
    """The given model's own shape, but for what the campaign's charge and size decide."""
    rules = describe(space, settings.model_copy(update={"network": given.spec["network"]}))
    by_size = ["orbitals"] if given.spec["cutoff"] else ["orbitals", "reach"]
    return given.spec | {key: rules[key] for key in by_size} | {"charge": charge}


def transferred(
    given: GNN, spec: dict[str, Any], space: Space, settings: Surrogate, rng: Generator
) -> GNN:
    """A model of shape `spec` that knows what the given one does of this cluster."""
    if spec == given.spec | {"charge": spec["charge"]}:
        model = copy.deepcopy(given)
        model.spec = spec
        if model.prior.bands:
            model.prior.bands.charge = spec["charge"]
        return model
    # Its weights mean nothing in another shape, so a new model learns from its predictions.
    count = int(np.clip(_LESSON_ATOMS // len(space), _FEWEST, _MOST))
    stages = [initial_structures(space, count, rng)]
    for steps in _STAGES:
        relaxed = relax_batch(space, given, stages[-1], (_FMAX, steps))
        stages.append(relaxed.positions.double().numpy())
    frames = [space.frame(x) for batch in stages for x in batch if space.is_intact(x)]
    return fit(GNN(spec).to(given.weights.device), given.predict(frames), settings, rng)
