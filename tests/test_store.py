import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import seeds
from luciola.errors import LuciolaError
from luciola.store import lease
from luciola.store.atomic import write_atomically
from luciola.store.frames import read_frames, write_frames
from luciola.structures.frame import Frame


@given(seeds, st.lists(st.integers(1, 9), max_size=4), st.text(st.characters(codec="utf-8")))
def test_frames_come_back_exactly(tmp_path_factory, seed, sizes, text):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("frames") / "frames.h5"
    frames = [
        Frame(
            rng.integers(1, 97, size),
            rng.normal(size=(size, 3)),
            cell=rng.normal(size=(3, 3)),
            pbc=rng.random(3) < 0.5,
            fixed=np.arange(size) % 2 == 0 if size > 4 else None,
            energy=rng.normal(-1e6),
            forces=rng.normal(size=(size, 3)) if size % 2 else None,
            charge=-1.0,
            moment=rng.random(),
            theory=text,
            relaxation="a",
            step=size,
            converged=size > 2,
            error=text,
        )
        for size in sizes
    ]
    write_frames(path, frames)
    for written, read in zip(frames, read_frames(path), strict=True):
        for field in fields(Frame):
            value = getattr(written, field.name)
            value = value.replace("\0", " ") if isinstance(value, str) else value
            np.testing.assert_equal(getattr(read, field.name), value)


def test_a_newer_or_damaged_file_is_refused_by_name(tmp_path):
    path = tmp_path / "frames.h5"
    write_frames(path, [])
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(LuciolaError, match=r"frames\.h5 has format version 99"):
        read_frames(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(LuciolaError, match=r"cannot read .*frames\.h5"):
        read_frames(path)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    write_atomically(tmp_path / "file", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        write_atomically(tmp_path / "file", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_one_of_many_contenders_gets_the_lease(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        (winner,) = filter(None, pool.map(lease.acquire, [tmp_path] * 8))
    winner.release()
    assert lease.acquire(tmp_path).number == 2


def test_a_dead_holders_lease_needs_no_unlocking(tmp_path):
    code = "import sys, pathlib, luciola.store.lease as l; l.acquire(pathlib.Path(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    assert lease.acquire(tmp_path).number == 2


def test_a_file_is_written_into_the_room_that_was_held_for_it(tmp_path):
    (room := tmp_path / "room").write_bytes(bytes(1000))
    blocks = room.stat().st_ino
    write_atomically(path := tmp_path / "record", "short", room=room)
    assert (path.read_text(), path.stat().st_ino) == ("short", blocks) and not room.exists()


def test_a_holder_on_another_host_lives_while_its_heart_beats(tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "HEARTBEAT", 0.2)
    held = lease.acquire(tmp_path / "beating")
    record = json.dumps({"host": "elsewhere", "pid": 1})
    for folder in (held.path, tmp_path / "silent/1"):
        write_atomically(folder / "owner.json", record)
    assert lease.acquire(tmp_path / "beating") is None
    start = time.time()
    assert lease.acquire(tmp_path / "silent").number == 2
    assert time.time() - start > 0.2
