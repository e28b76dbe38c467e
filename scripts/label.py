import _library  # noqa: F401

from luciola.campaign.labelling import label
from luciola.campaign.state import run_step

run_step(label)
