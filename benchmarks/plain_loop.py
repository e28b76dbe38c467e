"""A campaign's steps in one process. It gives the workflow's labels without its start-up costs."""

from collections.abc import Iterator

from luciola.campaign.labelling import collect, label
from luciola.campaign.learning import train
from luciola.campaign.planning import seed, select
from luciola.campaign.searching import search
from luciola.campaign.state import Campaign


def rounds(campaign: Campaign) -> Iterator[int]:
    """Run a new campaign, yielding each round's number once its labels are collected."""
    campaign.save()
    seed(campaign)
    index = 0
    while (plan := campaign.plan(index)).action != "stop":
        for job in range(len(plan.jobs)):
            label(campaign, index, job)
        collect(campaign, index)
        yield index
        train(campaign, index)
        search(campaign, index)
        index += 1
        select(campaign, index)
