"""`luciola.run` and `luciola.load`: the workflow's own steps, in one process."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from luciola.campaign.folder import (
    RESULTS,
    VALIDATION_RESULTS,
    Folder,
)
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.launcher.runner import Runner, driving
from luciola.results.progress import failure_message, outcome
from luciola.results.result import Result, as_atoms
from luciola.results.rounds import summarise_rounds
from luciola.settings.loading import settings_from_python
from luciola.store.extxyz import extxyz
from luciola.studies import validation

type Location = str | os.PathLike[str]


def run(
    config: Mapping[str, Any] | Location,
    calculator: Any = None,
    directory: Location | None = None,
    *,
    progress: bool = True,
) -> Result:
    """Run a campaign to its end, or resume the one in `directory`.

    `config` is a dict or the path of a YAML file. An ASE `calculator` stands for its `target`.
    Without a `directory`, files are kept only if the run does not end well.
    """
    settings = settings_from_python(config, has_calculator=calculator is not None)
    root = _folder(tempfile.mkdtemp(prefix="luciola-") if directory is None else directory)
    campaign = Campaign(Folder(root), settings, calculator=calculator)
    try:
        with driving(campaign) as runner:
            (_validate if settings.validation.models else _search)(runner, progress)
            result = load(root)
    except BaseException as error:
        refused = isinstance(error, LuciolaError) and directory is not None
        if campaign.folder.journal_files() and not refused:
            error.add_note(f"The finished calls are kept: directory={str(root)!r} resumes the run.")
        elif directory is None and not campaign.folder.is_begun:
            shutil.rmtree(root)
        raise
    if directory is None:
        shutil.rmtree(root)
    return replace(result, directory=None) if directory is None else result


def load(directory: Location) -> Result:
    """The result of a campaign so far, whether it has ended, runs, or was interrupted."""
    campaign = Campaign.load(_folder(directory))
    if not campaign.settings.validation.models:
        return Result.of(campaign)
    if not (campaign.folder.root / validation.mark(campaign)).exists():
        raise LuciolaError(f"the validation in {campaign.folder.root} has not ended")
    labels = as_atoms(extxyz(validation.sorted_out(campaign)[0]))
    numbers = json.loads(campaign.folder.result(VALIDATION_RESULTS["numbers"]).read_bytes())
    lowest = min(labels, key=lambda atoms: atoms.get_potential_energy())
    return Result([lowest], labels, numbers, campaign.folder.root)


def _folder(directory: object) -> Path:
    if not isinstance(directory, str | os.PathLike) or Path(directory).expanduser().is_file():
        raise LuciolaError(f"directory: needs the path of a folder, not {directory!r}")
    return Path(directory).expanduser().absolute()


def _search(runner: Runner, progress: bool) -> None:
    campaign, settings = runner.campaign, runner.campaign.settings
    title, budget = settings.name or settings.system.formula, settings.budget.target_calls
    done = len(campaign.ledger(campaign.folder.last_collected()))
    with tqdm(None, title, budget, initial=done, unit="call", disable=not progress) as bar:
        for index in runner.rounds(bar.update):
            for last in summarise_rounds(campaign.ledger(index).calls)[-1:] if progress else ():
                bar.n = last.target_calls  # less any of a second target
                bar.set_postfix_str(f"round {index}, lowest {last.cells()[-2]} eV")
        bar.total = bar.n
    runner.report()
    if message := failure_message(campaign):
        raise LuciolaError(message)
    summary = json.loads(campaign.folder.result(RESULTS["summary"]).read_bytes())
    said = outcome(campaign, summary), summary["caveat"]
    if progress:
        print(*filter(None, said), sep="\n", file=sys.stderr)


def _validate(runner: Runner, progress: bool) -> None:
    for run, name in tqdm(validation.run_files(runner.campaign).items(), disable=not progress):
        if not (runner.campaign.folder.root / name).exists():
            runner.step("validation_run", *run)
    runner.step("validation")
