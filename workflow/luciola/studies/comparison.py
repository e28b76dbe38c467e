"""The steps `study_run` and `study`: algorithms compared on one fixed model."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from luciola.campaign.folder import STUDY_MARK, STUDY_RESULTS, STUDY_RUN, mark_of
from luciola.campaign.state import Campaign
from luciola.store.atomic import write_atomically
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array
from luciola.structures.generation import uniform_starts

if TYPE_CHECKING:  # the Snakefile imports this module, and must not wait for torch
    from luciola.search.searcher import Searcher

_CHANGES: dict[str, dict[str, Any]] = {
    "firefly": {"algorithm": "firefly", "extra_moves": False},
    "firefly_extra_moves": {"algorithm": "firefly", "extra_moves": True},
    "basin_hopping": {"algorithm": "basin_hopping", "agents": 1},
    "parallel_basin_hopping": {"algorithm": "basin_hopping"},
}


def model_file(campaign: Campaign) -> Path:
    """The user's model if learning is off, and else the one that the campaign ended with."""
    file, learn = campaign.settings.surrogate.file, campaign.settings.surrogate.learn
    return file if file and not learn else campaign.folder.latest_model()


def run_files(campaign: Campaign) -> dict[tuple[str, int], str]:
    """By algorithm and replicate. Their folder is named after all that a run depends on."""
    settings, study = campaign.settings, campaign.settings.study
    parts = {"system": {"region", "heights", "radii"}, "study": {"agents", "generations"}}
    parts["search"] = {"attraction", "absorption", "random_step", "temperature", "min_distance"}
    described = json.dumps([settings.model_dump(include=parts), campaign.physics], sort_keys=True)
    content = f"{described} {settings.seed}".encode() + model_file(campaign).read_bytes()
    key = hashlib.sha256(content).hexdigest()[:12]
    return {
        (name, replicate): STUDY_RUN.format(key=key, algorithm=name, replicate=replicate)
        for replicate in range(study.replicates)
        for name in study.algorithms
    }


def mark(campaign: Campaign) -> str:
    return mark_of(STUDY_MARK, [*run_files(campaign).values(), str(campaign.settings.study)])


def contender(campaign: Campaign, algorithm: str) -> Searcher:
    from luciola.search.algorithms import make_searcher
    from luciola.search.population import THOROUGH
    from luciola.surrogates.models import load_model

    settings = campaign.settings
    changes = {"agents": settings.study.agents} | _CHANGES[algorithm]
    model = load_model(model_file(campaign), settings.surrogate.device)
    searcher = make_searcher(campaign.space, model, settings.search.model_copy(update=changes))
    return replace(searcher, limits=THOROUGH)


def shared_starts(campaign: Campaign, replicate: int) -> Array:
    count, rng = campaign.settings.study.agents, campaign.rng(replicate, "study")
    return uniform_starts(campaign.space, count, rng)


def write_run(path: Path, energies: Sequence[float], positions: Sequence[Array]) -> None:
    """The energies of a run's minima, in order, and its lowest structure."""
    values = np.nan_to_num(energies, nan=np.inf)
    write_arrays(path, "study", {"energies": values, "lowest": positions[int(values.argmin())]})


def study_run(campaign: Campaign, algorithm: str, replicate: int) -> None:
    """One run. All algorithms of a replicate share their starts and their count of relaxations."""
    searcher, rng = contender(campaign, algorithm), campaign.rng(replicate, algorithm)
    relaxations, count = campaign.settings.study.relaxations, searcher.settings.agents
    agents = searcher.intact(shared_starts(campaign, replicate)[:count])
    if not searcher.settings.keeps_agents:
        agents = searcher.best(agents, count)
    while len(searcher.trail.energies) < relaxations:
        agents = searcher.step(agents, rng)
    path = campaign.folder.root / run_files(campaign)[algorithm, replicate]
    write_run(path, searcher.trail.energies[:relaxations], searcher.trail.positions)


def study(campaign: Campaign) -> None:
    """The figure, its numbers, and the lowest structure that any run found."""
    from luciola.results.report.comparison import Comparison
    from luciola.store.extxyz import extxyz

    root, settings = campaign.folder.root, campaign.settings.study
    runs = {run: read_arrays(root / name, "study")[0] for run, name in run_files(campaign).items()}
    energies = {
        str(name): np.array([run["energies"] for (kind, _), run in runs.items() if kind == name])
        for name in settings.algorithms
    }
    comparison = Comparison(energies, settings.agents, settings.tolerance)
    best = min(runs.values(), key=lambda run: run["energies"].min())
    positions = campaign.space.pinned(best["lowest"].astype(float))
    lowest = campaign.space.frame(positions, purpose="study", predicted=comparison.minimum)
    campaign.folder.unmark(STUDY_MARK)
    campaign.publish(STUDY_RESULTS["lowest"], extxyz([lowest]))
    campaign.publish(STUDY_RESULTS["figure"], comparison.figure())
    campaign.publish(STUDY_RESULTS["numbers"], json.dumps(comparison.numbers(), indent=2) + "\n")
    write_atomically(root / mark(campaign), "")
