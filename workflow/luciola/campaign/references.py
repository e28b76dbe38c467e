"""A sweep's reference energies: atoms, gas molecules, crystals and the clean slab."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from luciola.campaign.ledger import Ledger
from luciola.campaign.requests import Reference as ReferenceRequest
from luciola.campaign.requests import Request
from luciola.campaign.state import Campaign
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
        return [
            campaign.space.with_placed([]).frame(campaign.space.support_positions, purpose=SLAB)
        ]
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


def requests(
    campaign: Campaign, ledger: Ledger, again: bool = False, ended: bool = False
) -> list[Request]:
    """For the references that have no call; with `again`, for all that are missing.

    Once the searches have `ended`, what they have left of the budget may be used too.
    """
    settings, wanted = campaign.settings, list[Request]()
    known, left = energies(campaign, ledger), settings.budget.target_calls - len(ledger)
    if not ended:
        reserve = sum(reference.calls for reference in settings.references_to_compute)
        left = min(left, reserve - sum(not call.is_candidate for call in ledger.stored))
    for reference in settings.references_to_compute:
        own = [call for call in ledger.calls if call.parent == reference.name]
        if known[reference.name] is not None or (own and not again):
            continue
        frames = _still_to_do(campaign, reference, [call for call in own if not call.error])
        allowed = min(reference.calls, left)
        if frames and (calls := allowed // len(frames)) > 0:
            relaxed = reference.kind in (MOLECULE, SLAB) and frames[0].free_atoms
            wanted += [
                ReferenceRequest(f, calls, max(calls - 1, 1) if relaxed else 1) for f in frames
            ]
            left -= allowed
    return wanted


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


def energies(campaign: Campaign, ledger: Ledger) -> dict[str, float | None]:
    """By name: the user's, or else the target's, or else None. A crystal's is per atom."""
    atoms, result = campaign.givens.atom_energies(ledger.labels), dict[str, float | None]()
    fmax = max(campaign.settings.verification.fmax, _RELAXED)
    for reference in needed_references(campaign.settings.system):
        labels = [label for label in ledger.labels if label.parent == reference.name]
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
