import _library  # noqa: F401

from luciola.campaign.mapping import landscape
from luciola.campaign.state import run_step

run_step(landscape)
