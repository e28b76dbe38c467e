"""The topology paper's tables and figures, from a finished campaign of studies/li20_xtb.yaml.

`models` repeats its table 1 and figures 4 and 5 on the campaign's Li3–10 structures, with 30%
of the relaxations held out. `calls` compares the three ways to search Li20.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from luciola.campaign.ledger import Ledger
from luciola.campaign.state import Campaign
from luciola.results.report.accuracy import errors
from luciola.settings.model import Surrogate
from luciola.structures.frame import TRAINING, Frame
from luciola.structures.twins import folds
from luciola.surrogates.models import fit_model, predict
from target_calls import temporary

TOLERANCE = 0.05
TABLE_1: dict[str, dict[str, Any]] = {
    "p p p, no PPI": {"ppi": "none"},
    "p p p, p(PPI)": {"ppi": "p"},
    "p p p, d(PPI)": {},
    "no β0": {"beta0": "none"},
    "bd bd bd": dict.fromkeys(("beta0", "beta1", "beta2"), "bd"),
    "bpd bpd bpd": dict.fromkeys(("beta0", "beta1", "beta2"), "bpd"),
    "range 5": {"range": 5},
    "range 15": {"range": 15},
    "resolution 5": {"resolution": 5},
    "resolution 20": {"resolution": 20},
}


def calls_of(formula: str, **sections: Any) -> Iterator[list[Frame]]:
    """A fresh campaign's calls so far, after each round."""
    config = {"system": {"formula": formula}, "target": {"calculator": "xtb"}} | sections
    with temporary(config) as runner:
        for index in runner.rounds():
            yield runner.campaign.ledger(index).calls


def swarm_on_target(
    formula: str, particles: int, generations: int, steps: int, seed: int = 0
) -> Iterator[list[Frame]]:
    sampling = {"particles": particles, "generations": generations, "relax_steps": steps}
    sections = {
        "sampling": sampling,
        "search": {"min_distance": 0.957},
        "budget": {"target_calls": 10**6},
    }
    for _, calls in zip(range(generations), calls_of(formula, seed=seed, **sections), strict=False):
        yield calls


def compare_models(campaign: Campaign, epochs: int, only: str) -> None:
    ledger = campaign.ledger()
    labels = [label for label in ledger.labels if label.purpose == TRAINING]
    held = folds(np.array([f.relaxation for f in labels]), 10, np.random.default_rng(0)) < 3
    training = [label for label, out in zip(labels, held, strict=True) if not out]
    tests = {"Li3-10": [label for label, out in zip(labels, held, strict=True) if out]}
    for formula, particles in (("Li20", 15), ("Li40", 6)):
        tests[formula] = Ledger([*swarm_on_target(formula, particles, 2, 20)][-1]).labels
    print(f"{len(labels)} structures; testing on", {name: len(t) for name, t in tests.items()})

    contenders = {
        f"boosted, {name}": {"model": "topology", "topology": t} for name, t in TABLE_1.items()
    }
    for resolution in (5, 10, 20):
        network = {"model": "topology", "regressor": "neural", "epochs": epochs}
        contenders[f"neural, resolution {resolution}"] = network | {
            "topology": {"resolution": resolution}
        }
    contenders["GNN"] = {"focus": False}
    for name, settings in contenders.items():
        if only not in name:
            continue
        start, rng = time.process_time(), np.random.default_rng(0)
        model = fit_model(
            None,
            training,
            Surrogate(**settings),
            rng,
            None,
            campaign.givens.atom_energies(ledger.labels),
        )
        row = []
        for size, frames in tests.items():
            true, predicted = (
                np.array([f.energy / len(f.numbers) for f in side])
                for side in (frames, predict(model, frames))
            )
            numbers = errors(true, predicted)
            row.append(f"{size} MAE {numbers['MAE']:.4f} PCC {numbers['PCC'] or 0:.4f}")
        print(f"{name}: {'; '.join(row)} ({time.process_time() - start:.0f} s)", flush=True)


def describe(name: str, calls: list[Frame], reference: float) -> None:
    labels = [call for call in calls if call.is_candidate and not call.error]
    first = next((label for label in labels if label.energy < reference + TOLERANCE), None)
    spent = [
        call for call in calls if call.is_candidate and (first is None or call.round <= first.round)
    ]
    print(
        f"{name}: lowest {min(label.energy for label in labels):.4f} eV; "
        f"{'reached' if first else 'missed'} after {len(spent)} calls in "
        f"{len({call.relaxation for call in spent})} jobs, and "
        f"{sum(not call.is_candidate for call in calls)} calls on other sizes",
        flush=True,
    )


def compare_calls(campaign: Campaign, seeds: int, reference: float) -> None:
    def until_reached(history: Iterator[list[Frame]], most: int) -> list[Frame]:
        for calls in history:
            if len(calls) >= most or any(
                not c.error and c.energy < reference + TOLERANCE for c in calls
            ):
                break
        return calls

    describe("the paper's protocol", campaign.ledger().calls, reference)
    for seed in range(seeds):
        describe(
            f"default, seed {seed}", until_reached(calls_of("Li20", seed=seed), 100), reference
        )
    for seed in range(seeds):
        describe(
            f"direct PSO, seed {seed}",
            until_reached(swarm_on_target("Li20", 20, 24, 100, seed), 2500),
            reference,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["models", "calls"])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--only", default="", help="the models whose names hold this")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--reference", type=float, default=0.0, help="lowest known Li20 energy")
    args = parser.parse_args()
    campaign = Campaign.load(args.directory)
    if args.what == "models":
        compare_models(campaign, args.epochs, args.only)
    else:
        compare_calls(campaign, args.seeds, args.reference)


if __name__ == "__main__":
    main()
