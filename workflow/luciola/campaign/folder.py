"""Where a campaign keeps what. The rules take their file patterns from here too."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from luciola.errors import DamagedError, LuciolaError
from luciola.store.frames import frames_if_whole, read_frames
from luciola.store.hdf5 import require_known_version
from luciola.structures.frame import Frame

FORMAT = 2  # of settings.json and the folder's layout
PLAN = "rounds/{round}/plan.h5"
JOB = "rounds/{round}/jobs/{job}.h5"
CALLS = "rounds/{round}/calls.h5"
MODEL = "rounds/{round}/model.h5"
TRAINING = "rounds/{round}/training.h5"
CANDIDATES = "rounds/{round}/candidates.h5"
TRAIL = "rounds/{round}/trail.h5"
RESULTS = {
    "minima": "results/minima.extxyz",
    "labels": "results/labels.extxyz",
    "summary": "results/summary.json",
    "report": "results/report.html",
}
TABLES = {
    "isomers": "results/isomers.csv",
    "structures": "results/isomers.extxyz",
    "reranked": "results/reranked.extxyz",
    "sweep": "results/sweep.csv",
}
FINAL_MODEL = "results/model.h5"
LANDSCAPE = {"figure": "results/{formula}landscape.png", "points": "results/{formula}landscape.csv"}
VALIDATION_RUN = "validation/{key}/{model}-{split}.h5"
VALIDATION_MARK = "validation/shown-{key}"
VALIDATION_RESULTS = {
    "figure": "results/validation.png",
    "numbers": "results/validation.json",
    "lowest": "results/data_lowest.extxyz",
}
STUDY_RUN = "study/{key}/{algorithm}-{replicate}.h5"
STUDY_MARK = "study/shown-{key}"
STUDY_RESULTS = {
    "figure": "results/study.png",
    "numbers": "results/study.json",
    "lowest": "results/study_lowest.extxyz",
}
KEY = "[0-9a-f]" * 12  # a glob for the digests in names


def round_name(index: int) -> str:
    return f"{index:04d}"


def mark_of(pattern: str, names: Iterable[str]) -> str:
    """A file that exists while results/ shows just the runs of these names."""
    return pattern.format(key=hashlib.sha256("".join(names).encode()).hexdigest()[:12])


@dataclass(frozen=True)
class Folder:
    root: Path
    _read: dict[Path, tuple[object, list[Frame]]] = field(default_factory=dict, compare=False)

    def path(self, pattern: str, index: int, job: int = 0, problem: str = "") -> Path:
        """A named problem has a subfolder for its searches, and for its results."""
        path = self.root / pattern.format(round=round_name(index), job=job)
        return path.parent / problem / path.name

    def result(self, name: str, problem: str = "") -> Path:
        """For a path under results/. A rule's `{formula}` is the problem's subfolder."""
        return (
            self.root / "results" / problem / Path(name.format(formula="")).relative_to("results")
        )

    @property
    def settings(self) -> Path:
        return self.root / "settings.json"

    @property
    def is_begun(self) -> bool:
        """Whether a campaign has run here, whatever has become of its settings.json."""
        marks = ("drivers/1/owner.json", "rounds/[0-9][0-9][0-9][0-9]/plan.h5")
        return any(any(self.root.glob(pattern)) for pattern in marks)

    def record(self) -> dict[str, Any]:
        """What settings.json holds."""
        record = None
        with suppress(FileNotFoundError, ValueError, RecursionError):
            record = json.loads(self.settings.read_bytes())
        if isinstance(record, dict) and {"format_version", "physics", "settings"} <= record.keys():
            require_known_version(record["format_version"], self.settings, FORMAT)
            return record
        if not record and self.is_begun:
            raise DamagedError(f"{self.settings} is missing or damaged")
        if self.settings.exists():
            raise LuciolaError(f"{self.settings} is not Luciola's; use another directory")
        raise LuciolaError(f"{self.root} holds no campaign: it has no settings.json")

    def record_if_whole(self) -> dict[str, Any]:
        with suppress(DamagedError):
            return self.record() if self.settings.exists() else {}
        return {}

    def copy_of(self, name: str, version: int = FORMAT) -> Path:
        """Of `data` or `seeds`. Format 1 had them at the top, among the user's own files."""
        return self.root / ("rounds" if version > 1 else "") / f"{name}.h5"

    @property
    def drivers(self) -> Path:
        return self.root / "drivers"

    @property
    def calculations(self) -> Path:
        return self.root / "calculations"

    @property
    def usage(self) -> Path:
        return self.root / "logs/cpu"

    def unmark(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self.root.glob(pattern.format(key=KEY)):
                path.unlink()

    def rounds(self) -> list[int]:
        """Those that have a folder, the last first."""
        rounds = self.root / "rounds"
        names = os.listdir(rounds) if rounds.exists() else []  # noqa: PTH208
        return sorted((int(name) for name in names if name.isdecimal()), reverse=True)

    def latest_round(self) -> int:
        """The last round that has a plan, or -1."""
        return next((index for index in self.rounds() if self.path(PLAN, index).exists()), -1)

    def journal_files(self, index: int | None = None) -> list[Path]:
        """One for each finished run of the target, in one round or in all."""
        name = "[0-9]*" if index is None else round_name(index)
        return sorted(self.calculations.glob(f"{name}-{KEY}/call-*.h5"))

    def surviving_calls(self, index: int) -> list[Frame]:
        """The round's, from whichever of its files are whole."""
        if (calls := frames_if_whole(self.path(CALLS, index))) is not None:
            return calls
        jobs = self.path(JOB, index).parent.glob("[0-9]*.h5")
        files = [*sorted(jobs, key=lambda p: (len(p.name), p.name)), *self.journal_files(index)]
        found: dict[tuple[str, int], Frame] = {}
        for call in (call for file in files for call in frames_if_whole(file) or ()):
            found.setdefault((call.relaxation, call.step), call)
        return [*found.values()]

    def latest_model(self) -> Path:
        """The one that the latest plan was made with. Before the second plan it does not exist."""
        return self.path(MODEL, self.latest_round() - 1)

    def collected(self, through: int) -> Iterator[Frame]:
        """The calls of rounds 0 to `through`, in order."""
        for path in (self.path(CALLS, index) for index in range(through + 1)):
            stamp = path.exists() and path.stat().st_ctime_ns  # a repair replaces the file
            if not stamp or self._read.get(path, (None,))[0] != stamp:
                self._read[path] = stamp, read_frames(path)
            yield from self._read[path][1]

    def uncollected(self) -> Iterator[Frame]:
        """The finished calls of the open round."""
        for path in self.journal_files(self.last_collected() + 1):
            yield from frames_if_whole(path) or ()

    def last_collected(self) -> int:
        index = self.latest_round()
        return index if index < 0 or self.path(CALLS, index).exists() else index - 1
