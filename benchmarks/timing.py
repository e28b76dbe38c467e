"""What a command costs."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Cost:
    cpu: float  # seconds, its children's too
    memory: float  # GB, the peak of its largest process

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s, {self.memory:.1f} GB"


def measured(*words: str | Path, cwd: Path | None = None, status: int = 0) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(words, cwd=cwd, stdout=log, stderr=log)
        _, ending, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            log.seek(0)
            raise RuntimeError(f"{words} failed:\n{log.read()[-3000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1e6)
