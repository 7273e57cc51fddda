"""What every algorithm promises."""

import json
import math
from functools import cache

import numpy as np
import pytest
import torch

from rlsweep.play import play
from rlsweep_core.errors import InvalidInput
from rlsweep_trainer import runner
from rlsweep_trainer.nn.graphs import Graphed
from rlsweep_trainer.policy import load_policy
from rlsweep_trainer.settings import ALGORITHMS, checker
from rlsweep_trainer.snapshots import Snapshot
from tests.support.devices import pretend_gpu
from tests.support.legs import Leg, train
from tests.trainer.contract import cases

CASES = {case.name: case for case in cases()}
every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
every_agent = pytest.mark.parametrize(
    "case", [pytest.param(c, id=n) for n, c in CASES.items() if "env" in c.parameters]
)


def subject(case, change=None, **leg):
    defaults = {"until": case.iterations, "budget": case.iterations, "seed": 7, "unit": "iterations"}
    return Leg(case.parameters | (change or {}), **defaults | leg)


@cache
def alone(name):
    leg = train(subject(CASES[name], save_every=1))
    assert leg.outcome == "finished", leg.output.decode() + leg.reason
    return leg


def learned(leg, folder, step=None):
    return Snapshot.read(leg.write(folder, step)).parts["learned"]


def without_evaluation(rows):
    return [{name: value for name, value in row.items() if not name.startswith("eval_")} for row in rows]


def test_every_algorithm_has_a_case():
    assert {case.parameters["algorithm"] for case in CASES.values()} == set(ALGORITHMS)


@every_case
def test_it_learns_something_and_its_snapshot_names_every_setting(case, tmp_path):
    leg, profile = alone(case.name), checker.check(case.parameters)
    assert [row["step"] for row in leg.rows] == list(range(1, case.iterations + 1))
    assert all(type(value) in (int, float) for row in leg.rows for value in row.values())
    before, after = (learned(leg, tmp_path / str(step), step) for step in (case.iterations - 1, case.iterations))
    assert any(not np.array_equal(before[name], after[name]) for name in after)
    saved = checker.check(json.loads(leg.files["trial.json"])["settings"])
    assert (saved.task, saved.batch, saved.shape) == (profile.task, profile.batch, profile.shape)
    assert profile.memory > sum(map(len, leg.files.values()))


@every_case
def test_the_batch_changes_nothing_and_a_diverging_trial_harms_no_other(case):
    others = [subject(case, change, seed=index, until=1 + index) for index, change in enumerate(case.others)]
    poisoned, beside, twin = subject(case, case.poison), subject(case), subject(case, seed=8)
    legs = [poisoned, *others[:1], beside, twin, *others[1:]]
    assert len({runner.runner.batch(leg.parameters) for leg in legs}) == 1
    train(*legs)
    assert [leg.outcome for leg in legs] == ["diverged"] + ["finished"] * (len(legs) - 1)
    assert beside.rows == alone(case.name).rows != twin.rows
    assert beside.files == alone(case.name).files


@every_case
def test_resuming_changes_nothing(case, tmp_path):
    whole = alone(case.name)
    steps = sorted({1, case.iterations - 1})
    legs = [subject(case, start=step, snapshot=whole.write(tmp_path / str(step), step)) for step in steps]
    train(*legs)
    for leg in legs:
        assert (leg.output, leg.rows) == (b"", whole.rows[leg.start :])
        assert leg.files == whole.files


@every_case
def test_a_budget_in_steps_gives_the_objective_and_a_scheduler_may_copy(case, tmp_path):
    """A round of a population, then a start from another sweep's snapshot."""
    donor = alone(case.name).write(tmp_path / "donor")
    metric, _ = checker.check(case.parameters).objective
    own = train(subject(case, seed=2, until=1)).write(tmp_path / "own")
    start = Snapshot.read(own).steps
    common = {"seed": 2, "unit": "steps", "budget": 10 * start, "donor": donor, "metric": metric}
    copied = subject(case, start=start, until=start, snapshot=own, **common)
    mutated = subject(case, case.others[0], start=start, until=2 * start, snapshot=own, **common)
    restarted = subject(case, until=start, **common)
    train(copied, mutated, restarted)
    np.testing.assert_equal(learned(copied, tmp_path / "copied"), Snapshot.read(donor).parts["learned"])
    for leg in (mutated, restarted):
        assert (leg.outcome, leg.output) == ("finished", b"")
        assert leg.step >= leg.until
        assert any(metric in row for row in leg.rows)


@every_agent
def test_evaluation_leaves_training_alone(case, tmp_path):
    whole = alone(case.name)
    leg = train(subject(case, {"eval_every": 2, "eval_episodes": 2}))
    due = [step for step in range(1, case.iterations + 1) if step % 2 == 0 or step == case.iterations]
    assert [row["step"] for row in leg.rows if "eval_return" in row] == due
    assert without_evaluation(leg.rows) == without_evaluation(whole.rows)
    np.testing.assert_equal(learned(leg, tmp_path / "with"), learned(whole, tmp_path / "without"))


@every_case
def test_it_plays(case, tmp_path):
    folder = alone(case.name).write(tmp_path)
    if "env" not in case.parameters:
        with pytest.raises(InvalidInput, match="has no policy"):
            load_policy(folder)
        return
    policy = load_policy(folder)
    _, second = play(policy, 2, max_steps=4)
    [again], [explored] = play(policy, 1, seed=1, max_steps=4), play(policy, 1, seed=1, max_steps=4, explore=True)
    np.testing.assert_equal(second.actions, again.actions)
    space = policy.make_env().action_space
    assert all(space.contains(np.asarray(action)) for action in again.actions + explored.actions)
    assert all(map(math.isfinite, again.values))


@every_case
def test_it_computes_on_the_device_that_it_is_given_and_replaying_graphs_changes_nothing(case, monkeypatch):
    whole = alone(case.name)
    with pretend_gpu() as gpu:
        monkeypatch.setattr(runner, "_device", lambda lane: gpu.device)
        leg = train(subject(case))
        assert leg.outcome == "finished", leg.output.decode()
        if gpu.recordings:
            monkeypatch.setattr(Graphed, "__call__", lambda graphed, *arguments: graphed._update(*arguments))
            assert train(subject(case)).rows == leg.rows
    assert gpu.products > 0
    assert [row.keys() for row in leg.rows] == [row.keys() for row in whole.rows]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@every_case
def test_cuda_is_close_to_the_cpu(case):
    leg = train(subject(case), gpu=0)
    assert leg.outcome == "finished", leg.output.decode()
    assert leg.rows[0] == pytest.approx(alone(case.name).rows[0], rel=0.05, abs=0.05)
