import os
from collections import defaultdict
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest

from rlsweep_core.errors import SweepError
from rlsweep_core.spec import markup
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.spec.space import expand
from rlsweep_trainer.envs.cassie import TERMS, scene
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.settings import checker, resolve
from tests.support.legs import Leg, train

CASSIE = "rlsweep/Cassie-v0"
needs_model = pytest.mark.skipif(
    not Path(os.environ["MENAGERIE_ROOT"], "agility_cassie").is_dir(), reason="MENAGERIE_ROOT has no agility_cassie"
)


def episodes(**arguments):
    return Episodes(resolve({"algorithm": "ppo", "env": CASSIE, "env_kwargs": arguments}), 0)


@pytest.fixture(scope="module")
def original():
    return mujoco.MjModel.from_xml_path(scene())


def follow_the_law(model, data, action):
    """One action on Menagerie's untouched model, whose motors take only torques. Returns them."""
    joints, gears = model.actuator_trnid[:, 0], np.tile([25, 25, 16, 16, 50], 2)
    angles, speeds = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    limits, fastest = np.tile([112.5, 112.5, 195.2, 195.2, 45], 2), np.tile([7.7, 7.7, 3.4, 3.4, 14.6], 2)
    feed, angle, speed, *gains = action.astype(float).reshape(-1, 10)
    kp, kd = (10 ** (2.5 + 1.5 * gains[0]), 10 ** (1 + gains[1])) if gains else (200, 20)
    ranges = zip(angle, model.jnt_range[joints], model.key("home").qpos[angles], strict=True)
    target = [np.interp(share, [-1, 0, 1], [low, home, high]) for share, (low, high), home in ranges]
    torques = []
    for _ in range(20):
        wanted = feed * limits + kp * (target - data.qpos[angles]) + kd * (speed * fastest - data.qvel[speeds])
        torques.append(np.clip(wanted, -limits, limits))
        data.ctrl = torques[-1] / gears
        mujoco.mj_step(model, data)
    assert 0 < (np.abs(torques) == limits).mean() < 1
    return torques


@needs_model
@pytest.mark.parametrize(("fixed_gains", "size"), [(True, 30), (False, 50)])
def test_the_servos_apply_the_pd_law_at_every_physics_step(original, fixed_gains, size):
    env = gymnasium.make(CASSIE, fixed_gains=fixed_gains, ctrl_cost_coef=0.005, stability_cost_coef=2, alive_bonus=3)
    data = mujoco.MjData(original)
    mujoco.mj_resetDataKeyframe(original, data, original.key("home").id)
    assert env.reset(seed=0)[0][1] == pytest.approx(1.006, abs=1e-3)
    for action in np.random.default_rng(0).uniform(-1, 1, (5, size)).astype(np.float32):
        observation, reward, *_ = env.step(action)
        effort = np.abs(follow_the_law(original, data, action)).mean()
        assert np.allclose(observation, [*data.qpos[1:], *data.qvel], rtol=0, atol=1e-6)
        assert reward == pytest.approx(data.qvel[0] - 0.005 * effort - 2 * np.mean(data.qvel[1:3] ** 2) + 3)


@needs_model
def test_a_fall_ends_the_episode_and_its_terms_add_up():
    env, heights, ending = episodes(), [], None
    env.begin(0)
    while not ending:
        heights.append(env.observation[1])
        _, ending = env.step(np.full(30, -0.5, np.float32))
    assert ending.terminated
    assert ending.observation[1] < 0.65 <= min(heights)
    [summary] = env.take_ended()
    assert summary["return"] == pytest.approx(sum(summary[term] for term in TERMS))
    assert summary["reward_alive"] == summary["episode_length"] == len(heights)


@needs_model
def test_training_reports_the_terms_and_resumes_exactly(tmp_path):
    parameters = {"algorithm": "ppo", "env": CASSIE, "env_kwargs.fixed_gains": False, "max_episode_steps": 25}
    parameters |= {"rollout_steps": 32, "minibatch_size": 32, "epochs": 1}
    whole = train(Leg(parameters, 64, save_every=32))
    assert set(TERMS) < set(whole.rows[0])
    assert train(Leg(parameters, 64, start=32, snapshot=whole.write(tmp_path, 32))).files == whole.files


@pytest.mark.parametrize("algorithm", ["trpo", "sac", "es"])
@pytest.mark.parametrize("coefficient", ["ctrl_cost_coef", "stability_cost_coef", "alive_bonus"])
def test_different_rewards_are_different_tasks(algorithm, coefficient):
    parameters = {"algorithm": algorithm, "env": CASSIE, "num_envs": {"grid": [1, 2]}}
    parameters[f"env_kwargs.{coefficient}"] = {"grid": [0, 0.5, 1]}
    assert rewards_by_task(parse_spec({"parameters": parameters, "steps": 1e5})) == [1, 1, 1]


def test_the_full_experiment_ranks_only_the_gains_against_each_other(pytestconfig):
    path = pytestconfig.rootpath / "examples/robots/cassie.yaml"
    spec = parse_spec(markup.read(path.read_bytes())[0][0].value["spec"])
    assert (len(expand(spec, checker).trials), spec.gpus) == (32 * 3, 1)
    assert rewards_by_task(spec) == [1] * 16


def rewards_by_task(spec):
    """How many different rewards the variants of each task have."""
    tasks = defaultdict(set)
    for trial in expand(spec, checker).trials:
        arguments = resolve(trial.variant.parameters).env_kwargs
        tasks[trial.variant.task].add(frozenset((arguments | {"fixed_gains": None}).items()))
    return [len(rewards) for rewards in tasks.values()]


def test_a_missing_model_is_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("MENAGERIE_ROOT", str(tmp_path))
    with pytest.raises(SweepError, match=r"no model of Cassie .* set MENAGERIE_ROOT"):
        episodes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"fixed_gains": "no"}, "must be true or false"), ({"ctrl_cost_coef": -1}, "ctrl_cost_coef must be at least 0")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(SweepError, match=message):
        episodes(**arguments)
