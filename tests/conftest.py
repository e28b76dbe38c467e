import os

# Before numpy and torch load: labels are reproducible for one thread count, and tests share cores.
os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs all that the tests need, so there a skip is a failure. A GPU is the exception."""
    report = yield
    if report.skipped and os.environ.get("LUCIOLA_TEST_STRICT") and "GPU" not in report.longrepr[2]:
        report.outcome, report.longrepr = "failed", f"may not be skipped: {report.longrepr[2]}"
    return report
