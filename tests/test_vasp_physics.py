"""What VASP is asked for oxides, magnets, ions and atoms."""

import re
from pathlib import Path

import ase.io
import numpy as np
import pytest

from helpers import ROOT, campaign_in, first_structures
from luciola.campaign import references
from luciola.errors import LuciolaError
from luciola.structures.frame import BULK
from luciola.targets.base import Run
from standin.inputs import read_incar
from standin.potcars import write_potcars
from vasp_site import vasp_config

FIELD = ROOT / "tests/field"
NIO = str(FIELD / "hubbard-u-order/slab.vasp")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def made(folder, system, **options):
    more = ["Ga_d", "As", "H1.25", "H.75", "Fe", "Gd_3", "Ce", "La"]
    write_potcars(folder / "pp", "potpaw_PBE.54", more)
    campaign = campaign_in(folder, vasp_config(folder, calls=200, options=options, system=system))
    campaign.target.check()
    return campaign


def written(campaign, frame=None):
    """The INCAR, and the POTCARs' names."""
    target = campaign.target.for_reference(frame) if frame else campaign.target
    target.write_inputs(Run(frame or first_structures(campaign)[0], root := campaign.folder.root))
    names = re.findall(r"TITEL += \S+ (\S+)", (root / "POTCAR").read_text())
    return read_incar((root / "INCAR").read_text()), names


def test_u_follows_its_element_through_sorting_sweeps_and_references(tmp_path):
    system, tags = {"formula": "Au0-1Ni2", "substrate": NIO}, {"ldauu": {"Ni": "6.2"}}
    campaign = made(tmp_path, system, incar=tags)
    requests = [each.frame for each in references.requests(campaign, campaign.ledger())]
    bulk = next(f for f in requests if f.purpose == BULK and f.numbers[0] == 28)
    first = [first_structures(campaign, index)[0] for index in range(len(campaign.problems()))]
    for frame, species in zip([*first, bulk], ["O Ni", "O Ni Au", "Ni"], strict=True):
        target = campaign.target.for_reference(frame) if frame is bulk else campaign.target
        inputs = target.inputs(Run(frame, tmp_path))
        assert [*dict.fromkeys(inputs.species)] == species.split()
        assert inputs.tags["LDAUU"] == [6.2 * (name == "Ni") for name in species.split()]
        assert inputs.tags["LDAUL"] == [2 if name == "Ni" else -1 for name in species.split()]
        assert inputs.tags["LDAU"] and inputs.tags["LMAXMIX"] == 4


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        ({"LDAUL": [2, -1], "LDAUU": [6.2, 0]}, "LDAUL: a list .* by element"),
        ({"LDAUU": {"Co": 3}}, "Co: not among the atoms; remove it"),
        ({"LDAUU": {"Ni": 3}, "LDAUL": {"Ni": 2.5}}, "whole number"),
        ({"LDAUU": "6.2 0"}, "LDAUU: a list"),
        ({"RWIGS": [1.3, 0.8]}, "RWIGS: a list"),
        ({"RWIGS": {"Ni": 1.3}}, "needs a value for O"),
        ({"LDAUU": {"ni": 6.2}}, "did you mean `Ni`"),
        ({"LDAUU": {"Ni": 6.2, "O": 3}, "LDAUL": {"Ni": 2}}, "O has a U, but no shell"),
    ],
)
def test_a_list_by_species_that_could_mislead_is_refused(tmp_path, tags, message):
    with pytest.raises(LuciolaError, match=message):
        made(tmp_path, {"formula": "Ni2O", "substrate": NIO}, incar=tags)


@pytest.mark.parametrize("spin", [None, 2])
def test_a_substrates_moments_stay_on_their_atoms_and_are_physics(tmp_path, spin):
    slab = {"file": str(path := FIELD / "afm-moments-lost/slab.extxyz")}
    campaign = made(tmp_path, {"formula": "Au2", "substrate": slab, "spin": spin})
    moments, given = np.array(written(campaign)[0]["MAGMOM"]), ase.io.read(path)
    nickel = ase.io.read(tmp_path / "POSCAR").numbers == 28
    assert moments[nickel].tolist() == [2, 2, -2, -2, -2, -2, 2, 2]
    assert spin is None or moments.sum() == pytest.approx(spin)
    twice = made(tmp_path, {"formula": "Au2", "substrate": slab | {"supercell": [2, 1]}}).support
    assert twice.moments.tolist() == given.get_initial_magnetic_moments().repeat(2).tolist()
    plain = made(tmp_path, {"formula": "Au2", "substrate": slab | {"moments": False}, "spin": spin})
    assert campaign.physics.keys() - plain.physics.keys() == {"system.substrate.moments"}


def test_pseudo_hydrogens_get_their_own_potcars_in_every_job(tmp_path):
    system = {"formula": "AuH", "substrate": str(FIELD / "pseudo-hydrogen/slab.vasp")}
    made(tmp_path, system).save()
    campaign = type(made(tmp_path, system)).load(tmp_path)
    assert written(campaign)[1] == ["H", "H.75", "H1.25", "Ga_d", "As", "Au"]
    lines = (tmp_path / "POSCAR").read_text().splitlines()
    assert lines[5:7] == ["H H H Ga As Au", "1 2 2 6 6 1"]
    assert float(lines[10].split()[1]) == pytest.approx(0.5934, abs=1e-4)  # beneath arsenic
    with pytest.raises(LuciolaError, match="pseudo-hydrogens"):
        _ = campaign_in(tmp_path, {"system": system, "target": {"calculator": "xtb"}}).target


@pytest.mark.parametrize(("formula", "spin"), [("Fe4", 14), ("Fe4", 0), ("Fe2O", 2), ("Cu5", 3)])
def test_the_starting_moments_add_up_to_the_spin(tmp_path, formula, spin):
    incar, _ = written(made(tmp_path, {"formula": formula, "spin": spin}))
    assert sum(incar["MAGMOM"]) == pytest.approx(spin, abs=1e-4) and incar["NUPDOWN"] == spin
    assert max(incar["MAGMOM"]) > 0.5


def test_an_ion_is_corrected_and_its_atoms_are_free_to_break_symmetry(tmp_path):
    campaign = made(tmp_path, {"formula": "O2-3Gd", "charge": -1})
    incar, _ = written(campaign)
    assert (incar["IDIPOL"], incar["LDIPOL"], incar["DIPOL"]) == (4, True, [0.5] * 3)
    for number, spin in ((8, 2), (64, 1)):  # the POTCAR has gadolinium's f shell in its core
        incar, _ = written(campaign, references.isolated_atom(number))
        assert (incar["NUPDOWN"], incar["MAGMOM"], incar["SIGMA"]) == (spin, [spin], 0.01)
        assert not {"IDIPOL", "LDIPOL", "NELECT"} & incar.keys()
        assert len(set(ase.io.read(tmp_path / "POSCAR").cell.lengths())) == 3
    with pytest.raises(LuciolaError, match="f electrons are in the core"):
        made(tmp_path, {"formula": "GdO", "spin": 8})


def test_the_shells_of_the_rare_earths(tmp_path):
    with pytest.raises(LuciolaError, match="f shell in its core"):
        made(tmp_path, {"formula": "Gd2O3"}, incar={"LDAUU": {"Gd": 6}})
    with pytest.raises(LuciolaError, match="La has a U, but no shell"):
        made(tmp_path, {"formula": "La2O3"}, incar={"LDAUU": {"La": 7.5}})
    campaign = made(tmp_path, {"formula": "Ce2-3"}, incar={"LDAUU": {"Ce": 5}})
    incar, _ = written(campaign, references.isolated_atom(58))
    assert (incar["NUPDOWN"], incar["LMAXMIX"]) == (2, 6)


def test_a_spin_that_the_placed_atoms_cannot_make_up_is_shared_with_the_substrate(tmp_path):
    slab = str(FIELD / "afm-moments-lost/slab.extxyz")
    incar, _ = written(made(tmp_path, {"formula": "O1", "substrate": slab, "spin": 12}))
    assert sum(incar["MAGMOM"]) == pytest.approx(12, abs=1e-3) and max(incar["MAGMOM"]) < 3


def test_spin_orbit_coupling_and_a_van_der_waals_functional_run(tmp_path):
    tags = {"LSORBIT": True, "LUSE_VDW": True, "GGA": "MK", "AGGAC": 0, "PARAM1": 0.1234}
    with pytest.raises(LuciolaError, match="vdw_kernel: there is no file"):
        made(tmp_path, {"formula": "Au3"}, incar=tags, vdw_kernel="pp")
    (tmp_path / "pp/vdw_kernel.bindat").write_text("kernel")
    campaign = made(
        tmp_path, {"formula": "Au3"}, incar=tags | {"IVDW_NL": 1, "ZAB_VDW": -1.8867, "BPARAM": 6.3}
    )
    (work := tmp_path / "work").mkdir()
    (label,) = campaign.target.label(Run(first_structures(campaign)[0], work))
    assert not label.error and (work / "vdw_kernel.bindat").read_text() == "kernel"
    target = made(tmp_path, {"formula": "Au3"}, incar=tags, command="/vasp_std/vasp_std").target
    assert Path(target.programs()[0][0]) == Path("/vasp_std/vasp_ncl")
