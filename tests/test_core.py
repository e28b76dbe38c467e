"""The types at the core of a campaign: plans of requests, the ledger, and strategies."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pinned
from helpers import campaign_in, released, small_config
from luciola.campaign import strategies
from luciola.campaign.folder import JOB, Folder
from luciola.campaign.plan import Decision, Plan
from luciola.campaign.requests import Check, Reference, Request, Reranking, Verification
from luciola.campaign.state import Campaign
from luciola.campaign.strategies.default import Default
from luciola.settings import load_settings
from luciola.store.frames import read_frames
from luciola.structures.frame import Frame
from luciola.targets.base import Run
from running import finished, rounds

KINDS = {
    "search": Request,
    "verify": Verification,
    "check": Check,
    "atom": Reference,
    "rerank": Reranking,
}


@pytest.mark.parametrize("name", pinned.CONFIGS)
def test_the_first_round_of_a_pinned_campaign_is_as_recorded(tmp_path, name):
    """Later ones depend on the CPU's round-off; benchmarks/pinned.py compares them all."""
    campaign = Campaign(Folder(tmp_path), load_settings(pinned.CONFIGS[name]))
    labels = campaign.ledger(next(rounds(campaign))).labels
    rows = [
        line.split(",") for line in pinned.CONFIGS[name].with_suffix(".csv").read_text().split()
    ]
    recorded = [(purpose, float(energy)) for index, purpose, _, energy in rows if index == "0"]
    assert [label.purpose for label in labels] == [purpose for purpose, _ in recorded]
    assert [label.energy for label in labels] == pytest.approx([e for _, e in recorded], abs=1e-3)


def request_of(purpose, calls):
    frame = Frame(np.full(calls, 29), np.full((calls, 3), calls / 7), purpose=purpose)
    hessian = np.eye(3 * calls) if purpose == "verify" else None
    return KINDS[purpose](frame, calls, calls + 1, calls % 3 or None, hessian)


requests = st.lists(st.builds(request_of, st.sampled_from([*KINDS]), st.integers(1, 5)), max_size=4)


@given(st.dictionaries(st.sampled_from(["", "Cu5", "Ag2Cu"]), requests), requests)
def test_a_plan_reads_back_as_it_was_written(tmp_path_factory, own, side):
    def described(plan):
        groups = {name: each.requests for name, each in plan.decisions.items()} | {0: plan.side}
        return {
            name: [
                (type(r), r.calls, r.steps, r.spin, np.shape(r.hessian), r.frame.positions.tolist())
                for r in group
            ]
            for name, group in groups.items()
        }

    plan = Plan({name: Decision(requests=each) for name, each in own.items()}, side)
    plan.save(path := tmp_path_factory.mktemp("plan") / "plan.h5")
    assert described(Plan.load(path)) == described(plan)


@pytest.mark.parametrize("name", ["finished", "sweep", "surface"])
def test_a_released_plan_names_the_jobs_that_were_run(tmp_path, name):
    campaign = Campaign.load(released(tmp_path, name) / "campaign")
    last = campaign.folder.latest_round()
    for index in range(last):
        plan = campaign.plan(index)
        assert {*plan.decisions} == {problem.name for problem in campaign.problems()}
        for job, (request,) in enumerate(plan.jobs):
            calls = read_frames(campaign.folder.path(JOB, index, job))
            assert {call.relaxation for call in calls} == {request.frame.relaxation}
            assert len(calls) <= request.calls
            assert (request.hessian is not None) == isinstance(request, Verification)
    summary = json.loads((campaign.folder.root / "results/summary.json").read_text())
    assert campaign.plan(last).reason == summary["stop_reason"]


def test_a_request_is_computed_in_its_own_spin(tmp_path):
    campaign = campaign_in(tmp_path, {"system": {"formula": "O2"}, "target": {"calculator": "xtb"}})
    frame = campaign.problems()[0].frame(np.array([[0, 0, 0], [0, 0, 1.21]]), "search")
    singlet, triplet = (
        Request(frame, spin=spin).assignment(campaign).target.label(Run(frame, tmp_path))[0].energy
        for spin in (0, 2)
    )
    assert triplet < singlet - 0.1


class RandomSearch(Default):
    """The example of docs/architecture.md."""

    @classmethod
    def applies(cls, settings):
        return settings.name == "random"

    def explore(self, walk):
        return self.unjudged(walk.rng)


def test_a_new_strategy_is_one_class_and_one_line(tmp_path, monkeypatch):
    monkeypatch.setattr(strategies, "KINDS", [RandomSearch, *strategies.KINDS])
    campaign, summary = finished(tmp_path, small_config(tmp_path, "Cu3", 36, name="random"))
    purposes = {call.purpose for call in campaign.ledger().calls}
    assert summary["best_converged"] and "search" not in purposes and summary["rounds"] > 2


def test_each_call_of_a_sweep_belongs_to_one_problem_or_is_a_reference(tmp_path):
    campaign = Campaign.load(released(tmp_path, "sweep") / "campaign")
    ledger, problems = campaign.ledger(), campaign.problems()
    owners = [sum(problem.owns(call) for problem in problems) for call in ledger.calls]
    assert owners == [int(call.purpose != "atom") for call in ledger.calls]
    own = ledger.only(problems[0].owns)
    assert own.lowest == min(call.energy for call in ledger.calls if len(call.numbers) == 3)
    failed = replace(own, stored=[replace(call, error="no") for call in own.stored])
    assert len(failed) == len(own) and failed.keeps_failing(3, 0) and not own.keeps_failing(3, 0)
