"""What a campaign, or one formula of a sweep, has found: the contents of summary.json."""

from collections import Counter
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import luciola
from luciola.campaign import reranking
from luciola.campaign.progress import stop_reason
from luciola.campaign.state import Campaign
from luciola.report.rounds import summarise_rounds
from luciola.search.isomers import isomers, minima
from luciola.structures.frame import Frame

_UNVERIFIED = 12  # isomers that are listed beside the minima


@dataclass
class Findings:
    campaign: Campaign  # of one formula
    whole: Campaign  # the sweep around it, or the same
    everything: list[Frame]  # the calls of `whole`
    second_calls: list[Frame]

    @cached_property
    def calls(self) -> list[Frame]:
        return self.campaign.own(self.everything)

    @cached_property
    def own_second_calls(self) -> list[Frame]:
        key = self.campaign.cluster.numbers.tobytes()
        return [call for call in self.second_calls if call.numbers.tobytes() == key]

    @cached_property
    def labels(self) -> list[Frame]:
        return self.campaign.labels(self.calls)

    @cached_property
    def minima(self) -> list[Frame]:
        return minima(self.campaign.cluster, self.labels)

    @cached_property
    def isomers(self) -> list[Frame]:
        most = max(_UNVERIFIED, self.whole.settings.rerank.isomers)
        return isomers(self.campaign.cluster, self.labels, most)

    @cached_property
    def reranked(self) -> dict[str, list[Frame | None]]:
        """By second target, its outcome for each isomer."""
        return {
            name: [reranking.outcome(self.whole, name, f, self.second_calls) for f in self.isomers]
            for name in self.whole.second_theories
        }

    def _binding_energy(self) -> float | None:
        """Per atom, if the isolated atoms' energies are known."""
        atoms, numbers = self.whole.atom_energies(self.everything), self.campaign.cluster.numbers
        if not self.minima or self.campaign.substrate or not set(numbers) <= atoms.keys():
            return None
        return (self.minima[0].energy - sum(atoms[z] for z in numbers)) / len(numbers)

    def summary(self) -> dict[str, Any]:
        return summary_of(self.campaign, self.calls, self.own_second_calls) | {
            "best_energy": self.minima[0].energy if self.minima else None,
            "best_converged": bool(self.minima and self.minima[0].converged),
            "best_binding_energy": self._binding_energy(),
            "minima": len(self.minima),
        }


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
