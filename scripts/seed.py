import _library  # noqa: F401

from luciola.campaign.planning import seed
from luciola.campaign.state import run_step

run_step(seed)
