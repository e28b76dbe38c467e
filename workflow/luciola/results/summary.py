"""What a campaign, or one of its problems, has found: the contents of summary.json."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import luciola
from luciola.campaign import budget, reranking
from luciola.campaign.folder import Folder
from luciola.campaign.journal import interrupted_calls
from luciola.campaign.ledger import Ledger
from luciola.campaign.problem import Problem
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import TARGET_FAILED
from luciola.campaign.usage import cpu_seconds
from luciola.results.isomers import isomer_table
from luciola.results.progress import latest_plan
from luciola.results.rounds import summarise_rounds
from luciola.results.tables import Table
from luciola.search.isomers import TIE, answer, end_points, isomers, split
from luciola.settings import Settings
from luciola.settings.secrets import redacted
from luciola.structures.description import fragments
from luciola.structures.frame import STUCK, Frame


def shown_ledger(campaign: Campaign) -> Ledger:
    """All calls so far, without a secret in their errors."""
    ledger, secrets = campaign.ledger(), campaign.settings.secrets
    calls = (*ledger.stored, *ledger.stored_seconds)
    shown = [replace(c, error=redacted(c.error, secrets)) if c.error else c for c in calls]
    return Ledger.of(shown, ledger.asked)


def findings(campaign: Campaign, ledger: Ledger) -> list[Findings]:
    plan, found = latest_plan(campaign), []
    for problem in campaign.problems():
        decision = plan.decision(problem.name)
        reason, others = (
            (decision.reason, decision.others) if decision.action == "stop" else ("", None)
        )
        reason = reason if problem.name else plan.reason  # a lone one speaks for the campaign
        found.append(Findings(campaign, problem, ledger, reason or None, others))
    return found


@dataclass
class Findings:
    campaign: Campaign
    problem: Problem
    everything: Ledger  # of the campaign
    stop_reason: str | None
    others: Sequence[str] | None  # names of the labels to list beside the minima, if that is known

    @cached_property
    def ledger(self) -> Ledger:
        return self.everything.only(self.problem.owns)

    @cached_property
    def minima(self) -> list[Frame]:
        """The verified ones, or while there is none the lowest point."""
        return answer(self.problem.space, self.ledger.labels)

    @cached_property
    def isomers(self) -> list[Frame]:
        reranked = {call.parent.rpartition(":")[0] for call in self.ledger.second_calls}
        return isomers(self.problem.space, self.ledger.labels, {*(self.others or ()), *reranked})

    @cached_property
    def table(self) -> Table:
        name, formula = self.problem.settings.name, self.problem.settings.system.formula
        return isomer_table(
            name or formula, formula, self.problem.space, self.isomers, self.reranked
        )

    @cached_property
    def dissociates(self) -> tuple[str, ...] | None:
        end = split(self.ledger.labels)
        return fragments(self.problem.space, end.positions) if end else None

    @cached_property
    def caveat(self) -> str:
        """What a reader must know before the result, with the next step."""
        if not self.minima:
            return ""
        best, settings = self.minima[0], self.problem.settings
        if (end := split(self.ledger.labels)) and (pieces := self.dissociates):
            bound = (
                f"Its lowest bound minimum is at least {best.energy - end.energy:.2f} eV higher."
                if best.converged
                else "No bound minimum was found; try another charge or spin, or enlarge "
                "system.radii to reach a looser complex."
            )
            charge = f", which share the charge {settings.system.charge:+d}"
            into = " + ".join(pieces) + charge * bool(settings.system.charge)
            return f"{settings.system.formula} splits into {into}. {bound}"
        lowest = end_points(self.ledger.labels)[0]
        if best.converged and lowest.energy > best.energy - 2 * TIE:
            return ""
        what = "A lower structure is not verified." if best.converged else "No minimum is verified."
        if not lowest.is_confirmed:
            what += " The lowest energy rests on one call."
        return f"{what} {_next_step(self, lowest)}"

    @cached_property
    def reranked(self) -> dict[str, list[Frame | None]]:
        """By second target, its outcome for each isomer."""
        rerank = self.campaign.settings.rerank
        return {
            name: [reranking.outcome(self.ledger, theory, each, rerank) for each in self.isomers]
            for name, theory in self.campaign.second_theories.items()
        }

    def _binding_energy(self) -> float | None:
        """Per atom, if the isolated atoms' energies are known."""
        atoms = self.campaign.givens.atom_energies(self.everything.labels)
        numbers = self.problem.space.numbers
        if not self.minima or self.campaign.support or not set(numbers) <= atoms.keys():
            return None
        return (self.minima[0].energy - sum(atoms[z] for z in numbers)) / len(numbers)

    def summary(self) -> dict[str, Any]:
        return summary_of(self.campaign, self.problem.settings, self.ledger, self.stop_reason) | {
            "best_energy": self.minima[0].energy if self.minima else None,
            "best_converged": bool(self.minima and self.minima[0].converged),
            "best_binding_energy": self._binding_energy(),
            "minima": len(self.minima),
            "dissociates": self.dissociates,
            "caveat": self.caveat or None,
        }


def joined_caveat(found: Sequence[Findings]) -> str:
    """Of all formulas; in a sweep, each under its name."""
    named = ((each.problem.name, each.caveat) for each in found)
    return " ".join(f"{name}: {text}" if name else text for name, text in named if text)


def _next_step(found: Findings, lowest: Frame) -> str:
    settings = found.problem.settings
    if found.stop_reason in (None, TARGET_FAILED):
        return "The campaign has yet to run to its end."
    if not settings.verification.isomers:
        return "Set verification.isomers to 1 or more, and run again."
    if lowest.ending != STUCK and not budget.verifications_now(
        settings, found.ledger, 1, lowest=False
    ):
        return "Raise budget.target_calls, and run again."
    return (
        f"Its relaxation does not settle: see calculations/{lowest.relaxation}. Tighten the "
        "target's convergence or loosen verification.tolerance, raise budget.target_calls, and run "
        "again."
    )


def overheads(folder: Folder) -> dict[str, Any]:
    return {"interrupted_calls": interrupted_calls(folder), "cpu_seconds": cpu_seconds(folder)}


def summary_of(
    campaign: Campaign, settings: Settings, ledger: Ledger, stop_reason: str | None
) -> dict[str, Any]:
    """The entries that a sweep has too."""
    calls, second_calls = ledger.calls, ledger.second_calls
    rounds = summarise_rounds(calls)
    return {
        "name": settings.name,
        "formula": settings.system.formula,
        "best_energy": None,
        "target_calls": len(calls),
        "failed_calls": sum(bool(call.error) for call in calls),
        "rerank_calls": len(second_calls),
        "target_seconds": round(sum(call.seconds for call in calls), 3),
        "rounds": len(rounds),
        "stop_reason": stop_reason,
        "data": Counter(frame.purpose for frame in campaign.givens.data),
        "physics": campaign.physics,
        "failures": [
            {"round": call.round, "calculation": call.relaxation, "error": call.error}
            for call in (*calls, *second_calls)
            if call.error
        ],
        "progress": [asdict(summary) for summary in rounds],
        "version": luciola.__version__,
    }
