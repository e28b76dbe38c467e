"""What the user brings to a campaign, and the theory that it is to be extended at."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from luciola.campaign.folder import round_name
from luciola.settings import Settings
from luciola.settings.reservoirs import needed_references
from luciola.structures.frame import ATOM, FOREIGN, OWN, Array, Frame


def calculation_name(index: int, theory: str, numbers: Array, positions: Array) -> str:
    """Names a request by its structure and physics. The round tells retries apart."""
    content = theory.encode() + numbers.tobytes() + positions.tobytes()
    return f"{round_name(index)}-{hashlib.sha256(content).hexdigest()[:12]}"


@dataclass(frozen=True)
class Givens:
    settings: Settings  # of the whole campaign
    theory: str
    data: list[Frame]
    seeds: list[Frame]

    @property
    def labels(self) -> list[Frame]:
        """The data of the target's own theory."""
        return [frame for frame in self.data if frame.purpose == OWN]

    @property
    def foreign(self) -> list[Frame]:
        return [frame for frame in self.data if frame.purpose == FOREIGN]

    def atom_energies(self, labels: Iterable[Frame]) -> dict[int, float]:
        """Of the isolated atoms: the user's, or else those among the target's labels."""
        computed = {int(f.numbers[0]): f.energy for f in (*self.data, *labels) if f.purpose == ATOM}
        given = {
            reference.number: self.settings.references[reference.name]
            for reference in needed_references(self.settings.system)
            if reference.kind == ATOM and reference.name in self.settings.references
        }
        return computed | self.settings.surrogate.atom_energies_by_number | given
