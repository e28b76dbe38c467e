import _library  # noqa: F401

from luciola.campaign.state import run_step
from luciola.results.publishing import report

run_step(report)
