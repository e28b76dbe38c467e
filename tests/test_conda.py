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
    words = command(
        tmp_path, vasp_config(tmp_path, "Cu10", calls=6, landscape={}), "--", "--sdm", "conda", "-p"
    )
    run(words, timeout=1200)
    assert (summary_of(tmp_path)["target_calls"], summary_of(tmp_path)["failed_calls"]) == (6, 0)
    (log,) = (tmp_path / "out/logs").glob("run-*.log")
    assert "Activating conda environment" in log.read_text()
    assert " python " in log.read_text()
