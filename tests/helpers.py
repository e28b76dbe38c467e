import os
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.emt import EMT
from ase.optimize import BFGS
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from luciola.campaign.folder import Folder
from luciola.campaign.state import Campaign
from luciola.campaign.strategies import strategy_for
from luciola.settings import parse_settings
from luciola.settings.system import Slab
from luciola.structures.frame import Frame
from luciola.structures.generation import initial_structures
from luciola.structures.slabs import make_substrate
from luciola.structures.spaces import space_of

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("LUCIOLA_TEST_DATA", "/nowhere"))
needs_data = pytest.mark.skipif(not DATA.exists(), reason="set LUCIOLA_TEST_DATA")
EIGHT = {"element": "Cu", "facet": 111, "layers": 2, "supercell": [[3, 2], [-1, 2]]}
seeds = st.integers(0, 2**32)
formulas = st.sampled_from(["Cu2", "Cu3", "Au7", "Cu4Ag5", "Mg5O5", "C6H6", "Ni20", "Pt9Cu9Al9"])


def cluster_of(formula, slab=None):
    substrate = slab and make_substrate(Slab.model_validate(slab))
    return space_of(np.sort(Atoms(formula).numbers), substrate)


def labels_of(cluster, count, seed):
    batch = initial_structures(cluster, count, np.random.default_rng(seed))
    frames = (cluster.frame(positions) for positions in batch)
    return [
        emt_label(f.numbers, f.positions, cell=f.cell, pbc=f.pbc, fixed=f.fixed) for f in frames
    ]


def emt_label(numbers, positions, **fields):
    frame = Frame(np.asarray(numbers), np.asarray(positions), **fields)
    atoms = frame.to_atoms()
    atoms.calc = EMT()
    return replace(frame, energy=atoms.get_potential_energy(), forces=atoms.get_forces())


def emt_relaxed(numbers, positions, fmax=1e-4):
    atoms = Atoms(numbers, positions, calculator=EMT())
    BFGS(atoms, logfile=None).run(fmax, 500)
    return atoms.positions


def disguise(cluster, rng):
    """A random proper or improper rotation, and an order that keeps the elements in place."""
    matrix = Rotation.random(rng=rng).as_matrix() * rng.choice([-1, 1])
    return matrix, np.lexsort([rng.random(len(cluster)), cluster.numbers])


def small_config(folder, formula="Cu7", calls=20, options=None, **sections):
    """A quick campaign whose target, `factories.scripted`, lies beside its config."""
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("factories.py"), folder)
    control = {"control": str(folder / "control")} if options is not None else {}
    return {
        "system": {"formula": formula},
        "target": {
            "calculator": "ase",
            "factory": "factories:scripted",
            "options": control | (options or {}),
        },
        "surrogate": {"bands": False},  # EMT has no shells, and they slow every round
        "search": {"agents": 10, "generations": 1},
        "selection": {"batch": 3},
        "verification": {"isomers": 1},
        "budget": {"target_calls": calls},
        "landscape": {"structures": 0},
    } | sections


def campaign_in(folder, config):
    return Campaign(Folder(folder), parse_settings(config, folder))


def all_calls(campaign):
    return campaign.ledger().calls


def first_structures(campaign, problem=0):
    return strategy_for(campaign.problems()[problem], campaign.givens).first_structures()


def calls_begun(folder):
    path = folder / "control/begun"
    return path.read_text().split() if path.exists() else []


def released(folder, *names):
    """Unpack these parts of what release 0f4cb7e stored, with its data file."""
    with tarfile.open(ROOT / "tests/released/format-1.tar.xz") as archive:
        wanted = [m for m in archive if m.name.split("/")[0] in (*names, "data.h5")]
        archive.extractall(folder, wanted)
    return folder / names[0]


def contents(folder, pattern="**/*"):
    return {path: path.read_bytes() for path in folder.glob(pattern) if path.is_file()}
