"""Where a campaign keeps what. The rules take their file patterns from here too."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from luciola.errors import LuciolaError
from luciola.store.frames import read_frames
from luciola.store.hdf5 import require_known_version
from luciola.structures.frame import RERANK, Frame
from luciola.targets.plausibility import judge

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
STUDY_RESULTS = {
    "figure": "results/study.png",
    "numbers": "results/study.json",
    "lowest": "results/study_lowest.extxyz",
}


def round_name(index: int) -> str:
    return f"{index:04d}"


@dataclass(frozen=True)
class Folder:
    root: Path
    formula: str = ""  # in a sweep, each has its own searches and results

    def path(self, pattern: str, index: int, job: int = 0) -> Path:
        path = self.root / pattern.format(round=round_name(index), job=job)
        return path.parent / self.formula / path.name if pattern in (CANDIDATES, TRAIL) else path

    def result(self, name: str) -> Path:
        """For a path under results/. A rule's `{formula}` is empty, or a sweep's subfolder."""
        within = Path(name.format(formula="")).relative_to("results")
        return self.root / "results" / self.formula / within

    @property
    def settings(self) -> Path:
        return self.root / "settings.json"

    def record(self) -> dict[str, Any]:
        """What settings.json holds."""
        if not self.settings.exists():
            raise LuciolaError(f"{self.root} holds no campaign: it has no settings.json")
        try:
            record = json.loads(self.settings.read_bytes())
            version, _ = record["format_version"], record["physics"]
        except ValueError, KeyError, TypeError:
            raise LuciolaError(f"{self.settings} is not Luciola's; use another directory") from None
        require_known_version(version, self.settings)
        return record

    @property
    def data(self) -> Path:
        return self.root / "data.h5"

    @property
    def seeds(self) -> Path:
        return self.root / "seeds.h5"

    @property
    def drivers(self) -> Path:
        return self.root / "drivers"

    @property
    def calculations(self) -> Path:
        return self.root / "calculations"

    @property
    def usage(self) -> Path:
        return self.root / "logs/cpu"

    def latest_round(self) -> int:
        """The last round that has a plan, or -1."""
        rounds = self.root / "rounds"
        names = os.listdir(rounds) if rounds.exists() else []  # noqa: PTH208
        indices = sorted((int(name) for name in names if name.isdigit()), reverse=True)
        return next((index for index in indices if self.path(PLAN, index).exists()), -1)

    def latest_model(self) -> Path:
        """The one that the latest plan was made with. Before the second plan it does not exist."""
        return self.path(MODEL, self.latest_round() - 1)

    def calls(self, through: int, also: Iterable[Frame] = ()) -> list[Frame]:
        """Every call of rounds 0 to `through`, in order. Those without an error are the labels."""
        return judge([call for call in self._collected(through, also) if call.purpose != RERANK])

    def reranked(self, through: int, also: Iterable[Frame] = ()) -> list[Frame]:
        """Likewise the calls of second targets, which neither the budget nor the model sees."""
        return judge([call for call in self._collected(through, also) if call.purpose == RERANK])

    def _collected(self, through: int, also: Iterable[Frame]) -> list[Frame]:
        files = (self.path(CALLS, index) for index in range(through + 1))
        return [*(call for file in files for call in read_frames(file)), *also]

    def last_collected(self) -> int:
        index = self.latest_round()
        return index if index < 0 or self.path(CALLS, index).exists() else index - 1
