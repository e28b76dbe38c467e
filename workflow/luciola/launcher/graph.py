"""What the Snakefile asks the library. The graph of jobs only ever holds the open round.

Every Slurm job reads the Snakefile again, so what only the driver needs is imported late.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from luciola.campaign import driver, policy, sweep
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
from luciola.campaign.physics import changed_physics
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.results.progress import failure_message
from luciola.settings import parse_settings
from luciola.store.lease import Lease


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except LuciolaError as error:
        print(f"luciola: {error}", file=sys.stderr)
        sys.exit(1)


def _interrupt_once(*_: object) -> None:
    """Ctrl-C arrives from the terminal and the launcher; a second would cut the clean-up short."""
    signal.signal(signal.SIGINT, lambda *_: None)
    raise KeyboardInterrupt


def _obey_stop(lease: Lease) -> None:
    while not lease.should_stop:
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGINT)


class Loop:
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
                return cls(Campaign.load(), is_driver)
            from luciola.campaign.checks import check
            from luciola.campaign.repair import repair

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
            check(campaign, mend=not asking)
            if not asking and changed_physics(campaign):
                driver.set_aside_failures(campaign)
            return cls(campaign, is_driver)

    def start(self) -> None:
        with _without_traceback():
            lease = driver.claim(self.campaign)
            self.campaign.save()
            if self.campaign.settings.data and not self.campaign.recorded_physics:
                print(self.campaign.earlier.account, file=sys.stderr)
        signal.signal(signal.SIGINT, _interrupt_once)
        threading.Thread(target=_obey_stop, args=[lease], daemon=True).start()

    def finish(self) -> None:
        with _without_traceback():
            if message := failure_message(self.campaign):
                raise LuciolaError(message)

    def label_environment(self, wildcards: Any) -> str:
        """The name of the file in envs/."""
        campaign = self.campaign
        if campaign.second_targets:
            plan, numbers = self._jobs(int(wildcards.round))[int(wildcards.job)]
            campaign = campaign.second_target(plan.frames[numbers[0]].theory) or campaign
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
        if index < 0:
            return str(checkpoints.seed.get(round=round_name(0)).output[0])
        plan = self.campaign.plan(index)
        failed = plan.reason == policy.TARGET_FAILED or plan.unfinished
        failed_just_now = failed and plan.action == "stop" and index > self.resumed_at
        if failed_just_now or sweep.is_finished(self.campaign, index):
            return PLAN.format(round=round_name(index))
        return str(checkpoints.select.get(round=round_name(index + 1)).output[0])

    def results(self, checkpoints: Any) -> list[str]:
        """With the last plan: results of an earlier, smaller budget must not pass for the end."""
        if self.campaign.settings.validation.models:
            from luciola.studies.validation import mark

            return [mark(self.campaign)]
        return [self.last_plan(checkpoints), *RESULTS.values()]

    def report_inputs(self, checkpoints: Any) -> list[str]:
        """The last plan, and a landscape map for each formula that has something to map."""
        files, folder = [self.last_plan(checkpoints)], self.campaign.folder
        last, index = folder.last_collected(), folder.latest_round()
        return files + [
            str(member.folder.result(name).relative_to(folder.root))
            for member in sweep.members(self.campaign)
            if member.settings.landscape.structures
            and member.plan(index).reason != policy.TARGET_FAILED
            and any(call.is_candidate and not call.error for call in member.calls(last))
            for name in LANDSCAPE.values()
        ]

    def study_inputs(self, checkpoints: Any) -> list[str]:
        """The runs; and first the campaign, if that has to train their model."""
        with _without_traceback():
            if self.campaign.settings.system.is_sweep:
                raise LuciolaError("a study is of one formula, and system.formula is a sweep")
        files = self.results(checkpoints) if self.campaign.settings.surrogate.learn else []
        if files:
            self.finish()
        from luciola.studies.comparison import run_files

        return [*files, *run_files(self.campaign).values()]

    def validation_runs(self, _: Any) -> list[str]:
        from luciola.studies.validation import run_files

        return [*run_files(self.campaign).values()]

    def job_files(self, wildcards: Any) -> list[str]:
        jobs = range(len(self._jobs(int(wildcards.round))))
        return [JOB.format(round=wildcards.round, job=job) for job in jobs]

    def candidates_for(self, wildcards: Any) -> str:
        return CANDIDATES.format(round=round_name(int(wildcards.round) - 1))
