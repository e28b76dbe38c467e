"""Takes a campaign's steps in this process, in Snakemake's place."""

import inspect
import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from types import FrameType
from typing import Any

from luciola.campaign import driver
from luciola.campaign.folder import (
    CALLS,
    CANDIDATES,
    JOB,
    MODEL,
    PLAN,
    RESULTS,
)
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import has_ended
from luciola.campaign.usage import metered
from luciola.checks import prepare
from luciola.launcher import needs
from luciola.launcher.entry import step_named
from luciola.parallel import threads_that_sleep, with_threads
from luciola.results.landscape import mapped
from luciola.store.frames import read_frames
from luciola.store.lease import Lease
from luciola.targets.base import KilledError
from luciola.targets.factory import own_imports


@contextmanager
def driving(campaign: Campaign) -> Iterator[Runner]:
    """Check the campaign, and be the one controller of its folder meanwhile."""
    with ExitStack() as stack:
        for name in threads_that_sleep().keys() - os.environ.keys():
            os.environ[name] = threads_that_sleep()[name]
            stack.callback(os.environ.pop, name, None)
        stack.enter_context(own_imports(campaign.settings.target.base_directory))
        prepare(campaign)
        lease = driver.claim(campaign)
        stack.callback(lease.release)
        campaign.save()
        if threading.current_thread() is threading.main_thread():
            stack.enter_context(_whole_imports())
            driver.obey_stop(lease)
        # As every job of the workflow does, the steps go by the folder's copies.
        yield Runner(Campaign.load(campaign.folder.root, campaign.calculator), lease)


@contextmanager
def _whole_imports() -> Iterator[None]:
    """Ctrl-C waits for an import to end. Half of torch could not be imported a second time."""

    def importing(frame: FrameType | None) -> int:
        return sum(f.f_code.co_name == "_find_and_load" for f, _ in traceback.walk_stack(frame))

    def interrupt(number: int, frame: FrameType | None) -> None:
        if importing(frame) > outer:
            threading.Timer(0.05, os.kill, [os.getpid(), number]).start()
        elif callable(handler):
            handler(number, frame)

    outer, handler = importing(inspect.currentframe()), signal.getsignal(signal.SIGINT)
    if callable(handler):
        signal.signal(signal.SIGINT, interrupt)
    try:
        yield
    finally:
        if callable(handler):
            signal.signal(signal.SIGINT, handler)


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

    def step(self, name: str, *wildcards: Any) -> None:
        if self._lease.should_stop:
            raise KeyboardInterrupt
        with metered(self.campaign.folder, name), ExitStack() as stack:
            if name != "label":  # the user's calculator finds the process as they have set it up
                stack.enter_context(redirect_stdout(None))
            if name in ("train", "search", "landscape", "validation_run"):
                stack.enter_context(_as_in_a_job(needs.THREADS.get(name, 1)))
            step_named(name)(self.campaign, *wildcards)

    def rounds(self, count: Callable[[int], object] = bool) -> Iterator[int]:
        """Yields each round's number once its calls are collected, and has each job's counted."""
        folder = self.campaign.folder
        if (resumed_at := folder.latest_round()) < 0:
            self.step("seed")
        while not has_ended(self.campaign, resumed_at):
            index = folder.latest_round()
            if not folder.path(CALLS, index).exists():
                for job in range(len(self.campaign.plan(index).job_sizes)):
                    count(self._label(index, job))
                self.step("collect", index)
            yield index
            for name, output in (("train", MODEL), ("search", CANDIDATES)):
                if not folder.path(output, index).exists():
                    self.step(name, index)
            self.step("select", index + 1)

    def _label(self, index: int, job: int) -> int:
        path = self.campaign.folder.path(JOB, index, job)
        for left in reversed(range(driver.attempts(self.campaign))):
            if not path.exists():
                with suppress(*[KilledError] * bool(left)):  # the next attempt records the death
                    self.step("label", index, job)
        return len(read_frames(path))

    def report(self) -> None:
        """Unless results/ is newer than the last plan."""
        folder = self.campaign.folder
        plan, summary = folder.path(PLAN, folder.latest_round()), folder.result(RESULTS["summary"])
        if not summary.exists() or summary.stat().st_mtime < plan.stat().st_mtime:
            for problem in mapped(self.campaign):
                self.step("landscape", problem.name)
            self.step("report")
