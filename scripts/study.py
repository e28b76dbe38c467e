import _library  # noqa: F401

from luciola.campaign.state import run_step
from luciola.studies.comparison import study

run_step(study)
