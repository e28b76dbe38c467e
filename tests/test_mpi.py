import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from helpers import ROOT, campaign_in, small_config
from luciola.campaign.folder import CANDIDATES
from luciola.campaign.steps.train import train
from luciola.parallel import RANKS
from luciola.store.hdf5 import read_arrays
from running import rounds

needs_mpi = pytest.mark.skipif(
    not shutil.which("mpiexec")
    or subprocess.run([sys.executable, "-c", "import mpi4py.MPI"], capture_output=True).returncode,
    reason="no MPI that mpi4py can load",
)


def on_ranks(count, *words, claimed=None, cwd=None):
    return subprocess.run(
        ["mpiexec", "-n", str(count), sys.executable, *words],
        env=os.environ | {RANKS: str(claimed or count)},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=300,
    )


@needs_mpi
def test_a_search_gives_the_same_candidates_on_any_number_of_ranks(tmp_path):
    config = small_config(tmp_path, "Cu10Ag10", 40, {}, search={"agents": 70, "generations": 1})
    campaign = campaign_in(tmp_path, config)
    train(campaign, next(rounds(campaign)))
    results = []
    for count in (1, 2, 3):
        done = on_ranks(count, ROOT / "scripts/step.py", "search", "0", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        results.append(read_arrays(campaign.folder.path(CANDIDATES, 0), "candidates")[0]["atoms"])
        campaign.folder.path(CANDIDATES, 0).unlink()
    for atoms in results[1:]:
        np.testing.assert_allclose(atoms["position"], results[0]["position"], atol=1e-8)


@needs_mpi
def test_each_rank_does_its_share_and_one_ranks_error_ends_all():
    code = "import os; from luciola.parallel import *; r = spread({}, range(5))\n"
    code += "if is_root(): print({})"
    shared = code.format(
        "lambda xs: [(x, os.getpid()) for x in xs]", "[x for x, _ in r], len({p for _, p in r})"
    )
    assert on_ranks(2, "-c", shared).stdout == "[0, 1, 2, 3, 4] 2\n"
    assert (
        "ZeroDivisionError"
        in on_ranks(2, "-c", code.format("lambda xs: [1 / x for x in xs]", "r")).stderr
    )
    assert "but MPI joined 1" in on_ranks(1, "-c", shared, claimed=2).stderr


def test_one_process_needs_no_mpi():
    code = "import sys; sys.modules['mpi4py'] = None; from luciola.parallel import *\n"
    code += "print(spread(list, 'ab'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['a', 'b']\n"
