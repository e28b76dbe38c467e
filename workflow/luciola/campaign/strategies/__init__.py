"""Strategies: from a ledger to the next requests, or to a stop with its reason."""

from functools import cache

from luciola.campaign.givens import Givens
from luciola.campaign.problem import Problem
from luciola.campaign.strategies.base import Strategy
from luciola.campaign.strategies.default import Default
from luciola.campaign.strategies.fixed import FixedModel
from luciola.campaign.strategies.lithium import BindingEnergies, SwarmStart
from luciola.campaign.strategies.nara import Freezing, KMeansStart

# Settings may ask for several at once. The earlier ones then come first, and defer with `super()`.
KINDS: list[type[Strategy]] = [
    FixedModel,
    BindingEnergies,
    SwarmStart,
    KMeansStart,
    Freezing,
    Default,
]


def strategy_for(problem: Problem, givens: Givens) -> Strategy:
    return _combined(*(kind for kind in KINDS if kind.applies(problem.settings)))(problem, givens)


@cache
def _combined(*kinds: type[Strategy]) -> type[Strategy]:
    return type("And".join(kind.__name__ for kind in kinds), kinds, {})
