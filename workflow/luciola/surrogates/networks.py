"""The graph networks: the shape that a problem asks for, and a network of that shape."""

from pathlib import Path

from luciola.errors import LuciolaError
from luciola.settings.model import Surrogate
from luciola.store.hdf5 import read_arrays
from luciola.structures.spaces.base import Space
from luciola.surrogates.baselines.bands import affordable_orbitals
from luciola.surrogates.bayesian.network import BayesianNetwork
from luciola.surrogates.devices import choose_device
from luciola.surrogates.gnn.network import Network
from luciola.surrogates.graph import Spec
from luciola.surrogates.nara.network import NaraNetwork

_NETWORKS: dict[str, type[Network]] = {"compact": BayesianNetwork, "nara": NaraNetwork}
# Bond lengths. A slab is dense all through, and screens what a cluster's skin still feels.
_REACH, _SLAB_REACH = 2.8, 2.1
_BULKY = 100  # atoms beyond which a cluster is like a slab in that


def describe(space: Space, settings: Surrogate, periodic: bool = False, charge: float = 0) -> Spec:
    """All that fixes a model's shape. Only a model that has the same can warm-start a fit."""
    radii = dict(sorted(zip(space.numbers.tolist(), space.radii.tolist(), strict=True)))
    kind, sizes = _NETWORKS[settings.network], settings.sizes(settings.network)
    periodic = periodic or space.lattice.periodic
    bands = settings.bands and "bands" in kind.usual_baselines and not periodic
    return {
        "elements": list(radii),
        "radii": list(radii.values()),
        "network": settings.network,
        "uncertainty": settings.uncertainty,
        "blocks": sizes["blocks"],
        "channels": sizes["channels"],
        "cutoff": settings.cutoff or kind.usual_cutoff,
        "reach": _SLAB_REACH if periodic or len(space) > _BULKY else _REACH,
        "orbitals": affordable_orbitals(list(radii), len(space)) if bands else 0,
        "charge": charge,
    }


def make_network(spec: Spec, device: str = "cpu") -> Network:
    """One that has seen no label."""
    return _NETWORKS[spec["network"]](spec).to(choose_device(device))


def load_network(path: Path, device: str) -> Network:
    arrays, meta = read_arrays(path, "gnn")
    try:
        return make_network(meta["spec"]).restore(arrays, meta).to(choose_device(device))
    except KeyError as error:
        raise LuciolaError(f"the model in {path} lacks {error}; fit it again") from None
