import _library  # noqa: F401

from luciola.campaign.state import run_step
from luciola.studies.validation import validation_run

run_step(validation_run)
