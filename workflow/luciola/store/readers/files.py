"""Finds the files that a user's files, folders and globs stand for."""

import glob
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.store.compression import head_of, suffix_of
from luciola.store.readers import deepmd
from luciola.store.readers.programs import program_of
from luciola.store.vasp import output_kind

XYZ, ROWS = (".xyz", ".extxyz", ".exyz"), (".csv", ".txt", ".dat", ".tsv")
BY_NAME = (*XYZ, ".traj", ".db")  # and program output is known by its first lines
_NO_DATA = re.compile("std|vaspout|licen[sc]e|readme", re.IGNORECASE)
_XYZ_START = re.compile(r"\s*\d+[ \t]*\n.*\n[ \t]*[A-Za-z]{1,2}(?:[ \t]+[-+.\d]\S*){3}")


def some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def is_xyz(path: Path) -> bool:
    """Also under another name, as xtb's xtbopt.log is."""
    return suffix_of(path) in XYZ or bool(_XYZ_START.match(head_of(path)))


def is_vasp(path: Path) -> bool:
    if suffix_of(path) in (*BY_NAME, ".h5"):
        return False
    named = output_kind(path) or re.match("oszicar|std(out|err)", path.name, re.IGNORECASE)
    return bool(named) and not program_of(path)


def find_files(inputs: Sequence[Path], notes: list[str]) -> list[Path]:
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


def _naturally(path: Path) -> list[tuple[int, str]]:
    """2.xyz before 10.xyz."""
    return [(int(digits or -1), text) for digits, text in re.findall(r"(\d+)|(\D+)", str(path))]


def _matches(pattern: Path) -> list[Path]:
    # The folders that exist are names, even if they hold brackets.
    base = next(parent for parent in pattern.parents if parent.exists())
    found = glob.glob(str(pattern.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    return sorted((base / name for name in found), key=_naturally)


def _under(folder: Path, notes: list[str]) -> list[Path]:
    if (labels := folder / "results/labels.extxyz").exists() and (folder / "rounds").is_dir():
        return [labels]  # a campaign repeats its labels in several files
    visible = (p for p in folder.rglob("*") if "/." not in f"/{p.relative_to(folder)}")
    found, skipped = [], Counter[str]()
    for path in sorted(filter(Path.is_file, visible), key=_naturally):
        suffix = suffix_of(path)
        if suffix in BY_NAME or path.name == deepmd.TYPES or output_kind(path) or program_of(path):
            found.append(path)
        elif suffix in (*ROWS, ".h5", ".zip") and not _NO_DATA.match(path.name):
            skipped[suffix] += 1
    if not found:
        notes.append(
            f"{folder}: there is no vasprun.xml or OUTCAR under it, nor xyz, traj or db, nor "
            "another program's output that Luciola reads"
        )
    for suffix, count in skipped.items():
        notes.append(f"{folder}: {some(count, f'{suffix} file')}; name those to read them")
    return found
