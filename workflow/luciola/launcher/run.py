"""Runs Snakemake on a campaign, and shows its progress instead of its chatter."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from luciola.campaign import driver
from luciola.campaign.folder import CALLS
from luciola.campaign.state import Campaign
from luciola.campaign.steps.label import label
from luciola.errors import LuciolaError
from luciola.launcher import slurm
from luciola.launcher.layout import workflow_root
from luciola.launcher.profiles import Profile
from luciola.launcher.stopping import wind_down
from luciola.results.rounds import HEADINGS, summarise_rounds, text_row
from luciola.store.atomic import require_space, write_atomically

# With these options Snakemake runs no campaign, and what it prints is the answer.
_QUESTIONS = (
    "dryrun", "lint", "dag", "rulegraph", "filegraph", "d3dag", "summary", "detailed_summary",
    "list_rules", "list_target_rules", "list_changes", "list_input_changes", "list_params_changes",
    "list_untracked", "list_conda_envs", "conda_create_envs_only", "conda_cleanup_envs",
    "print_compilation", "containerize", "unlock", "archive", "generate_unit_tests",
)  # fmt: skip
_LARGEST_FILE = 20_000_000  # bytes; a failed step frees what it had written


def is_question(options: Sequence[str]) -> bool:
    """Snakemake's own parser decides, since options may be joined or shortened."""
    if not options:
        return False
    from snakemake.cli import get_argument_parser

    asked = get_argument_parser().parse_args(options)
    reports = asked.report and not asked.report_after_run
    return bool(reports) or any(getattr(asked, name) for name in _QUESTIONS)


class _TerminatedError(KeyboardInterrupt):
    """SIGTERM, as at the time limit of the controller's own job. Queued jobs are left to finish."""


def _terminated(*_: object) -> None:
    raise _TerminatedError


@dataclass
class Launch:
    campaign: Campaign
    profile: Profile
    options: Sequence[str] = ()  # for Snakemake
    targets: Sequence[str] = ()
    _rounds_shown: int = 0

    def ask(self) -> None:
        """Let Snakemake answer a question, such as a dry run."""
        if subprocess.run(self._command(self._log_path())).returncode:
            raise LuciolaError("Snakemake failed")

    def run(self) -> None:
        """Start or resume the campaign, and return when it has ended well."""
        if (lease := driver.running_driver(self.campaign)) and lease.proves_alive():
            raise driver.already_running(self.campaign)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, _terminated)
        try:
            self._wait_for_survivors()
            while self._drive(log := self._log_path()):
                # On a full disk the logs may have had no room to say so.
                require_space(self.campaign.folder.root, _LARGEST_FILE)
                failures = self._failures(log)
                if not self._write_off_lost_jobs(failures):
                    raise LuciolaError(self._explain(failures, log))
            if self.profile.uses_slurm:
                slurm.forget_clusters(self.campaign.folder)
        except _TerminatedError:
            raise
        except KeyboardInterrupt:
            if self.profile.uses_slurm:
                slurm.cancel_jobs(self.campaign.folder)
            raise

    def _log_path(self) -> Path:
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        return self.campaign.folder.root / "logs" / f"run-{stamp}.log"

    def _command(self, log: Path) -> list[str | Path]:
        config, folder = log.with_suffix(".json"), self.campaign.folder
        settings = self.campaign.settings
        write_atomically(config, settings.model_dump_json(indent=2), bool(settings.secrets))
        words: list[str | Path] = [sys.executable, "-m", "luciola.launcher.events"]
        words += [log.with_suffix(".jsonl"), *self.targets]
        words += ["--snakefile", workflow_root() / "Snakefile", "--configfile", config]
        words += ["--directory", folder.root, "--profile", self.profile.path]
        # The guarantees must hold under a user's own profile too.
        words += ["--rerun-triggers", "mtime", "--nolock", "--ignore-incomplete", "--keep-going"]
        if self.profile.uses_slurm:
            words += ["--slurm-jobname-prefix", slurm.job_prefix(folder)]
            words += ["--slurm-logdir", folder.root / "logs/slurm"]
        return [*words, *self.profile.missing_limits, *self.options]

    def _wait_for_survivors(self) -> None:
        """Jobs outlive a killed controller, and Snakemake would submit them a second time."""
        folder = self.campaign.folder
        if self.profile.uses_slurm and (jobs := slurm.queued(folder)):
            lease = driver.claim(self.campaign)
            numbers = ", ".join(dict.fromkeys(job.number for job in jobs))
            print(f"Waiting for the last run's jobs: {numbers}", flush=True)
            slurm.wait_for_jobs(folder, give_up=lambda: lease.should_stop)
            lease.release()
            if lease.should_stop:
                raise KeyboardInterrupt

    def _drive(self, log: Path) -> int:
        command = self._command(log)
        with log.open("wb") as stream:
            process = subprocess.Popen(command, stdout=stream, stderr=stream)
        try:
            self._follow(process)
        except BaseException as cause:
            # Only on a user's word does Snakemake get to cancel its jobs.
            wind_down(process, gently=type(cause) is KeyboardInterrupt)
            raise
        return process.returncode

    def _follow(self, process: subprocess.Popen[bytes]) -> None:
        """Print each round as it is collected, until Snakemake ends or is asked to."""
        folder, running, lease = self.campaign.folder, True, None
        while running:
            with suppress(subprocess.TimeoutExpired):
                running = process.wait(0.5) is None
            if lease is None and (held := driver.running_driver(self.campaign)):
                lease = held if held.owner["pid"] == process.pid else None
            if lease and lease.should_stop:
                raise KeyboardInterrupt
            first = self._rounds_shown
            while (lease or not running) and folder.path(CALLS, self._rounds_shown).exists():
                self._rounds_shown += 1
            if self._rounds_shown > first:
                rounds = summarise_rounds(self.campaign.ledger(self._rounds_shown - 1).calls)
                rows = [HEADINGS] * (first == 0) + [r.cells() for r in rounds if r.round >= first]
                print("".join(text_row(row) + "\n" for row in rows), end="", flush=True)

    def _failures(self, log: Path) -> list[dict[str, Any]]:
        """The run's events, less the failures that a later attempt made good."""
        path, root = log.with_suffix(".jsonl"), self.campaign.folder.root
        lines = path.read_text().split("\n")[:-1] if path.exists() else []  # whole ones only
        return [
            event
            for event in map(json.loads, lines)
            if not any((root / name).exists() for name in event.get("outputs", ()))
        ]

    def _write_off_lost_jobs(self, failures: list[dict[str, Any]]) -> bool:
        """Record the label jobs that Slurm ended in every attempt, so that the round goes on."""
        endings = {
            (int(each["wildcards"]["round"]), int(each["wildcards"]["job"])): each["state"]
            for each in failures
            if "state" in each and each["rule"] == "label"
        }
        # FAILED is the script's own exit, which no structure is to blame for.
        lost = {key: state for key, state in endings.items() if state != "FAILED"}
        for key, state in lost.items():
            label(self.campaign, *key, lost=f"Slurm ended every attempt, the last as {state}")
        return bool(lost)

    def _explain(self, failures: list[dict[str, Any]], log: Path) -> str:
        """A refusal if there is one; else the end of the last failed job's log, or Snakemake's."""
        if refusals := [each["refusal"] for each in failures if "refusal" in each]:
            return refusals[-1]
        written = []
        for each in failures:  # the step's own log comes before the scheduler's
            paths = (self.campaign.folder.root / name for name in each["logs"])
            written += [path for path in paths if path.is_file() and path.stat().st_size][:1]
        log = max(written, key=os.path.getmtime, default=log)
        tail = "\n".join(log.read_text(errors="replace").strip().splitlines()[-15:])
        return f"the workflow failed. The same command resumes it. {log} ends:\n{tail}"
