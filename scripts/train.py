import _library  # noqa: F401

from luciola.campaign.learning import train
from luciola.campaign.state import run_step

run_step(train)
