"""The step `report`."""

import json
from collections.abc import Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from luciola.campaign.folder import FINAL_MODEL, LANDSCAPE, RESULTS, TABLES
from luciola.campaign.ledger import Ledger
from luciola.campaign.state import Campaign
from luciola.results.progress import latest_plan
from luciola.results.provenance import provenance
from luciola.results.report import course
from luciola.results.report.figures import png, svg
from luciola.results.report.page import Page, Provenance
from luciola.results.report.scenes import Scene, gallery
from luciola.results.rounds import HEADINGS, summarise_rounds
from luciola.results.summary import Findings, findings, overheads, shown_ledger
from luciola.results.sweep import Sweep
from luciola.results.tables import Row, Table
from luciola.results.trends import sweep_figures
from luciola.store.extxyz import extxyz
from luciola.store.hdf5 import kind_if_whole
from luciola.surrogates.models import KINDS, load_model

_IN_GALLERY = 24


def report(campaign: Campaign, survey: bool = False) -> None:
    """Write results/ from the calls so far.

    Only a model can tell which unverified labels to list. A campaign's last plan has asked it; for
    one that is under way, `survey` loads it.
    """
    ledger, model = shown_ledger(campaign), campaign.folder.latest_model()
    found, latest = findings(campaign, ledger), campaign.folder.latest_round()
    if kind_if_whole(model) in KINDS:
        campaign.publish(FINAL_MODEL, model.read_bytes())
        for each in (each for each in found if survey and each.others is None):
            from luciola.campaign.agenda import Agenda

            seen = each.ledger.only(lambda call: call.round < latest)
            each.others = Agenda(each.problem, each.ledger, load_model(model, "cpu"), seen).others()
    shared = provenance(campaign, found)
    for each in found:
        _report_problem(each, shared)
    if campaign.settings.system.is_sweep:
        _report_sweep(campaign, ledger, found, shared)


def _report_problem(found: Findings, shared: Provenance) -> None:
    campaign, problem = found.campaign, found.problem
    scenes = [
        Scene.of(_caption(row), problem.space, isomer.positions)
        for row, isomer in zip(found.table.rows, found.isomers, strict=True)
    ]
    figures = {"progress": course.progress_figure(found.ledger.calls)} if found.minima else {}
    _write_structures(campaign, problem.name, [found], found.ledger)
    names = filter(None, [campaign.settings.name, problem.name])
    title = ": ".join(names) or campaign.settings.system.formula
    page = Page(title, found.summary(), found.table, scenes, shared)
    _publish(campaign, problem.name, page, found.ledger, figures)


def _caption(row: Row) -> str:
    return f"{row['rank'] or 'unverified'}: {row['relative_energy']:+z.3f} eV, {row['point_group']}"


def _report_sweep(
    campaign: Campaign, ledger: Ledger, found: list[Findings], shared: Provenance
) -> None:
    sweep = Sweep(campaign, ledger, found)
    scenes = [
        Scene.of(f"{each.problem.name}, {row['point_group']}", each.problem.space, isomer.positions)
        for each in found
        for row, isomer in zip(each.table.rows[:1], each.isomers, strict=False)
    ]
    _write_structures(campaign, "", found, ledger)
    campaign.publish(TABLES["sweep"], sweep.table.csv())
    summary, more = (
        sweep.summary(latest_plan(campaign).reason or None),
        {"References": sweep.reference_table()},
    )
    title = campaign.settings.name or summary["formula"]
    page = Page(title, summary, sweep.table, scenes, shared, more, sweep.remarks())
    _publish(campaign, "", page, ledger, sweep_figures(sweep.stability))


def _write_structures(
    campaign: Campaign, problem: str, found: Sequence[Findings], ledger: Ledger
) -> None:
    reranked = [
        replace(call, purpose=name)
        for each in found
        for name, outcomes in each.reranked.items()
        for call in outcomes
        if call and not call.error
    ]
    files = {
        RESULTS["minima"]: extxyz([frame for each in found for frame in each.minima]),
        RESULTS["labels"]: extxyz(ledger.labels),
        TABLES["structures"]: extxyz([frame for each in found for frame in each.isomers]),
    }
    for name, content in files.items():
        campaign.publish(name, content, problem)
    table = Table([row for each in found for row in each.table.rows], {})
    campaign.publish(TABLES["isomers"], table.csv(), problem)
    if reranked:
        campaign.publish(TABLES["reranked"], extxyz(reranked), problem)
    else:
        campaign.results.remove(campaign.folder.result(TABLES["reranked"], problem))


def _publish(
    campaign: Campaign, problem: str, page: Page, ledger: Ledger, figures: dict[str, Figure]
) -> None:
    """The figures, the page and the summary."""
    figures |= course.prediction_figures(ledger.calls)
    images = _write_figures(campaign, problem, figures, page.scenes)
    page.tables["Failures by cause"] = course.failure_table([*ledger.calls, *ledger.second_calls])
    if not problem:
        page.summary |= overheads(campaign.folder)
        page.tables["CPU time by stage"] = course.time_table(page.summary["cpu_seconds"])
    rounds = [dict(zip(HEADINGS, r.cells(), strict=True)) for r in summarise_rounds(ledger.calls)]
    page.tables["Rounds"] = Table(rounds, {heading: (heading, "") for heading in HEADINGS})
    campaign.publish(RESULTS["report"], page.render(images), problem)
    campaign.publish(RESULTS["summary"], json.dumps(page.summary, indent=2) + "\n", problem)


def _write_figures(
    campaign: Campaign, problem: str, figures: dict[str, Figure], scenes: Sequence[Scene]
) -> dict[str, bytes]:
    """Returns the images for the page."""
    images = {name: svg(figure) for name, figure in figures.items()}
    files = {f"{name}.svg": image for name, image in images.items()}
    files |= {f"{name}.png": png(figure) for name, figure in figures.items()}
    if scenes:
        picture = gallery(scenes[:_IN_GALLERY])
        files |= {"structures.svg": svg(picture), "structures.png": png(picture)}
    for name, content in files.items():
        campaign.publish(f"results/figures/{name}", content, problem)
    if (landscape := campaign.folder.result(LANDSCAPE["figure"], problem)).exists():
        images["landscape"] = landscape.read_bytes()
    return images
