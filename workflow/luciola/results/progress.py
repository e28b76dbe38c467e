"""How far a campaign has come, read from its folder while it runs or afterwards."""

from collections import Counter

from luciola.campaign import policy, references, sweep
from luciola.campaign.driver import running_driver
from luciola.campaign.journal import finished_calls
from luciola.campaign.state import Campaign
from luciola.results.rounds import HEADINGS, summarise_rounds, text_row
from luciola.structures.frame import Frame


def all_calls(campaign: Campaign) -> list[Frame]:
    """The calls of the finished rounds, and the finished calls of the open one."""
    folder, index = campaign.folder, campaign.folder.last_collected()
    return folder.calls(index, also=finished_calls(folder, index + 1))


def stop_reason(campaign: Campaign) -> str | None:
    """Why the campaign ended, or None if it has not."""
    index = campaign.folder.latest_round()
    plan = campaign.plan(index) if index >= 0 else None
    return plan.reason if plan and plan.action == "stop" else None


def failure_message(campaign: Campaign) -> str:
    """The target's own words, if its failures ended the campaign."""
    if not (reason := stop_reason(campaign)):
        return ""
    index = campaign.folder.latest_round()
    if reason == policy.TARGET_FAILED:
        calls = all_calls(campaign)
        failed = [call for call in calls if call.error]
        headline = f"the target keeps failing ({len(failed)} of {len(calls)} calls)"
    elif campaign.plan(index).unfinished:
        calls = [*campaign.folder.reranked(index - 1), *all_calls(campaign)]
        done = {(call.parent, call.theory) for call in calls if not call.error}
        missing = [name for name, e in references.energies(campaign, calls).items() if e is None]
        failed = [
            call
            for call in calls
            if call.error
            and not call.is_candidate
            and (call.parent in missing or (call.parent, call.theory) not in done)
        ]
        what = f"it lacks the references {', '.join(missing)}" if missing else "a re-ranking failed"
        headline = f"the search has ended and has its results, but {what}"
    else:
        return ""
    causes = Counter(call.error for call in failed[-campaign.settings.budget.failures_in_a_row :])
    lines = [f"{headline}. It said:" if failed else f"{headline}, whose relaxation was cut short."]
    lines += [f"  {count} × {cause}" for cause, count in causes.most_common(3)]
    lines += [
        f"Its output is in {campaign.folder.calculations / call.relaxation}" for call in failed[-1:]
    ]
    return "\n".join([*lines, "Once the cause is mended, the same command continues."])


def formula_lines(campaign: Campaign, calls: list[Frame]) -> list[str]:
    """A sweep's formulas: their calls, their lowest energies, and how far each is."""
    lines, index = [], campaign.folder.latest_round()
    for member in sweep.members(campaign):
        own, plan = member.own(calls), member.plan(index) if index >= 0 else None
        lowest = min((call.energy for call in own if not call.error), default=None)
        state = f"stopped by: {plan.reason}" if plan and plan.action == "stop" else "at work"
        energy = "no label" if lowest is None else f"{lowest:.4f} eV"
        lines.append(f"{member.folder.formula:>12}  {len(own):5} calls  {energy:>14}  {state}")
    return lines


def status(campaign: Campaign) -> str:
    settings, calls, reason = campaign.settings, all_calls(campaign), stop_reason(campaign)
    if lease := running_driver(campaign):
        state = f"running, as process {lease.owner['pid']} on {lease.owner['host']}"
    elif settings.validation.models:
        from luciola.studies.validation import mark

        done = (campaign.folder.root / mark(campaign)).exists()
        return f"The validation is {'finished' if done else 'interrupted'}."
    else:
        state = (
            f"finished (stopped by: {reason})"
            if reason
            else "interrupted; `luciola run` resumes it"
        )
    lines = [
        f"{settings.name or settings.system.formula}: {state}",
        f"{len(calls)} of {settings.budget.target_calls} target calls used",
        text_row(HEADINGS),
        *(text_row(summary.cells()) for summary in summarise_rounds(calls)),
        *(formula_lines(campaign, calls) if settings.system.is_sweep else ()),
        failure_message(campaign),
    ]
    return "\n".join(lines).rstrip()
