"""Files, folders and globs as one list of frames, with an account of what was left out."""

import math
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.store.compression import READ_ERRORS, is_compressed, opened, suffix_of
from luciola.store.frames import read_frames
from luciola.store.readers import deepmd
from luciola.store.readers.counting import count_stored, count_xyz
from luciola.store.readers.files import BY_NAME, ROWS, XYZ, find_files, is_vasp, is_xyz, some
from luciola.store.readers.labels import Keys
from luciola.store.readers.others import read_ase, read_lithium_rows
from luciola.store.readers.programs import program_of, read_output
from luciola.store.readers.records import Remark
from luciola.store.readers.vasp_runs import distinct_runs
from luciola.store.readers.xyz import read_xyz
from luciola.store.vasp import VaspRun, read_vasp
from luciola.structures.boxes import made_whole
from luciola.structures.frame import Frame

_LISTED = 5  # frames of one file that share a reason, and files that do
_NOT_POSITIONS = re.compile(r"-(frc|vel)-\d+\.xyz")  # CP2K writes these as if they were


@dataclass
class Dataset:
    frames: list[Frame] = field(default_factory=list)
    origins: list[tuple[Path, int]] = field(default_factory=list)  # each one's file and number
    files: list[Path] = field(default_factory=list)  # all that were opened
    notes: list[str] = field(default_factory=list)
    rejected: int = 0  # frames
    unreadable: int = 0  # files
    reasons: dict[str, list[str]] = field(default_factory=dict)  # with their places, by file

    def place(self, index: int) -> str:
        return "{}, frame {}".format(*self.origins[index])

    def summary(self) -> str:
        files = some(len({path for path, _ in self.origins}), "file")
        bare = sum(frame.forces is None for frame in self.frames)
        lacking = f" ({bare} without forces)" if bare else ""
        return f"{some(len(self.frames), 'frame')} from {files}{lacking}"

    def left_out(self) -> str:
        count = f" ({some(self.rejected, 'frame')} rejected)" if self.rejected else ""
        lines = [*self.notes]
        for reason, places in self.reasons.items():
            lines += [f"{place}: {reason}" for place in places[:_LISTED]]
            if len(places) > _LISTED:
                lines.append(f"and likewise in {some(len(places) - _LISTED, 'more file')}")
        return "\n  ".join([f"\nLeft out{count}:", *lines]) if lines else ""

    def refuse(self, note: str) -> None:
        self.notes.append(note)
        self.unreadable += 1

    def add(self, path: Path, frames: Iterator[Frame | Remark], noun: str = "frame") -> None:
        reasons, number = defaultdict[str, list[int]](list), 0
        try:
            for frame in frames:
                if isinstance(frame, Remark):
                    reasons[frame].append(number)
                    continue
                number += 1
                if frame.error:
                    reasons[frame.error].append(number)
                    self.rejected += 1
                else:
                    self.frames.append(made_whole(frame))
                    self.origins.append((path, number))
            if not number:
                hint = ", or is not UTF-8 text" if suffix_of(path) in (*XYZ, *ROWS) else ""
                self.refuse(f"{path}: it holds no frames{hint}")
        except LuciolaError as error:
            self.refuse(str(error))
        except Exception as error:  # ASE's readers raise whatever a damaged file leads them to
            rest = f" after {noun} {number}" if number else ""
            self.refuse(f"cannot read {path}{rest}: {type(error).__name__}: {error}")
        for reason, numbers in reasons.items():
            more = f" and {len(numbers) - _LISTED} more" if len(numbers) > _LISTED else ""
            place = f"{path}, {noun} {', '.join(map(str, numbers[:_LISTED]))}{more}"
            self.reasons.setdefault(reason, []).append(place)


def holds_more(inputs: Sequence[Path], most: int, elements: Set[int] = frozenset()) -> bool:
    """Whether they have more than `most` frames, of only these `elements` if any are given.

    It is quick, and passes over the formats that would have to be parsed.
    """
    count = 0
    for path in find_files(inputs, []):
        if suffix_of(path) in XYZ:
            with suppress(*READ_ERRORS), opened(path, "rb") as lines:
                count += count_xyz(lines, elements, most - count)
        else:
            count += count_stored(path, elements)
        if count > most:
            return True
    return False


def read_dataset(
    inputs: Sequence[Path],
    keys: Keys | None = Keys(),  # noqa: B008
    most_atoms: float = math.inf,
) -> Dataset:
    """Without `keys`, frames need no labels. Raises if there is no usable frame.

    A frame that announces more than `most_atoms` is rejected unread.
    """
    data = Dataset()
    data.files = find_files(inputs, data.notes)
    runs: dict[Path, dict[Path, VaspRun]] = defaultdict(dict)
    vasp = dict.fromkeys(filter(is_vasp, data.files))
    for path in vasp:
        try:
            runs[path.parent.resolve()][path] = read_vasp(path)
        except LuciolaError as error:
            data.refuse(str(error))
    distinct = {path: run for found in runs.values() for path, run in distinct_runs(found).items()}
    for path in data.files:
        if run := distinct.get(path):
            if run.frames and not run.finished and not run.frames[-1].error:
                place = f"{path}, after ionic step {len(run.frames)}"
                data.notes.append(f"{place}: the output is cut short")
            data.add(path, (replace(f, relaxation=str(path)) for f in run.frames), "ionic step")
        elif path not in vasp:
            data.add(path, _frames(path, keys, most_atoms))
    if not data.frames:
        raise LuciolaError(f"the inputs hold no usable frame{data.left_out()}")
    return data


def _frames(path: Path, keys: Keys | None, most: float) -> Iterator[Frame | Remark]:
    suffix = suffix_of(path)
    if _NOT_POSITIONS.search(path.name):
        raise LuciolaError(f"{path}: it holds CP2K's forces or velocities, and no positions")
    if path.name == deepmd.TYPES:
        yield from deepmd.read_deepmd(path.parent, bool(keys))
    elif suffix not in BY_NAME and (program := program_of(path)):
        yield from read_output(path, program, bool(keys))
    elif (xyz := is_xyz(path)) or suffix in ROWS:
        with opened(path, "rt", encoding="utf-8-sig", errors="replace") as lines:
            yield from read_xyz(lines, keys, most) if xyz else read_lithium_rows(lines)
    elif is_compressed(path):
        with tempfile.TemporaryDirectory() as folder, opened(path, "rb") as source:
            with (plain := Path(folder, path.stem)).open("wb") as sink:
                shutil.copyfileobj(source, sink)
            yield from _frames(plain, keys, most)
    elif suffix == ".h5":
        for frame in read_frames(path):
            lacking = keys and not frame.error and not math.isfinite(frame.energy)
            yield replace(frame, error="it has no energy") if lacking else frame
    else:
        yield from read_ase(path, keys, most)
