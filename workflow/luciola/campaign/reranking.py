"""The best isomers under second targets, once every search has ended."""

from collections.abc import Mapping

from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.problem import Problem
from luciola.campaign.requests import Request, Reranking
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import TARGET_FAILED
from luciola.search.isomers import isomers
from luciola.settings.targets import Rerank
from luciola.structures.frame import RERANK, Frame


def _chosen(problem: Problem, ledger: Ledger, others: list[str], rerank: Rerank) -> list[Frame]:
    """The problem's isomers that are within the window."""
    listed = isomers(problem.space, ledger.only(problem.owns).labels, others)
    found = sorted(listed, key=lambda isomer: isomer.energy)[: rerank.isomers]
    return [isomer for isomer in found if isomer.energy <= found[0].energy + rerank.window]


def _origin(isomer: Frame, rerank: Rerank) -> str:
    return f"{isomer.name}:{rerank.relax_steps}"


def outcome(ledger: Ledger, theory: str, isomer: Frame, rerank: Rerank) -> Frame | None:
    """The isomer's lowest label at that theory; else a failed call, if there is one."""
    key = theory, _origin(isomer, rerank)
    own = [call for call in ledger.second_calls if (call.theory, call.parent) == key]
    labels = [call for call in own if not call.error]
    return min(labels, key=lambda call: call.energy) if labels else own[-1] if own else None


def requests(
    campaign: Campaign, ledger: Ledger, ends: Mapping[Problem, Decision], again: bool
) -> list[Request]:
    """For the isomers that have no call; with `again`, also for those whose calls failed."""
    rerank, retries = campaign.settings.rerank, campaign.settings.target.retries
    wanted = [
        (problem, isomer)
        for problem, end in ends.items()
        if rerank.targets and end.reason != TARGET_FAILED
        for isomer in _chosen(problem, ledger, end.others or [], rerank)
    ]
    return [
        Reranking(
            problem.frame(isomer.positions, RERANK, theory=theory, parent=_origin(isomer, rerank)),
            rerank.relax_steps + retries,
            rerank.relax_steps,
        )
        # Two names for one method share its calls.
        for theory in dict.fromkeys(campaign.second_theories.values())
        for problem, isomer in wanted
        if (last := outcome(ledger, theory, isomer, rerank)) is None or (again and last.error)
    ]
