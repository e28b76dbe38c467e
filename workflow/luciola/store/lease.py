"""One process at a time, on file systems without locks.

A lease is a numbered folder. Renaming a filled folder to the next number succeeds for exactly
one contender, and a dead holder is simply outnumbered, so nothing ever needs unlocking.
"""

import json
import operator
import os
import shutil
import socket
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from luciola.store.atomic import write_atomically

HEARTBEAT = 10.0  # seconds; how a holder on another host shows that it lives
_MISSED_BEATS = 9  # longer than NFS caches a file's times
_UNKNOWN = {"host": "an unknown host", "pid": "?", "driver": None}


def _place(name: Path, folder: Path) -> list[str | int]:
    return [str(name.resolve()), folder.stat().st_ino]


def _age_mark(pid: int) -> float | None:
    """Seconds from boot to the process's start, which tell it from a later one with its id."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return process.create_time() - psutil.boot_time()
    except psutil.Error:
        return None


@dataclass(frozen=True)
class Lease:
    path: Path

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def owner(self) -> dict[str, Any]:
        """With its record damaged, it counts as one on another host: the heartbeat decides."""
        try:
            return _UNKNOWN | json.loads((self.path / "owner.json").read_bytes())
        except FileNotFoundError, ValueError, TypeError:
            return _UNKNOWN

    @property
    def last_beat(self) -> float:
        try:
            with (self.path / "owner.json").open("rb") as stream:  # opening refreshes NFS's cache
                return os.fstat(stream.fileno()).st_mtime
        except FileNotFoundError:
            return 0.0

    @property
    def is_copy(self) -> bool:
        """Both marks must differ: hosts mount a folder at other paths, or number inodes anew."""
        here = _place(self.path, self.path)
        return all(map(operator.ne, self.owner.get("place", here), here, strict=True))

    @property
    def is_given_up(self) -> bool:
        return (self.path / "released").exists() or not self.path.exists()

    def is_held(self) -> bool:
        if self.is_given_up or self.is_copy:
            return False
        owner = self.owner
        if owner["host"] != socket.gethostname():
            return time.time() - self.last_beat < _MISSED_BEATS * HEARTBEAT
        mark = _age_mark(owner["pid"])
        return mark is not None and abs(mark - owner["started"]) < 2

    def proves_alive(self) -> bool:
        """Like `is_held`, but waits until a holder elsewhere beats again or has expired."""
        beat = self.last_beat
        while self.is_held():
            if self.owner["host"] == socket.gethostname() or self.last_beat != beat:
                return True
            time.sleep(HEARTBEAT / 10)
        return False

    def release(self) -> None:
        with suppress(OSError):  # on a full disk the holder's end has to speak for itself
            (self.path / "released").touch()

    def ask_to_stop(self) -> None:
        """A file reaches a holder on any host, which a signal does not."""
        (self.path / "stop").touch()

    @property
    def should_stop(self) -> bool:
        return (self.path / "stop").exists()

    def _beat(self) -> None:
        while not self.is_given_up:
            with suppress(OSError):  # a hiccup of the file server must not end the heartbeat
                (self.path / "owner.json").touch()
            time.sleep(HEARTBEAT)


def leases(folder: Path) -> list[Lease]:
    """Oldest first; only the last can be held."""
    paths = (path for path in folder.glob("[0-9]*/") if path.name.isdecimal())
    return sorted(map(Lease, paths), key=lambda lease: lease.number)


def holder(folder: Path) -> Lease | None:
    return next((lease for lease in leases(folder)[-1:] if lease.is_held()), None)


def acquire(folder: Path, **notes: Any) -> Lease | None:
    """The next lease in `folder`, or None if a living process holds the present one."""
    earlier = leases(folder)
    if earlier and earlier[-1].proves_alive():
        return None
    draft = folder / f".{uuid.uuid4().hex}"
    owner = {"host": socket.gethostname(), "pid": os.getpid(), "started": _age_mark(os.getpid())}
    lease = Lease(folder / str(earlier[-1].number + 1 if earlier else 1))
    draft.mkdir(parents=True)
    notes["place"] = _place(lease.path, draft)
    write_atomically(draft / "owner.json", json.dumps(owner | notes))
    try:
        draft.rename(lease.path)
    except OSError:
        shutil.rmtree(draft)
        if lease.path.exists():
            return None
        raise
    threading.Thread(target=lease._beat, daemon=True).start()
    return lease
