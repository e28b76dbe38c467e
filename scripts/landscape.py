import _library  # noqa: F401

from luciola.campaign.state import run_step
from luciola.results.landscape import landscape

run_step(landscape)
