"""Search a problem of the suite on the target itself, and keep any minimum below the known one."""

import argparse
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
from ase.calculators.singlepoint import SinglePointCalculator

from exact import Exact
from luciola.campaign.folder import Folder
from luciola.campaign.state import Campaign
from luciola.search.firefly import Firefly
from luciola.search.population import THOROUGH, Population
from luciola.settings import parse_settings
from luciola.structures.frame import Array
from problems import PROBLEMS, Problem


def search(
    problem: Problem, agents: int, generations: int, seed: int, starts: list[Array]
) -> Population:
    campaign = Campaign(Folder(Path()), parse_settings(problem.config))
    exact, rng = Exact(campaign), np.random.default_rng(seed)
    settings = campaign.settings.search.model_copy(update={"agents": agents})
    searcher = Firefly(campaign.space, exact, settings, limits=THOROUGH)
    population = searcher.init(starts, rng)
    for _ in range(generations):
        population = searcher.step(population, rng)
    population = searcher.polish(population, 2)
    lowest = population.energies[0]
    visits = (np.array(searcher.trail.energies) < lowest + 0.01).sum()
    print(f"{problem.name}: {lowest:.4f} eV, reached {visits} times in {exact.calls} calls")
    if not problem.path.exists() or lowest < problem.minimum.get_potential_energy() - 1e-4:
        atoms = replace(campaign.space.frame(population.positions[0]), fixed=None).to_atoms()
        atoms.calc, atoms.info = SinglePointCalculator(atoms, energy=lowest), {}
        ase.io.write(problem.path, atoms)
    return population


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problem", choices=PROBLEMS)
    parser.add_argument("--agents", type=int, default=24)
    parser.add_argument("--generations", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--starts", type=Path, help="structures to begin with")
    args = parser.parse_args()
    starts = [atoms.positions for atoms in ase.io.read(args.starts, ":")] if args.starts else []
    search(PROBLEMS[args.problem], args.agents, args.generations, args.seed, starts)


if __name__ == "__main__":
    main()
