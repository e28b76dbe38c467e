from luciola.campaign.planning import seed
from luciola.campaign.state import run_step

run_step(seed)
