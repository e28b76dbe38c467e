"""The step `landscape`."""

from operator import itemgetter

import numpy as np

from luciola.campaign.folder import LANDSCAPE, TRAIL, Folder
from luciola.campaign.problem import Problem
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import TARGET_FAILED
from luciola.results.progress import latest_plan
from luciola.search.isomers import answer
from luciola.search.trail import ancestry
from luciola.store.hdf5 import kind_if_whole, read_arrays
from luciola.structures.frame import Array
from luciola.structures.identity import distinct
from luciola.surrogates.models import load_model

_PATHS, _PATH_LENGTH = 6, 40
_MOST_ATOMS = 100_000  # in all structures of the map


def mapped(campaign: Campaign) -> list[Problem]:
    """The problems that have something to map."""
    plan, ledger = latest_plan(campaign), campaign.ledger()
    return [
        problem
        for problem in campaign.problems()
        if problem.settings.landscape.structures
        and plan.decision(problem.name).reason != TARGET_FAILED
        and ledger.only(problem.owns).candidates
    ]


def landscape(campaign: Campaign, name: str = "") -> None:
    """Map what a problem's searches have visited, as the last model sees it."""
    from luciola.results.report.landscape import Landscape
    from luciola.results.report.latent import embed

    (problem,) = (each for each in campaign.problems() if each.name == name.strip("/"))
    space, folder, rng = problem.space, campaign.folder, problem.rng(0, "landscape")
    labels = campaign.ledger().only(problem.owns).candidates
    found = [minimum.positions for minimum in answer(space, labels)]
    most = min(campaign.settings.landscape.structures, _MOST_ATOMS // len(space))
    visited, paths = _visited(folder, problem, most, rng)
    positions = np.array([*found, *(visited or (label.positions for label in labels[:most]))])

    model, energies, descriptors = load_model(folder.latest_model(), "cpu"), [], []
    for part in np.array_split(positions, 1 + positions.size // 10_000):
        results = model.assess(space.numbers, part, space.lattice)
        energies.append(results["energies"])
        descriptors.append(results["descriptors"][:, space.placed].astype(np.float32))
    paths = [[len(found) + index for index in path] for path in paths]
    drawn = Landscape(
        embed(np.concatenate(descriptors), rng), np.concatenate(energies), len(found), paths
    )
    title = problem.name or campaign.settings.name or campaign.settings.system.formula
    campaign.publish(LANDSCAPE["points"], drawn.table(), problem.name)
    campaign.publish(LANDSCAPE["figure"], drawn.figure(title), problem.name)


def _visited(
    folder: Folder, problem: Problem, most: int, rng: np.random.Generator
) -> tuple[list[Array], list[list[int]]]:
    """A sample of the trails, with the paths that led to the last search's best structures."""
    every = (
        folder.path(TRAIL, index, problem=problem.name) for index in range(folder.latest_round())
    )
    files = [*filter(kind_if_whole, every)]
    if not files:
        return [], []
    names = ("keys", "parents", "energies")
    trails = [itemgetter(*names)(read_arrays(file, "trail")[0]) for file in files]
    keys, parents, energies = map(np.concatenate, zip(*trails, strict=True))
    firsts = np.cumsum([0] + [len(trail[0]) for trail in trails])
    intact = np.flatnonzero(np.isfinite(energies))

    last = read_arrays(files[-1], "trail")[0]["positions"].astype(float)
    order = [index for index in intact[np.argsort(energies[intact])] if index >= firsts[-2]]
    best = distinct(problem.space, (last[index - firsts[-2]] for index in order), _PATHS)
    paths = [path[-_PATH_LENGTH:] for path in ancestry(keys, parents, [order[i] for i in best])]
    paths = [[index for index in path if np.isfinite(energies[index])] for path in paths]
    chosen = np.union1d(rng.permutation(intact)[:most], [index for p in paths for index in p])
    visited: list[Array] = []
    for file, first, end in zip(files, firsts, firsts[1:], strict=False):
        here = chosen[(chosen >= first) & (chosen < end)].astype(int) - first
        visited += [*read_arrays(file, "trail")[0]["positions"][here].astype(float)]
    return visited, [np.searchsorted(chosen, path).tolist() for path in paths]
