"""How a campaign was run, for its report: the methods, the settings and the versions."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from luciola import __version__
from luciola.campaign.state import Campaign
from luciola.results.report.methods import Methods
from luciola.results.report.page import Provenance
from luciola.results.summary import Findings
from luciola.settings.secrets import concealed
from luciola.store.hdf5 import kind_if_whole, read_arrays
from luciola.store.theory import shareable


def provenance(campaign: Campaign, found: Sequence[Findings]) -> Provenance:
    versions = campaign.folder.record().get("versions", {"luciola": __version__})
    methods = Methods(campaign.settings, campaign.physics)
    used = {call.theory for call in found[0].everything.second_calls if not call.error}
    paragraph = methods.paragraph(
        versions["luciola"],
        len(found[0].everything),
        sum(minimum.converged for each in found for minimum in each.minima),
        _has_bands(campaign.folder.latest_model()),
        {n: shareable(json.loads(t)) for n, t in campaign.second_theories.items() if t in used},
    )
    settings = _shareable(campaign.settings.model_dump())
    text = yaml.safe_dump(settings, sort_keys=False, allow_unicode=True)
    return Provenance(paragraph, methods.sources, text, versions)


def _has_bands(model: Path) -> bool:
    is_gnn = kind_if_whole(model) == "gnn"
    return is_gnn and bool(read_arrays(model, "gnn")[1]["spec"].get("orbitals"))


def _shareable(value: Any) -> Any:
    """Settings for a page that gets passed on: files go by their names, without their folders,
    and options without their secrets."""
    if isinstance(value, dict):
        kept = {k: v for k, v in value.items() if k != "base_directory"}
        return {k: concealed(v) if k == "options" else _shareable(v) for k, v in kept.items()}
    if isinstance(value, list | tuple):
        return [*map(_shareable, value)]
    return value.name if isinstance(value, Path) else value
