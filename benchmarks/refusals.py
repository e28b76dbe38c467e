"""What it costs to refuse input that is past a limit, and to check the largest sweep."""

import sys
import tempfile
from pathlib import Path

from timing import measured

EMT = "target: {calculator: emt}\n"
CU20 = EMT + "system: {formula: Cu20}\n"
SLAB = EMT + "system: {formula: Cu2, substrate: %s}"
ATOM = "Cu 1.00000000 2.00000000 3.00000000\n"
CONFIGS = {
    "ninefold aliases": CU20
    + "a0: &a0 [1]\n"
    + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(10)),
    "5,000 levels": CU20 + "name: " + "[" * 5000 + "]" * 5000,
    "400,000 values": CU20 + "name: [" + "1," * 400_000 + "]",
    "a skewed supercell": SLAB
    % "{element: Cu, facet: 111, supercell: [[100001, 100000], [100000, 99999]]}",
    "a substrate of 2,000,000 atoms": SLAB % "large.xyz",
    "a seed of 2,000,000 atoms": CU20 + "seeds: large.xyz",
    "200,000 seeds": CU20 + "seeds: many.xyz",
    "200,000 labels": CU20 + "data: many.xyz",
    "Cu301-500, which is accepted": EMT + "system: {formula: Cu301-500}",
}


def write(path: Path, frames: int, atoms: int) -> None:
    """Line by line: a child's peak memory begins at its parent's."""
    with path.open("w") as stream:
        for _ in range(frames):
            stream.write(f"{atoms}\n-1.0\n")
            stream.writelines(ATOM for _ in range(atoms))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write(folder / "large.xyz", 1, 2_000_000)
        write(folder / "many.xyz", 200_000, 20)
        for case, text in CONFIGS.items():
            (folder / "config.yaml").write_text(text)
            words = sys.executable, "-m", "luciola", "check", "config.yaml"
            cost = measured(*words, cwd=folder, status=int("accepted" not in case))
            print(f"{case}: {cost.cpu:.1f} s, {1000 * cost.memory:.0f} MB")


if __name__ == "__main__":
    main()
