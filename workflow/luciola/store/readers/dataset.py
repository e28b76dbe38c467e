"""Files, folders and globs as one list of frames, with an account of what was left out."""

import glob
import gzip
import math
import re
import shutil
import tempfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from luciola.errors import LuciolaError
from luciola.store.frames import read_frames
from luciola.store.readers.counting import count_stored, count_xyz
from luciola.store.readers.labels import Keys
from luciola.store.readers.others import read_ase, read_lithium_rows
from luciola.store.readers.vasp_runs import distinct_runs
from luciola.store.readers.xyz import read_xyz
from luciola.store.vasp import VaspRun, output_kind, read_vasp
from luciola.structures.boxes import made_whole
from luciola.structures.frame import Frame

_XYZ, _ROWS = (".xyz", ".extxyz", ".exyz"), (".csv", ".txt", ".dat", ".tsv")
_IN_FOLDERS = (*_XYZ, ".traj", ".db")
_NO_DATA = re.compile("std|vaspout|licen[sc]e|readme", re.IGNORECASE)
_LISTED = 5  # frames of one file that share a reason


def some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


@dataclass
class Dataset:
    frames: list[Frame] = field(default_factory=list)
    origins: list[tuple[Path, int]] = field(default_factory=list)  # each one's file and number
    files: list[Path] = field(default_factory=list)  # all that were opened
    notes: list[str] = field(default_factory=list)
    rejected: int = 0  # frames
    unreadable: int = 0  # files

    def place(self, index: int) -> str:
        return "{}, frame {}".format(*self.origins[index])

    def summary(self) -> str:
        files, bare = (
            len({path for path, _ in self.origins}),
            sum(f.forces is None for f in self.frames),
        )
        return f"{some(len(self.frames), 'frame')} from {some(files, 'file')}" + (
            f" ({bare} without forces)" if bare else ""
        )

    def left_out(self) -> str:
        count = f" ({some(self.rejected, 'frame')} rejected)" if self.rejected else ""
        return "\n  ".join([f"\nLeft out{count}:", *self.notes]) if self.notes else ""

    def refuse(self, note: str) -> None:
        self.notes.append(note)
        self.unreadable += 1

    def add(self, path: Path, frames: Iterator[Frame], noun: str = "frame") -> None:
        reasons, number = defaultdict(list), 0
        try:
            for number, frame in enumerate(frames, 1):
                if frame.error:
                    reasons[frame.error].append(number)
                else:
                    self.frames.append(made_whole(frame))
                    self.origins.append((path, number))
            if not number:
                hint = ", or is not UTF-8 text" if _suffix(path) in (*_XYZ, *_ROWS) else ""
                self.refuse(f"{path}: it holds no frames{hint}")
        except LuciolaError as error:
            self.refuse(str(error))
        except Exception as error:  # ASE's readers raise whatever a damaged file leads them to
            rest = f" after {noun} {number}" if number else ""
            self.refuse(f"cannot read {path}{rest}: {type(error).__name__}: {error}")
        for reason, numbers in reasons.items():
            more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
            self.notes.append(
                f"{path}, {noun} {', '.join(map(str, numbers[:_LISTED]))}{more}: {reason}"
            )
            self.rejected += len(numbers)


def holds_more(inputs: Sequence[Path], most: int, elements: Set[int] = frozenset()) -> bool:
    """Whether they have more than `most` frames, of only these `elements` if any are given.

    It is quick, and passes over the formats that would have to be parsed.
    """
    count = 0
    for path in _files(inputs, []):
        if _suffix(path) in _XYZ:
            with suppress(OSError, EOFError, zlib.error), _opened(path, "rb") as lines:
                count += count_xyz(lines, elements, most - count)
        else:
            count += count_stored(path, elements)
        if count > most:
            return True
    return False


def _opened(path: Path, mode: str, **options: Any) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, mode, **options)


def read_dataset(
    inputs: Sequence[Path],
    keys: Keys | None = Keys(),  # noqa: B008
    most_atoms: float = math.inf,
) -> Dataset:
    """Without `keys`, frames need no labels. Raises if there is no usable frame.

    A frame that announces more than `most_atoms` is rejected unread.
    """
    data = Dataset()
    data.files = _files(inputs, data.notes)
    runs: dict[Path, dict[Path, VaspRun]] = defaultdict(dict)
    for path in filter(_is_vasp, data.files):
        try:
            runs[path.parent.resolve()][path] = read_vasp(path)
        except LuciolaError as error:
            data.refuse(str(error))
    distinct = {
        path: run for folder in runs.values() for path, run in distinct_runs(folder).items()
    }
    for path in data.files:
        if run := distinct.get(path):
            if run.frames and not run.finished and not run.frames[-1].error:
                data.notes.append(
                    f"{path}, after ionic step {len(run.frames)}: the output is cut short"
                )
            data.add(path, (replace(f, relaxation=str(path)) for f in run.frames), "ionic step")
        elif not _is_vasp(path):
            data.add(path, _frames(path, keys, most_atoms))
    if not data.frames:
        raise LuciolaError(f"the inputs hold no usable frame{data.left_out()}")
    return data


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_vasp(path: Path) -> bool:
    named = output_kind(path) or re.match("oszicar|std(out|err)", path.name, re.IGNORECASE)
    return bool(named) and _suffix(path) not in (*_IN_FOLDERS, ".h5")


def _naturally(path: Path) -> list[tuple[int, str]]:
    """2.xyz before 10.xyz."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d+)|(\D+)", str(path))]


def _files(inputs: Sequence[Path], notes: list[str]) -> list[Path]:
    """Each file once, however many inputs lead to it."""
    files: dict[Path, Path] = {}
    for given in inputs:
        matches = [given] if given.exists() else _matches(given)
        if not matches:
            raise LuciolaError(f"{given} does not exist")
        for match in matches:
            for path in _under(match, notes) if match.is_dir() else [match]:
                files.setdefault(path.resolve(), path)
    return list(files.values())


def _matches(pattern: Path) -> list[Path]:
    # The folders that exist are names, even if they hold brackets.
    base = next(parent for parent in pattern.parents if parent.exists())
    found = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    return sorted((base / name for name in found), key=_naturally)


def _under(folder: Path, notes: list[str]) -> list[Path]:
    if (labels := folder / "results/labels.extxyz").exists() and (folder / "rounds").is_dir():
        return [labels]  # a campaign repeats its labels in several files
    paths = (
        p for p in folder.rglob("*") if p.is_file() and "/." not in f"/{p.relative_to(folder)}"
    )
    found, skipped = [], Counter[str]()
    for path in sorted(paths, key=_naturally):
        if output_kind(path) or _suffix(path) in _IN_FOLDERS:
            found.append(path)
        elif _suffix(path) in (*_ROWS, ".h5", ".bz2", ".xz", ".zip") and not _NO_DATA.match(
            path.name
        ):
            skipped[_suffix(path)] += 1
    if not found:
        notes.append(f"{folder}: there is no vasprun.xml or OUTCAR under it, nor xyz, traj or db")
    notes += [
        f"{folder}: {some(n, f'{s} file')}; name those to read them" for s, n in skipped.items()
    ]
    return found


def _frames(path: Path, keys: Keys | None, most: float) -> Iterator[Frame]:
    suffix, packed = _suffix(path), path.suffix.lower() == ".gz"
    if suffix in (*_XYZ, *_ROWS):
        with _opened(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
            yield from read_xyz(lines, keys, most) if suffix in _XYZ else read_lithium_rows(lines)
    elif packed:
        with tempfile.TemporaryDirectory() as folder, gzip.open(path) as source:
            with (plain := Path(folder, path.stem)).open("wb") as sink:
                shutil.copyfileobj(source, sink)
            yield from _frames(plain, keys, most)
    elif suffix == ".h5":
        for frame in read_frames(path):
            lacking = keys and not frame.error and not math.isfinite(frame.energy)
            yield replace(frame, error="it has no energy") if lacking else frame
    else:
        yield from read_ase(path, keys, most)
