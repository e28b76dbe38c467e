"""What a campaign, or one formula of a sweep, has found: the contents of summary.json."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import luciola
from luciola.campaign import policy, reranking
from luciola.campaign.state import Campaign
from luciola.results.progress import stop_reason
from luciola.results.rounds import summarise_rounds
from luciola.search.isomers import TIE, answer, end_points, isomers, split
from luciola.structures.description import fragments
from luciola.structures.frame import STUCK, Frame


@dataclass
class Findings:
    campaign: Campaign  # of one formula
    whole: Campaign  # the sweep around it, or the same
    everything: list[Frame]  # the calls of `whole`
    second_calls: list[Frame]
    others: Sequence[str] = ()  # names of the labels to list beside the minima

    @cached_property
    def calls(self) -> list[Frame]:
        return self.campaign.own(self.everything)

    @cached_property
    def own_second_calls(self) -> list[Frame]:
        key = self.campaign.space.numbers.tobytes()
        return [call for call in self.second_calls if call.numbers.tobytes() == key]

    @cached_property
    def labels(self) -> list[Frame]:
        return self.campaign.labels(self.calls)

    @cached_property
    def minima(self) -> list[Frame]:
        """The verified ones, or while there is none the lowest point."""
        return answer(self.campaign.space, self.labels)

    @cached_property
    def isomers(self) -> list[Frame]:
        reranked = {call.parent.rpartition(":")[0] for call in self.own_second_calls}
        return isomers(self.campaign.space, self.labels, {*self.others, *reranked})

    @cached_property
    def dissociates(self) -> tuple[str, ...] | None:
        end = split(self.labels)
        return fragments(self.campaign.space, end.positions) if end else None

    @cached_property
    def caveat(self) -> str:
        """What a reader must know before the result, with the next step."""
        if not self.minima:
            return ""
        best, settings = self.minima[0], self.campaign.settings
        if (end := split(self.labels)) and (pieces := self.dissociates):
            bound = (
                f"Its lowest bound minimum is at least {best.energy - end.energy:.2f} eV higher."
                if best.converged
                else "No bound minimum was found; try another charge or spin, or enlarge "
                "system.radii to reach a looser complex."
            )
            charge = f", which share the charge {settings.system.charge:+d}"
            into = " + ".join(pieces) + charge * bool(settings.system.charge)
            return f"{settings.system.formula} splits into {into}. {bound}"
        lowest = end_points(self.labels)[0]
        if best.converged and lowest.energy > best.energy - 2 * TIE:
            return ""
        what = "A lower structure is not verified." if best.converged else "No minimum is verified."
        if not lowest.is_confirmed:
            what += " The lowest energy rests on one call."
        return f"{what} {_next_step(self.campaign, self.calls, lowest)}"

    @cached_property
    def reranked(self) -> dict[str, list[Frame | None]]:
        """By second target, its outcome for each isomer."""
        return {
            name: [reranking.outcome(self.whole, name, f, self.second_calls) for f in self.isomers]
            for name in self.whole.second_theories
        }

    def _binding_energy(self) -> float | None:
        """Per atom, if the isolated atoms' energies are known."""
        atoms, numbers = self.whole.atom_energies(self.everything), self.campaign.space.numbers
        if not self.minima or self.campaign.substrate or not set(numbers) <= atoms.keys():
            return None
        return (self.minima[0].energy - sum(atoms[z] for z in numbers)) / len(numbers)

    def summary(self) -> dict[str, Any]:
        return summary_of(self.campaign, self.calls, self.own_second_calls) | {
            "best_energy": self.minima[0].energy if self.minima else None,
            "best_converged": bool(self.minima and self.minima[0].converged),
            "best_binding_energy": self._binding_energy(),
            "minima": len(self.minima),
            "dissociates": self.dissociates,
            "caveat": self.caveat or None,
        }


def joined_caveat(found: Sequence[Findings]) -> str:
    """Of all formulas; in a sweep, each under its name."""
    named = ((each.campaign.folder.formula, each.caveat) for each in found)
    return " ".join(f"{name}: {text}" if name else text for name, text in named if text)


def _next_step(campaign: Campaign, calls: list[Frame], lowest: Frame) -> str:
    settings = campaign.settings
    if stop_reason(campaign) in (None, policy.TARGET_FAILED):
        return "Run the campaign to its end."
    if not settings.verification.isomers:
        return "Set verification.isomers to 1 or more, and run again."
    if lowest.ending != STUCK and not policy.verifications_now(settings, calls, 1, lowest=False):
        return "Raise budget.target_calls, and run again."
    return (
        f"Its relaxation does not settle: see calculations/{lowest.relaxation}. Tighten the "
        "target's convergence or loosen verification.tolerance, raise budget.target_calls, and run "
        "again."
    )


def summary_of(campaign: Campaign, calls: list[Frame], second_calls: list[Frame]) -> dict[str, Any]:
    """The entries that a sweep has too."""
    rounds = summarise_rounds(calls)
    return {
        "name": campaign.settings.name,
        "formula": campaign.settings.system.formula,
        "best_energy": None,
        "target_calls": len(calls),
        "failed_calls": sum(bool(call.error) for call in calls),
        "rerank_calls": len(second_calls),
        "target_seconds": round(sum(call.seconds for call in calls), 3),
        "rounds": len(rounds),
        "stop_reason": stop_reason(campaign),
        "data": Counter(frame.purpose for frame in campaign.data),
        "physics": campaign.physics,
        "failures": [
            {"round": call.round, "calculation": call.relaxation, "error": call.error}
            for call in (*calls, *second_calls)
            if call.error
        ],
        "progress": [asdict(summary) for summary in rounds],
        "version": luciola.__version__,
    }
