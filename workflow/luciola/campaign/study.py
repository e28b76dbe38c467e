"""The steps `study_run` and `study`: algorithms compared on one fixed model."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from luciola.campaign.folder import STUDY_RESULTS, STUDY_RUN
from luciola.campaign.state import Campaign
from luciola.store.atomic import write_atomically
from luciola.store.hdf5 import read_arrays, write_arrays

_CHANGES: dict[str, dict[str, Any]] = {
    "firefly": {"algorithm": "firefly", "extra_moves": False},
    "firefly_extra_moves": {"algorithm": "firefly", "extra_moves": True},
    "basin_hopping": {"algorithm": "basin_hopping", "agents": 1},
    "parallel_basin_hopping": {"algorithm": "basin_hopping"},
}


def model_file(campaign: Campaign) -> Path:
    """The user's model if learning is off, and else the one that the campaign ended with."""
    surrogate = campaign.settings.surrogate
    return (
        surrogate.file if surrogate.file and not surrogate.learn else campaign.folder.latest_model()
    )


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


def study_run(campaign: Campaign, algorithm: str, replicate: int) -> None:
    """One run. All algorithms of a replicate share their starts and their count of relaxations."""
    from luciola.search.algorithms import make_searcher
    from luciola.search.searcher import uniform_starts
    from luciola.surrogates.gnn.model import GNN

    cluster, settings, study = campaign.cluster, campaign.settings, campaign.settings.study
    search = settings.search.model_copy(update={"agents": study.agents} | _CHANGES[algorithm])
    model = GNN.load(model_file(campaign), settings.surrogate.device)
    searcher, rng = make_searcher(cluster, model, search), campaign.rng(replicate, algorithm)
    starts = uniform_starts(cluster, study.agents, campaign.rng(replicate, "study"))
    agents, relaxations = (
        searcher.intact(starts[: search.agents]),
        study.agents * (study.generations + 1),
    )
    if not search.keeps_agents:
        agents = searcher.best(agents, search.agents)
    while len(searcher.trail.keys) < relaxations:
        agents = searcher.step(agents, rng)
    energies = np.nan_to_num(searcher.trail.energies[:relaxations], nan=np.inf)
    arrays = {"energies": energies, "lowest": searcher.trail.positions[energies.argmin()]}
    write_arrays(campaign.folder.root / run_files(campaign)[algorithm, replicate], "study", arrays)


def study(campaign: Campaign) -> None:
    """The figure, its numbers, and the lowest structure that any run found."""
    from luciola.report.comparison import Comparison
    from luciola.store.extxyz import write_extxyz

    root, settings = campaign.folder.root, campaign.settings.study
    runs = {run: read_arrays(root / name, "study")[0] for run, name in run_files(campaign).items()}
    energies = {
        str(name): np.array([run["energies"] for (kind, _), run in runs.items() if kind == name])
        for name in settings.algorithms
    }
    comparison = Comparison(energies, settings.agents, settings.tolerance)
    best = min(runs.values(), key=lambda run: run["energies"].min())
    positions = campaign.cluster.pinned(best["lowest"].astype(float))
    lowest = campaign.cluster.frame(positions, purpose="study", predicted=comparison.minimum)
    write_extxyz(root / STUDY_RESULTS["lowest"], [lowest])
    write_atomically(root / STUDY_RESULTS["figure"], comparison.figure())
    write_atomically(
        root / STUDY_RESULTS["numbers"], json.dumps(comparison.numbers(), indent=2) + "\n"
    )
