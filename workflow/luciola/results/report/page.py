"""report.html: one page that needs nothing beside it."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from luciola.results.report.scenes import Scene
from luciola.results.tables import Table

_CAPTIONS = {
    "progress": "Each label, and the lowest so far. The scale is logarithmic above 0.1 eV.",
    "predictions": "Predictions for the structures that the model chose, against their labels.",
    "calibration": "Calibration of the uncertainty σ. A calibrated one follows the diagonal.",
    "landscape": "The minima that the search visited, in the last model's latent plane.",
    "binding_energy": "Energy per atom, relative to the isolated neutral atoms.",
    "formation_energy": "Energy per placed atom, relative to the clean slab and the reservoirs.",
    "second_difference": "E(n + 1) + E(n − 1) − 2 E(n). A peak marks a magic size.",
    "mixing": "Mixing energy. Filled points lie on the convex hull.",
    "surface_stability": "Free energy relative to the clean surface. The lowest line is stable.",
}


@dataclass(frozen=True)
class Provenance:
    """What all pages of a campaign say alike."""

    methods: str
    sources: Sequence[tuple[str, str]]
    settings: str
    versions: Mapping[str, str]


@dataclass
class Page:
    title: str
    summary: dict[str, Any]
    isomers: Table  # of a sweep, its formulas
    scenes: Sequence[Scene]
    provenance: Provenance
    tables: dict[str, Table] = field(default_factory=dict)  # by heading
    findings: list[str] = field(default_factory=list)

    def render(self, images: Mapping[str, bytes]) -> str:
        """`images` are SVG or PNG files, by the figure's name."""
        figures = [
            {
                "name": name,
                "caption": _CAPTIONS.get(name) or _CAPTIONS[name.rpartition("_")[0]],
                "source": f"data:image/{'png' if name == 'landscape' else 'svg+xml'};base64,"
                + b64encode(content).decode(),
            }
            for name, content in images.items()
        ]
        templates = Environment(
            loader=FileSystemLoader(Path(__file__).parent),
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        page = templates.get_template("page.html")
        return page.render(vars(self) | vars(self.provenance), figures=figures)
