"""A rule's job: one step, on the campaign in the working directory."""

import pkgutil
import sys
from collections.abc import Callable, Sequence

from luciola.errors import LuciolaError

_OUTSIDE_THE_ROUNDS = {
    "report": "results.publishing",
    "landscape": "results.landscape",
    "study": "studies.comparison",
    "study_run": "studies.comparison",
    "validation": "studies.validation",
    "validation_run": "studies.validation",
}


def step_named(name: str) -> Callable[..., None]:
    module = _OUTSIDE_THE_ROUNDS.get(name, f"campaign.steps.{name}")
    return pkgutil.resolve_name(f"luciola.{module}:{name}")


def run_step(words: Sequence[str]) -> int:
    """`words` are the step's name and its wildcards. Returns the exit status."""
    from luciola.campaign.state import Campaign
    from luciola.campaign.usage import metered
    from luciola.targets.base import KilledError

    try:
        campaign, step = Campaign.load(), step_named(words[0])
        with metered(campaign.folder, words[0], whole_process=True):
            step(campaign, *(int(word) if word.isdigit() else word for word in words[1:]))
    except (LuciolaError, KilledError) as error:
        print(f"luciola: {error}", file=sys.stderr)
        return 1
    return 0
