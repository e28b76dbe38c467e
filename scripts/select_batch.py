import _library  # noqa: F401

from luciola.campaign.planning import select
from luciola.campaign.state import run_step

run_step(select)
