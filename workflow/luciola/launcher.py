"""Runs Snakemake on a campaign, and shows its progress instead of its chatter."""

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from luciola.campaign import driver
from luciola.campaign.folder import CALLS
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.report.rounds import HEADINGS, summarise_rounds, text_row
from luciola.settings import unknown_name
from luciola.store.atomic import write_atomically

# With these Snakemake runs no campaign, and what it prints is the answer.
_QUESTIONS = {
    "-n", "--dry-run", "--dryrun", "--dag", "--rulegraph", "--lint", "--summary", "-S", "--list",
    "-l", "--help", "-h", "--conda-create-envs-only",
}  # fmt: skip


def workflow_root() -> Path:
    """Inside the package if that was installed from a wheel, else the clone around it."""
    package = Path(__file__).parent
    return package / "share" if (package / "share").exists() else package.parent.parent


def find_profile(name: str) -> Path:
    shipped = {path.name: path for path in (workflow_root() / "profiles").iterdir()}
    if any(Path(name).glob("config*.yaml")):
        return Path(name).absolute()
    if name not in shipped:
        raise LuciolaError(
            f"--profile {name} is no folder with a config.yaml, nor a shipped profile; "
            + unknown_name(name, shipped)
        )
    return shipped[name]


def launch(campaign: Campaign, profile: Path, cores: int | None, options: Sequence[str]) -> bool:
    """Start or resume the campaign. False if Snakemake was only asked a question."""
    if driver.running_driver(campaign):
        raise driver.already_running(campaign)
    driver.check(campaign)
    stem = campaign.folder.root / "logs" / f"run-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    config, log = stem.with_suffix(".json"), stem.with_suffix(".log")
    write_atomically(config, campaign.settings.model_dump_json(indent=2))
    command: list[str | Path]
    command = [sys.executable, "-m", "snakemake", "--snakefile", workflow_root() / "Snakefile"]
    command += ["--configfile", config, "--directory", campaign.folder.root, "--profile", profile]
    # The resume guarantees must hold under a user's own profile too.
    command += ["--rerun-triggers", "mtime", "--nolock", "--ignore-incomplete"]
    command += [*(["--cores", str(cores)] if cores else []), *options]
    if _QUESTIONS & set(options):
        if subprocess.run(command).returncode:
            raise LuciolaError("Snakemake failed")
        return False
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with log.open("wb") as stream:
        process = subprocess.Popen(command, stdout=stream, stderr=subprocess.STDOUT)
    try:
        _follow(campaign, process)
    finally:
        _wind_down(process)
    if process.returncode:
        raise LuciolaError(_explain(campaign, log))
    return True


def _follow(campaign: Campaign, process: subprocess.Popen[bytes]) -> None:
    """Print each round as it is collected."""
    print(text_row(HEADINGS), flush=True)
    shown, running = 0, True
    while running:
        with suppress(subprocess.TimeoutExpired):
            running = process.wait(0.5) is None
        first = shown
        while campaign.folder.path(CALLS, shown).exists():
            shown += 1
        for summary in summarise_rounds(campaign.folder.calls(shown - 1) if shown > first else []):
            if summary.round >= first:
                print(text_row(summary.cells()), flush=True)


def _wind_down(process: subprocess.Popen[bytes]) -> None:
    """Interrupt Snakemake, then end the local jobs, which it would wait for."""
    jobs: set[psutil.Process] = set()
    for step in (signal.SIGINT, None, None, None, signal.SIGKILL):
        with suppress(psutil.NoSuchProcess):
            if process.poll() is None:
                jobs.update(psutil.Process(process.pid).children(recursive=True))
        if step:
            process.send_signal(step)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1 if step else 10)
        for job in jobs:
            with suppress(psutil.NoSuchProcess):
                job.terminate()


def _explain(campaign: Campaign, log: Path) -> str:
    """Our own message if there is one; else the end of the failed job's log, or of Snakemake's."""
    text = log.read_text(errors="replace")
    if own := re.search(r"^luciola: (.*)", text, re.MULTILINE | re.DOTALL):
        return own[1].strip()
    for name in re.findall(r"log: (\S+) \(check log", text)[-1:]:
        if (campaign.folder.root / name).is_file():
            log = campaign.folder.root / name
    tail = "\n".join(log.read_text(errors="replace").strip().splitlines()[-15:])
    return f"the workflow failed. The same command resumes it. {log} ends:\n{tail}"
