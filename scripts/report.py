import _library  # noqa: F401

from luciola.campaign.results import report
from luciola.campaign.state import run_step

run_step(report)
