"""Finds POTCARs in the user's own tree, laid out as VASP, ASE or pymatgen would."""

import gzip
import os
import re
from dataclasses import dataclass
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.targets.vasp.species import element_of

# Newest first. All elements come from one set.
_SETS = (
    ".", "potpaw_PBE.64", "potpaw_PBE_64", "POT_PAW_PBE_64", "potpaw_PBE.54", "potpaw_PBE_54",
    "POT_GGA_PAW_PBE_54", "potpaw_PBE.52", "potpaw_PBE_52", "POT_GGA_PAW_PBE_52", "potpaw_PBE",
    "POT_GGA_PAW_PBE",
)  # fmt: skip
_RECOMMENDED = {
    "_sv": "Li K Ca Sc Ti V Rb Sr Y Zr Nb Mo Cs Ba W Fr Ra",
    "_pv": "Na Cr Mn Tc Ru Rh Hf Ta",
    "_d": "Ga Ge In Sn Tl Pb Bi Po",
    "_3": "Pr Nd Pm Sm Gd Tb Dy Ho Er Tm Lu",
    "_2": "Eu Yb",
}


@dataclass(frozen=True)
class Potcar:
    path: Path
    content: bytes
    title: str
    valence: float
    cutoff: float  # ENMAX

    @property
    def hides_f_shell(self) -> bool:
        """Whether a lanthanide's f electrons, and so their spin, are in the core."""
        return self.title.split()[1].endswith(("_2", "_3"))


def recommended(symbol: str) -> str:
    endings = (end for end, names in _RECOMMENDED.items() if symbol in names.split())
    return symbol + next(endings, "")


def potcar_root(configured: Path | None, base: Path) -> Path:
    root = configured or os.environ.get("VASP_PP_PATH") or os.environ.get("PMG_VASP_PSP_DIR")
    if not root:
        raise LuciolaError("target.options.potcars: name your POTCAR folder, or set VASP_PP_PATH")
    return base / Path(os.path.expandvars(root)).expanduser()


def find_potcars(root: Path, variants: dict[str, str]) -> dict[str, Potcar]:
    """By species, from the newest set that has every one of `variants`."""

    def places(folder: Path, variant: str) -> list[Path]:
        names = (f"{variant}/POTCAR", f"POTCAR.{variant}")
        return [folder / f"{name}{packed}" for name in names for packed in ("", ".gz")]

    tried = []
    for folder in (root / name for name in _SETS if (root / name).is_dir()):
        found = {
            symbol: next(filter(Path.is_file, places(folder, variant)), None)
            for symbol, variant in variants.items()
        }
        if all(found.values()):
            return {symbol: _read(path, symbol) for symbol, path in found.items() if path}
        missing = (variants[symbol] for symbol, path in found.items() if not path)
        tried += [f"{path}[.gz]" for variant in missing for path in places(folder, variant)[::2]]
    raise LuciolaError(
        f"target.options.potcars: no set under {root} has {', '.join(variants.values())} "
        "(target.options.variants chooses others). Tried:\n  "
        + "\n  ".join(tried or [f"{root}, which is not a folder"])
    )


def _read(path: Path, symbol: str) -> Potcar:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    except (OSError, EOFError) as error:
        raise LuciolaError(f"cannot read {path}: {error}") from None
    text = content.decode("latin-1")
    title, valence, cutoff = (
        re.search(rf"{tag}\s*=\s*({value})", text)
        for tag, value in (("TITEL", r"\S+ +\S.*"), ("ZVAL", r"[\d.]+"), ("ENMAX", r"[\d.]+"))
    )
    if not (title and valence and cutoff and text.count("End of Dataset") == 1):
        problem = "is not one whole POTCAR" if text.strip() else "is empty"
        raise LuciolaError(f"{path} {problem}")
    name = " ".join(title[1].split())
    if not re.match(rf"{element_of(symbol)}(?![a-z])", name.split()[1]):
        raise LuciolaError(f"{path} is `{name}`, not a POTCAR of {symbol}")
    return Potcar(path, content, name, float(valence[1]), float(cutoff[1]))
