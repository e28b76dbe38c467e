"""A campaign's answer as Python objects."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import ase.io
from ase import Atoms

from luciola.campaign.folder import RESULTS
from luciola.campaign.state import Campaign
from luciola.results.progress import latest_plan
from luciola.results.summary import findings, overheads, shown_ledger
from luciola.results.sweep import Sweep
from luciola.store.extxyz import extxyz

_FILES = RESULTS["summary"], RESULTS["minima"], RESULTS["labels"]


def as_atoms(text: bytes) -> list[Atoms]:
    return [*ase.io.iread(io.StringIO(text.decode()), format="extxyz")]


@dataclass(frozen=True)
class Result:
    minima: list[Atoms]  # lowest first; of a sweep, formula by formula
    labels: list[Atoms] = field(repr=False)  # in the order of the calls
    summary: dict[str, Any] = field(repr=False)  # as in summary.json
    directory: Path | None = None

    @classmethod
    def of(cls, campaign: Campaign) -> Self:
        """From results/ if that is up to date, and else from the calls. Nothing is written."""
        folder, ledger = campaign.folder, shown_ledger(campaign)
        reason, paths = latest_plan(campaign).reason or None, [*map(folder.result, _FILES)]
        if all(map(campaign.results.is_as_written, paths)):
            summary = json.loads(paths[0].read_bytes())
            then = [summary.get(key) for key in ("stop_reason", "target_calls", "rerank_calls")]
            if then == [reason, len(ledger), len(ledger.second_calls)]:
                minima, labels = (as_atoms(path.read_bytes()) for path in paths[1:])
                return cls(minima, labels, summary, folder.root)
        found, is_sweep = findings(campaign, ledger), campaign.settings.system.is_sweep
        summary = Sweep(campaign, ledger, found).summary(reason) if is_sweep else found[0].summary()
        minima = as_atoms(extxyz([frame for each in found for frame in each.minima]))
        summary = json.loads(json.dumps(summary | overheads(folder)))
        return cls(minima, as_atoms(extxyz(ledger.labels)), summary, folder.root)
