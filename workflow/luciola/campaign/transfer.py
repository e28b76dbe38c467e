"""The network that a fit starts from: the last round's, or the user's model and foreign data."""

import copy
import hashlib
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from luciola.search.population import relax_batch
from luciola.settings.model import Surrogate
from luciola.structures.frame import Frame
from luciola.structures.generation import initial_structures
from luciola.structures.spaces.base import Space
from luciola.surrogates.gnn.network import Lesson, Network
from luciola.surrogates.graph import Spec
from luciola.surrogates.models import Model
from luciola.surrogates.networks import describe, make_network

_LESSON_ATOMS, _FEWEST, _MOST = 600, 3, 16  # in all starts together, and the number of those
_FMAX = 0.05  # eV/Å
_STAGES = (3, 10, 40)  # steps of relaxation between the structures that are learnt


def starting_network(
    space: Space,
    settings: Surrogate,
    charge: float,
    last: Model | None,
    given: Model | None,
    foreign: list[Frame],
    rng: Callable[[str], Generator],
) -> Network:
    """The last round's model if it is what the settings ask for.

    Otherwise the user's model and then their foreign data make the source of a new one.
    """
    spec = describe(space, settings, charge=charge)
    if isinstance(given, Network):  # its own shape, but for what the charge and size decide
        rules = describe(space, settings.model_copy(update={"network": given.spec["network"]}))
        by_size = ["orbitals"] if given.spec["cutoff"] else ["orbitals", "reach"]
        spec = given.spec | {key: rules[key] for key in by_size} | {"charge": charge}
    file = settings.file.read_bytes() if settings.file else b""
    key = hashlib.sha256(file + np.array([frame.energy for frame in foreign]).tobytes()).hexdigest()
    if isinstance(last, Network) and (last.spec, last.source_key) == (spec, key):
        return last
    if isinstance(given, Network):
        model = _transferred(given, spec, space, settings, rng("transfer")).as_source(key)
    else:
        model = make_network(spec, settings.device)
    model.source_key = key
    return model.fit(Lesson(foreign, settings, rng("source"))).as_source(key) if foreign else model


def _transferred(
    given: Network, spec: Spec, space: Space, settings: Surrogate, rng: Generator
) -> Network:
    """A model of shape `spec` that knows what the given one does of this cluster."""
    if spec == given.spec | {"charge": spec["charge"]}:
        model = copy.deepcopy(given)
        model.spec["charge"] = spec["charge"]
        return model
    # Its weights mean nothing in another shape, so a new model learns from its predictions.
    count = int(np.clip(_LESSON_ATOMS // len(space), _FEWEST, _MOST))
    stages = [initial_structures(space, count, rng)]
    for steps in _STAGES:
        relaxed = relax_batch(space, given, stages[-1], (_FMAX, steps))
        stages.append(relaxed.positions.double().numpy())
    frames = [space.frame(x) for batch in stages for x in batch if space.is_intact(x)]
    model = make_network(spec).to(given.weights.device)
    return model.fit(Lesson(given.predict(frames), settings, rng)) if frames else model
