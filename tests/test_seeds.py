"""Structures that the user knows."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.cluster import Icosahedron

from field_cases import text_of
from helpers import campaign_in, small_config
from luciola.campaign.folder import TRAIL
from luciola.checks import check
from luciola.errors import LuciolaError
from luciola.store.hdf5 import read_arrays
from luciola.structures.generation import initial_structures
from luciola.structures.identity import Catalogue
from running import finished

SLAB = {"element": "Cu", "facet": 111, "layers": 3, "supercell": [3, 3]}


@pytest.mark.parametrize("search", [{}, {"algorithm": "basin_hopping"}], ids=str)
def test_a_seed_is_labelled_once_and_joins_the_first_population(tmp_path, search):
    known = Icosahedron("Cu", 2, latticeconstant=3.45)
    ase.io.write(tmp_path / "known.xyz", [known, known[::-1]], format="xyz")
    config = small_config(tmp_path, "Cu13", 6, {}, seeds="known.xyz", verification={"isomers": 0})
    config["search"] = {"agents": 2, "generations": 1} | search
    campaign, summary = finished(tmp_path, config)
    (given,) = (call for call in campaign.ledger(0).calls if call.purpose == "seed")
    assert summary["best_energy"] <= given.energy < 9.5
    trail = read_arrays(campaign.folder.path(TRAIL, 0), "trail")[0]
    assert Catalogue(campaign.space, trail["positions"][:3].astype(float)).matches(given.positions)


def test_a_slab_is_recognised_in_any_order_and_at_any_origin(tmp_path, rng):
    config = small_config(tmp_path, "Cu3O2", seeds=["CONTCAR", "free.xyz"])
    config["system"]["substrate"] = SLAB
    cluster = campaign_in(tmp_path, config).space
    positions = initial_structures(cluster, 1, rng)[0]
    atoms = cluster.frame(positions).to_atoms()[rng.permutation(len(cluster))]
    atoms.translate([0.7, 1.1, 5.0])
    atoms.wrap()
    atoms.write(tmp_path / "CONTCAR", sort=True)
    Atoms("O2Cu3", initial_structures(cluster.alone, 1, rng)[0]).write(tmp_path / "free.xyz")
    whole, landed = campaign_in(tmp_path, config).givens.seeds
    assert Catalogue(cluster, [positions]).matches(whole.positions, 0.002)
    assert cluster.is_intact(landed.positions)


@pytest.mark.parametrize(
    ("atoms", "message"),
    [
        (Icosahedron("Ag", 2), "frame 1: it is Ag13"),
        (Atoms("Cu13", 1.9 * Icosahedron("Cu", 2).positions), "detached atoms"),
        (Atoms("Cu13", np.zeros((13, 3))), "overlapping"),
        (None, "seeds: .*does not exist"),
    ],
)
def test_a_seed_that_does_not_fit_is_named(tmp_path, atoms, message):
    if atoms:
        atoms.write(tmp_path / "known.xyz")
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, small_config(tmp_path, "Cu13", seeds=["known.xyz"])))


@pytest.mark.parametrize("element", ["Au ", "Au 79.0 "])
@pytest.mark.parametrize("comment", ["planar Au5", "-677.1", "energy=-677.1 units=a.u."])
def test_a_seed_needs_only_elements_and_positions(tmp_path, element, comment):
    count, _, *rows = text_of("seed-fifth-column/seed.xyz").splitlines()
    text = "\n".join([count, comment, *rows]).replace("Au ", element)
    (tmp_path / "seed.xyz").write_text(text)
    campaign = campaign_in(tmp_path, small_config(tmp_path, "Au5", seeds=["seed.xyz"]))
    (seed,) = campaign.givens.seeds
    assert seed.positions[2] - seed.positions[0] == pytest.approx([5.3, 0.1, 0])
