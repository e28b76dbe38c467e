"""What the Snakefile asks the library. The graph of jobs only ever holds the open round.

Every Slurm job reads the Snakefile again, so what only the driver needs is imported late.
"""

import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from luciola.campaign import driver
from luciola.campaign.folder import (
    CANDIDATES,
    JOB,
    LANDSCAPE,
    PLAN,
    RESULTS,
    Folder,
    round_name,
)
from luciola.campaign.ownership import require_room
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import has_ended
from luciola.errors import LuciolaError
from luciola.launcher import warm
from luciola.launcher.events import refuse
from luciola.results.progress import failure_message
from luciola.settings import parse_settings


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except LuciolaError as error:
        refuse(error)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C arrives from the terminal and the launcher; a second would cut the clean-up short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def users_files(paths: Sequence[str | Path]) -> list[str]:
    """As inputs of a rule, which would take a name in braces for a wildcard."""
    return [name for name in map(os.path.relpath, paths) if "{" not in name]


class Graph:
    def __init__(self, campaign: Campaign, is_driver: bool) -> None:
        self.campaign = campaign
        # A Slurm job runs Snakemake again, which would retry there with the same resources.
        self.retries = driver.attempts(campaign) - 1 if is_driver else 0
        self.resumed_at = campaign.folder.latest_round()
        self._jobs = lru_cache(2)(lambda index: campaign.plan(index).jobs)

    @classmethod
    def open(
        cls, config: dict[str, Any], files: Sequence[str | Path], is_driver: bool, asking: bool
    ) -> Self:
        """Check the config. Jobs go by the folder's copy, which no later edit can reach.

        If Snakemake is only `asking`, as in a dry run, nothing is written.
        """
        with _without_traceback():
            if not is_driver:
                os.environ.pop(warm.ADDRESS, None)  # a job's work must stay in its allocation
                return cls(Campaign.load(), is_driver)
            from luciola.campaign.repair import repair
            from luciola.checks import check, prepare

            if not config and Folder(Path()).settings.exists():
                campaign = Campaign.load()
                require_room(campaign.folder, campaign.settings.system)
                if not asking:
                    repair(campaign)
                return cls(campaign, is_driver)
            if not config:
                raise LuciolaError("name a config file with --configfile")
            base = Path(files[0]).absolute().parent if files else Path.cwd()
            campaign = Campaign(Folder(Path.cwd()), parse_settings(config, base))
            (check if asking else prepare)(campaign)
            return cls(campaign, is_driver)

    def start(self) -> None:
        with _without_traceback():
            lease = driver.claim(self.campaign)
            self.campaign.save()
            if self.campaign.settings.data and not self.campaign.recorded_physics:
                print(self.campaign.users_data.account, file=sys.stderr)
        warm.start()
        signal.signal(signal.SIGINT, _interrupt_once)
        driver.obey_stop(lease)

    def finish(self) -> None:
        with _without_traceback():
            if message := failure_message(self.campaign):
                raise LuciolaError(message)

    def label_environment(self, wildcards: Any) -> str:
        """The name of the file in envs/."""
        campaign = self.campaign
        if campaign.second_targets:
            first = self._jobs(int(wildcards.round))[int(wildcards.job)][0]
            campaign = campaign.second_target(first.frame.theory) or campaign
        calculator = campaign.settings.target.calculator
        return calculator if calculator in ("vasp", "gpaw") else "luciola"

    @property
    def learn_environment(self) -> str:
        settings = self.campaign.settings
        return (
            "learn"
            if settings.surrogate.model == "gnn" and not settings.validation.models
            else "regression"
        )

    def unplanned(self, first: bool) -> str:
        """A pattern for the rounds that `seed` (if `first`) or `select` may plan.

        The plan that a run resumes from has no rule. So the graph ends there, and no option of
        Snakemake can replace it or any round before it.
        """
        if first:
            return round_name(0) if self.resumed_at < 0 else "none"
        return rf"(?!{round_name(0)}/|{round_name(self.resumed_at)}/)\d+"

    def last_plan(self, checkpoints: Any) -> str:
        """The plan that ends the campaign; until there is one, wait for the next checkpoint."""
        index = self.campaign.folder.latest_round()
        if has_ended(self.campaign, self.resumed_at):
            return PLAN.format(round=round_name(index))
        planner = checkpoints.seed if index < 0 else checkpoints.select
        return str(planner.get(round=round_name(index + 1)).output[0])

    def results(self, checkpoints: Any) -> list[str]:
        """With the last plan: results of an earlier, smaller budget must not pass for the end."""
        if self.campaign.settings.validation.models:
            from luciola.studies.validation import mark

            return [mark(self.campaign)]
        return [self.last_plan(checkpoints), *RESULTS.values()]

    def report_inputs(self, checkpoints: Any) -> list[str]:
        """The last plan, and a landscape map for each formula that has something to map."""
        plan, folder = self.last_plan(checkpoints), self.campaign.folder
        from luciola.results.landscape import mapped

        maps = (folder.result(n, p.name) for p in mapped(self.campaign) for n in LANDSCAPE.values())
        return [plan, *(str(path.relative_to(folder.root)) for path in maps)]

    def study_model(self, checkpoints: Any) -> list[str]:
        """The user's model, or the results of the campaign that has to train one."""
        surrogate = self.campaign.settings.surrogate
        with _without_traceback():
            self.campaign.settings.system.require_one_formula("a study")
        if not surrogate.learn:
            return users_files([surrogate.file] if surrogate.file else [])
        files = self.results(checkpoints)
        self.finish()
        return files

    def study_files(self, checkpoints: Any) -> tuple[str, list[str]]:
        """Its mark and its runs, which are named after the model, and so wait for it."""
        from luciola.studies.comparison import mark, run_files

        model = self.study_model(checkpoints)
        return mark(self.campaign), [*model, *run_files(self.campaign).values()]

    def validation_runs(self, _: Any) -> list[str]:
        from luciola.studies.validation import run_files

        return [*run_files(self.campaign).values()]

    def job_files(self, wildcards: Any) -> list[str]:
        jobs = range(len(self._jobs(int(wildcards.round))))
        return [JOB.format(round=wildcards.round, job=job) for job in jobs]

    def candidates_for(self, wildcards: Any) -> str:
        return CANDIDATES.format(round=round_name(int(wildcards.round) - 1))
