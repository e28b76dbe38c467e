"""The settings of each of a campaign's problems."""

import math
from collections.abc import Callable

from luciola.settings.model import Settings

_TEACHERS = 4  # formulas beyond which more do not shorten the default patience


def by_problem(settings: Settings, share: Callable[[], int]) -> dict[str, Settings]:
    """By name. In a sweep each has its formula, part of every round, and a `share` of calls."""
    if not settings.system.is_sweep:
        return {"": settings}
    calls = share()
    return {formula: _of(settings, formula, calls) for formula in settings.system.formulas}


def _of(settings: Settings, formula: str, calls: int) -> Settings:
    count, selection = len(settings.system.formulas), settings.selection
    initial = selection.initial and math.ceil(selection.initial / count)
    own = settings.model_copy(
        update={
            "system": settings.system.model_copy(update={"formula": formula}),
            "selection": selection.model_copy(
                update={"batch": math.ceil(selection.batch / count), "initial": initial}
            ),
            "rerank": type(settings.rerank)(),
        }
    )
    patience = own.budget.patience
    if not patience and not selection.freeze:  # the others' labels teach its model too
        patience = max(math.ceil(own.patience / min(count, _TEACHERS)), 4 * own.selection.batch)
    budget = own.budget.model_copy(update={"target_calls": calls, "patience": patience})
    return own.model_copy(update={"budget": budget})
