"""The `luciola` command. Each subcommand imports only what it needs."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from luciola import __version__
from luciola.errors import LuciolaError


def _run(args: argparse.Namespace) -> None:
    from luciola.campaign.folder import RESULTS, Folder
    from luciola.campaign.state import Campaign
    from luciola.launcher import find_profile, launch
    from luciola.settings import load_settings

    campaign = Campaign(Folder(args.directory.absolute()), load_settings(args.config))
    if launch(campaign, find_profile(args.profile), args.cores, args.snakemake):
        path = campaign.folder.root / RESULTS["summary"]
        summary = json.loads(path.read_bytes())
        state = "converged" if summary["best_converged"] else "not converged"
        print(
            f"Lowest energy: {summary['best_energy']:.4f} eV ({state}), after "
            f"{summary['target_calls']} target calls. Stopped by: {summary['stop_reason']}.\n"
            f"Results are in {path.parent}"
        )


def _check(args: argparse.Namespace) -> None:
    from luciola.campaign.driver import check
    from luciola.campaign.folder import Folder
    from luciola.campaign.state import Campaign
    from luciola.settings import load_settings

    check(Campaign(Folder(args.directory.absolute()), load_settings(args.config)))
    print(f"{args.config} is ready to run.")


def _status(args: argparse.Namespace) -> None:
    from luciola.campaign.progress import status
    from luciola.campaign.state import Campaign

    print(status(Campaign.load(args.directory)))


def _report(args: argparse.Namespace) -> None:
    from luciola.campaign.results import report
    from luciola.campaign.state import Campaign

    campaign = Campaign.load(args.directory)
    report(campaign)
    print(f"Results are in {campaign.folder.root / 'results'}")


def _count(text: str) -> int:
    if not text.isdigit() or not int(text):
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="luciola", description="Find the lowest-energy structures of atomic clusters."
    )
    parser.add_argument("--version", action="version", version=f"luciola {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, action: object, text: str, config: bool) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=text, description=text)
        command.set_defaults(action=action)
        folder = {"type": Path, "default": Path(), "help": "the campaign's folder (default: .)"}
        if config:
            command.add_argument("config", type=Path, metavar="CONFIG", help="a YAML file")
        names, count = (["--directory", "-d"], None) if config else (["directory"], "?")
        command.add_argument(*names, nargs=count, metavar="DIR", **folder)  # type: ignore[arg-type]
        return command

    run = add("run", _run, "start or resume a campaign", config=True)
    run.epilog = "Options after -- go to Snakemake."
    run.add_argument("--profile", default="local", metavar="NAME|DIR", help="default: local")
    run.add_argument("--cores", type=_count, metavar="N", help="default: all")
    add("check", _check, "find what would fail, without running anything", config=True)
    add("status", _status, "show a campaign's progress", config=False)
    add("report", _report, "write results/ from the calls so far", config=False)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    args = _parser().parse_args(words[:split])
    args.snakemake = words[split + 1 :]
    try:
        args.action(args)
    except (LuciolaError, OSError) as error:
        print(f"luciola: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("luciola: interrupted. The same command resumes.", file=sys.stderr)
        return 130
    return 0
