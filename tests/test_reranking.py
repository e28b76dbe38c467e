"""The best isomers under second targets."""

import ase.io
import pytest
from tblite.ase import TBLite

import luciola
from helpers import calls_begun, campaign_in, small_config
from luciola.checks import check
from luciola.errors import LuciolaError
from running import command, finished, order, rows_of, run, summary_of
from vasp_site import vasp_config


def table(results):
    return rows_of(results / "isomers.csv")


def test_a_finished_campaign_is_ranked_again_and_a_failure_is_tried_again(tmp_path):
    config = small_config(tmp_path, "Cu7", 24, verification={"isomers": 2})
    config["budget"]["patience"] = 3
    (tmp_path / "out").mkdir()
    config["target"] |= {"base_directory": str(tmp_path)}
    config["target"]["options"]["control"] = str(tmp_path / "control")
    _, before = finished(tmp_path / "out", config)
    other = {"name": "twin", "options": {"control": str(tmp_path / "second/control")}}
    config["rerank"] = {"window": 3, "isomers": 2, "targets": [other]}
    config["rerank"]["targets"].append({"name": "quartet", "calculator": "xtb", "spin": 3})
    (tmp_path / "second").mkdir()
    order(tmp_path / "second", "broken")
    with pytest.raises(LuciolaError, match="re-ranking failed"):
        luciola.run(config, directory=tmp_path / "out")
    assert "SCF did not converge" in table(tmp_path / "out/results")[0]["twin: error"]
    (tmp_path / "second/control/broken").unlink()
    run(command(tmp_path, config))

    summary, rows = summary_of(tmp_path), table(tmp_path / "out/results")
    assert summary["target_calls"] == before["target_calls"] == len(calls_begun(tmp_path))
    assert summary["rerank_calls"] == 6 and len(calls_begun(tmp_path / "second")) == 4
    isomers = ase.io.read(tmp_path / "out/results/isomers.extxyz", ":2")
    for row, atoms in zip(rows, isomers, strict=False):
        atoms.calc = TBLite(method="GFN1-xTB", multiplicity=4, electronic_temperature=1000)
        atoms.calc.set(verbosity=0, spin_polarization=1.0)
        assert float(row["quartet: energy"]) == pytest.approx(
            atoms.get_potential_energy(), abs=1e-4
        )
        assert (row["twin: energy"], row["twin: rank"]) == (row["energy"], row["rank"])
    assert not any(row["twin: rank"] for row in rows[2:])
    labels = ase.io.read(tmp_path / "out/results/labels.extxyz", ":")
    assert len({atoms.info["theory"] for atoms in labels}) == 1


def test_each_formula_of_a_sweep_is_relaxed_under_the_second_target(tmp_path):
    rerank = {"relax_steps": 20, "isomers": 1, "targets": {"name": "xTB", "calculator": "xtb"}}
    config = small_config(tmp_path, "Cu2-3", 30, {}, rerank=rerank)
    finished(tmp_path, config)
    rows = [row for row in table(tmp_path / "results") if row["xTB: rank"]]
    assert [row["formula"] for row in rows] == ["Cu2", "Cu3"]
    assert float(rows[0]["xTB: max_force"]) < 0.02
    assert len(ase.io.read(tmp_path / "results/reranked.extxyz", ":")) == 2


def test_a_second_target_keeps_the_options_that_it_does_not_change(tmp_path):
    second = {"name": "D3", "options": {"incar": {"ivdw": 12, "encut": 600}}}
    options = {"incar": {"ENCUT": 500, "SIGMA": 0.1}}
    campaign = campaign_in(
        tmp_path, vasp_config(tmp_path, options=options, rerank={"targets": second})
    )
    check(campaign)
    tags = campaign.second_targets["D3"].target.tags
    assert (tags["IVDW"], tags["ENCUT"], tags["SIGMA"]) == (12, 600, 0.1)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"spin": 2}, r"rerank.targets \(x\): spin 2 is impossible"),
        ({"options": {"method": "gfn7"}}, r"rerank.targets \(x\): .*method"),
        ({"options": {"max_iterations": 9}}, "does not differ"),
        ({"calculator": "ase"}, "needs target.factory"),
        ({"calculater": "emt"}, "did you mean `calculator`"),
    ],
)
def test_a_mistake_in_a_second_target_is_named_before_the_search(tmp_path, second, message):
    config = {"system": {"formula": "Cu5"}, "target": {"calculator": "xtb"}}
    with pytest.raises(LuciolaError, match=message):
        check(campaign_in(tmp_path, config | {"rerank": {"targets": [{"name": "x"} | second]}}))
