"""The record of one label job's calls, kept where Snakemake never deletes anything.

A job that runs again replays the finished calls from here, and computes only what is missing.
"""

import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from luciola.campaign.folder import Folder, round_name
from luciola.campaign.state import Campaign
from luciola.store.frames import read_frames, write_frames
from luciola.store.lease import Lease, acquire, leases
from luciola.structures.frame import Array, Frame
from luciola.targets.plausibility import judge, own_fault

_DIED = "the job died"
_OUTPUT = "output.txt"


class OutOfCallsError(Exception):
    """The job has used its allotment, or has died too often."""


def _call_name(step: int) -> str:
    return f"call-{step:03d}"


def finished_calls(folder: Folder, index: int | None = None) -> Iterator[Frame]:
    """The calls of one round or of all, collected or not."""
    prefix = "" if index is None else f"{round_name(index)}-"
    for path in sorted(folder.calculations.glob(f"{prefix}*/call-*.h5")):
        yield from read_frames(path)


def interrupted_calls(folder: Folder) -> int:
    """Calls that began but were cut off together with their driver."""
    begun = sum(1 for _ in folder.calculations.glob("*/[0-9]*/call-*"))
    return begun - sum(1 for _ in folder.calculations.glob("*/call-*.h5"))


@contextmanager
def open_journal(campaign: Campaign, request: Frame, allotment: int) -> Iterator["Journal"]:
    """Waits for any earlier attempt that is still alive, and takes the next folder."""
    drivers = leases(campaign.folder.drivers)
    driver = drivers[-1].number if drivers and drivers[-1].is_held() else None
    folder = campaign.folder.calculations / request.relaxation
    while (attempt := acquire(folder, driver=driver)) is None:
        time.sleep(1)
    try:
        yield Journal(campaign, request, allotment, attempt)
    finally:
        attempt.release()


class Journal:
    def __init__(self, campaign: Campaign, request: Frame, allotment: int, attempt: Lease) -> None:
        self.calls: list[Frame] = []
        self._campaign, self._request = campaign, request
        self._allotment, self._attempt = allotment, attempt
        self._folder = attempt.path.parent

    def evaluate(self, positions: Array, purpose: str) -> Frame:
        """The next call's result. It is repeated if the job died during it."""
        while True:
            step = len(self.calls)
            if not self._result(step).exists():
                self._record(
                    replace(self._request, positions=positions, purpose=purpose, step=step)
                )
            self.calls += read_frames(self._result(step))
            if not self.calls[-1].error.startswith(_DIED):
                return judge(self.calls)[-1]

    def catch_up(self) -> None:
        """Take in finished calls that the replay did not ask for, as after a change of settings."""
        while (path := self._result(len(self.calls))).exists():
            self.calls += read_frames(path)

    def _result(self, step: int) -> Path:
        return self._folder / f"{_call_name(step)}.h5"

    def _record(self, frame: Frame) -> None:
        deaths = sum(call.error.startswith(_DIED) for call in self.calls)
        if frame.step >= self._allotment or deaths > self._campaign.settings.target.retries:
            raise OutOfCallsError
        death = self._death(frame.step)
        result = replace(frame, error=death) if death else self._compute(frame)
        write_frames(self._result(frame.step), [result])

    def _death(self, step: int) -> str:
        """How an attempt died in this call while its driver lived on, if one did.

        A call cut off along with the driver is not the structure's fault. It is simply made
        again, so that the campaign goes on as if nothing had happened.
        """
        driver = self._attempt.owner["driver"]
        for attempt in leases(self._folder)[:-1]:
            output = attempt.path / _call_name(step) / _OUTPUT
            if driver is not None and attempt.owner["driver"] == driver and output.exists():
                last_words = output.read_text(errors="replace").strip().splitlines()[-3:]
                return " ".join([f"{_DIED} (crash, time or memory limit).", *last_words])
        return ""

    def _compute(self, frame: Frame) -> Frame:
        workdir = self._attempt.path / _call_name(frame.step)
        workdir.mkdir()
        start = time.perf_counter()
        with _output_to(workdir / _OUTPUT):
            try:
                frame = self._campaign.target.label(frame, workdir)
                error = own_fault(frame)
            except (Exception, SystemExit) as failure:
                traceback.print_exc()
                error = f"{type(failure).__name__}: {failure}"
        return replace(frame, error=error, seconds=time.perf_counter() - start)


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Redirect the descriptors themselves: compiled code does not write through sys.stdout."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}

    def point(descriptor: int, to: int) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        os.dup2(to, descriptor)

    try:
        with path.open("wb") as stream:
            for descriptor in saved:
                point(descriptor, stream.fileno())
            yield
    finally:
        for descriptor, original in saved.items():
            point(descriptor, original)
            os.close(original)
