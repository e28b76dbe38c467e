import json
from dataclasses import replace

import numpy as np
import pytest

from helpers import campaign_in, first_structures
from luciola.checks import check
from luciola.errors import LuciolaError
from luciola.structures.frame import Frame
from luciola.targets.base import Run
from luciola.targets.plausibility import own_fault
from running import rounds

OXYGEN = Frame(np.array([8, 8]), np.array([[0, 0, 0], [0, 0, 1.25]]))


def xtb(tmp_path, frame=OXYGEN, options=None, **system):
    config = {
        "system": {"formula": "O2", **system},
        "target": {"calculator": "xtb", "options": options},
    }
    return campaign_in(tmp_path, config).target.label(Run(frame, tmp_path))[0]


def test_xtb_forces_are_the_slope_of_its_energy(tmp_path):
    short, middle, long = (
        xtb(tmp_path, replace(OXYGEN, positions=OXYGEN.positions * (1 + s)))
        for s in (-1e-3, 0, 1e-3)
    )
    assert (short.energy - long.energy) / 2.5e-3 == pytest.approx(middle.forces[1, 2], abs=5e-3)


def test_xtb_honours_charge_and_spin(tmp_path):
    assert xtb(tmp_path, charge=1).energy > xtb(tmp_path).energy + 10
    assert xtb(tmp_path, spin=4).energy > xtb(tmp_path, spin=2).energy + 1


def test_xtb_raises_its_own_message(tmp_path):
    with pytest.raises(Exception, match="SCF not converged"):
        xtb(tmp_path, options={"max_iterations": 1})


def test_a_factory_is_told_charge_and_spin(tmp_path):
    config = {
        "system": {"formula": "Cu2", "charge": -1, "spin": 1},
        "target": {"calculator": "ase", "factory": "factories:charged"},
    }
    target = campaign_in(tmp_path, config).target
    target.check()
    assert target.calculator().told == (-1, 1)


def test_physics_ignores_spelling_stated_defaults_and_the_means(tmp_path):
    def physics(**options):
        config = {"system": {"formula": "O2"}, "target": {"calculator": "xtb", "options": options}}
        return campaign_in(tmp_path, config).physics

    assert physics() == physics(method="gfn1", electronic_temperature="1000", max_iterations=9)
    assert physics() != physics(electronic_temperature=300)


def result(energy, force=0.1, name=None):
    forces = np.full((10, 3), force / 3**0.5)
    return Frame(
        np.full(10, 6), forces, energy=energy, forces=forces, relaxation=name or str(energy)
    )


def test_non_finite_and_huge_results_are_faults():
    assert not own_fault(result(-5.0, 60))
    assert all(map(own_fault, [result(np.nan), result(-5.0, np.inf), result(-5.0, 1e4)]))


def test_xtb_has_exchange_when_a_spin_is_asked_for(tmp_path):
    assert xtb(tmp_path, spin=2).energy < xtb(tmp_path, spin=0).energy - 0.3
    without = xtb(tmp_path, options={"spin_polarization": None}, spin=2)
    assert without.energy == pytest.approx(xtb(tmp_path).energy, abs=0.3)


@pytest.mark.parametrize("element", ["O", "Ti", "Mn", "Gd"])
def test_xtb_gives_a_reference_atom_within_its_two_calls(tmp_path, element):
    config = {"system": {"formula": f"{element}2-3"}, "target": {"calculator": "xtb"}}
    campaign = campaign_in(tmp_path, config | {"budget": {"search_rounds": 0}})
    atoms = campaign.givens.atom_energies(campaign.ledger(next(rounds(campaign))).labels)
    assert len(atoms) == 1
    if element == "O":  # 0.16 eV lower if it is smeared like the clusters
        assert atoms[8] == pytest.approx(-119.86, abs=0.01)


def factory_in(folder, formula, factory="factories:charged", target=None, **system):
    target = {"calculator": "ase", "factory": factory} | (target or {})
    return campaign_in(folder, {"system": {"formula": formula, **system}, "target": target})


def shown(campaign):
    target = campaign.target
    return [target.atoms(frame, target.calculator()) for frame in first_structures(campaign)]


def test_a_factorys_structures_share_one_box(tmp_path):
    for atoms in shown(campaign := factory_in(tmp_path, "B7", charge=-1)):
        assert atoms.cell.array == pytest.approx(campaign.physics["target.box"] * np.eye(3))
        assert min(atoms.positions.min(), (atoms.cell.lengths() - atoms.positions).min()) >= 5


@pytest.mark.parametrize(
    ("formula", "factory", "spin", "total"),
    [
        ("Fe4O", "factories:charged", None, 16),
        ("Fe4O", "factories:charged", 14, 14),
        ("Au7", "factories:charged", None, 1),
        ("Si8", "factories:charged", None, 0),
        ("Fe4O", "factories:tight_binding", None, 0),  # it would hold any sum
    ],
)
def test_a_factory_gets_moments_that_add_up_to_a_spin(tmp_path, formula, factory, spin, total):
    atoms = shown(factory_in(tmp_path, formula, factory, spin=spin))[0]
    moments = atoms.get_initial_magnetic_moments()
    assert moments.sum() == pytest.approx(total) and not moments[atoms.numbers == 8].any()


def test_a_growing_sweep_keeps_its_box(tmp_path):
    factory_in(tmp_path, "Cu4-5").save()
    boxes = [factory_in(tmp_path, f"Cu4-{n}").physics["target.box"] for n in (5, 13, 200)]
    assert boxes[0] == boxes[1] < boxes[2]


@pytest.mark.parametrize(
    ("system", "target", "steps"),
    [
        ({"spin": 3}, {"calculator": "xtb"}, {"options": {"spin_polarization": None}}),
        (
            {"charge": 1},
            {"calculator": "ase", "factory": "factories:charged"},
            {"box": "fitted", "moments": "none"},
        ),
    ],
)
def test_labels_without_a_new_default_are_refused_with_the_step(tmp_path, system, target, steps):
    config = {"system": {"formula": "Cu3", **system}, "target": target}
    old = campaign_in(tmp_path, config | {"target": target | steps})
    next(rounds(old))
    record = json.loads(old.folder.settings.read_text())
    record["physics"] = {k: v for k, v in record["physics"].items() if v is not None}
    old.folder.settings.write_text(json.dumps(record))
    with pytest.raises(LuciolaError, match=r"(?s)(polarization: null|box: fitted)`.*in `data`"):
        check(campaign_in(tmp_path, config))
    check(campaign_in(tmp_path, config | {"target": target | steps}))


def test_a_program_that_ase_would_start_is_known_beforehand(tmp_path, monkeypatch):
    monkeypatch.setenv("ASE_CONFIG_PATH", str(tmp_path / "none.ini"))
    with pytest.raises(LuciolaError, match=r"cannot be made: .*espresso"):
        factory_in(tmp_path, "Cu3", "ase.calculators.espresso:Espresso").target.check()
    assert factory_in(tmp_path, "Cu3", "factories:espresso").target.programs()[0][0] == "pw.x"


def test_a_wrapped_molecular_code_is_not_given_a_high_spin(tmp_path):
    from ase.calculators.mixing import SumCalculator
    from tblite.ase import TBLite

    campaign = factory_in(tmp_path, "Co4")
    atoms = campaign.target.atoms(first_structures(campaign)[0], SumCalculator([TBLite()]))
    assert not atoms.get_initial_magnetic_moments().any()
