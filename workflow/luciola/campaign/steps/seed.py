"""The step `seed`, which plans round 0: random structures, the user's own, and the references."""

import numpy as np

from luciola.campaign.folder import PLAN
from luciola.campaign.plan import Decision, Plan
from luciola.campaign.planning import planned
from luciola.campaign.state import Campaign
from luciola.campaign.strategies import strategy_for


def seed(campaign: Campaign) -> None:
    first_plan(campaign).save(campaign.folder.path(PLAN, 0))


def first_plan(campaign: Campaign) -> Plan:
    settings, problems, decisions = campaign.settings, campaign.problems(), {}
    # One model serves all problems, so a few of them, spread evenly, give it enough to start.
    count = len(problems) if settings.selection.initial else 2 + len(set(settings.system.numbers))
    starters = np.linspace(0, len(problems) - 1, count).round()
    for number, problem in enumerate(problems):
        strategy = strategy_for(problem, campaign.givens)
        requests = strategy.opening(random=strategy.needs_first_labels and number in starters)
        decisions[problem] = Decision(limits=problem.settings.limits, requests=requests)
    return planned(campaign, 0, decisions)
