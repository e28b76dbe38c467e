"""The steps `train` and `search`: the only ones that import torch."""

from dataclasses import asdict

import numpy as np

from luciola.campaign import policy
from luciola.campaign.folder import CANDIDATES, MODEL, TRAINING
from luciola.campaign.state import Campaign
from luciola.parallel import is_root
from luciola.search.firefly import Firefly
from luciola.search.isomers import end_points, still_to_verify
from luciola.search.population import hessian, relax_population
from luciola.store.frames import from_tables, to_tables
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array, Frame
from luciola.structures.identity import distinct
from luciola.surrogates.gnn.model import GNN, choose_device, describe
from luciola.surrogates.gnn.training import fit


def train(campaign: Campaign, index: int) -> None:
    """Fit the surrogate to all labels so far, starting from the last round's."""
    cluster, settings, folder = campaign.cluster, campaign.settings.surrogate, campaign.folder
    spec, earlier = (
        describe(cluster.numbers, cluster.radii, settings),
        folder.path(MODEL, index - 1),
    )
    model = GNN.load(earlier, settings.device) if earlier.exists() else None
    if model is None or model.spec != spec:
        model = GNN(spec).to(choose_device(settings.device))
    labels = campaign.labels(folder.calls(index))
    checkpoint = folder.path(TRAINING, index)
    model = fit(model, labels, settings, campaign.rng(index, "train"), checkpoint)
    model.save(folder.path(MODEL, index))
    checkpoint.unlink(missing_ok=True)


def search(campaign: Campaign, index: int) -> None:
    """Propose structures on the surrogate: new ones, or the starts of verifications."""
    folder, settings = campaign.folder, campaign.settings
    calls = folder.calls(index)
    outlook = policy.outlook(settings, campaign.plan(index), calls)
    model = GNN.load(folder.path(MODEL, index), settings.surrogate.device)
    propose = {"search": _explore, "verify": _verification_starts}.get(outlook.action)
    arrays = propose(campaign, index, model, campaign.labels(calls)) if propose else to_tables([])
    meta = {**asdict(outlook), "limits": policy.limits(settings)}
    if is_root():
        write_arrays(folder.path(CANDIDATES, index), "candidates", arrays, meta)


def _explore(campaign: Campaign, index: int, model: GNN, labels: list[Frame]) -> dict[str, Array]:
    cluster, settings, rng = campaign.cluster, campaign.settings, campaign.rng(index, "search")
    agents = max(settings.search.agents, 2 * settings.selection.batch)
    swarm = settings.search.model_copy(update={"agents": agents})
    firefly = Firefly(cluster, model, swarm, settings.selection.exploration)

    known = [end.positions for end in end_points(labels)[: 1 + agents // 8]]
    if (earlier := campaign.folder.path(CANDIDATES, index - 1)).exists():
        survivors = from_tables(read_arrays(earlier, "candidates")[0])
        known += [frame.positions for frame in survivors[: agents // 3]]
    population = firefly.init([known[i] for i in distinct(cluster, known)], rng)
    for _ in range(swarm.generations):
        population = firefly.step(population, rng)
    population = firefly.polish(population, 8 + 2 * settings.selection.batch)
    frames = [
        Frame(cluster.numbers, positions, purpose="search", predicted=energy, uncertainty=sigma)
        for positions, energy, sigma in zip(
            population.positions, population.energies, population.uncertainties, strict=True
        )
    ]
    return {**to_tables(frames), "covariance": population.covariance}


def _verification_starts(
    campaign: Campaign, index: int, model: GNN, labels: list[Frame]
) -> dict[str, Array]:
    cluster, count = campaign.cluster, campaign.settings.verification.isomers
    ends = end_points(labels)[: 12 + 4 * count]
    labelled = np.array([end.positions for end in ends])
    shake = campaign.rng(index, "search").normal(0, 0.003 * cluster.bond, labelled.shape)
    relaxed = relax_population(cluster, model, labelled + shake, tight=True).positions
    # Far from its label the surrogate may have slid into another basin, or fallen apart.
    near = np.linalg.norm(relaxed - labelled, axis=2).max(1) < 0.15 * cluster.bond
    near &= [cluster.is_intact(positions) for positions in relaxed]
    starts = np.where(near[:, None, None], relaxed, labelled)
    frames = [
        Frame(cluster.numbers, starts[i], purpose="verify", parent=ends[i].relaxation)
        for i in still_to_verify(cluster, labels, ends, starts, count)
    ]
    hessians = [hessian(model, cluster.numbers, frame.positions) for frame in frames]
    return {**to_tables(frames), "hessians": np.array(hessians)}
