"""How `make` comes by its interpreter, on machines that have little else."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import ROOT

VERSION = (ROOT / ".python-version").read_text().strip()
# It answers as this Python does, but makes its environment at once.
RIGHT = f"""[ "$1" = -c ] && exec {Path(sys.executable).resolve()} "$@"\necho "$@" > made"""


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture
def make(tmp_path):
    shutil.copy(ROOT / ".python-version", tmp_path)
    for name in ("python3", f"python{VERSION}"):  # another version, and a shim for a missing one
        program(tmp_path / "bin/" / name, "exit 1")
    for name in ("cat", "tr", "mkdir", "cp"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    path = f"{tmp_path / 'bin'}{os.pathsep}{tmp_path / 'my bin'}"
    return lambda **more: subprocess.run(
        ["/bin/sh", ROOT / "tools/make-venv"],
        cwd=tmp_path,
        env={"PATH": path, "HOME": str(tmp_path)} | more,
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("source", ["path", "pyenv", "uv", "conda"])
def test_it_finds_or_fetches_one(tmp_path, make, source):
    places = {"path": f"my bin/python{VERSION}", "pyenv": f".pyenv/versions/{VERSION}.2/bin/python"}
    program(python := tmp_path / places.get(source, "elsewhere/python"), RIGHT)
    fetchers = {
        "uv": f'[ "$2" = install ] && : > fetched; [ -e fetched ] && echo {python}',
        "conda": f'mkdir -p "$4/bin" && cp {python} "$4/bin"',
    }
    if source in fetchers:
        program(tmp_path / "bin" / source, fetchers[source])
    assert make().returncode == 0 and "venv" in (tmp_path / "made").read_text()


@pytest.mark.parametrize("more", [{}, {"PYTHON": "python3"}])
def test_without_one_it_says_so_in_a_line(make, more):
    done = make(**more)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and VERSION in done.stderr


def test_the_version_is_the_same_everywhere():
    assert f'requires-python = ">={VERSION},' in (ROOT / "pyproject.toml").read_text()
    assert all(f"python={VERSION}\n" in path.read_text() for path in ROOT.glob("envs/*.yaml"))
    assert f"--python {VERSION} " in (ROOT / "README.md").read_text()
