"""How far a campaign has come, read from its folder while it runs or afterwards."""

import math
from collections import Counter
from typing import Any

from luciola.campaign import references
from luciola.campaign.driver import running_driver
from luciola.campaign.plan import Plan
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import TARGET_FAILED
from luciola.errors import LuciolaError
from luciola.results.rounds import HEADINGS, summarise_rounds, text_row


def latest_plan(campaign: Campaign) -> Plan:
    """Its `reason` says why the campaign ended, and is empty if it has not."""
    index = campaign.folder.latest_round()
    return campaign.plan(index) if index >= 0 else Plan({})


def failure_message(campaign: Campaign) -> str:
    """The target's own words, if its failures ended the campaign."""
    plan = latest_plan(campaign)
    if not (plan.reason == TARGET_FAILED or plan.unfinished):
        return ""
    ledger = campaign.ledger()
    if plan.reason == TARGET_FAILED:
        failed = [call for call in ledger.calls if call.error]
        headline = f"the target keeps failing ({len(failed)} of {len(ledger)} calls)"
    else:
        calls = [*ledger.second_calls, *ledger.calls]
        done = {(call.parent, call.theory) for call in calls if not call.error}
        missing = [name for name, e in references.energies(campaign, ledger).items() if e is None]
        failed = [
            call
            for call in calls
            if call.error
            and not call.is_candidate
            and (call.parent in missing or (call.parent, call.theory) not in done)
        ]
        what = f"it lacks the references {', '.join(missing)}" if missing else "a re-ranking failed"
        headline = f"the search has ended and has its results, but {what}"
    causes = Counter(call.error for call in failed[-campaign.settings.budget.failures_in_a_row :])
    lines = [f"{headline}. It said:" if failed else f"{headline}, whose relaxation was cut short."]
    lines += [f"  {count} × {cause}" for cause, count in causes.most_common(3)]
    lines += [
        f"Its output is in {campaign.folder.calculations / call.relaxation}" for call in failed[-1:]
    ]
    return "\n".join([*lines, "Once the cause is mended, the same command continues."])


def formula_lines(campaign: Campaign) -> list[str]:
    """A sweep's formulas: their calls, their lowest energies, and how far each is."""
    lines, plan, ledger = [], latest_plan(campaign), campaign.ledger()
    for problem in campaign.problems() if campaign.settings.system.is_sweep else ():
        own, decision = ledger.only(problem.owns), plan.decision(problem.name)
        state = f"stopped by: {decision.reason}" if decision.action == "stop" else "at work"
        energy = "no label" if math.isinf(own.lowest) else f"{own.lowest:.4f} eV"
        lines.append(f"{problem.name:>12}  {len(own):5} calls  {energy:>14}  {state}")
    return lines


def status(campaign: Campaign) -> str:
    settings, ledger, reason = campaign.settings, campaign.ledger(), latest_plan(campaign).reason
    command = "luciola.run" if settings.target.calculator == "object" else "luciola run"
    state = f"finished (stopped by: {reason})" if reason else f"interrupted; `{command}` resumes it"
    if lease := running_driver(campaign):
        state = f"running, as process {lease.owner['pid']} on {lease.owner['host']}"
    lines = [
        f"{settings.name or settings.system.formula}: {state}",
        f"{len(ledger)} of {settings.budget.target_calls} target calls used",
        text_row(HEADINGS),
        *(text_row(summary.cells()) for summary in summarise_rounds(ledger.calls)),
        *formula_lines(campaign),
        failure_message(campaign),
    ]
    return "\n".join(lines).rstrip()


def outcome(campaign: Campaign, summary: dict[str, Any]) -> str:
    """What a run says as it ends."""
    if campaign.settings.system.is_sweep:
        lines = [
            *formula_lines(campaign),
            f"The sweep took {summary['target_calls']} target calls.",
        ]
        return "\n".join(lines)
    if summary["best_energy"] is None:
        raise LuciolaError(
            f"no {summary['formula']} was labelled. Stopped by: {summary['stop_reason']}"
        )
    state = "converged" if summary["best_converged"] else "not converged"
    return (
        f"Lowest energy: {summary['best_energy']:.4f} eV ({state}), after "
        f"{summary['target_calls']} target calls. Stopped by: {summary['stop_reason']}."
    )
