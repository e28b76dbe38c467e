"""The rules in the environments of envs/. LUCIOLA_TEST_CONDA names conda's condabin folder."""

import os

import pytest

from running import command, run, summary_of
from vasp_site import vasp_config

pytestmark = pytest.mark.skipif(
    not os.environ.get("LUCIOLA_TEST_CONDA"), reason="no conda; set LUCIOLA_TEST_CONDA"
)


def test_a_campaign_runs_in_conda_environments(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['LUCIOLA_TEST_CONDA']}:{os.environ['PATH']}")
    monkeypatch.setenv("PIP_COMPILE", "false")  # most of what is installed is never imported
    config = vasp_config(tmp_path, "Cu10", calls=2, landscape={"structures": 20})
    run(command(tmp_path, config, "--", "--sdm", "conda", "-p"), timeout=1200)
    assert (summary_of(tmp_path)["target_calls"], summary_of(tmp_path)["failed_calls"]) == (2, 0)
    steps = {path.stem for path in (tmp_path / "out/logs").rglob("*.log")}
    assert {"label-0", "collect", "train", "search", "select", "landscape", "report"} <= steps
    (log,) = (tmp_path / "out/logs").glob("run-*.log")
    assert "Activating conda environment" in log.read_text()
    assert " python " in log.read_text()
