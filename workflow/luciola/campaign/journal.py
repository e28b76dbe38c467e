"""The record of one label job's calls, kept where Snakemake never deletes anything.

A job that runs again replays the finished calls from here, and computes only what is missing.
"""

import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

from luciola.campaign.folder import KEY, Folder
from luciola.campaign.requests import Assignment
from luciola.campaign.state import Campaign
from luciola.errors import is_full_disk
from luciola.settings.secrets import redacted
from luciola.store.atomic import require_space
from luciola.store.frames import frames_if_whole, write_frames
from luciola.store.lease import Lease, acquire, holder, leases
from luciola.structures.frame import Array, Frame
from luciola.targets.base import CUT_SHORT, KilledError, Run
from luciola.targets.plausibility import own_fault
from luciola.targets.program import STDERR, STDOUT, last_words

DIED = "the job died"
_MENDABLE = "recoverable"
_OUTPUT = "output.txt"


class OutOfCallsError(Exception):
    """The job has used its allotment, or has died too often."""


def _call_name(step: int) -> str:
    return f"call-{step:03d}"


def interrupted_calls(folder: Folder) -> int:
    """Calls that began but were cut off together with their driver."""
    begun = sum(1 for _ in folder.calculations.glob(f"*-{KEY}/[0-9]*/call-*"))
    return max(begun - len(folder.journal_files()), 0)


@contextmanager
def open_journal(
    campaign: Campaign, assignment: Assignment, allotment: int, lost: str = ""
) -> Iterator[Journal]:
    """Waits for any earlier attempt that is still alive, and takes the next folder."""
    driver = holder(campaign.folder.drivers)
    folder = campaign.folder.calculations / assignment.frame.relaxation
    while (attempt := acquire(folder, driver=driver and driver.number)) is None:
        time.sleep(1)
    try:
        yield Journal(assignment, allotment, attempt, lost)
    finally:
        attempt.release()


class Journal:
    """With `lost`, the reason why the job cannot be run any more, nothing is computed."""

    def __init__(self, assignment: Assignment, allotment: int, attempt: Lease, lost: str) -> None:
        self.calls: list[Frame] = []
        self.target, settings = assignment.target, assignment.target.settings
        self._retries = settings.target.retries
        self._secrets = [*settings.secrets, *self.target.secrets()]
        self._request, self._allotment, self._lost = assignment.frame, allotment, lost
        self._attempt, self._folder = attempt, attempt.path.parent
        self._previous: Path | None = None

    def evaluate(self, positions: Array, purpose: str, steps: int = 1) -> Frame:
        """The last frame of the next run. One that dies, or fails curably, is started again."""
        for retry in range(self._retries + 1):
            step = len(self.calls)
            if not (frames := frames_if_whole(self._result(step))):
                frame = replace(self._request, positions=positions, purpose=purpose, step=step)
                frames = self._record(frame, steps, mending=retry > 0)
            self.calls += frames
            self._previous = next(reversed(self._workdirs(step)), None)
            if not frames[0].error.startswith((DIED, _MENDABLE)):
                break
        return self.calls[-1]

    def close(self) -> None:
        """Take in finished calls that the replay did not ask for, and delete the scratch files."""
        while frames := frames_if_whole(self._result(len(self.calls))):
            self.calls += frames
        for name in ("room", *(f"call-*/{name}" for name in self.target.scratch_files())):
            for path in self._folder.glob(f"*/{name}"):
                path.unlink()

    def _result(self, step: int) -> Path:
        return self._folder / f"{_call_name(step)}.h5"

    def _workdirs(self, step: int) -> list[Path]:
        paths = (attempt.path / _call_name(step) for attempt in leases(self._folder))
        return [path for path in paths if path.exists()]

    def _record(self, frame: Frame, steps: int, mending: bool) -> list[Frame]:
        workdir = self._attempt.path / _call_name(frame.step)
        left = self._allotment - frame.step
        run = Run(frame, workdir, max(min(steps, left), 1), self._previous, mending)
        frames = self._left_behind(run)
        if not frames:
            deaths = sum(call.error.startswith(DIED) for call in self.calls)
            if left <= 0 or deaths > self._retries or (self._lost and self.calls):
                raise OutOfCallsError
            if not self._lost:
                return self._compute(run)
        return self._stored(frame.step, frames or [replace(frame, error=f"{DIED}: {self._lost}")])

    def _stored(self, first: int, frames: list[Frame], room: Path | None = None) -> list[Frame]:
        numbered = [
            replace(each, step=step, error=redacted(each.error, self._secrets) or own_fault(each))
            for step, each in enumerate(frames, first)
        ]
        write_frames(self._result(first), numbered, room)
        return numbered

    def _left_behind(self, run: Run) -> list[Frame]:
        """What an attempt that died in this run had finished, or else its death.

        A death counts as a failed call only if the driver lived on. A call cut off along with
        the driver is simply made again, so that the campaign goes on as if nothing had happened.
        """
        for workdir in self._workdirs(run.frame.step)[-1:]:
            frames = self.target.recover(replace(run, workdir=workdir))
            if frames and frames[-1].error != CUT_SHORT:
                return frames
            driver, death = self._attempt.owner["driver"], []
            if self._lost or (driver and Lease(workdir.parent).owner["driver"] == driver):
                said = last_words(*(workdir / name for name in (_OUTPUT, STDOUT, STDERR)))
                error = (
                    f"{DIED} ({self._lost or 'crash, cancellation, time or memory limit'}). {said}"
                )
                death = [replace(run.frame, error=error.strip())]
            return frames[:-1] + death
        return []

    def _compute(self, run: Run) -> list[Frame]:
        # Holds room for the result, so that a disk that fills meanwhile does not cost the call.
        room = self._attempt.path / "room"
        room.write_bytes(os.urandom(20_000 + 100 * run.steps * len(run.frame.numbers)))
        run.workdir.mkdir()
        start, frames = time.perf_counter(), list[Frame]()
        try:
            with _output_to(run.workdir / _OUTPUT):
                frames = self._results(run)
        finally:  # not even Ctrl-C comes between a result and its record
            with _uninterrupted():
                seconds = (time.perf_counter() - start) / max(len(frames), 1)
                if frames := [replace(frame, seconds=seconds) for frame in frames]:
                    frames = self._stored(run.frame.step, frames, room)
        return frames

    def _results(self, run: Run) -> list[Frame]:
        try:
            frames = self.target.label(run)
        except (Exception, SystemExit) as failure:
            if is_full_disk(failure) or isinstance(failure, KilledError | MemoryError):
                raise
            traceback.print_exc()
            frames = [replace(run.frame, error=f"{type(failure).__name__}: {failure}")]
        if frames[-1].error:
            # A program that ran out of disk did not fail on its structure: this raises then.
            require_space(self._attempt.path, 100_000)
        if frames[0].error and self.target.can_mend(run.workdir):
            frames[0] = replace(frames[0], error=f"{_MENDABLE}: {frames[0].error}")
        return frames


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C waits until the end. It only ever reaches the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed: list[object] = []
    handler = signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def _output_to(path: Path) -> Iterator[None]:
    """Redirect the descriptors themselves: compiled code does not write through sys.stdout."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}

    def point(descriptor: int, to: int) -> None:
        with suppress(OSError):
            sys.stdout.flush()
            sys.stderr.flush()
        os.dup2(to, descriptor)

    try:
        # In a notebook, Python's own streams do not lead to the descriptors.
        with (
            path.open("w", 1, errors="replace") as stream,
            redirect_stdout(stream),
            redirect_stderr(stream),
        ):
            for descriptor in saved:
                point(descriptor, stream.fileno())
            yield
    finally:
        for descriptor, original in saved.items():
            point(descriptor, original)
            os.close(original)
