"""Substrates from files and from crystals, and what is wrong with bad ones."""

import ase.io
import numpy as np
import pytest
from ase.build import bulk, fcc111, molecule
from ase.constraints import FixAtoms, FixScaled

from helpers import DATA, EIGHT, campaign_in, cluster_of, needs_data
from luciola.checks import check
from luciola.errors import LuciolaError


def substrate_of(slab):
    return cluster_of("O", slab).substrate


def slab_file(folder, name="slab.vasp", change=None):
    slab = fcc111("Cu", (2, 3, 3), vacuum=8, periodic=True)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() == 3))
    slab = (change and change(slab)) or slab
    slab.info.clear()
    ase.io.write(folder / name, slab)
    return str(folder / name), slab


@pytest.mark.parametrize(
    ("element", "facet", "edges", "angle", "spacings"),
    [
        ("Cu", 111, (2.553, 2.553), 120, [2.084] * 3),
        ("cu", "110", (2.553, 3.61), 90, [1.276] * 3),
        ("Fe", [1, 1, 0], (2.485, 2.485), 109.47, [2.029] * 3),
        ("Ru", 1, (2.7, 2.7), 120, [2.138] * 3),  # YAML's reading of 0001
        ("Pt", "(211)", (2.772, 6.79), 90, [0.8] * 3),
        ("Si", 111, (3.84, 3.84), 120, [0.784, 2.351, 0.784]),
    ],
)
def test_built_slabs_have_the_textbook_geometry(element, facet, edges, angle, spacings):
    slab = substrate_of({"element": element, "facet": facet})
    a, b, _, _, _, gamma = ase.geometry.cell_to_cellpar(slab.cell)
    assert (a, b, gamma) == pytest.approx((*edges, angle), abs=0.005)
    assert np.diff(np.sort(slab.positions[:, 2])) == pytest.approx(spacings, abs=0.002)
    assert slab.fixed[np.argsort(slab.positions[:, 2])].tolist() == [True, True, False, False]
    assert slab.vacuum == pytest.approx(20)


def test_the_eight_cell_has_eight_atoms_in_a_layer_and_edges_of_root_seven():
    slab = substrate_of(EIGHT)
    assert (len(slab), slab.fixed.sum()) == (16, 8)
    assert np.linalg.norm(slab.cell[:2], axis=1) == pytest.approx([3.61 * 3.5**0.5] * 2)
    mirrored = substrate_of(EIGHT | {"supercell": [[-1, 2], [3, 2]]})
    assert len(mirrored) == 16 and np.linalg.det(mirrored.cell) > 0


@pytest.mark.parametrize("name", ["slab.vasp", "POSCAR", "a@b.extxyz", "slab.traj", "POSCAR.gz"])
def test_a_files_cell_and_fixed_atoms_are_kept(tmp_path, name):
    path, slab = slab_file(tmp_path, name)
    substrate = substrate_of(path)
    assert substrate.positions == pytest.approx(slab.positions, abs=1e-7)
    assert substrate.cell == pytest.approx(slab.cell.array) and substrate.pbc.all()
    assert (substrate.fixed == (slab.get_tags() == 3)).all()
    assert substrate_of({"file": path, "fixed_layers": 2, "supercell": "2x1"}).fixed.sum() == 24


@pytest.mark.parametrize("name", ["slab.vasp", "slab.extxyz"])
def test_a_file_as_windows_saves_it_is_the_same_substrate(tmp_path, name):
    path = slab_file(tmp_path, name)[0]
    clean, text = str(substrate_of(path)), (tmp_path / name).read_text()
    (tmp_path / name).write_bytes((text + "\n\n").replace("\n", "\r\n").encode("utf-8-sig"))
    assert str(substrate_of(path)) == clean


def test_up_is_found_in_a_slab_that_is_wrapped_turned_or_hanging(tmp_path):
    def wrapped(slab):
        slab.positions[:, 2] -= 9
        slab.wrap()

    def turned(slab):
        slab.set_cell(slab.cell[[2, 0, 1]])
        slab.rotate("z", "x", rotate_cell=True)

    def hanging(slab):
        slab.set_constraint(FixAtoms(mask=slab.get_tags() < 3))

    for change, up in ((wrapped, [0, 0, 1]), (turned, [1, 0, 0]), (hanging, [0, 0, -1])):
        slab = substrate_of(slab_file(tmp_path, change=change)[0])
        assert slab.normal == pytest.approx(up) and slab.vacuum == pytest.approx(16)
        assert slab.heights(slab.positions[slab.fixed]).min() == pytest.approx(-4.168, abs=1e-3)


def test_a_slab_without_a_third_cell_vector_gets_its_vacuum(tmp_path):
    path = slab_file(tmp_path, "slab.extxyz", lambda _: fcc111("Cu", (2, 2, 2)))[0]
    assert substrate_of(path).vacuum == pytest.approx(20)


@needs_data
def test_the_real_oxide_slab_keeps_its_selective_dynamics():
    slab = substrate_of(str(DATA / "surfaces/29-structure.vasp"))
    assert (len(slab), slab.fixed.sum(), len(slab.symmetries[0])) == (151, 58, 29)


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"substrate": "nowhere.vasp"}, "nowhere.vasp: ASE cannot read it"),
        ({"substrate": {"element": "Cu"}}, "needs `file`, or else `element` and `facet`"),
        ({"substrate": {"file": "a", "layers": 2}}, "`layers` is for a built slab"),
        ({"substrate": EIGHT | {"fixed_layer": 1}}, "substrate.fixed_layer: .*`fixed_layers`"),
        ({"substrate": EIGHT | {"fixed_layers": 3}}, "there are 2 planes"),
        ({"substrate": EIGHT | {"facet": 9}}, "quote those that start with 0"),
        ({"substrate": EIGHT | {"facet": "1111"}}, "needs three indices"),
        ({"substrate": EIGHT | {"element": "Ga"}}, "Ga is not fcc"),
        ({"substrate": EIGHT | {"element": "Fe"}}, "no parameters for Fe"),
        ({"substrate": EIGHT | {"supercell": [[1, 2], [2, 4]]}}, "parallel"),
        ({"substrate": EIGHT | {"supercell": [100, 100]}}, "the limit is 1000"),
        ({"substrate": EIGHT | {"lattice_constant": 1.8}}, "only 1.27 Å apart"),
        ({"substrate": EIGHT | {"vacuum": 8}, "formula": "Cu40"}, "raise system.substrate.vacuum"),
        ({"substrate": EIGHT, "heights": [1, 1.1], "formula": "Cu30"}, "enlarge system.heights"),
        ({"substrate": EIGHT, "charge": 1}, "slab cannot have a charge"),
        ({"substrate": EIGHT, "radii": {"Ag": 1}}, "radii names Ag"),
        ({"heights": [1, 2]}, "heights needs a substrate"),
    ],
)
def test_a_mistake_is_named(tmp_path, system, message):
    config = {"system": {"formula": "O2"} | system, "target": {"calculator": "emt"}}
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, config))


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("a.vasp", lambda _: bulk("Cu", cubic=True), "1.8 Å of vacuum"),
        ("a.xyz", lambda _: molecule("C6H6"), "needs a cell"),
        ("a.vasp", lambda s: s.set_constraint(FixScaled(0, (0, 0, 1))), "wholly fixed or free"),
        ("a.vasp", lambda s: s + s[:1], "atoms 1 and 19 are only 0.00 Å apart"),
    ],
)
def test_a_file_that_is_no_slab_is_refused(tmp_path, name, change, message):
    with pytest.raises(LuciolaError, match=message):
        substrate_of(slab_file(tmp_path, name, change)[0])
