"""Spreads work over MPI ranks. One process needs no MPI at all.

Every rank runs the same program on the same data, and computes its share inside `spread`.
"""

import atexit
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from luciola.errors import LuciolaError

RANKS = "LUCIOLA_RANKS"  # environment: how many ranks the job was given
LAUNCHER = "LUCIOLA_LAUNCHER"  # environment: the words that start a program on them


def threads_that_sleep() -> dict[str, str]:
    """The environment, unless the user has set it, in which waiting threads do not spin.

    On busy cores they would spin for as long as the thread they wait for is kept off its core.
    The libraries read it as they load.
    """
    asleep = {"OMP_WAIT_POLICY": "PASSIVE", "KMP_BLOCKTIME": "0", "OPENBLAS_THREAD_TIMEOUT": "4"}
    return {name: os.environ.get(name, value) for name, value in asleep.items()}


def spare_the_collector() -> None:
    """For a process of our own. Its imports make many objects and no garbage, and sweeping them
    up at the end takes longer than a small step's work."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


@contextmanager
def with_threads(count: int) -> Iterator[None]:
    """For libraries that are loaded already, and so no longer read the environment."""
    from threadpoolctl import threadpool_limits

    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(count)
        stack.enter_context(threadpool_limits(count))
        yield


@cache
def _world() -> Any:
    expected = int(os.environ.get(RANKS, 1))
    if expected == 1:
        return None
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise LuciolaError(f"{expected} ranks need mpi4py and an MPI library: {error}") from None
    if MPI.COMM_WORLD.size != expected:
        raise LuciolaError(
            f"{expected} ranks were started, but MPI joined {MPI.COMM_WORLD.size}: mpi4py and the "
            "launcher belong to different MPI libraries"
        )
    return MPI.COMM_WORLD


def is_root() -> bool:
    """Whether this is the one rank that writes files."""
    return _world() is None or _world().rank == 0


def spread[Item, Result](
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    """`work(items)`, with one result for each item, on every rank.

    The outcome is the same on any number of ranks if no item's result depends on the others.
    """
    if (world := _world()) is None:
        return work(items)
    share: list[Result] | Exception
    try:
        share = work(items[world.rank :: world.size])
    except Exception as error:  # raised on all ranks, or the others would wait for ever
        share = error
    results: list[Any] = [None] * len(items)
    for rank, part in enumerate(world.allgather(share)):
        if isinstance(part, Exception):
            raise part
        results[rank :: world.size] = part
    return results
