"""`luciola.run` and `luciola.load`: the workflow's own steps, in one process."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from luciola.campaign import driver
from luciola.campaign.folder import (
    CALLS,
    CANDIDATES,
    JOB,
    MODEL,
    PLAN,
    RESULTS,
    VALIDATION_RESULTS,
    Folder,
)
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import has_ended
from luciola.campaign.usage import metered
from luciola.checks import prepare
from luciola.errors import LuciolaError
from luciola.launcher import needs
from luciola.launcher.entry import step_named
from luciola.parallel import threads_that_sleep, with_threads
from luciola.results.landscape import mapped
from luciola.results.progress import failure_message, outcome
from luciola.results.result import Result, as_atoms
from luciola.settings.loading import settings_from_python
from luciola.store.extxyz import extxyz
from luciola.store.lease import Lease
from luciola.studies import validation
from luciola.targets.base import KilledError
from luciola.targets.factory import own_imports

type Location = str | os.PathLike[str]


def run(
    config: Mapping[str, Any] | Location,
    calculator: Any = None,
    directory: Location | None = None,
    *,
    progress: bool = True,
) -> Result:
    """Run a campaign to its end, or resume the one in `directory`.

    `config` is a dict or the path of a YAML file. An ASE `calculator` stands for its `target`.
    Without a `directory`, files are kept only if the run does not end well.
    """
    settings = settings_from_python(config, has_calculator=calculator is not None)
    root = Path(tempfile.mkdtemp(prefix="luciola-") if directory is None else directory)
    campaign = Campaign(Folder(root.expanduser().absolute()), settings, calculator=calculator)
    try:
        with driving(campaign) as runner:
            result = runner.to_the_end(progress)
    except BaseException as error:
        if any(campaign.folder.journal_files()):
            error.add_note(f"The finished calls are kept: directory={str(root)!r} resumes the run.")
        elif directory is None and not campaign.folder.is_begun:
            shutil.rmtree(root)
        raise
    if directory is None:
        shutil.rmtree(root)
    return replace(result, directory=None) if directory is None else result


def load(directory: Location) -> Result:
    """The result of a campaign so far, whether it has ended, runs, or was interrupted."""
    campaign = Campaign.load(Path(directory).expanduser())
    if not campaign.settings.validation.models:
        return Result.of(campaign)
    if not (campaign.folder.root / validation.mark(campaign)).exists():
        raise LuciolaError(f"the validation in {campaign.folder.root} has not ended")
    labels = as_atoms(extxyz(validation.sorted_out(campaign)[0]))
    numbers = json.loads(campaign.folder.result(VALIDATION_RESULTS["numbers"]).read_bytes())
    lowest = min(labels, key=lambda atoms: atoms.get_potential_energy())
    return Result([lowest], labels, numbers, campaign.folder.root)


@contextmanager
def driving(campaign: Campaign) -> Iterator[Runner]:
    """Check the campaign, and be the one controller of its folder meanwhile."""
    os.environ.update(threads_that_sleep())
    with own_imports(campaign.settings.target.base_directory):
        prepare(campaign)
        lease = driver.claim(campaign)
        try:
            campaign.save()
            # As every job of the workflow does, the steps go by the folder's copies.
            yield Runner(Campaign.load(campaign.folder.root, campaign.calculator), lease)
        finally:
            lease.release()


@contextmanager
def _as_in_a_job(threads: int) -> Iterator[None]:
    """Whatever the user's own code has made of torch's settings."""
    import torch

    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with with_threads(min(threads, torch.get_num_threads())), torch.enable_grad():
            yield
    finally:
        torch.set_default_dtype(dtype)


class Runner:
    """Makes whichever files are missing, in the order of the rules."""

    def __init__(self, campaign: Campaign, lease: Lease) -> None:
        self.campaign, self._lease = campaign, lease
        self.after_job: Callable[[], None] = lambda: None

    def step(self, name: str, *wildcards: Any) -> None:
        if self._lease.should_stop:
            raise KeyboardInterrupt
        with metered(self.campaign.folder, name), ExitStack() as stack:
            if name != "label":  # the user's calculator finds the process as they have set it up
                stack.enter_context(redirect_stdout(None))
            if name in ("train", "search", "landscape", "validation_run"):
                stack.enter_context(_as_in_a_job(needs.THREADS.get(name, 1)))
            step_named(name)(self.campaign, *wildcards)

    def rounds(self) -> Iterator[int]:
        """Yields each round's number once its calls are collected."""
        folder = self.campaign.folder
        if (resumed_at := folder.latest_round()) < 0:
            self.step("seed")
        while not has_ended(self.campaign, resumed_at):
            index = folder.latest_round()
            if not folder.path(CALLS, index).exists():
                for job in range(len(self.campaign.plan(index).job_sizes)):
                    self._label(index, job)
                self.step("collect", index)
            yield index
            for name, output in (("train", MODEL), ("search", CANDIDATES)):
                if not folder.path(output, index).exists():
                    self.step(name, index)
            self.step("select", index + 1)

    def _label(self, index: int, job: int) -> None:
        for left in reversed(range(driver.attempts(self.campaign))):
            if not self.campaign.folder.path(JOB, index, job).exists():
                with suppress(*[KilledError] * bool(left)):  # the next attempt records the death
                    self.step("label", index, job)
        self.after_job()

    def to_the_end(self, progress: bool) -> Result:
        campaign, settings = self.campaign, self.campaign.settings
        if settings.validation.models:
            for run, name in tqdm(validation.run_files(campaign).items(), disable=not progress):
                if not (campaign.folder.root / name).exists():
                    self.step("validation_run", *run)
            self.step("validation")
            return load(campaign.folder.root)

        title = settings.name or settings.system.formula
        with tqdm(
            desc=title,
            total=settings.budget.target_calls,
            initial=len(campaign.ledger()),
            unit="call",
            disable=not progress,
        ) as bar:

            def show() -> None:
                ledger = campaign.ledger()
                best = f", lowest {ledger.lowest:.3f} eV" * (
                    len(settings.system.formulas) == 1 and bool(ledger.candidates)
                )
                bar.set_postfix_str(f"round {campaign.folder.latest_round()}{best}", refresh=False)
                bar.update(len(ledger) - bar.n)

            self.after_job = show if progress else self.after_job
            for _ in self.rounds():
                pass
            bar.total = bar.n
        plan, summary = (
            campaign.folder.path(PLAN, campaign.folder.latest_round()),
            campaign.folder.result(RESULTS["summary"]),
        )
        if not summary.exists() or summary.stat().st_mtime < plan.stat().st_mtime:
            for problem in mapped(campaign):
                self.step("landscape", problem.name)
            self.step("report")
        if message := failure_message(campaign):
            raise LuciolaError(message)
        result = Result.of(campaign)
        said = outcome(campaign, result.summary), result.summary["caveat"]
        if progress:
            print(*filter(None, said), sep="\n", file=sys.stderr)
        return result
