"""The step `report`."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from matplotlib.figure import Figure

from luciola.campaign import references, sweep
from luciola.campaign.folder import FINAL_MODEL, LANDSCAPE, RESULTS, TABLES
from luciola.campaign.journal import finished_calls, interrupted_calls
from luciola.campaign.state import Campaign
from luciola.campaign.usage import cpu_seconds
from luciola.results.isomers import isomer_table
from luciola.results.progress import all_calls, stop_reason
from luciola.results.provenance import provenance
from luciola.results.report import course
from luciola.results.report.figures import png, svg
from luciola.results.report.page import Page, Provenance
from luciola.results.report.scenes import Scene, gallery
from luciola.results.rounds import HEADINGS, summarise_rounds
from luciola.results.stability import Stability
from luciola.results.summary import Findings, joined_caveat, summary_of
from luciola.results.tables import Row, Table
from luciola.results.trends import sweep_figures, sweep_table
from luciola.settings.secrets import redacted
from luciola.store.extxyz import extxyz
from luciola.store.hdf5 import kind_if_whole
from luciola.structures.frame import RERANK, Frame
from luciola.surrogates.models import KINDS

_IN_GALLERY = 24
Survey = Callable[[Campaign, list[Frame]], list[str]]


def report(campaign: Campaign, survey: Survey | None = None) -> None:
    """Write results/ from the calls so far.

    Only a model can tell which unverified labels to list. A campaign's last plan has asked it; for
    one that is under way, `survey` does.
    """
    folder, calls = campaign.folder, all_calls(campaign)
    index = folder.last_collected()
    seconds = []
    if campaign.second_theories:
        seconds = folder.reranked(index, finished_calls(folder, index + 1))
    calls, seconds = _without_secrets(campaign, calls), _without_secrets(campaign, seconds)
    if kind_if_whole(model := folder.latest_model()) in KINDS:
        campaign.publish(FINAL_MODEL, model.read_bytes())
    found = [
        Findings(member, campaign, calls, seconds, _others(member, calls, survey))
        for member in sweep.members(campaign)
    ]
    shared = provenance(campaign, found)
    tables = [_report_formula(each, shared) for each in found]
    if campaign.settings.system.is_sweep:
        _report_sweep(campaign, found, tables, shared)


def _others(member: Campaign, calls: list[Frame], survey: Survey | None) -> list[str]:
    index = member.folder.latest_round()
    if index >= 0 and (plan := member.plan(index)).action == "stop" and plan.others is not None:
        return plan.others
    return survey(member, member.own(calls)) if survey else []


def _without_secrets(campaign: Campaign, calls: list[Frame]) -> list[Frame]:
    secrets = campaign.settings.secrets
    return [replace(c, error=redacted(c.error, secrets)) if c.error else c for c in calls]


def _report_formula(found: Findings, shared: Provenance) -> Table:
    campaign, settings = found.campaign, found.campaign.settings
    formula, space = settings.system.formula, campaign.space
    table = isomer_table(settings.name or formula, formula, space, found.isomers, found.reranked)
    scenes = [
        Scene.of(_caption(row), space, isomer.positions)
        for row, isomer in zip(table.rows, found.isomers, strict=True)
    ]
    figures = {"progress": course.progress_figure(found.calls)} if found.minima else {}
    _write_structures(campaign, [found], found.labels, table)
    title = ": ".join(filter(None, [settings.name, campaign.folder.formula])) or formula
    page = Page(title, found.summary(), table, scenes, shared)
    _publish(campaign, page, [*found.calls, *found.own_second_calls], figures)
    return table


def _caption(row: Row) -> str:
    return f"{row['rank'] or 'unverified'}: {row['relative_energy']:+z.3f} eV, {row['point_group']}"


def _report_sweep(
    campaign: Campaign, found: list[Findings], tables: list[Table], shared: Provenance
) -> None:
    calls, rows, scenes = found[0].everything, list[Row](), []
    for each, table in zip(found, tables, strict=True):
        lowest = (table.rows or [{}])[0]
        row: Row = {"campaign": campaign.settings.name, "formula": each.campaign.folder.formula}
        row |= {key: lowest.get(key) for key in ("energy", "point_group", "planar", "converged")}
        row |= {"target_calls": len(each.calls), "stop_reason": stop_reason(each.campaign)}
        rows.append(row)
        for isomer in each.isomers[:1]:
            caption = f"{row['formula']}, {row['point_group']}"
            scenes.append(Scene.of(caption, each.campaign.space, isomer.positions))
    energies = {row["formula"]: row["energy"] for row in rows if row["energy"] is not None}
    known, slab = references.energies(campaign, calls), campaign.substrate
    stability = Stability(campaign.settings.system, energies, known, slab.area if slab else None)
    table = sweep_table(stability, rows)
    summary: Row = summary_of(campaign, calls, found[0].second_calls) | {
        "formulas": {
            row["formula"]: {
                key: None if isinstance(value, float) and math.isinf(value) else value
                for key, value in row.items()
                if key not in ("campaign", "formula")
            }
            for row in table.rows
        },
        "references": known,
        "magic": stability.magic,
    }
    summary["dissociates"] = {
        each.campaign.folder.formula: each.dissociates for each in found if each.dissociates
    } or None
    summary["caveat"] = joined_caveat(found) or None
    findings = []
    if stability.magic:
        findings.append(f"More stable than their neighbours: {', '.join(stability.magic)}.")
    if phases := [name or "the clean surface" for name in stability.phases]:
        findings.append(f"Stable from {stability.open_symbol}-poor to rich: {', '.join(phases)}.")
    if rough := [formula for formula, row in summary["formulas"].items() if not row["converged"]]:
        findings.append(
            f"These have no verified minimum, so trends may change: {', '.join(rough)}."
        )
    if missing := [name for name, energy in known.items() if energy is None]:
        findings.append(
            f"These references are missing, and all that needs them: {', '.join(missing)}."
        )
    more = {"References": references.table(campaign, calls)}
    every = Table([row for each in tables for row in each.rows], {})
    _write_structures(campaign, found, campaign.labels(calls), every)
    campaign.publish(TABLES["sweep"], table.csv())
    title = campaign.settings.name or summary["formula"]
    page = Page(title, summary, table, scenes, shared, more, findings)
    _publish(campaign, page, [*calls, *found[0].second_calls], sweep_figures(stability))


def _write_structures(
    campaign: Campaign, found: Sequence[Findings], labels: list[Frame], table: Table
) -> None:
    campaign.publish(RESULTS["minima"], extxyz([frame for each in found for frame in each.minima]))
    campaign.publish(RESULTS["labels"], extxyz(labels))
    campaign.publish(TABLES["structures"], extxyz([f for each in found for f in each.isomers]))
    campaign.publish(TABLES["isomers"], table.csv())
    reranked = [
        replace(call, purpose=name)
        for each in found
        for name, outcomes in each.reranked.items()
        for call in outcomes
        if call and not call.error
    ]
    if reranked:
        campaign.publish(TABLES["reranked"], extxyz(reranked))
    else:
        campaign.results.remove(campaign.folder.result(TABLES["reranked"]))


def _publish(
    campaign: Campaign, page: Page, calls: list[Frame], figures: dict[str, Figure]
) -> None:
    """The figures, the page and the summary. `calls` include the failed ones of second targets."""
    folder, own = campaign.folder, [call for call in calls if call.purpose != RERANK]
    images = _write_figures(campaign, figures | course.prediction_figures(own), page.scenes)
    page.tables["Failures by cause"] = course.failure_table(calls)
    if not folder.formula:
        seconds = cpu_seconds(folder)
        page.summary |= {"interrupted_calls": interrupted_calls(folder), "cpu_seconds": seconds}
        page.tables["CPU time by stage"] = course.time_table(seconds)
    rounds = [dict(zip(HEADINGS, each.cells(), strict=True)) for each in summarise_rounds(own)]
    page.tables["Rounds"] = Table(rounds, {heading: (heading, "") for heading in HEADINGS})
    campaign.publish(RESULTS["report"], page.render(images))
    campaign.publish(RESULTS["summary"], json.dumps(page.summary, indent=2) + "\n")


def _write_figures(
    campaign: Campaign, figures: dict[str, Figure], scenes: Sequence[Scene]
) -> dict[str, bytes]:
    """Returns the images for the page."""
    images = {name: svg(figure) for name, figure in figures.items()}
    files = {f"{name}.svg": image for name, image in images.items()}
    files |= {f"{name}.png": png(figure) for name, figure in figures.items()}
    if scenes:
        picture = gallery(scenes[:_IN_GALLERY])
        files |= {"structures.svg": svg(picture), "structures.png": png(picture)}
    for name, content in files.items():
        campaign.publish(f"results/figures/{name}", content)
    if (landscape := campaign.folder.result(LANDSCAPE["figure"])).exists():
        images["landscape"] = landscape.read_bytes()
    return images
