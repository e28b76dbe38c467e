"""A round's plan: what is decided for each problem, and the jobs that follow from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from itertools import batched, islice
from pathlib import Path
from typing import Any, Literal, Self

from luciola.campaign.requests import Request, kind_of_request
from luciola.store.frames import from_tables, to_tables
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array

Action = Literal["search", "verify", "stop"]
_TABLES = ("frames", "atoms")


@dataclass(frozen=True)
class Decision:
    """A strategy's answer for one problem: the next requests, or a stop with its reason."""

    action: Action = "search"
    reason: str = ""  # why the search ended
    since: int = 0  # calls made when the search last began or was reopened
    ended: str = ""  # why the search had ended, before the target began to fail
    interlude: bool = False  # a verification after which the search goes on
    limits: dict[str, Any] = field(default_factory=dict)  # the settings behind it
    others: list[str] | None = None  # names of the labels that are listed beside the minima
    requests: Sequence[Request] = ()


@dataclass(frozen=True)
class Plan:
    decisions: dict[str, Decision]  # by the problem's name
    side: Sequence[Request] = ()  # references and re-rankings
    job_sizes: Sequence[int] = ()  # how many of the requests each label job takes
    reason: str = ""  # why the campaign stops here; empty while it goes on
    unfinished: bool = False  # a stop that leaves failed references or re-rankings to the next run
    since: int = 0  # calls made when it was last resumed from a stop
    calls_before: int = 0
    limits: dict[str, Any] = field(default_factory=dict)

    def decision(self, name: str) -> Decision:
        """A problem that has only just been added has yet to search."""
        return self.decisions.get(name, Decision())

    @property
    def requests(self) -> list[Request]:
        return [*(each for d in self.decisions.values() for each in d.requests), *self.side]

    @property
    def jobs(self) -> list[list[Request]]:
        requests = iter(self.requests)
        return [[*islice(requests, size)] for size in self.job_sizes]

    def flat(self) -> tuple[dict[str, Array], dict[str, Any]]:
        def terms(requests: Sequence[Request]) -> list[dict[str, Any]]:
            return [{"calls": r.calls, "steps": r.steps, "spin": r.spin} for r in requests]

        requests = self.requests
        tables = to_tables([request.frame for request in requests])
        arrays = {f"request {name}": table for name, table in tables.items()}
        arrays |= {
            f"hessian {i}": r.hessian for i, r in enumerate(requests) if r.hessian is not None
        }
        decisions = {
            n: vars(d) | {"requests": terms(d.requests)} for n, d in self.decisions.items()
        }
        return arrays, vars(self) | {"decisions": decisions, "side": terms(self.side)}

    @classmethod
    def from_flat(cls, arrays: dict[str, Array], meta: dict[str, Any]) -> Self:
        frames = enumerate(from_tables({name: arrays[f"request {name}"] for name in _TABLES}))

        def requests(terms: list[dict[str, Any]]) -> list[Request]:
            return [
                kind_of_request(frame)(frame, **own, hessian=arrays.get(f"hessian {index}"))
                for own, (index, frame) in zip(terms, frames, strict=False)
            ]

        decisions = {
            name: Decision(**own | {"requests": requests(own["requests"])})
            for name, own in meta["decisions"].items()
        }
        return replace(cls(**meta), decisions=decisions, side=requests(meta["side"]))

    def save(self, path: Path) -> None:
        write_arrays(path, "plan", *self.flat())

    @classmethod
    def load(cls, path: Path, spin: int | None = None) -> Plan:
        """`spin` is the campaign's, which a plan of format 1 does not record."""
        arrays, meta = read_arrays(path, "plan")
        return cls.from_flat(arrays, meta) if "decisions" in meta else _migrated(arrays, meta, spin)


def _migrated(arrays: dict[str, Array], meta: dict[str, Any], spin: int | None) -> Plan:
    """Format 1 nests its parts, and keeps a lone formula's decision at the top."""

    def parts() -> Iterator[tuple[str, str, dict[str, Any]]]:
        if "formulas" not in meta["limits"]:
            yield "", "", meta
        yield from ((f"{i} ", name, part) for i, (name, part) in enumerate(meta["parts"].items()))

    decisions, side, sizes = {}, list[Request](), list[int]()
    for prefix, name, part in parts():
        frames = from_tables({table: arrays[prefix + table] for table in _TABLES})
        hessians = dict(enumerate(arrays[prefix + "hessians"]))
        requests = [
            kind_of_request(frame)(
                frame, part["allotment"], part["steps"], spin, hessians.get(index)
            )
            for index, frame in enumerate(frames)
        ]
        sizes += map(len, batched(requests, part["per_job"], strict=False))
        if name.startswith(("reference ", "rerank ")):
            side += requests
        else:
            kept = {item.name: part[item.name] for item in fields(Decision) if item.name in part}
            decisions[name] = Decision(**kept, requests=requests)
    reason = meta["reason"] if meta["action"] == "stop" else ""
    kept = {key: meta[key] for key in ("unfinished", "since", "calls_before", "limits")}
    return Plan(decisions, side, sizes, reason, **kept)
