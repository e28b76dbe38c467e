"""The VASP target, on the stand-in executable."""

import gzip
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pymatgen.io.vasp.inputs import Incar, Kpoints, Poscar

from helpers import campaign_in, emt_label, first_structures
from luciola.campaign import journal
from luciola.campaign.folder import JOB, PLAN
from luciola.campaign.steps.collect import collect
from luciola.campaign.steps.label import label
from luciola.campaign.steps.seed import seed
from luciola.checks import check
from luciola.errors import LuciolaError
from luciola.store.frames import read_frames
from luciola.structures.frame import Frame
from luciola.structures.spaces.base import pair_distances
from luciola.targets.base import Run
from luciola.targets.vasp.incar import NUMERICAL
from standin.potcars import potcar_text, valence, write_potcars
from vasp_site import events, give_orders, nothing_ran_twice, vasp_config

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def run_once(folder, config, frame=None, steps=1):
    campaign = campaign_in(folder, config)
    (workdir := folder / "work").mkdir()
    frame = frame or first_structures(campaign)[0]
    return campaign.target.label(Run(frame, workdir, steps)), Incar.from_file(workdir / "INCAR")


def seeded(folder, *orders, steps=1, **more):
    campaign = campaign_in(folder, vasp_config(folder, calls=40, **more))
    give_orders(folder, *orders)
    campaign.save()
    seed(campaign)
    plan = campaign.plan(0)
    requests = [replace(each, steps=steps, calls=steps + 1) for each in plan.requests]
    replace(plan, decisions={"": replace(plan.decision(""), requests=requests)}).save(
        campaign.folder.path(PLAN, 0)
    )
    return campaign


def first_job(campaign):
    label(campaign, 0, 0)
    return read_frames(campaign.folder.path(JOB, 0))


def test_a_cluster_gets_the_right_inputs_and_the_free_energy(tmp_path):
    (result,), incar = run_once(tmp_path, vasp_config(tmp_path, "Au11"))
    structure = Poscar.from_file(tmp_path / "work/POSCAR", check_for_potcar=False).structure
    low, high, box = structure.cart_coords.min(0), structure.cart_coords.max(0), structure.lattice.a
    assert (low + high) / 2 == pytest.approx([box / 2] * 3) and (box - (high - low) >= 10).all()
    assert (incar["ISYM"], incar["ISMEAR"], incar["NSW"], incar["LREAL"]) == (0, 0, 0, False)
    assert incar["ISPIN"] == 2 and min(incar["MAGMOM"]) > 0 and "NELECT" not in incar
    assert result.moment == pytest.approx(sum(incar["MAGMOM"]))
    assert [event["name"] for event in events(tmp_path, "end")] == ["gam"]
    truth = emt_label(result.numbers, result.positions)
    assert result.energy == pytest.approx(truth.energy, abs=1e-6) and not result.pbc.any()


@pytest.mark.parametrize("formula", ["H2", "O20", "Au11", "Cu150"])
def test_every_first_structure_keeps_its_distance_from_its_images(tmp_path, formula):
    campaign = campaign_in(tmp_path, vasp_config(tmp_path, formula, selection={"batch": 8}))
    for frame in first_structures(campaign):
        assert pair_distances(frame.positions).max() + 10 <= campaign.target.box
        assert not campaign.space.is_intact(np.arange(200)[: len(frame.numbers), None] * [9, 0, 0])


def test_charge_spin_and_overrides_reach_the_incar(tmp_path):
    options = {"incar": {"encut": "450", "LASPH": None, "ivdw": 11, "LWAVE": ".TRUE."}}
    system = {"formula": "Cu4", "charge": -1, "spin": 1}
    (result,), incar = run_once(tmp_path, vasp_config(tmp_path, options=options, system=system))
    assert (incar["NELECT"], incar["NUPDOWN"]) == (4 * valence("Cu") + 1, 1)
    assert (incar["ENCUT"], incar["IVDW"], incar["LWAVE"]) == (450, 11, True)
    assert "LASPH" not in incar and not result.error


def test_moments_flags_and_forces_follow_their_atoms_through_sorting(tmp_path):
    positions = np.array([[0.0, 0, 0], [1.0, 0.1, 0], [1.4, 1.2, 0.2]])
    frame = Frame(np.array([1, 8, 1]), positions, fixed=np.array([False, False, True]))
    config = vasp_config(tmp_path, "H2O", options={"moments": {"H": 0.3, "O": 2}})
    steps, incar = run_once(tmp_path, config, frame, steps=3)
    poscar = Poscar.from_file(tmp_path / "work/POSCAR", check_for_potcar=False)
    assert (poscar.site_symbols, incar["MAGMOM"]) == (["H", "O"], [0.3, 0.3, 2])
    assert [all(flags) for flags in poscar.selective_dynamics] == [True, False, True]
    assert len(steps) == 3 and np.abs(steps[2].positions[0] - positions[0]).max() > 1e-3
    for step in steps:
        assert step.positions[2] == pytest.approx(positions[2], abs=1e-6)
        assert step.forces == pytest.approx(emt_label([1, 8, 1], step.positions).forces, abs=1e-3)


def test_a_slab_gets_a_mesh_a_dipole_correction_and_the_full_executable(tmp_path):
    slab = {"element": "Cu", "facet": 100, "layers": 2, "lattice_constant": 2.5 * 2**0.5}
    system = {"formula": "O2", "substrate": slab | {"supercell": [4, 4]}}
    config = vasp_config(tmp_path, system=system)
    frame = first_structures(campaign_in(tmp_path, config))[0]
    (result,), incar = run_once(tmp_path, config, frame)
    kpoints = Kpoints.from_file(tmp_path / "work/KPOINTS")
    assert (kpoints.style.name, tuple(kpoints.kpts[0])) == ("Gamma", (3, 3, 1))
    assert (incar["LDIPOL"], incar["IDIPOL"]) == (True, 3)
    step = (incar["DIPOL"][2] + 0.5) * frame.cell[2, 2]
    assert frame.cell[2, 2] + frame.positions[:, 2].min() - step == pytest.approx(3, abs=0.2)
    assert [event["name"] for event in events(tmp_path, "end")] == ["std"] and not result.error
    assert np.abs(result.forces[frame.fixed]).max() > 0.01


@pytest.mark.parametrize(
    "place", ["potpaw_PBE.54/Al/POTCAR", "POT_GGA_PAW_PBE/POTCAR.Al.gz", "Al/POTCAR"]
)
def test_potcars_are_found_in_each_layout(tmp_path, place, monkeypatch):
    path, text = tmp_path / "own" / place, potcar_text("Al").encode()
    path.parent.mkdir(parents=True)
    path.write_bytes(gzip.compress(text) if place.endswith(".gz") else text)
    monkeypatch.setenv("VASP_PP_PATH", str(tmp_path / "own"))
    config = vasp_config(tmp_path, "Al3", options={"potcars": None})
    assert campaign_in(tmp_path, config).target.potcars["Al"].path == path


def test_the_variant_is_stated_and_settable(tmp_path):
    write_potcars(tmp_path / "pp", "potpaw_PBE.54", ["Li", "Li_sv"])
    for variants, title in (({}, "Li_sv"), ({"Li": "Li"}, "Li")):
        campaign = campaign_in(
            tmp_path, vasp_config(tmp_path, "Li4", options={"variants": variants})
        )
        assert campaign.physics["target.options.variants.Li"].split()[1] == title


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"(?s)Tried.*potpaw_PBE.54/Cu/POTCAR"),
        ("", "is empty"),
        (potcar_text("C"), "not a POTCAR of Cu"),
    ],
    ids=["missing", "empty", "wrong"],
)
def test_a_bad_potcar_is_refused_before_submission(tmp_path, content, message):
    config, path = vasp_config(tmp_path), tmp_path / "pp/potpaw_PBE.54/Cu/POTCAR"
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, config))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"incar": {"ENCUTT": 500}}, "incar.ENCUTT: unknown tag; did you mean `ENCUT`"),
        ({"incar": {"ENCUT": "500 eV"}}, "incar.ENCUT: .*not a value"),
        ({"incar": {"NSW": 50}}, "selection.relax_steps"),
        ({"incar": {"IBRION": 0}}, "IBRION: must be one of"),
        ({"ENCUT": 500}, "go under `target.options.incar`"),
        ({"potcar": "x"}, "target.options.potcar: .*`potcars`"),
        ({"moments": {"cu": 1}}, "moments.cu: .*`Cu`"),
        ({"box": 11.5}, "enlarge target.options.box"),
    ],
)
def test_a_mistaken_option_is_named(tmp_path, options, message):
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, vasp_config(tmp_path, options=options)))


def test_physics_is_frozen_by_the_first_label_and_the_means_are_not(tmp_path):
    campaign = seeded(tmp_path)
    first_job(campaign)
    means = {"incar": {"NELM": 400, "ALGO": "All", "NCORE": 8}, "command": "other"}
    check(campaign_in(tmp_path, vasp_config(tmp_path, options=means)))
    for options, key in (({"incar": {"SIGMA": 0.1}}, "incar.SIGMA"), ({"box": 25}, "box")):
        with pytest.raises(LuciolaError, match=f"target.options.{key} was"):
            check(campaign_in(tmp_path, vasp_config(tmp_path, options=options)))
    (tmp_path / "pp/potpaw_PBE.54/Cu/POTCAR").write_text(potcar_text("Cu_pv"))
    with pytest.raises(LuciolaError, match=r"variants\.Cu was"):
        label(type(campaign).load(tmp_path), 0, 1)


def test_one_job_in_ten_that_never_converges_is_one_failure(tmp_path):
    campaign = seeded(tmp_path, {"fault": "nelm", "runs": [4]}, selection={"initial": 10})
    for job in range(10):
        label(campaign, 0, job)
    collect(campaign, 0)
    (error,) = [call.error for call in campaign.ledger(0).calls if call.error]
    assert "NELM" in error and len(campaign.ledger(0).calls) == 10
    kept = {path.name for path in campaign.folder.calculations.glob("*/1/call-000/*")}
    assert {"INCAR", "OUTCAR", "vasprun.xml"} <= kept and not {"WAVECAR", "CHGCAR", "CHG"} & kept


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ("nelm", [False, True, False]),
        ("energy_asterisks", [False, True, False]),
        ("force_asterisks", [False, True, False]),
        ("zbrent", [False, True]),
        ("truncate", [False, True]),
    ],
)
def test_a_fault_in_step_two_of_three_costs_only_that_step(tmp_path, fault, failed):
    calls = first_job(seeded(tmp_path, {"fault": fault, "step": 2}, steps=3))
    assert [bool(call.error) for call in calls] == failed
    assert not any(call.converged for call in calls) and len(events(tmp_path, "begin")) == 1


def test_a_result_with_other_physics_is_refused_by_its_tag(tmp_path):
    (call,) = first_job(seeded(tmp_path, {"fault": "sigma"}))
    assert call.error == "refused: SIGMA was 0.025, not the requested 0.05"


@pytest.mark.parametrize(
    ("fault", "cure", "more"),
    [
        ("edddav", {"ALGO": "All"}, {}),
        ("brmix", {"IMIX": 1}, {}),
        ("brmix", {"IMIX": 1}, {"system": {"formula": "Cu5", "charge": 1}}),
        ("brmix", {"AMIX": 0.1}, {"options": {"incar": {"IMIX": 1}}}),
        ("zpotrf", {"LSCALAPACK": False}, {}),
        ("edwav", {"ALGO": "Fast"}, {"options": {"incar": {"ALGO": "All"}}}),
        ("bands", {"NBANDS": 41}, {}),
    ],
)
def test_a_known_error_is_mended_without_touching_the_physics(tmp_path, fault, cure, more):
    failed, mended = first_job(seeded(tmp_path, {"fault": fault, "unless": cure}, **more))
    assert "recoverable" in failed.error and not mended.error
    before, after = (Incar.from_file(Path(e["cwd"]) / "INCAR") for e in events(tmp_path, "begin"))
    assert set(before.diff(after)["Different"]) <= NUMERICAL


def test_a_verification_keeps_its_remedy_and_passes_its_orbitals_on(tmp_path):
    campaign = seeded(tmp_path, {"fault": "edddav", "unless": {"ALGO": "All"}})
    assignment = campaign.plan(0).requests[0].assignment(campaign)
    request = assignment.frame
    with journal.open_journal(campaign, assignment, 9) as record:
        for scale in (1.0, 1.01, 1.02):
            record.evaluate(scale * request.positions, "verify")
    assert [bool(call.error) for call in record.calls] == [True, False, False, False]
    assert [p.parent.name for p in campaign.folder.calculations.rglob("WAVECAR")] == ["call-003"]


def test_an_abort_that_srun_reports_as_a_kill_shows_vasps_own_words(tmp_path):
    script = "echo '| Error reading item LREAL |'; echo 'called MPI_Abort' >&2; exit 137"
    options = {"gamma_command": shlex.join(["sh", "-c", script])}
    (call,) = first_job(seeded(tmp_path, options=options))
    assert "Error reading item LREAL" in call.error


def test_a_calculation_that_finished_as_its_job_died_is_not_repeated(tmp_path, monkeypatch):
    def die(*_):
        raise KeyboardInterrupt

    campaign = seeded(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(journal, "write_frames", die)
        first_job(campaign)
    (call,) = first_job(campaign)
    assert not call.error and nothing_ran_twice(tmp_path)


def test_a_command_is_words_not_shell_text(tmp_path):
    config = vasp_config(tmp_path)
    options = config["target"]["options"]
    options["gamma_command"] += " --name " + shlex.quote("$(touch oops)")
    run_once(tmp_path, config)
    assert events(tmp_path, "end")[0]["name"] == "$(touch oops)"
