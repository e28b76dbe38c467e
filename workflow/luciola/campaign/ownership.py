"""Which files of a campaign's folder Luciola made. The user's may lie among them."""

import hashlib
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path

from luciola.campaign.folder import (
    FINAL_MODEL,
    KEY,
    LANDSCAPE,
    RESULTS,
    STUDY_RESULTS,
    TABLES,
    VALIDATION_RESULTS,
    Folder,
)
from luciola.errors import LuciolaError
from luciola.settings.system import System
from luciola.store.atomic import write_atomically

_ROUND = "[0-9]" * 4
_STATE = (
    f"rounds/{_ROUND}", "rounds/data.h5", "rounds/seeds.h5", "rounds/results.sha256",
    "drivers/[0-9]*", "abandoned/[0-9]*", f"logs/{_ROUND}/*.log", "logs/report.log",
    "logs/landscape.log", "logs/*/landscape.log",
)  # fmt: skip
_GROUPS = RESULTS, TABLES, LANDSCAPE, STUDY_RESULTS, VALIDATION_RESULTS
_OTHER_WORK = dict.fromkeys(STUDY_RESULTS.values(), "study")
_OTHER_WORK |= dict.fromkeys(VALIDATION_RESULTS.values(), "validation")
_HEADING = "# What Luciola has written to results/\n"
_ENTRY = re.compile(r"^([0-9a-f]{64})  (results/.+)\n", re.MULTILINE)
_MOMENT = 2.0  # seconds, within which the times of files tell no order
_FIGURES = (
    "progress", "predictions", "calibration", "structures", "binding_energy", "formation_energy",
    "second_difference_[A-Z]", "second_difference_[A-Z][a-z]", "mixing", "surface_stability",
)  # fmt: skip
_RESULTS = [
    Path(FINAL_MODEL).name,
    *(Path(name.format(formula="")).name for group in _GROUPS for name in group.values()),
    *(f"figures/{name}.{ending}" for name in _FIGURES for ending in ("svg", "png")),
]


def calculation_folders(folder: Folder) -> list[Path]:
    paths = folder.calculations.glob(f"*-{KEY}/")
    return [path for path in paths if path.name.rpartition("-")[0].isdecimal()]


def _in_the_way(paths: Sequence[Path]) -> LuciolaError:
    return LuciolaError(
        f"the campaign would write to {', '.join(map(str, paths[:5]))}, which Luciola did not "
        "make. Move that away, or name another folder with --directory"
    )


def _results_of(root: Path, problems: Sequence[str]) -> list[Path]:
    """The files that have the name of a result."""
    folders = [root / "results" / name for name in dict.fromkeys(["", *problems])]
    return [
        path for each in filter(Path.is_dir, folders) for n in _RESULTS for path in each.glob(n)
    ]


def require_room(folder: Folder, system: System) -> None:
    """Before Snakemake starts, which deletes whatever has the name of an output."""
    begun = bool(folder.record_if_whole()) or folder.is_begun
    taken = [] if begun else [path for name in _STATE for path in folder.root.glob(name)]
    files = ResultFiles(folder.root)
    if files.has_register or not begun:
        taken += filter(files.is_foreign, _results_of(folder.root, system.problem_names))
    for name in ("results", "rounds", "calculations", "drivers", "logs"):
        if (path := folder.root / name).exists() and not path.is_dir():
            taken.append(path)
    if taken:
        raise _in_the_way(taken)


def _is_summary(path: Path) -> bool:
    return path.is_file() and b'"target_calls"' in path.read_bytes()


def _checksum(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


@dataclass
class ResultFiles:
    """Writes to results/, and keeps a register of what it has written there."""

    root: Path

    @property
    def register(self) -> Path:
        return self.root / "rounds/results.sha256"

    def _text(self) -> str:
        return self.register.read_text(errors="replace") if self.register.exists() else ""

    @cached_property
    def _checksums(self) -> dict[Path, set[str]]:
        known: dict[Path, set[str]] = {}
        for checksum, name in _ENTRY.findall(self._text()):
            known.setdefault(self.root / name, set()).add(checksum)
        return known

    @cached_property
    def has_register(self) -> bool:
        """A whole one. If it lacks the summary, which is written last, it was cut short."""
        summary = self.root / RESULTS["summary"]
        cut = self.is_foreign(summary) and _is_summary(summary)
        return _ENTRY.sub("", self._text()) == _HEADING and not cut

    def made(self) -> list[Path]:
        return [path for path in self._checksums if path.is_file()]

    def is_foreign(self, path: Path) -> bool:
        return path.exists(follow_symlinks=False) and path not in self._checksums

    def open_register(self) -> bool:
        """Begin one if there is none, from the results so far. Returns whether there were any."""
        if self.has_register:
            return False
        summaries = filter(_is_summary, self.root.glob("results/[A-Z]*/summary.json"))
        found = _results_of(self.root, [path.parent.name for path in summaries])
        summary = self.root / RESULTS["summary"]
        written = summary.stat().st_mtime + _MOMENT if summary.exists() else 0
        for path in filter(Path.is_file, found):
            work = _OTHER_WORK.get(str(path.relative_to(self.root)))
            if not work or any(self.root.glob(f"{work}/{KEY}")):
                edited = not work and path.stat().st_mtime > written
                self._checksums.setdefault(path, set()).add("0" * 64 if edited else _checksum(path))
        self._save()
        return bool(self._checksums)

    def _save(self) -> None:
        lines = (self._line(each, path) for path, sums in self._checksums.items() for each in sums)
        write_atomically(self.register, "".join([_HEADING, *lines]))
        self.has_register = True

    def _line(self, checksum: str, path: Path) -> str:
        return f"{checksum}  {path.relative_to(self.root)}\n"

    def keep_changed(self) -> list[Path]:
        """Move aside, and list, the results that have been edited or damaged."""
        return [path for path in self.made() if self._keep_if_changed(path)]

    def is_as_written(self, path: Path) -> bool:
        """As far as the register tells."""
        known = self._checksums.get(path)
        return path.is_file() and (not known or _checksum(path) in known)

    def _keep_if_changed(self, path: Path) -> bool:
        if not path.is_file() or self.is_as_written(path):
            return False
        names = (path.with_stem(f"{path.stem}.changed-{number}") for number in count(1))
        kept = path.rename(next(name for name in names if not name.exists(follow_symlinks=False)))
        print(f"{path} is not as Luciola wrote it, and is kept as {kept.name}", file=sys.stderr)
        return True

    def remove(self, path: Path) -> None:
        if path in self._checksums and not self._keep_if_changed(path):
            path.unlink(missing_ok=True)
            self.forget_missing()

    def forget_missing(self) -> list[Path]:
        """Take out of the register, and list, the results that are gone."""
        if missing := [path for path in self._checksums if not path.exists()]:
            for path in missing:
                del self._checksums[path]
            self._save()
        return missing

    def write(self, path: Path, content: bytes | str) -> None:
        self.open_register()
        if self.is_foreign(path):
            raise _in_the_way([path])
        self._keep_if_changed(path)
        content = content.encode() if isinstance(content, str) else content
        checksum = hashlib.sha256(content).hexdigest()
        # Entered first, so that no interruption leaves a file that seems to be the user's.
        if checksum not in self._checksums.setdefault(path, set()):
            with self.register.open("a") as stream:
                stream.write(self._line(checksum, path))
            self._checksums[path].add(checksum)
        write_atomically(path, content)
