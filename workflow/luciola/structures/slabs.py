"""From `system.substrate` to a substrate: read from a file or cut from a crystal, and checked."""

import math
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers, covalent_radii

from luciola.errors import LuciolaError
from luciola.settings.formulas import HEAVIEST_ELEMENT
from luciola.settings.reservoirs import crystal_of
from luciola.settings.system import MAX_SLAB_ATOMS, Slab
from luciola.structures.frame import Array
from luciola.structures.lattice import Lattice, widest_gaps
from luciola.structures.spaces.base import COLLAPSED
from luciola.structures.substrate import PSEUDO_VALENCES, Substrate

_LAYERS, _VACUUM = 4, 20.0
_LEAST_VACUUM = 8.0  # Å
_RUMPLING = 0.4  # Å between heights that a file's atoms still share a plane at


class _UnfitError(Exception):
    pass


def make_substrate(slab: Slab) -> Substrate:
    try:
        return _finished(_read(slab.file) if slab.file else _cut(slab), slab)
    except _UnfitError as error:
        source = f"{slab.file}: " if slab.file else ""
        raise LuciolaError(f"system.substrate: {source}{error}") from None


def _read(path: Path) -> Atoms:
    """The last structure of a relaxation."""
    from luciola.structures.files import announced_atoms, read_structures

    _require_size(announced_atoms(path) or 1)
    atoms = None
    try:
        for later in read_structures(path):
            if atoms and not np.array_equal(atoms.numbers, later.numbers):
                raise ValueError("it holds structures of different atoms; give one of them")
            atoms = later
    except (ValueError, LuciolaError) as error:
        raise _UnfitError(f"cannot be read: {error}") from None
    except Exception as error:
        raise _UnfitError(f"ASE cannot read it: {type(error).__name__}: {error}") from None
    if atoms is None:
        raise _UnfitError("holds no structure")
    return atoms


def _own_moments(atoms: Atoms) -> Array | None:
    """The starting ones, or else those that a calculation ended with."""
    known = {**(atoms.calc.results if atoms.calc else {}), **atoms.arrays}
    given = (known.get(name, 0) for name in ("initial_magmoms", "magmoms", "magmom"))
    moments = next((m for m in given if np.ndim(m) and np.any(m)), None)
    if moments is not None and not np.isfinite(moments).all():
        raise _UnfitError("holds a magnetic moment that is not a number")
    return moments


def _cut(slab: Slab) -> Atoms:
    """One primitive cell of the surface, with its normal along z."""
    from ase.build import bulk, surface

    assert slab.element and slab.facet
    if not (crystal := crystal_of(atomic_numbers[slab.element])):
        raise _UnfitError(f"{slab.element} is not fcc, bcc, hcp or diamond; give a `file`")
    unit = bulk(slab.element, a=slab.lattice_constant)
    indices = np.array(slab.facet)
    if crystal != "hcp":  # Miller indices refer to the cube, not to the primitive cell
        indices = (unit.cell @ indices / np.abs(unit.cell).max()).round().astype(int)
    layers = slab.layers or _LAYERS
    atoms = surface(unit, indices // math.gcd(*indices), layers + 2)
    heights = atoms.positions[:, 2]
    planes = _planes(heights, 1e-3)
    # Of two possible terminations, the one across the wider gap breaks fewer bonds.
    gaps = np.diff([heights[planes == plane][0] for plane in range(planes.max() + 1)][-3:])
    top = planes.max() - (gaps[1] > gaps[0] + 1e-3)
    atoms = atoms[(planes > top - layers) & (planes <= top)]

    a, b = sorted(Lattice(atoms.cell.array, atoms.pbc).basis, key=lambda v: round(v @ v, 6))
    b = -b if a @ b > 1e-6 else b
    along = a / np.linalg.norm(a)
    across = b - (b @ along) * along
    axes = np.array([along, across / np.linalg.norm(across), [0, 0, 1]])
    positions = (atoms.positions - [0, 0, atoms.positions[:, 2].min() - 1]) @ axes.T
    cell = (np.array([a, b, np.zeros(3)]) @ axes.T).round(12) + 0.0
    positions = Lattice(cell, atoms.pbc).wrapped(positions + 1e-9) - 1e-9
    return Atoms(atoms.numbers, positions, cell=cell, pbc=atoms.pbc)


def _planes(heights: Array, tolerance: float) -> Array:
    """[atoms] the number of each atom's plane, from the bottom."""
    ordered = np.sort(heights)
    return np.searchsorted(ordered[1:][np.diff(ordered) > tolerance], heights, "right")


def _require_size(count: int) -> None:
    if not 1 <= count < MAX_SLAB_ATOMS:
        raise _UnfitError(f"has {count} atoms; with those placed, the limit is {MAX_SLAB_ATOMS}")


def _finished(atoms: Atoms, slab: Slab) -> Substrate:
    _require_size(len(atoms) * slab.cells)
    if atoms.numbers.min() < 1 or atoms.numbers.max() > HEAVIEST_ELEMENT:
        raise _UnfitError("holds an atom that is no element from H to Cm")
    if not np.isfinite([*atoms.positions, *atoms.cell]).all():
        raise _UnfitError("holds a coordinate that is not a number")
    axis, normal, positions = _stand_up(atoms)
    fixed = _fixed_atoms(atoms) if slab.fixed_layers is None else np.zeros(len(atoms), bool)
    heights = positions @ normal
    if fixed.any() and not fixed.all() and heights[~fixed].max() < heights[fixed].max() - _RUMPLING:
        normal, heights = -normal, -heights  # the slab hangs from its fixed side
    if slab.fixed_layers is not None or not slab.file:
        planes = _planes(heights, _RUMPLING if slab.file else 1e-3)
        layers = (planes.max() + 1) // 2 if slab.fixed_layers is None else slab.fixed_layers
        if layers > planes.max() + 1:
            raise _UnfitError(f"fixed_layers is {layers}, but there are {planes.max() + 1} planes")
        fixed = planes < layers

    cell, pbc = atoms.cell.array.copy(), atoms.pbc.copy() if slab.file else np.ones(3, bool)
    rise, thickness = abs(cell[axis] @ normal), np.ptp(heights)
    if slab.vacuum or (not atoms.pbc[axis] and rise - thickness < _LEAST_VACUUM):
        direction = cell[axis] / rise if rise else normal
        cell[axis] = direction * (thickness + (slab.vacuum or _VACUUM))
    elif rise - thickness < _LEAST_VACUUM - 1e-6:
        raise _UnfitError(
            f"has {rise - thickness:.1f} Å of vacuum, and a slab needs {_LEAST_VACUUM:g}; "
            "set system.substrate.vacuum"
        )
    moments = _own_moments(atoms) if slab.file and slab.moments else None
    whole = Atoms(atoms.numbers, positions, cell=cell, pbc=pbc, tags=fixed, magmoms=moments)
    whole.set_array(PSEUDO_VALENCES, atoms.arrays.get(PSEUDO_VALENCES, np.zeros(len(atoms))))
    if slab.supercell:
        whole = _repeated(whole, np.array(slab.supercell), axis)
    valences = whole.arrays[PSEUDO_VALENCES]
    substrate = Substrate(
        whole.numbers,
        whole.positions,
        whole.cell.array,
        pbc,
        whole.get_tags() == 1,
        normal + 0.0,
        whole.arrays.get("initial_magmoms"),
        valences if valences.any() else None,
    )
    _refuse_overlaps(substrate)
    return substrate


def _stand_up(atoms: Atoms) -> tuple[int, Array, Array]:
    """The cell vector that crosses the vacuum, its side's normal, and the slab in one piece."""
    if atoms.pbc.sum() < 2 or np.linalg.matrix_rank(atoms.cell[atoms.pbc]) < atoms.pbc.sum():
        raise _UnfitError("needs a cell that is periodic along the surface")
    cell = atoms.cell.complete().array
    dual = np.linalg.inv(cell)
    gaps, wraps = widest_gaps(atoms.positions @ dual)
    widths = gaps / np.linalg.norm(dual, axis=0)
    axis = int(widths.argmax() if atoms.pbc.all() else atoms.pbc.argmin())
    positions = atoms.positions
    if atoms.pbc[axis]:
        wraps = wraps[:, axis]
        positions = positions - np.outer(wraps - np.median(wraps).round(), cell[axis])
    return axis, dual[:, axis] / np.linalg.norm(dual[:, axis]), positions


def _fixed_atoms(atoms: Atoms) -> Array:
    from ase.constraints import FixAtoms

    fixed = np.zeros(len(atoms), bool)
    for constraint in atoms.constraints:
        directions = np.asarray(getattr(constraint, "mask", [True, False]))
        if isinstance(constraint, FixAtoms) or directions.all():
            fixed[constraint.index] = True
        elif directions.any():
            raise _UnfitError(
                f"has a {type(constraint).__name__} constraint, but atoms must be wholly fixed or "
                "free; change that, or set system.substrate.fixed_layers"
            )
    return fixed


def _repeated(atoms: Atoms, matrix: Array, axis: int) -> Atoms:
    from ase.build import make_supercell

    plane = np.arange(3) != axis
    full = np.eye(3, dtype=int)
    # ASE fills only a right-handed supercell.
    full[np.ix_(plane, plane)] = matrix if np.linalg.det(matrix) > 0 else matrix[::-1]
    atoms.pbc = plane  # so that nothing is wrapped across the vacuum
    return make_supercell(atoms, full, order="atom-major")


def _refuse_overlaps(substrate: Substrate) -> None:
    radii = covalent_radii[substrate.numbers]
    distances = substrate.plane.between(substrate.positions, substrate.positions)
    np.fill_diagonal(distances, np.linalg.norm(substrate.plane.basis, axis=1).min())
    i, j = np.unravel_index((distances / (radii[:, None] + radii)).argmin(), distances.shape)
    if distances[i, j] < COLLAPSED * (radii[i] + radii[j]):
        raise _UnfitError(f"atoms {i + 1} and {j + 1} are only {distances[i, j]:.2f} Å apart")
