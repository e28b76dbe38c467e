"""What a sweep's formulas show together."""

import math
from collections.abc import Sequence

from luciola.campaign import references
from luciola.campaign.ledger import Ledger
from luciola.campaign.state import Campaign
from luciola.results.stability import Stability
from luciola.results.summary import Findings, joined_caveat, summary_of
from luciola.results.tables import Row, Table
from luciola.results.trends import sweep_table


class Sweep:
    def __init__(self, campaign: Campaign, ledger: Ledger, found: Sequence[Findings]) -> None:
        self._campaign, self._ledger, self._found = campaign, ledger, found
        rows = [
            {"campaign": campaign.settings.name, "formula": each.problem.name}
            | {
                key: (each.table.rows or [{}])[0].get(key)
                for key in ("energy", "point_group", "planar", "converged")
            }
            | {"target_calls": len(each.ledger), "stop_reason": each.stop_reason}
            for each in found
        ]
        energies = {f.problem.name: f.isomers[0].energy for f in found if f.isomers}
        self._known, slab = references.energies(campaign, ledger), campaign.support
        area = slab.area if slab else None
        self.stability = Stability(campaign.settings.system, energies, self._known, area)
        self.table = sweep_table(self.stability, rows)

    def summary(self, stop_reason: str | None) -> Row:
        split = {each.problem.name: each.dissociates for each in self._found if each.dissociates}
        return summary_of(self._campaign, self._campaign.settings, self._ledger, stop_reason) | {
            "formulas": {
                row["formula"]: {
                    key: None if isinstance(value, float) and math.isinf(value) else value
                    for key, value in row.items()
                    if key not in ("campaign", "formula")
                }
                for row in self.table.rows
            },
            "references": self._known,
            "magic": self.stability.magic,
            "dissociates": split or None,
            "caveat": joined_caveat(self._found) or None,
        }

    def remarks(self) -> list[str]:
        stability = self.stability
        lists = {
            "More stable than their neighbours": stability.magic,
            "These have no verified minimum, so trends may change": [
                row["formula"] for row in self.table.rows if not row["converged"]
            ],
            "These references are missing, and all that needs them": [
                name for name, energy in self._known.items() if energy is None
            ],
        }
        if phases := [name or "the clean surface" for name in stability.phases]:
            lists = {f"Stable from {stability.open_symbol}-poor to rich": phases} | lists
        return [f"{words}: {', '.join(names)}." for words, names in lists.items() if names]

    def reference_table(self) -> Table:
        rows, given = [], self._campaign.settings.references
        for name, energy in self._known.items():
            own = [call for call in self._ledger.calls if call.parent == name and name not in given]
            lowest = min((c for c in own if not c.error), key=lambda c: c.energy, default=None)
            force = lowest.max_force if lowest else None
            rows.append({"name": name, "energy": energy, "calls": len(own), "force": force})
        shown = {
            "name": ("reference", ""),
            "energy": ("energy (eV)", ".4f"),
            "calls": ("calls", "d"),
        }
        return Table(rows, shown | {"force": ("force (eV/Å)", ".3f")})
