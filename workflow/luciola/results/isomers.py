"""The table of isomers, with their energies under any second targets beside."""

from collections.abc import Mapping, Sequence

from luciola.results.tables import Row, Table
from luciola.structures.description import is_planar, out_of_plane, point_group
from luciola.structures.frame import Frame
from luciola.structures.spaces.base import Space

_SHOWN = {
    "rank": ("rank", "d"),
    "energy": ("energy (eV)", ".4f"),
    "relative_energy": ("above the lowest (eV)", ".3f"),
    "point_group": ("point group", ""),
    "planar": ("planar", ""),
    "out_of_plane": ("out of plane (Å)", ".2f"),
    "moment": ("moment (μB)", "z.2f"),
    "max_force": ("force (eV/Å)", ".3f"),
    "converged": ("verified minimum", ""),
}
_RERANKED = ("rank", "energy", "relative_energy", "moment", "max_force", "error")


def isomer_table(
    title: str,
    formula: str,
    space: Space,
    isomers: Sequence[Frame],
    reranked: Mapping[str, Sequence[Frame | None]],
) -> Table:
    """`reranked` holds, by target, each isomer's label, its failed call, or None.

    The verified minima come first.
    """
    rows: list[Row] = [
        {
            "campaign": title,
            "formula": formula,
            "rank": rank if isomer.converged else None,
            "energy": isomer.energy,
            "relative_energy": isomer.energy - isomers[0].energy,
            "point_group": point_group(space, isomer.positions),
            "planar": is_planar(space, isomer.positions),
            "out_of_plane": out_of_plane(space, isomer.positions),
            "moment": isomer.moment,
            "max_force": isomer.max_force,
            "converged": isomer.converged,
            "calculation": isomer.relaxation,
            "left_to_gain": isomer.to_gain if isomer.converged else None,
        }
        for rank, isomer in enumerate(isomers, 1)
    ]
    shown = dict(_SHOWN)
    for name, outcomes in reranked.items():
        energies = sorted(call.energy for call in outcomes if call and not call.error)
        for row, call in zip(rows, outcomes, strict=True):
            columns: Row = dict.fromkeys(_RERANKED)
            if call and call.error:
                columns["error"] = call.error
            elif call:
                columns |= {"rank": energies.index(call.energy) + 1, "energy": call.energy}
                columns |= {"relative_energy": call.energy - energies[0], "moment": call.moment}
                columns["max_force"] = call.max_force
            row |= {f"{name}: {key}": value for key, value in columns.items()}
        for key in ("rank", "relative_energy"):
            shown[f"{name}: {key}"] = f"{name}: {_SHOWN[key][0]}", _SHOWN[key][1]
    return Table(rows, shown)
