import _library  # noqa: F401

from luciola.campaign.state import run_step
from luciola.campaign.study import study_run

run_step(study_run)
