"""The CPU time that a campaign's steps have taken."""

import json
import os
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from luciola.campaign.folder import Folder
from luciola.parallel import LAUNCHER, RANKS
from luciola.store.atomic import write_atomically


@contextmanager
def metered(folder: Folder, stage: str, whole_process: bool = False) -> Iterator[None]:
    """Record what this process and its children use. Each has a file, so retries add up."""
    start, before = time.perf_counter(), 0 if whole_process else sum(os.times()[:4])
    try:
        yield
    finally:
        seconds = sum(os.times()[:4]) - before
        if LAUNCHER in os.environ:  # the ranks are not our children, and spin while they wait
            seconds = (time.perf_counter() - start) * int(os.environ[RANKS])
        with suppress(OSError):  # a full disk must not fail the step, or hide its error
            record = json.dumps({stage: round(seconds, 3)})
            write_atomically(folder.usage / f"{uuid.uuid4().hex}.json", record)


def cpu_seconds(folder: Folder) -> dict[str, float]:
    """By stage, the dearest first."""
    total: Counter[str] = Counter()
    for path in folder.usage.glob("*.json"):
        with suppress(ValueError):  # a damaged record costs only its seconds
            total.update(json.loads(path.read_bytes()))
    return {stage: round(seconds, 1) for stage, seconds in total.most_common()}
