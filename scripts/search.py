import _library  # noqa: F401

from luciola.campaign.searching import search
from luciola.campaign.state import run_step

run_step(search)
