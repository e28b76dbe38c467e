"""Sweeps: their formulas, budgets and references, and what is concluded from them."""

import json
import math
from collections import Counter
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar

from helpers import calls_begun, campaign_in, cluster_of, seeds, small_config
from luciola.campaign import references
from luciola.campaign.folder import CALLS, PLAN
from luciola.campaign.ledger import Ledger
from luciola.campaign.steps.collect import collect
from luciola.campaign.steps.label import label
from luciola.campaign.steps.seed import seed
from luciola.checks import check
from luciola.errors import LuciolaError
from luciola.results.stability import Stability
from luciola.results.trends import sweep_figures
from luciola.search.starts import starts_from
from luciola.settings import parse_settings
from luciola.settings.system import System
from luciola.store.frames import write_frames
from luciola.structures.generation import initial_structures
from luciola.targets.base import Run
from running import command, finished, killed_afterwards, order, rows_of, run, summary_of, wait_for
from vasp_site import vasp_config

SLAB = {"element": "Cu", "facet": 111, "layers": 2, "supercell": [2, 2]}


@pytest.mark.parametrize(
    ("system", "formulas"),
    [
        ({"formula": "Cu1-4"}, "Cu2 Cu3 Cu4"),
        ({"formula": "Cu10 – Cu11"}, "Cu10 Cu11"),
        ({"formula": ["Cu3", "Cu2..3", "AgCu2"]}, "Cu3 Cu2 AgCu2"),
        ({"formula": "Cu0-2Ag0-2", "atoms": 2}, "Ag2 AgCu Cu2"),
        ({"formula": "PdO0-1", "substrate": SLAB}, "Pd OPd"),
    ],
)
def test_ranges_and_lists_give_formulas(system, formulas):
    assert System(**system).formulas == tuple(formulas.split())


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("Cu9-5", {}, "backwards"),
        ("Cu1-99999999999999999999", {}, "limit of 200"),
        ("Cu1-30Ag1-30", {}, "limit of 200"),
        ("Cu499-501", {}, "up to 500 atoms"),
        ("Cu5-6Xx1-2", {}, "not a chemical formula|not an element"),
        ("Cu5-9", {"budget": {"target_calls": 6}}, "leaves none"),
        ("Cu5-9", {"budget": {"stop_below": 0}}, "stop_below is for one formula"),
        ("Cu5-9", {"references": {"Cu": -1}}, "this sweep's are Cu atom"),
        ("Cu5-9", {"system": {"formula": "Cu5-9", "spin": 1}}, "in Cu6"),
    ],
)
def test_a_mistake_in_a_sweep_is_named(tmp_path, formula, change, message):
    config = {"system": {"formula": formula}, "target": {"calculator": "emt"}} | change
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, config))


def test_a_sweep_resumes_grows_and_repeats_nothing(tmp_path):
    folder = tmp_path / "a 'b' $(touch x)"
    config = small_config(folder, "Cu5-6", 30, landscape={"structures": 20})
    config["budget"]["search_rounds"] = 1
    order(folder, "hang-at-3")
    with killed_afterwards(words := command(folder, config)) as process:
        wait_for((folder / "control/hanging").exists, process)
    assert "Cu6" in run(words)
    first, results = summary_of(folder), folder / "out/results"
    assert first["target_calls"] == len(set(calls_begun(folder))) <= 30
    assert first["target_calls"] == len(calls_begun(folder)) - 1
    assert all(row["converged"] for row in first["formulas"].values())
    assert first["references"] == {"Cu atom": pytest.approx(3.51)}
    assert (results / "Cu6/landscape.png").exists()
    run(words)
    assert summary_of(folder) == first

    config["system"]["formula"], config["budget"]["target_calls"] = "Cu4-6", 44
    run(command(folder, config | {"landscape": {"structures": 0}}))
    second = summary_of(folder)
    calls = {f: row["target_calls"] for f, row in second["formulas"].items()}
    assert calls.pop("Cu4") == second["target_calls"] - first["target_calls"]
    assert calls == {f: row["target_calls"] for f, row in first["formulas"].items()}
    rows = {row["formula"]: row for row in rows_of(results / "sweep.csv")}
    energy = {
        n: ase.io.read(results / f"Cu{n}/minima.extxyz", 0).calc.results["energy"]
        for n in (4, 5, 6)
    }
    expected = energy[4] + energy[6] - 2 * energy[5]
    assert float(rows["Cu5"]["second_difference_Cu"]) == pytest.approx(expected, abs=1e-5)
    assert float(rows["Cu4"]["binding_energy"]) == pytest.approx(energy[4] / 4 - 3.51, abs=1e-5)


def test_a_broken_target_stops_the_whole_sweep_at_once(tmp_path):
    order(tmp_path, "broken")
    _, summary = finished(tmp_path, small_config(tmp_path, "Cu5-12", 200, {}))
    assert summary["stop_reason"] == "target_failed" and summary["target_calls"] < 20


def test_failing_formulas_are_set_aside_and_the_others_finish(tmp_path):
    (tmp_path / "picky.py").write_text(
        "from ase.calculators.emt import EMT\n"
        "class Picky(EMT):\n"
        "    def calculate(self, atoms, *more):\n"
        "        assert len(atoms) < 4, 'too large'\n"
        "        super().calculate(atoms, *more)\n"
    )
    config = small_config(
        tmp_path, "Cu3-7", 60, rerank={"targets": {"name": "a", "calculator": "emt"}}
    )
    config["target"] = {"calculator": "ase", "factory": "picky:Picky"}
    config["budget"] |= {"failures_in_a_row": 3, "patience": 3}
    _, summary = finished(tmp_path, config)
    assert summary["formulas"]["Cu3"]["converged"] and summary["rerank_calls"]
    assert summary["stop_reason"] == summary["formulas"]["Cu7"]["stop_reason"] == "target_failed"


@given(spent=st.lists(st.integers(0, 30), min_size=4, max_size=4), total=st.integers(10, 150))
def test_the_shares_never_add_up_to_more_than_the_budget(tmp_path_factory, spent, total):
    folder = tmp_path_factory.mktemp("shares")
    campaign = campaign_in(folder, small_config(folder, "Cu3-5", total))
    frames = (cluster_of(f"Cu{n}").frame(np.zeros((n, 3))) for n in range(3, 7))
    calls = [frame for frame, count in zip(frames, spent, strict=True) for _ in range(count)]
    campaign.folder.path(PLAN, 0).parent.mkdir(parents=True)
    campaign.folder.path(PLAN, 0).touch()
    write_frames(campaign.folder.path(CALLS, 0), calls)
    (share,) = {problem.settings.budget.target_calls for problem in campaign.problems()}
    assert sum(max(share - count, 0) for count in spent[:3]) <= max(total - 2 - len(calls), 0)


def test_a_surfaces_references_are_the_targets_own(tmp_path):
    config = small_config(tmp_path, "PdO0-1", 100, {}, selection={"initial": 1})
    config["system"]["substrate"] = SLAB
    campaign = campaign_in(tmp_path, config)
    seed(campaign)
    for job in range(len(campaign.plan(0).jobs)):
        label(campaign, 0, job)
    collect(campaign, 0)
    calls = campaign.ledger(0).calls
    found = references.energies(campaign, campaign.ledger())

    def lowest(make, bounds):
        energy = lambda x: EMT().get_potential_energy(make(x))  # noqa: E731
        return minimize_scalar(energy, bounds=bounds).fun

    assert found["Pd bulk"] == pytest.approx(
        lowest(lambda a: bulk("Pd", a=a), (3.5, 4.2)), abs=1e-3
    )
    dimer = lowest(lambda d: ase.Atoms("O2", [[0, 0, 0], [0, 0, d]]), (0.9, 1.5))
    assert found["O2"] == pytest.approx(dimer, abs=1e-3)
    assert min((c for c in calls if c.parent == "slab"), key=lambda c: c.energy).max_force < 0.02

    def wanted(campaign, calls, again):
        return [each.frame for each in references.requests(campaign, Ledger(calls), again)]

    assert not wanted(campaign, calls, again=True)
    failed = [replace(c, error="no") if c.parent == "O2" else c for c in calls]
    assert not wanted(campaign, failed, again=False)
    assert [frame.parent for frame in wanted(campaign, failed, again=True)] == ["O2"]
    cut = [c for c in calls if c.parent != "O2" or c.step == 0]
    assert references.energies(campaign, Ledger(cut))["O2"] is None
    (onwards,) = wanted(campaign, cut, again=True)
    assert not any(np.array_equal(onwards.positions, call.positions) for call in cut)
    given = campaign_in(tmp_path, config | {"references": {"O2": -9.8}})
    assert references.energies(given, Ledger(failed))["O2"] == -9.8
    assert {frame.parent for frame in wanted(given, [], again=False)} == {"Pd bulk", "slab"}


def test_vasp_gets_one_cutoff_and_the_right_cell_for_each_reference(tmp_path):
    config = vasp_config(tmp_path, "Cu0-1O1", 100)
    config["system"]["substrate"] = SLAB | {"lattice_constant": 3.63}
    campaign = campaign_in(tmp_path, config)
    inputs = {}
    for frame in (each.frame for each in references.requests(campaign, Ledger([]))):
        name, target = frame.parent, campaign.target.for_reference(frame)
        (workdir := tmp_path / name).mkdir()
        assert not target.label(Run(frame, workdir))[0].error
        inputs[name] = target.inputs(Run(frame, workdir))
    oxygen, crystal, slab = inputs["O2"], inputs["Cu bulk"], inputs["slab"]
    assert (oxygen.mesh, oxygen.tags["NUPDOWN"], oxygen.cell[0, 0]) == ((1, 1, 1), 2, 14)
    assert crystal.mesh == (13, 13, 13) and crystal.cell == pytest.approx(bulk("Cu", a=3.63).cell)
    assert ["LDIPOL" in each.tags for each in (oxygen, crystal, slab)] == [False, False, True]
    assert slab.mesh == campaign.target.mesh
    assert len({each.tags["ENCUT"] for each in inputs.values()}) == 1


def test_an_overlayer_lends_its_shape_to_the_next_composition(rng):
    source, cluster = cluster_of("Cu3O", SLAB), cluster_of("Cu3O2", SLAB)
    known = source.frame(initial_structures(source, 1, rng)[0], energy=0.0)
    starts = starts_from(cluster, [known], 2, rng)
    assert len(starts) == 4 and all(map(cluster.is_intact, starts))
    assert all(cluster.plane.between(known.positions, p).min(1).mean() < 0.3 for p in starts)


def stability(formula, energies, known, area=None, **system):
    return Stability(System(formula=formula, **system), energies, known, area)


def test_a_size_below_its_neighbours_mean_is_magic():
    energies = {"Cu2": -3.0, "Cu3": -5.0, "Cu4": -9.0, "Cu5": -11.0}
    result = stability("Cu2-5", energies, {"Cu atom": -0.5})
    assert result.second_differences == {29: {"Cu2": 0.5, "Cu3": -2.0, "Cu4": 2.0}}
    assert result.magic == ["Cu4", "Cu2"] and result.binding["Cu4"] == -1.75
    assert not stability("Cu2-5", energies, {"Cu atom": None}).binding


@given(seed=seeds)
def test_the_hull_is_the_lowest_chord_whatever_the_zeros_of_energy(seed):
    rng, system = np.random.default_rng(seed), System(formula="Cu0-5Ag0-5", atoms=5)
    excess, copper = np.array([0, *rng.normal(size=4), 0]), np.arange(6)
    energies = 5 * excess + 100 * copper - 700 * (5 - copper)
    known = {"Cu atom": 0.0, "Ag atom": 0.0}
    result = Stability(system, dict(zip(system.formulas, energies, strict=True)), known)
    for n, formula in enumerate(system.formulas):
        chords = (np.interp(n, [a, b], excess[[a, b]]) for a in range(n) for b in range(n + 1, 6))
        above = excess[n] - min([excess[n], *chords])
        assert result.mixing[formula] == pytest.approx((excess[n], above), abs=1e-6)


def test_a_surfaces_phases_change_where_their_lines_cross():
    known = {"O2": -10.0, "Cu bulk": -4.0, "slab": -100.0}
    energies = {"O": -106.5, "O2": -111.6, "O3": -117.5, "CuO": -110.2, "CuO3": -121.8}
    result = stability("Cu0-1O1-3", energies, known, 50.0, substrate=SLAB)
    assert result.formation["CuO3"] == pytest.approx(-2.8)
    assert [*result.phases] == ["", "O", "CuO3"] and not result.mixing
    assert result.phases["O"] == pytest.approx((-1.5, -0.65))
    assert result.phases["CuO3"][1] == math.inf
    assert "surface_stability" in sweep_figures(result)


def test_an_alloy_sweep_shares_one_box_and_reports_its_hull(tmp_path):
    config = small_config(tmp_path, "Cu0-4Ag0-4", 40, {}, verification={"isomers": 0})
    config["system"]["atoms"], config["budget"]["patience"] = 4, 1
    campaign, summary = finished(tmp_path, config)
    assert Counter(c.purpose for c in campaign.ledger(0).calls) == {"initial": 8, "atom": 2}
    rows = summary["formulas"]
    assert rows["Cu4"]["mixing_energy"] == rows["Ag4"]["above_hull"] == 0
    assert (tmp_path / "results/figures/mixing.png").exists()
    json.dumps(summary, allow_nan=False)
    vasp = campaign_in(tmp_path / "vasp", vasp_config(tmp_path / "vasp", "Cu2, Au30"))
    alone = campaign_in(tmp_path / "vasp", vasp_config(tmp_path / "vasp", "Au30"))
    assert vasp.target.box == alone.target.box


def test_the_default_budget_grows_with_the_formulas(tmp_path):
    for formula in ("Cu5-6", "Cu5-19"):
        config = {"system": {"formula": formula}, "target": {"calculator": "emt"}}
        shares = {m.settings.budget.target_calls for m in campaign_in(tmp_path, config).problems()}
        assert shares == {100}
    assert parse_settings(config | {"system": {"formula": "Cu5-5"}}).system.formula == "Cu5"
