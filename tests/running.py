"""Running, watching and killing the real command; and whole campaigns without it."""

import csv
import io
import json
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path

import psutil

import luciola
from helpers import campaign_in
from luciola.launcher.runner import driving
from luciola.results.publishing import report


def rounds(campaign):
    with driving(campaign) as runner:
        yield from runner.rounds()


def finished(folder, config):
    """Whether or not its target fails."""
    list(rounds(campaign := campaign_in(folder, config)))
    report(campaign)
    return campaign, json.loads((folder / "results/summary.json").read_text())


def command(folder, config, *more):
    (folder / "config.yaml").write_text(json.dumps(config))
    words = ["run", folder / "config.yaml", "--directory", folder / "out"]
    return [sys.executable, "-m", "luciola", *words, *(more or ["--cores", "1"])]


def run(words, status=0, timeout=600):
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def wait_for(condition, process=None, timeout=300, pause=0.02):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline and (process is None or process.poll() is None)
        time.sleep(pause)


def kill_tree(process):
    """Freeze first, so that nothing can start a child that the kill would miss."""
    frozen, waiting = [], [psutil.Process(process.pid)] if process.poll() is None else []
    while waiting:
        with suppress(psutil.NoSuchProcess):
            member = waiting.pop()
            member.suspend()
            frozen.append(member)
            waiting += member.children()
    for member in frozen:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()


@contextmanager
def killed_afterwards(words):
    process = subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield process
    finally:
        kill_tree(process)


def summary_of(folder):
    return json.loads((folder / "out/results/summary.json").read_text())


def order(folder, flag):
    """Leave an order for `factories.Scripted`."""
    (folder / "control").mkdir(exist_ok=True)
    (folder / "control" / flag).touch()


def rows_of(path):
    with Path(path).open(newline="") as stream:
        return list(csv.DictReader(stream))


def resume(folder, under_snakemake=True):
    """A folder from `helpers.released`. Returns what the run said."""
    if not under_snakemake:
        with redirect_stderr(io.StringIO()) as said:
            luciola.run(folder / "config.yaml", directory=folder / "campaign")
        return said.getvalue()
    words = ["run", folder / "config.yaml", "--directory", folder / "campaign", "--cores", "1"]
    return run([sys.executable, "-m", "luciola", *words])


def edit_config(folder, **sections):
    config = json.loads((folder / "config.yaml").read_text())
    (folder / "config.yaml").write_text(json.dumps(config | sections))
