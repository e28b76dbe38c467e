"""The `luciola` command. Its words and options, and how it ends."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from luciola import __version__
from luciola import commands as actions
from luciola.errors import DamagedError, LuciolaError, full_disk, is_full_disk
from luciola.launcher import starter
from luciola.parallel import threads_that_sleep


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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="luciola",
        description="Find the lowest-energy structures of clusters and surfaces.",
        epilog="Begin with `luciola init`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"luciola {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    folder_help = "the campaign's folder (default: the current one)"

    def add(action: Callable[[argparse.Namespace], None], text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(action.__name__, help=text, description=text)
        command.set_defaults(action=action)
        return command

    init, names = (
        add(actions.init, "write a config and a Slurm profile to edit"),
        [*starter.templates()],
    )
    init.add_argument(
        "template",
        nargs="?",
        default="cluster",
        type=str.lower,
        choices=names,
        metavar="TEMPLATE",
        help=f"{', '.join(names)} (default: cluster)",
    )
    init.add_argument(
        "-d", "--directory", type=Path, default=Path(), metavar="DIR", help="(default: here)"
    )

    run = add(actions.run, "start or resume a campaign")
    study = add(actions.study, "compare search algorithms on a campaign's model, or a given one")
    check = add(actions.check, "find what would fail, before anything is queued")
    for command in (run, study, check):
        command.epilog = "Options after -- go to Snakemake."
        command.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
        command.add_argument(
            "-d", "--directory", type=Path, default=Path(), metavar="DIR", help=folder_help
        )
        command.add_argument(
            "--data", nargs="+", type=Path, metavar="PATH", help="in place of the config's `data`"
        )
        command.add_argument(
            "--profile",
            default="local",
            metavar="NAME|DIR",
            help="local (default), slurm, or your own",
        )
    for command in (run, study):
        command.add_argument(
            "--cores", type=_count, metavar="N", help="of this machine (default: all)"
        )
        command.add_argument(
            "--skip-site-check",
            action="store_true",
            help="for programs that only compute nodes can see",
        )
    check.add_argument(
        "--write-inputs", type=Path, metavar="DIR", help="write the first job's inputs"
    )
    check.add_argument(
        "--submit", action="store_true", help="run the first job, and estimate the core-hours"
    )

    for command in (
        add(actions.status, "show a campaign's progress"),
        add(actions.report, "write results/ from the calls so far"),
        add(actions.stop, "end a running campaign and cancel its jobs"),
    ):
        command.add_argument(
            "directory", type=Path, nargs="?", default=Path(), metavar="DIR", help=folder_help
        )

    convert = add(actions.convert, "collect labelled structures into one file")
    fit = add(actions.fit, "train a model on labelled structures, and report its held-out errors")
    predict = add(actions.predict, "write a model's energies and forces for structures")
    barcode = add(actions.barcode, "plot a cluster's topological barcodes")
    predict.add_argument("model", type=Path, metavar="MODEL", help="from `fit`, or a campaign")
    barcode.add_argument("input", type=Path, metavar="INPUT", help="a structure file")
    barcode.add_argument("--range", type=_count, default=10, metavar="Å", help="(default: 10)")
    for command in (convert, fit, predict):
        command.add_argument(
            "inputs", type=Path, nargs="+", metavar="INPUT", help="files, folders or globs"
        )
    outputs = {convert: ".extxyz or .h5", fit: "the model", predict: ".extxyz", barcode: ".png"}
    for command, text in outputs.items():
        command.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=text)
    for command in (convert, fit):
        for label in ("energy", "forces"):
            command.add_argument(f"--{label}-key", metavar="KEY", help="if it is no usual name")
    for command in (convert, fit, run, study, check):
        for label, example in (("energy", "eV or hartree"), ("forces", "hartree/bohr")):
            command.add_argument(
                f"--{label}-unit",
                type=partial(_unit, quantity=label),
                metavar="UNIT",
                help=f"of data that states none, such as {example}",
            )
    fit.add_argument(
        "--model", default="gnn", metavar="NAME", help="gnn (default), topology or coulomb"
    )
    fit.add_argument(
        "--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of `surrogate`"
    )
    fit.add_argument(
        "--same-theory", action="store_true", help="declare all inputs to be of one level"
    )
    fit.add_argument(
        "--seed", type=partial(_count, least=0), default=0, metavar="N", help="(default: 0)"
    )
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
