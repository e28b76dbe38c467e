"""What a strategy is given, and what the steps ask of it. It reads and writes no file."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from enum import IntEnum

from luciola.campaign.givens import Givens
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.problem import Problem
from luciola.campaign.requests import Request
from luciola.search.trail import Trail
from luciola.settings import Settings
from luciola.structures.frame import Array, Frame
from luciola.surrogates.models import Model


class Need(IntEnum):
    """What a round's model is wanted for."""

    NOTHING, VERIFICATION, SEARCH = range(3)


@dataclass
class Turn:
    """One problem at the end of round `index`."""

    index: int
    last: Decision  # that began the round
    ledger: Ledger  # its own calls
    neighbours: list[Frame]  # the labels of the other problems
    model: Model | None
    memory: dict[str, Array]  # what the turn before kept, with the tables of its candidates
    kept: dict[str, Array] = field(default_factory=dict)  # for the next turn
    trail: Trail = field(default_factory=Trail)  # for the landscape map


class Strategy(ABC):
    needs_first_labels: bool  # whether it cannot search until round 0 has labelled something

    def __init__(self, problem: Problem, givens: Givens) -> None:
        self.problem, self.givens = problem, givens
        self.space, self.settings = problem.space, problem.settings

    @classmethod
    @abstractmethod
    def applies(cls, settings: Settings) -> bool:
        """Whether the settings ask for it."""

    def check(self) -> None:
        """Raise `LuciolaError` for settings that it cannot follow."""
        return

    @abstractmethod
    def first_structures(self) -> list[Frame]:
        """The random ones that it would begin with."""

    @abstractmethod
    def opening(self, random: bool) -> list[Request]:
        """The requests of round 0, with or without those structures."""

    @abstractmethod
    def need(self, index: int, last: Decision, ledger: Ledger) -> Need:
        """Asked before the model of round `index` is trained."""

    @abstractmethod
    def decide(self, turn: Turn) -> Decision: ...
