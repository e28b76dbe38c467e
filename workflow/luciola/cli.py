"""The `luciola` command. Each subcommand imports only what it needs."""

import argparse
import json
import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from luciola import __version__
from luciola.errors import DamagedError, LuciolaError, full_disk, is_full_disk
from luciola.launcher import starter
from luciola.parallel import threads_that_sleep

if TYPE_CHECKING:
    from luciola.campaign.state import Campaign
    from luciola.launcher.profiles import Profile
    from luciola.settings import Settings
    from luciola.store.readers.labels import Keys


def _init(args: argparse.Namespace) -> None:
    print(starter.init(args.template, args.directory))


def _with_units(settings: Settings, args: argparse.Namespace) -> Settings:
    """The command's units are for the entries of `data` that name none."""
    names = ("energy_unit", "forces_unit")
    data = [
        entry.model_copy(update={n: getattr(entry, n) or getattr(args, n) for n in names})
        for entry in settings.data
    ]
    return settings.model_copy(update={"data": data})


def _prepare(args: argparse.Namespace, vet_site: bool, mend: bool) -> tuple[Campaign, Profile]:
    from luciola.campaign.checks import check
    from luciola.campaign.folder import Folder
    from luciola.campaign.state import Campaign
    from luciola.launcher import preflight
    from luciola.launcher.profiles import Profile
    from luciola.settings import load_settings

    settings = _with_units(load_settings(args.config, args.data), args)
    campaign = Campaign(Folder(args.directory.absolute()), settings)
    profile = Profile.find(args.profile)
    check(campaign, mend)
    if campaign.settings.data:
        print(campaign.earlier.account)
    if vet_site:
        in_conda = profile.uses_conda or any("conda" in word for word in args.snakemake)
        preflight.check(campaign, profile, in_conda)
        for note in preflight.notes(campaign, profile):
            print(f"Note: {note}.")
    return campaign, profile


def _launch(args: argparse.Namespace, *targets: str) -> Campaign | None:
    """Run the workflow to its end; None if Snakemake only answered a question."""
    from luciola.launcher.run import Launch, is_question

    asking = is_question(args.snakemake)
    campaign, profile = _prepare(
        args, vet_site=not (asking or args.skip_site_check), mend=not asking
    )
    cores = ["--local-cores" if profile.uses_slurm else "--cores", str(args.cores)]
    launch = Launch(campaign, profile, [*(cores if args.cores else []), *args.snakemake], targets)
    if asking:
        launch.ask()
        return None
    launch.run()
    return campaign


def _study(args: argparse.Namespace) -> None:
    from luciola.campaign.folder import STUDY_RESULTS

    if campaign := _launch(args, "study"):
        path = campaign.folder.root / STUDY_RESULTS["numbers"]
        for name, row in json.loads(path.read_bytes())["algorithms"].items():
            print(f"{name}: {row['successes']} of {row['runs']} runs reached the minimum")
        print(f"Results are in {path.parent}")


def _run(args: argparse.Namespace) -> None:
    from luciola.campaign.folder import RESULTS, VALIDATION_RESULTS
    from luciola.results.progress import all_calls, formula_lines

    if not (campaign := _launch(args)):
        return
    if campaign.settings.validation.models:
        path = campaign.folder.root / VALIDATION_RESULTS["numbers"]
        for row in json.loads(path.read_bytes())["errors"]:
            print(f"{row['model']}, {row['split']} folds: RMSE {row['RMSE']:.3f} eV")
        print(f"Results are in {path.parent}")
        return
    path = campaign.folder.root / RESULTS["summary"]
    summary = json.loads(path.read_bytes())
    if campaign.settings.system.is_sweep:
        print(*formula_lines(campaign, all_calls(campaign)), sep="\n")
        outcome = f"The sweep took {summary['target_calls']} target calls."
    elif summary["best_energy"] is None:
        raise LuciolaError(
            f"no {summary['formula']} was labelled. Stopped by: {summary['stop_reason']}"
        )
    else:
        state = "converged" if summary["best_converged"] else "not converged"
        outcome = (
            f"Lowest energy: {summary['best_energy']:.4f} eV ({state}), after "
            f"{summary['target_calls']} target calls. Stopped by: {summary['stop_reason']}."
        )
    lines = [outcome, f"Results are in {path.parent}", summary.get("caveat")]
    print(*filter(None, lines), sep="\n")


def _check(args: argparse.Namespace) -> None:
    from luciola.launcher.trial import try_first_job, write_first_inputs

    campaign, profile = _prepare(args, vet_site=True, mend=args.submit)
    for key, value in campaign.physics.items():
        if value is not None:
            print(f"  {key}: {value}")
    if args.write_inputs:
        write_first_inputs(campaign, args.write_inputs)
        print(f"The first job's inputs are in {args.write_inputs}")
    if args.submit:
        print(try_first_job(campaign, profile, args.snakemake))
    print(f"{args.config} is ready to run.")


def _status(args: argparse.Namespace) -> None:
    from luciola.campaign.state import Campaign
    from luciola.campaign.sweep import members
    from luciola.results.progress import all_calls, status, stop_reason
    from luciola.results.summary import Findings, joined_caveat

    campaign = Campaign.load(args.directory)
    lines = [status(campaign)]
    if stop_reason(campaign):
        calls = all_calls(campaign)
        lines.append(joined_caveat([Findings(m, campaign, calls, []) for m in members(campaign)]))
    print(*filter(None, lines), sep="\n")


def _report(args: argparse.Namespace) -> None:
    from luciola.campaign.agenda import survey
    from luciola.campaign.repair import repair
    from luciola.campaign.state import Campaign
    from luciola.results.publishing import report

    campaign = Campaign.load(args.directory)
    repair(campaign)
    report(campaign, survey)
    print(f"Results are in {campaign.folder.root / 'results'}")


def _stop(args: argparse.Namespace) -> None:
    from luciola.campaign.state import Campaign
    from luciola.launcher.stopping import stop

    stop(Campaign.load(args.directory))
    print("Stopped. `luciola run` resumes the campaign.")
    _report(args)


def _keys(args: argparse.Namespace) -> Keys:
    from luciola.store.readers.labels import Keys

    return Keys(args.energy_key, args.forces_key, args.energy_unit, args.forces_unit)


def _convert(args: argparse.Namespace) -> None:
    from luciola.store.convert import convert

    print(convert(args.inputs, args.output, _keys(args)))


def _fit(args: argparse.Namespace) -> None:
    from luciola.settings.loading import parse_surrogate
    from luciola.studies.fitting import fit

    settings = parse_surrogate(args.set, {"model": args.model, "focus": False})
    print(fit(args.inputs, args.output, settings, _keys(args), args.same_theory, args.seed))


def _predict(args: argparse.Namespace) -> None:
    from luciola.studies.fitting import predict

    print(predict(args.model, args.inputs, args.output))


def _barcode(args: argparse.Namespace) -> None:
    from luciola.studies.fitting import barcode

    print(barcode(args.input, args.output, args.range))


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
        command = commands.add_parser(action.__name__.strip("_"), help=text, description=text)
        command.set_defaults(action=action)
        return command

    init, names = add(_init, "write a config and a Slurm profile to edit"), [*starter.templates()]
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

    run = add(_run, "start or resume a campaign")
    study = add(_study, "compare search algorithms on a campaign's model, or a given one")
    check = add(_check, "find what would fail, before anything is queued")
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
        add(_status, "show a campaign's progress"),
        add(_report, "write results/ from the calls so far"),
        add(_stop, "end a running campaign and cancel its jobs"),
    ):
        command.add_argument(
            "directory", type=Path, nargs="?", default=Path(), metavar="DIR", help=folder_help
        )

    convert = add(_convert, "collect labelled structures into one file")
    fit = add(_fit, "train a model on labelled structures, and report its held-out errors")
    predict = add(_predict, "write a model's energies and forces for structures")
    barcode = add(_barcode, "plot a cluster's topological barcodes")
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
