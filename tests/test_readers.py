"""Users' data, as programs write it and as people save it."""

import gzip
from dataclasses import replace

import ase.db
import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, fcc111
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms
from hypothesis import given
from hypothesis import strategies as st

from helpers import DATA, cluster_of, labels_of, needs_data, seeds
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.store.extxyz import write_extxyz
from luciola.store.frames import read_frames, write_frames
from luciola.store.readers.dataset import read_dataset
from luciola.store.readers.labels import Keys
from luciola.structures.boxes import unboxed
from luciola.structures.frame import Frame
from luciola.structures.spaces.base import pair_distances

ATOMS = "Cu 0 0 0 1 2 3\nAg 0 0 2.5 -1 -2 -3\n"
IN_EV = Keys(energy_unit="eV")


def extxyz(energy="energy=-1.5", forces="forces"):
    return f"2\nProperties=species:S:1:pos:R:3:{forces}:R:3 {energy}\n{ATOMS}"


def read(folder, content, name="data.extxyz", keys=None):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_dataset([folder / name], keys or Keys())


def is_the_dimer(frame, forces=True):
    assert frame.numbers.tolist() == [29, 47] and frame.positions[1, 2] == 2.5
    assert frame.energy == -1.5
    return frame.forces[0].tolist() == [1, 2, 3] if forces else frame.forces is None


@pytest.mark.parametrize(
    "content",
    [
        extxyz("REF_energy=-1.5", "REF_forces"),
        extxyz("Energy = -1.5", "force"),
        extxyz('dft_energy="-15e-1" MACE_energy=7', "dft_forces"),
        extxyz("TotEnergy=-1.5 note='Ha ha'", "Force"),
        extxyz("energy=-1.4 free_energy=-1.5"),
        extxyz("REF_energy=-1.5 free_energy=-99", "F"),
        extxyz("note= energy=-1.5 Au dimer"),
        extxyz().replace("\n", "\r\n").encode("utf-8-sig"),
        extxyz().replace("Cu ", "CU\t").replace("Ag", "47"),
        f"My structures\n\n {extxyz()}\n\n",
    ],
)
def test_usual_keys_and_spellings_read_alike(tmp_path, content):
    data = read(tmp_path, content)
    assert is_the_dimer(*data.frames) and not data.left_out()


@pytest.mark.parametrize("comment", ["-1.5", "  -1.50 eV", "E = -0.15D1", "energy: -1.5"])
def test_a_bare_energy_is_kept(tmp_path, comment):
    content = gzip.compress(f"2\n{comment}\nCu 0 0 0\nAg 0 0 2.5".encode())
    assert is_the_dimer(*read(tmp_path, content, "A.XYZ.GZ", IN_EV).frames, forces=False)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (extxyz("heat=3 id=a"), "frame 2: it has no energy; its keys are: heat, id, forces"),
        (extxyz("energy=-1.5 REF_energy=-2"), "energy and REF_energy differ"),
        (extxyz("energy=nan"), "its energy is nan"),
        (extxyz("energy=-1,5"), "'-1,5' is not a number"),
        (extxyz("energy=-1.5 units=Hartree"), "its forces state no unit"),
        (extxyz("energy=-1.5 units=atomic"), "its units, 'atomic', are unclear"),
        (extxyz("energy=-1.5 energy_unit=K"), "its unit of energy is 'K'"),
        (extxyz("energy=-1.5 in Ha"), "its comment speaks of Ha"),
        (extxyz("E=-1.5 eV/atom"), "its comment speaks of eV/atom"),
        (extxyz("energy=-1.5 charge=nan"), "its charge is nan"),
        (extxyz().replace("pos:R:3", "pos:R:-3"), "not all name:type:count"),
        (extxyz('energy=-1.5 Lattice="1 2 3"'), "its Lattice has 3 numbers"),
        (extxyz(forces="gradients"), "`gradients` is no usual name"),
        (extxyz().replace("-2", "****"), "'****' is not a number"),
        (extxyz().replace("Ag", "Qq"), "'Qq' is not an element"),
        (extxyz().replace(" -3", ""), "does not have 7 columns"),
        (extxyz().replace("2\n", "3\n", 1), "announces 3 atoms, but has 2"),
        ("2\n17\nCu 0 0 0\nAg 0 0 2.5\n", "no energy; its keys are: the comment '17'"),
        ("2\nenergy: -5.07 gnorm: 0.1 xtb: 6.7\nCu 0 0 0\nAg 0 0 2.5\n", "states no unit"),
    ],
)
def test_a_bad_frame_is_counted_with_its_reason_and_costs_no_other(tmp_path, bad, reason):
    data = read(tmp_path, extxyz() + bad + extxyz())
    assert [*map(is_the_dimer, data.frames)] == [True, True] and data.rejected == 1
    assert "data.extxyz, frame 2" in data.left_out() and reason in data.left_out()
    with pytest.raises(LuciolaError, match="no usable frame"):
        read(tmp_path, bad)


def test_charges_are_read_and_a_frame_without_its_count_is_counted(tmp_path):
    data = read(tmp_path, extxyz().replace("2", "2 atoms", 1) + "\ufeff" + extxyz("E=1 Charge=-1"))
    assert ([frame.charge for frame in data.frames], data.rejected) == ([-1], 1)


def test_a_label_that_another_calculator_replaced_loses_its_theory(tmp_path):
    label = replace(labels_of(cluster_of("Cu3"), 1, 0)[0], theory='{"xc": "PBE"}')
    write_extxyz(path := tmp_path / "a.extxyz", [label])
    atoms = ase.io.read(path)
    for energy, theory in ((label.energy, label.theory), (5.0, "")):
        atoms.calc = SinglePointCalculator(atoms, energy=energy)
        atoms.write(path)
        assert read_dataset([path]).frames[0].theory == theory


def test_the_users_own_keys_settle_a_doubt(tmp_path):
    content = extxyz("energy=0.1 mine=-1.5", "push")
    assert is_the_dimer(*read(tmp_path, content, keys=Keys("mine", "push")).frames)


@pytest.mark.parametrize("name", ["a.extxyz", "a.traj", "a.db", "a.traj.gz"])
def test_the_force_on_a_fixed_atom_is_what_is_stored(tmp_path, name):
    atoms = Atoms("CuAg", [[0, 0, 0], [0, 0, 2.5]], constraint=FixAtoms([0]))
    atoms.calc = SinglePointCalculator(atoms, energy=-1.5, forces=[[1, 2, 3], [-1, -2, -3]])
    path = tmp_path / name.removesuffix(".gz")
    if name == "a.extxyz":
        text = extxyz().replace("R:3 ", "R:3:move_mask:L:1 ").replace(" 3\n", " 3 F\n")
        path.write_text(text.replace("-3\n", "-3 T\n"))
    else:
        ase.db.connect(path).write(atoms) if name == "a.db" else atoms.write(path)
    if name.endswith(".gz"):
        (tmp_path / name).write_bytes(gzip.compress(path.read_bytes()))
    assert main(["convert", str(tmp_path / name), "-o", str(tmp_path / "out.extxyz")]) == 0
    (frame,) = read_dataset([tmp_path / "out.extxyz"]).frames
    assert is_the_dimer(frame) and frame.fixed.tolist() == [True, False]
    assert ase.io.read(tmp_path / "out.extxyz").calc.results["forces"][0].tolist() == [1, 2, 3]


@pytest.mark.parametrize("separator", [",", " ", ";", "\t"])
def test_lithium_rows_hold_a_binding_energy_per_atom(tmp_path, separator):
    rows = ["Li clusters", "n,x,y,z,energy", "2,0,0,0,0,0,2.7,-0.5,,,", "", "3,0,0,0,-0.4"]
    data = read(tmp_path, "\r\n".join(rows).replace(",", separator), "li.csv")
    (frame,) = data.frames
    assert (frame.numbers.tolist(), frame.energy, frame.positions[1, 2]) == ([3, 3], -1.0, 2.7)
    assert "frame 2: 3 atoms need 10 finite numbers, not 4" in data.left_out()


def test_folders_and_globs_give_each_file_once_in_natural_order(tmp_path):
    (folder := tmp_path / "my [data]").mkdir()
    for number in (10, 2, 1):
        (folder / f"{number}.xyz").write_text(extxyz(f"energy={number}"))
    (folder / "broken.traj").write_bytes(b"no")
    (folder / "table.csv").touch()
    data = read_dataset([folder / "1*.xyz", folder])
    assert [frame.energy for frame in data.frames] == [1, 10, 2]
    assert "cannot read" in data.left_out() and "1 .csv file; name those" in data.left_out()
    with pytest.raises(LuciolaError, match=r"\*\.db does not exist"):
        read_dataset([folder / "*.db"])


@given(seeds, st.text(max_size=12).filter(str.isprintable))
def test_what_is_written_reads_back_here_and_in_ase(tmp_path_factory, seed, text):
    path, name = tmp_path_factory.mktemp("xyz") / "a.extxyz", f'x{text}"\\ y=1x'
    label = labels_of(cluster_of("Cu2Ag"), 1, seed)[0]
    write_extxyz(path, [replace(label, theory='{"a": "b c"}', relaxation=name, charge=-1)])
    (ours,), theirs = read_dataset([path]).frames, ase.io.read(path)
    assert ours.energy == theirs.get_potential_energy() == label.energy
    assert ours.forces == pytest.approx(label.forces, abs=1e-8) and ours.charge == -1
    assert (ours.relaxation, ours.theory) == (name, '{"a": "b c"}')
    assert (theirs.info["relaxation"], theirs.info["theory"]) == (name, ours.theory)


@given(seeds)
def test_a_cluster_wrapped_across_its_box_is_the_same_cluster(tmp_path_factory, seed):
    path, rng = tmp_path_factory.mktemp("box") / "a.h5", np.random.default_rng(seed)
    label = labels_of(cluster_of("Au7"), 1, seed)[0]
    atoms = Atoms(label.numbers, label.positions + rng.normal(0, 9, 3), pbc=True)
    atoms.cell = 18 * np.eye(3) + rng.normal(0, 1, (3, 3))
    atoms.wrap()
    write_frames(
        path, [replace(label, positions=atoms.positions, cell=atoms.cell.array, pbc=atoms.pbc)]
    )
    (frame,) = read_dataset([path]).frames
    assert pair_distances(frame.positions) == pytest.approx(pair_distances(label.positions))
    assert frame.pbc.all() and not unboxed(frame).pbc.any()


@pytest.mark.parametrize("atoms", [bulk("Cu"), bulk("Cs"), fcc111("Cu", (2, 2, 2), vacuum=9)])
def test_crystals_and_slabs_stay_periodic(atoms):
    assert unboxed(Frame(atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc)).pbc.any()


@needs_data
def test_the_published_gold_sets_read_whole(tmp_path):
    words = ["convert", str(DATA / "au20"), "--energy-unit", "eV"]
    assert main([*words, "-o", str(tmp_path / "au20.h5")]) == 0
    energies = [frame.energy for frame in read_frames(tmp_path / "au20.h5")]
    assert (len(energies), min(energies), max(energies)) == (999, -1557.20946, -1530.908363)
    data = read_dataset([DATA / "au_vasp/Au21.extxyz.gz"])
    assert len(data.frames) == 2332 and not any(unboxed(f).pbc.any() for f in data.frames)


@pytest.mark.parametrize("name", ["a.traj", "a.db", "a.extxyz"])
def test_an_ion_that_ase_wrote_keeps_its_charge(tmp_path, name):
    from tblite.ase import TBLite

    atoms = Atoms("Cu3", [[0, 0, 0], [0, 0, 2.3], [0, 2.3, 0]])
    atoms.calc = TBLite(method="GFN1-xTB", charge=-1, verbosity=0)
    atoms.get_forces()
    atoms.write(tmp_path / name)
    assert read_dataset([tmp_path / name]).frames[0].charge == -1


@pytest.mark.parametrize("key", ["chrg", "net_charge", "q", "Charge"])
def test_the_usual_names_of_a_charge(tmp_path, key):
    (tmp_path / "a.xyz").write_text(f"1\nenergy=-1.5 energy_unit=eV {key}=-1\nCu 0 0 0\n")
    assert read_dataset([tmp_path / "a.xyz"]).frames[0].charge == -1
