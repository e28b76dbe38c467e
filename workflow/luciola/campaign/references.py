"""A sweep's reference energies: atoms, gas molecules, crystals and the clean slab."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from luciola.campaign.plan import Plan
from luciola.campaign.state import Campaign
from luciola.results.tables import Table
from luciola.settings.reservoirs import Reference, needed_references
from luciola.structures.frame import ATOM, BULK, MOLECULE, SLAB, Frame

_SCALES = (0.97, 0.99, 1.01, 1.03, 1.05)  # of the measured lattice constant
_RELAXED = 0.05  # eV/Å that a molecule or slab must reach to count
_WIDE = 10.0  # Å along each edge of a crystal, for a target without k-points


def isolated_atom(number: int) -> Frame:
    return Frame(np.array([number]), np.zeros((1, 3)), purpose=ATOM)


def _structures(campaign: Campaign, reference: Reference) -> list[Frame]:
    z = reference.number
    if reference.kind == ATOM:
        return [isolated_atom(z)]
    if reference.kind == MOLECULE:
        positions = np.array([[0, 0, 0], [0, 0, max(1.9 * covalent_radii[z], 0.75)]])
        return [Frame(np.array([z, z]), positions, purpose=MOLECULE)]
    if reference.kind == SLAB:
        assert campaign.substrate
        return [campaign.space.with_placed([]).frame(campaign.substrate.positions, purpose=SLAB)]
    from ase.build import bulk

    symbol, slab = chemical_symbols[z], campaign.settings.system.substrate
    assert slab
    # The slab's own crystal, strained or not, is the reservoir that its atoms come from.
    own = slab.element == symbol
    unit = bulk(symbol, a=slab.lattice_constant if own else None)
    if not campaign.target.has_mesh:
        unit = unit.repeat([math.ceil(_WIDE / edge) for edge in unit.cell.lengths()])
    # Off the origin, since a calculation is named by its positions and not by its cell.
    positions, cell = unit.positions + 0.1, unit.cell.array
    return [
        Frame(unit.numbers, scale * positions, scale * cell, unit.pbc, purpose=BULK)
        for scale in ((1.0,) if own else _SCALES)
    ]


def plans(
    campaign: Campaign, calls: Sequence[Frame], again: bool = False, ended: bool = False
) -> dict[str, Plan]:
    """For the references that have no call; with `again`, for all that are missing.

    Once the searches have `ended`, what they have left of the budget may be used too.
    """
    settings, parts = campaign.settings, {}
    known, left = energies(campaign, calls), settings.budget.target_calls - len(calls)
    if not ended:
        reserve = sum(reference.calls for reference in settings.references_to_compute)
        left = min(left, reserve - sum(not call.is_candidate for call in calls))
    for reference in settings.references_to_compute:
        own = [call for call in calls if call.parent == reference.name]
        if known[reference.name] is not None or (own and not again):
            continue
        frames = _still_to_do(campaign, reference, [call for call in own if not call.error])
        allowed = min(reference.calls, left)
        if frames and (allotment := allowed // len(frames)) > 0:
            relaxed = reference.kind in (MOLECULE, SLAB) and frames[0].free_atoms
            steps = max(allotment - 1, 1) if relaxed else 1
            plan = Plan("search", allotment=allotment, steps=steps, frames=frames)
            parts[f"reference {reference.name}"], left = plan, left - allowed
    return parts


def _still_to_do(campaign: Campaign, reference: Reference, labels: list[Frame]) -> list[Frame]:
    frames = [replace(frame, parent=reference.name) for frame in _structures(campaign, reference)]
    if labels and reference.kind in (MOLECULE, SLAB):
        # A little downhill of where the relaxation stopped, so that no call is repeated.
        last = min(labels, key=lambda label: label.energy)
        assert last.forces is not None
        move = 0.005 * last.forces / max(last.max_force, 1)
        move = move if last.fixed is None else move * ~last.fixed[:, None]
        return [replace(frames[0], positions=last.positions + move)]
    done = {label.positions.tobytes() for label in labels}
    return [frame for frame in frames if frame.positions.tobytes() not in done]


def energies(campaign: Campaign, calls: Sequence[Frame]) -> dict[str, float | None]:
    """By name: the user's, or else the target's, or else None. A crystal's is per atom."""
    atoms, result = campaign.atom_energies(calls), dict[str, float | None]()
    fmax = max(campaign.settings.verification.fmax, _RELAXED)
    for reference in needed_references(campaign.settings.system):
        labels = [call for call in calls if call.parent == reference.name and not call.error]
        if reference.name in campaign.settings.references:
            result[reference.name] = campaign.settings.references[reference.name]
        elif reference.kind == ATOM:
            result[reference.name] = atoms.get(reference.number)
        elif reference.kind == BULK:
            result[reference.name] = _lowest_of_scan(labels, len(_structures(campaign, reference)))
        else:
            relaxed = (label.energy for label in labels if label.max_force <= fmax)
            result[reference.name] = min(relaxed, default=None)
    return result


def table(campaign: Campaign, calls: Sequence[Frame]) -> Table:
    rows = []
    for name, energy in energies(campaign, calls).items():
        own = [c for c in calls if c.parent == name and name not in campaign.settings.references]
        lowest = min((c for c in own if not c.error), key=lambda c: c.energy, default=None)
        force = lowest.max_force if lowest else None
        rows.append({"name": name, "energy": energy, "calls": len(own), "force": force})
    shown = {"name": ("reference", ""), "energy": ("energy (eV)", ".4f"), "calls": ("calls", "d")}
    return Table(rows, shown | {"force": ("force (eV/Å)", ".3f")})


def _lowest_of_scan(labels: Sequence[Frame], count: int) -> float | None:
    """The minimum of a cubic in the lattice constant."""
    if len(labels) < count:
        return None
    per_atom = [label.energy / len(label.numbers) for label in labels]
    if count == 1:
        return per_atom[0]
    edges = [np.linalg.norm(label.cell[0]) for label in labels]
    curve = np.polynomial.Polynomial.fit(edges, per_atom, 3)
    # A little beyond the scan, but not so far that the cubic turns over.
    return float(curve(np.linspace(0.98 * min(edges), 1.02 * max(edges), 400)).min())
