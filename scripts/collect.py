import _library  # noqa: F401

from luciola.campaign.labelling import collect
from luciola.campaign.state import run_step

run_step(collect)
