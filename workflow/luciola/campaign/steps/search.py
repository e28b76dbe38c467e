"""The step `search`, in which each problem's strategy decides with the round's model."""

from functools import cache

from luciola.campaign.folder import CANDIDATES, MODEL, TRAIL
from luciola.campaign.plan import Plan
from luciola.campaign.problem import Problem
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import rests
from luciola.campaign.strategies import strategy_for
from luciola.campaign.strategies.base import Turn
from luciola.parallel import is_root
from luciola.store.frames import to_tables
from luciola.store.hdf5 import kind_of, read_arrays, write_arrays
from luciola.surrogates.models import KINDS, Model, load_model


def search(campaign: Campaign, index: int) -> None:
    folder, plan, ledger = campaign.folder, campaign.plan(index), campaign.ledger(index)

    @cache
    def model() -> Model | None:
        path, device = folder.path(MODEL, index), campaign.settings.surrogate.device
        return load_model(path, device) if kind_of(path) in KINDS else None

    def is_waiting(problem: Problem) -> bool:
        """A job that runs again skips the problems that are done."""
        done = folder.path(CANDIDATES, index, problem=problem.name).exists()
        return not (done or rests(problem, plan.decision(problem.name), bool(plan.reason)))

    def store(name: str, decided: Plan, turn: Turn | None = None) -> None:
        if is_root():
            if turn and turn.trail.keys:
                write_arrays(folder.path(TRAIL, index, problem=name), "trail", turn.trail.arrays())
            arrays, meta = decided.flat()
            arrays |= to_tables([each.frame for each in decided.requests]) | (
                turn.kept if turn else {}
            )
            write_arrays(folder.path(CANDIDATES, index, problem=name), "candidates", arrays, meta)

    for problem in [*filter(is_waiting, campaign.problems())]:  # listed before any rank begins
        before = folder.path(CANDIDATES, index - 1, problem=problem.name)
        memory = read_arrays(before, "candidates")[0] if before.exists() else to_tables([])
        others = [label for label in ledger.candidates if not problem.owns(label)]
        last, own = plan.decision(problem.name), ledger.only(problem.owns)
        turn = Turn(index, last, own, others, model(), memory)
        decision = strategy_for(problem, campaign.givens).decide(turn)
        store(problem.name, Plan({problem.name: decision}), turn)
    if not folder.path(CANDIDATES, index).exists():  # the rule's output says that all are done
        store("", Plan({}))
