import _library  # noqa: F401

from luciola.campaign.state import run_step
from luciola.studies.validation import validation

run_step(validation)
