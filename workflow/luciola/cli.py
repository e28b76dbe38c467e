"""The `luciola` command. Its words and options, and how it ends."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from luciola import __version__
from luciola import commands as actions
from luciola.errors import DamagedError, LuciolaError, full_disk, is_full_disk
from luciola.launcher import starter
from luciola.parallel import spare_the_collector, threads_that_sleep


def _count(text: str, least: int = 1) -> int:
    if not text.isdigit() or int(text) < least:
        raise argparse.ArgumentTypeError(f"needs a whole number from {least} up, not {text!r}")
    return int(text)


def _unit(text: str, quantity: str) -> str:
    from luciola.settings.units import known_unit

    try:
        return known_unit(text, quantity)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _option(
    commands: list[argparse.ArgumentParser], names: str, value: str, text: str, **how: Any
) -> None:
    """`value` is what the help calls its value. Without one, it is a switch."""
    how |= {"metavar": value} if value else {"action": "store_true"}
    for command in commands:
        command.add_argument(*names.split(), help=text, **how)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="luciola",
        description="Find the lowest-energy structures of clusters and surfaces.",
        epilog="Begin with `luciola init`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"luciola {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(action: Callable[[argparse.Namespace], None], text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(action.__name__, help=text, description=text)
        command.set_defaults(action=action)
        return command

    init = add(actions.init, "write a config and a Slurm profile to edit")
    names, here = [*starter.templates()], {"type": Path, "default": Path()}
    template = {"nargs": "?", "default": "cluster", "type": str.lower, "choices": names}
    _option([init], "template", "TEMPLATE", f"{', '.join(names)} (default: cluster)", **template)
    _option([init], "-d --directory", "DIR", "(default: here)", **here)

    run = add(actions.run, "start or resume a campaign")
    study = add(actions.study, "compare search algorithms on a campaign's model, or a given one")
    check = add(actions.check, "find what would fail, before anything is queued")
    run.epilog = study.epilog = check.epilog = "Options after -- go to Snakemake."
    jobs, folder = [run, study, check], "the campaign's folder (default: the current one)"
    _option(jobs, "config", "CONFIG", "a YAML file", type=Path)
    _option(jobs, "-d --directory", "DIR", folder, **here)
    _option(jobs, "--data", "PATH", "in place of the config's `data`", nargs="+", type=Path)
    _option(jobs, "--profile", "NAME|DIR", "local (default), slurm, or your own", default="local")
    _option([run, study], "--cores", "N", "of this machine (default: all)", type=_count)
    _option([run, study], "--skip-site-check", "", "for programs that only compute nodes can see")
    _option([check], "--write-inputs", "DIR", "write the first job's inputs", type=Path)
    _option([check], "--submit", "", "run the first job, and estimate the core-hours")

    status = add(actions.status, "show a campaign's progress")
    report = add(actions.report, "write results/ from the calls so far")
    stop = add(actions.stop, "end a running campaign and cancel its jobs")
    _option([status, report, stop], "directory", "DIR", folder, nargs="?", **here)

    convert = add(actions.convert, "collect labelled structures into one file")
    fit = add(actions.fit, "train a model on labelled structures, and report its held-out errors")
    predict = add(actions.predict, "write a model's energies and forces for structures")
    barcode = add(actions.barcode, "plot a cluster's topological barcodes")
    readers = [convert, fit]  # of labels
    _option([predict], "model", "MODEL", "from `fit`, or a campaign", type=Path)
    _option([barcode], "input", "INPUT", "a structure file", type=Path)
    _option([barcode], "--range", "Å", "(default: 10)", type=_count, default=10)
    _option([*readers, predict], "inputs", "INPUT", "files, folders or globs", type=Path, nargs="+")
    outputs = {convert: ".extxyz or .h5", fit: "the model", predict: ".extxyz", barcode: ".png"}
    for command, text in outputs.items():
        _option([command], "-o --output", "FILE", text, type=Path, required=True)
    for label in ("energy", "forces"):
        _option(readers, f"--{label}-key", "KEY", "if it is no usual name")
    for label, example in (("energy", "eV or hartree"), ("forces", "hartree/bohr")):
        text, unit = f"of data that states none, such as {example}", partial(_unit, quantity=label)
        _option(readers + jobs, f"--{label}-unit", "UNIT", text, type=unit)
    _option([fit], "--model", "NAME", "gnn (default), topology or coulomb", default="gnn")
    _option([fit], "--set", "KEY=VALUE", "a setting of `surrogate`", action="append", default=[])
    _option([fit], "--same-theory", "", "declare all inputs to be of one level")
    _option([fit], "--seed", "N", "(default: 0)", type=partial(_count, least=0), default=0)
    return parser


def _in_words(error: Exception, args: argparse.Namespace) -> str:
    if is_full_disk(error):
        return full_disk(Path(args.directory if "directory" in args else args.output.parent))
    if isinstance(error, DamagedError) and "directory" in args:
        return f"{error}. `luciola run`, with the campaign's config, makes it again."
    if isinstance(error, DamagedError):
        return f"{error}. Restore it from a backup, or make it again."
    return str(error)


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        spare_the_collector()
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    args = _parser().parse_args(words[:split] or ["--help"])
    args.snakemake = words[split + 1 :]
    os.environ.update(threads_that_sleep())
    try:
        args.action(args)
    except (LuciolaError, OSError) as error:
        print(f"luciola: {_in_words(error, args)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("luciola: stopped. The same command resumes.", file=sys.stderr)
        return 130
    return 0
