"""The step `report`."""

import json
from collections import Counter
from dataclasses import asdict

import luciola
from luciola.campaign.folder import FINAL_MODEL, RESULTS
from luciola.campaign.journal import interrupted_calls
from luciola.campaign.progress import all_calls, stop_reason
from luciola.campaign.state import Campaign
from luciola.report.page import render
from luciola.report.rounds import summarise_rounds
from luciola.search.isomers import minima
from luciola.store.atomic import write_atomically
from luciola.store.extxyz import write_extxyz
from luciola.store.hdf5 import kind_of
from luciola.structures.frame import Frame
from luciola.surrogates.models import KINDS


def _binding_energy(campaign: Campaign, calls: list[Frame], found: list[Frame]) -> float | None:
    """Per atom, if the isolated atoms' energies are known."""
    atoms, numbers = campaign.atom_energies(calls), campaign.cluster.numbers.tolist()
    if not found or not set(numbers) <= atoms.keys():
        return None
    return (found[0].energy - sum(atoms[z] for z in numbers)) / len(numbers)


def report(campaign: Campaign) -> None:
    """Write results/ from the calls so far."""
    calls = all_calls(campaign)
    labels, rounds = campaign.labels(calls), summarise_rounds(calls)
    found = minima(campaign.cluster, labels)
    summary = {
        "name": campaign.settings.name,
        "formula": campaign.settings.system.formula,
        "best_energy": found[0].energy if found else None,
        "best_converged": bool(found and found[0].converged),
        "best_binding_energy": _binding_energy(campaign, calls, found),
        "data": Counter(frame.purpose for frame in campaign.data),
        "minima": len(found),
        "target_calls": len(calls),
        "failed_calls": len(calls) - len(labels),
        "interrupted_calls": interrupted_calls(campaign.folder),
        "target_seconds": round(sum(call.seconds for call in calls), 3),
        "rounds": len(rounds),
        "stop_reason": stop_reason(campaign),
        "physics": campaign.physics,
        "failures": [
            {"round": call.round, "calculation": call.relaxation, "error": call.error}
            for call in calls
            if call.error
        ],
        "progress": [asdict(summary) for summary in rounds],
        "version": luciola.__version__,
    }
    paths = {name: campaign.folder.root / path for name, path in RESULTS.items()}
    if (model := campaign.folder.latest_model()).exists() and kind_of(model) in KINDS:
        write_atomically(campaign.folder.root / FINAL_MODEL, model.read_bytes())
    write_extxyz(paths["minima"], found)
    write_extxyz(paths["labels"], labels)
    write_atomically(paths["report"], render(summary, found, rounds))
    write_atomically(paths["summary"], json.dumps(summary, indent=2) + "\n")
