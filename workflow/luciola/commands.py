"""What each subcommand of `luciola` does. Each imports only what it needs."""

import argparse
import json
from typing import TYPE_CHECKING

from luciola.launcher import starter

if TYPE_CHECKING:
    from luciola.campaign.state import Campaign
    from luciola.launcher.profiles import Profile
    from luciola.settings import Settings
    from luciola.store.readers.labels import Keys


def init(args: argparse.Namespace) -> None:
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
    from luciola import checks
    from luciola.campaign.folder import Folder
    from luciola.campaign.state import Campaign
    from luciola.launcher import preflight
    from luciola.launcher.profiles import Profile
    from luciola.settings import load_settings

    settings = _with_units(load_settings(args.config, args.data), args)
    campaign = Campaign(Folder(args.directory.absolute()), settings)
    profile = Profile.find(args.profile, args.snakemake)
    checks.check(campaign, mend)
    if campaign.settings.data:
        print(campaign.users_data.account)
    if vet_site:
        preflight.check(campaign, profile, profile.uses_conda)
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


def study(args: argparse.Namespace) -> None:
    from luciola.campaign.folder import STUDY_RESULTS

    if campaign := _launch(args, "study"):
        path = campaign.folder.root / STUDY_RESULTS["numbers"]
        for name, row in json.loads(path.read_bytes())["algorithms"].items():
            print(f"{name}: {row['successes']} of {row['runs']} runs reached the minimum")
        print(f"Results are in {path.parent}")


def run(args: argparse.Namespace) -> None:
    from luciola.campaign.folder import RESULTS, VALIDATION_RESULTS
    from luciola.results.progress import outcome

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
    lines = [outcome(campaign, summary), f"Results are in {path.parent}", summary.get("caveat")]
    print(*filter(None, lines), sep="\n")


def check(args: argparse.Namespace) -> None:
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


def status(args: argparse.Namespace) -> None:
    from luciola.campaign.driver import running_driver
    from luciola.campaign.state import Campaign
    from luciola.results import progress
    from luciola.results.summary import findings, joined_caveat

    campaign = Campaign.load(args.directory)
    if campaign.settings.validation.models and not running_driver(campaign):
        from luciola.studies.validation import mark

        done = (campaign.folder.root / mark(campaign)).exists()
        print(f"The validation is {'finished' if done else 'interrupted'}.")
        return
    print(progress.status(campaign))
    ended = progress.latest_plan(campaign).reason
    if ended and (caveat := joined_caveat(findings(campaign, campaign.ledger()))):
        print(caveat)


def report(args: argparse.Namespace) -> None:
    from luciola.campaign.repair import repair
    from luciola.campaign.state import Campaign
    from luciola.results import publishing

    campaign = Campaign.load(args.directory)
    repair(campaign)
    publishing.report(campaign, survey=True)
    print(f"Results are in {campaign.folder.root / 'results'}")


def stop(args: argparse.Namespace) -> None:
    from luciola.campaign.state import Campaign
    from luciola.launcher import stopping

    stopping.stop(Campaign.load(args.directory))
    print("Stopped. `luciola run` resumes the campaign.")
    report(args)


def _keys(args: argparse.Namespace) -> Keys:
    from luciola.store.readers.labels import Keys

    return Keys(args.energy_key, args.forces_key, args.energy_unit, args.forces_unit)


def convert(args: argparse.Namespace) -> None:
    from luciola.store import convert as converter

    print(converter.convert(args.inputs, args.output, _keys(args)))


def fit(args: argparse.Namespace) -> None:
    from luciola.settings.loading import parse_surrogate
    from luciola.studies import fitting

    settings = parse_surrogate(args.set, {"model": args.model, "focus": False})
    print(fitting.fit(args.inputs, args.output, settings, _keys(args), args.same_theory, args.seed))


def predict(args: argparse.Namespace) -> None:
    from luciola.studies import fitting

    print(fitting.predict(args.model, args.inputs, args.output))


def barcode(args: argparse.Namespace) -> None:
    from luciola.studies import fitting

    print(fitting.barcode(args.input, args.output, args.range))
