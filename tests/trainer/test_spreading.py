"""Environments that move to helper processes. The tests decide that it pays, so none depends on a clock."""

import contextlib
import math
import multiprocessing
import os
import signal
import threading
import time

import gymnasium
import pytest

from rlsweep_core import local
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.store import open_store
from rlsweep_core.training import Lane
from rlsweep_core.worker.lending import Lending
from rlsweep_trainer.envs import spreading
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.helpers import Helper
from rlsweep_trainer.settings import checker, resolve
from tests.support.legs import Leg, train
from tests.trainer.contract import cases
from tests.trainer.toy_envs import ECHO, TOY

PPO = {"algorithm": "ppo", "num_envs": 4, "rollout_steps": 64, "minibatch_size": 64, "epochs": 1}
TOYS = PPO | {"env": TOY}


class Picky(Exception):
    def __init__(self, motor, *, state):
        super().__init__(f"motor {motor} is {state}")


class Abroad(gymnasium.Wrapper):
    """Reports whether it has left the process that made it, and there may come to grief."""

    def __init__(self, env, fate=None, work=0.0):
        super().__init__(env)
        self.home, self.fate, self.work = os.getpid(), fate, work
        if work:  # in a real worker, which other tests may be crowding
            spreading.CROWDED = math.inf

    def step(self, action):
        done = time.thread_time() + self.work
        while time.thread_time() < done:
            pass
        if abroad := os.getpid() != self.home:
            if self.fate == "raise":
                raise Picky(3, state="on fire")
            if self.fate == "kill the lane":
                self.fate = os.kill(self.home, signal.SIGKILL)
            elif self.fate:
                os.kill(os.getpid(), signal.Signals[self.fate])
        *transition, _ = super().step(action)
        return *transition, {"episode_metrics": {"abroad": abroad}}


class Holding(gymnasium.Wrapper):
    def __init__(self, env, what):
        super().__init__(env)
        self.held, done = contextlib.ExitStack(), threading.Event()
        if what == "thread":
            self.held.callback((thread := threading.Thread(target=done.wait)).join)
            self.held.callback(done.set)
            thread.start()
        else:
            self.held.enter_context(open(what, "a"))  # noqa: PTH123, SIM115

    def close(self):
        self.held.close()


def wrapped(wrapper="Abroad", **arguments):
    return {"wrappers": [{f"{__name__}:{wrapper}": arguments}]}


@pytest.fixture
def helpers(monkeypatch):
    """Makes any batch spread after its first step. Lists the helpers."""
    made = []
    monkeypatch.setattr(spreading, "TIMING_SECONDS", 0)
    monkeypatch.setattr(spreading, "CROWDED", math.inf)
    monkeypatch.setattr("rlsweep_trainer.envs.helpers.AWAKE_SECONDS", 0)
    monkeypatch.setattr(spreading, "processes", lambda envs, _, cpus: min(envs, cpus))
    monkeypatch.setattr(spreading, "Helper", lambda *arguments: made.append(Helper(*arguments)) or made[-1])
    yield made
    assert not multiprocessing.active_children()


@pytest.mark.parametrize(
    "parameters",
    [
        {"env": "Hopper-v5", "max_episode_steps": 20, "eval_episodes": 3, "eval_every": 128},
        {"env": "CartPole-v1", "rollout_episodes": 8},
        {"env": "BipedalWalker-v3", "max_episode_steps": 25},
        {"env": ECHO, "env_kwargs.actions": "scalar"},
        {"env": TOY, "env_kwargs.scribbles": True},
    ],
    ids=lambda parameters: parameters["env"],
)
def test_results_and_snapshots_are_the_same_to_the_bit(parameters, helpers, tmp_path):
    def legs():
        return Leg(PPO | parameters, 192, save_every=1), Leg(PPO | parameters, 64, seed=2)

    alone, spread = legs(), legs()
    train(*alone)
    assert not helpers
    train(*spread, cpus=3)
    assert len(helpers) >= 2
    for ours, theirs in zip(alone, spread, strict=True):
        assert (theirs.outcome, theirs.rows, theirs.saves) == ("finished", ours.rows, ours.saves)
    step = min(spread[0].saves)
    resumed = Leg(PPO | parameters, 192, start=step, snapshot=spread[0].write(tmp_path, step))
    assert train(resumed, cpus=2).files == alone[0].files


# One case of each algorithm that has an environment.
@pytest.mark.parametrize(
    "case",
    {case.parameters["algorithm"]: case for case in cases() if "env" in case.parameters}.values(),
    ids=lambda case: case.name,
)
def test_every_algorithm_spreads_and_learns_the_same(case, helpers):
    parameters = case.parameters | {"num_envs": max(2, case.parameters.get("num_envs", 2))}
    alone, spread = (train(Leg(parameters, case.iterations, unit="iterations"), cpus=cpus) for cpus in (1, 2))
    assert helpers
    assert (spread.outcome, spread.rows, spread.files) == ("finished", alone.rows, alone.files)


def test_an_error_in_a_helper_fails_only_its_own_trial(helpers):
    legs = [Leg(TOYS | wrapped(fate=fate), 128) for fate in (None, "raise", None)]
    train(*legs, cpus=2)
    assert [leg.outcome for leg in legs] == ["finished", "failed", "finished"]
    assert legs[1].reason == f"{TOY} raised Picky: motor 3 is on fire"
    assert b'raise Picky(3, state="on fire")' in legs[1].output
    assert legs[0].rows[-1]["abroad"] == 0.5
    assert legs[2].files["state.safetensors"] == train(Leg(TOYS, 128)).files["state.safetensors"]


@pytest.mark.parametrize(("fate", "error"), [("SIGKILL", MemoryError), ("SIGUSR1", RuntimeError)])
def test_a_helpers_death_is_the_lanes(fate, error, helpers):
    legs = [Leg(TOYS, 128), Leg(TOYS | wrapped(fate=fate), 128)]
    with pytest.raises(error, match=f"stepped environments was killed by {fate}"):
        train(*legs, cpus=3)
    assert [leg.outcome for leg in legs] == [None, None]


def test_helpers_end_with_a_killed_lane(helpers):
    watched, held = multiprocessing.Pipe(duplex=False)
    leg = Leg(TOYS | wrapped(fate="kill the lane"), 10**9)
    lane = multiprocessing.get_context("fork").Process(target=train, args=[leg], kwargs={"cpus": 4})
    lane.start()
    held.close()
    lane.join()
    assert lane.exitcode == -signal.SIGKILL
    # The pipe closes once every process that inherited it has ended.
    assert watched.poll(30)


@pytest.mark.parametrize("what", ["thread", "file"])
def test_an_environment_that_a_fork_would_break_stays(what, helpers, tmp_path):
    held = wrapped("Holding", what=what if what == "thread" else str(tmp_path / "log"))
    assert train(Leg(TOYS | held, 128), cpus=2).outcome == "finished"
    assert not helpers


def test_cpus_that_come_free_are_used_once_they_stay_free(monkeypatch, tmp_path):
    monkeypatch.setattr(spreading, "LOOK_SECONDS", -1)
    shares = [1, 2, 1, 2, 2]
    spreader = spreading.Spreader(Lane(0, 1, None, tmp_path, iter(shares).__next__))
    assert [spreader.watches(["one", "two"]) for _ in shares[1:]] == [False, False, False, True]


def test_a_crowded_machine_gets_no_helpers_until_it_clears(helpers, monkeypatch, tmp_path):
    monkeypatch.setattr(spreading, "CROWDED", 1.5)
    envs = [Episodes(resolve(TOYS), seed) for seed in (1, 2)]
    with spreading.spreading(Lane(0, 2, None, tmp_path)):
        for wall, expected in (2, 0), (1, 1):
            assert spreading.current.get().watches(envs)
            spreading.current.get().record(envs, spreading.Timing(cpu=1, wall=wall, steps=100))
            assert len(helpers) == expected


@pytest.mark.parametrize(
    ("envs", "microseconds", "cpus", "expected"),
    [(16, 2, 8, 1), (2, 30, 2, 1), (16, 30, 2, 2), (16, 30, 64, 4), (16, 500, 8, 8), (3, 500, 8, 3), (64, 500, 1, 1)],
)
def test_only_helpers_that_pay_are_started(envs, microseconds, cpus, expected):
    assert spreading.processes(envs, microseconds / 1e6, cpus) == expected


def test_busy_lanes_share_what_the_worker_may_use(tmp_path):
    lending = Lending(4, 4, tmp_path / "allowance")
    assert lending.share() == 1
    lending.set_busy(2)
    assert lending.share() == 2
    (tmp_path / "allowance").write_text("16")
    assert lending.share() == 8


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
@pytest.mark.parametrize(
    ("placement", "abroad"),
    [
        ({"parallelism": 2}, 0.5),
        ({"parallelism": 1, "resources": {"limits": {"cpu": 2}}}, 0.5),
        ({"parallelism": 1}, 0),
    ],
    ids=["laptop", "pod", "one core"],
)
def test_a_real_run_uses_the_cores_that_it_may(placement, abroad, tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    spec = {"parameters": TOYS | wrapped(work=0.002), "seeds": [1], "steps": 192} | placement
    local.run(parse_spec(spec), tmp_path, checker)
    sweep = StoredSweep(open_store(tmp_path))
    [trial] = sweep.state.trials.values()
    assert sweep.history(trial)[-1]["abroad"] == abroad
