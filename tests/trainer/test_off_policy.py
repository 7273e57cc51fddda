"""DDPG, TD3 and SAC: what they remember, how they explore, when they update, and that they learn."""

import numpy as np
import pytest

from rlsweep_core.errors import InvalidInput
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.spec.space import expand
from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.off_policy.acting import Noise
from rlsweep_trainer.off_policy.trial import parts
from rlsweep_trainer.policy import load_policy
from rlsweep_trainer.settings import checker, resolve
from tests.support.legs import Leg, train
from tests.trainer.toy_envs import ECHO, TOY

SMALL = {"algorithm": "td3", "env": TOY, "hidden_sizes": [16], "batch_size": 32, "rollout_steps": 20, "warmup_steps": 0}
DRIFT = {"noise": "ornstein-uhlenbeck"}


def iterated(times=1, **parameters):
    settings = resolve(SMALL | parameters)
    trial = trial_class(settings)(settings, 1)
    for env in trial.envs:
        env.begin(0)
    return again(trial, times)


def again(trial, times=1):
    for _ in range(times):
        trial.iterate([trial], CPU)
        trial.iterations += 1
    return trial


def remembered(trial):
    return parts(trial.replay.rows[: trial.replay.added], trial.design)


@pytest.mark.parametrize(
    ("parameters", "deviation", "correlation"),
    [
        ({"noise_std": 0.3}, 0.3, 0),
        # In the long run the variance is σ² dt / (1 − (1 − θ dt)²).
        (DRIFT | {"noise_std": 0.3, "noise_theta": 0.4, "noise_dt": 0.5}, (0.045 / 0.36) ** 0.5, 0.8),
        ({"algorithm": "sac"}, 1, 0),
    ],
)
def test_noise_has_its_deviation_and_its_memory(parameters, deviation, correlation):
    noise, rng = Noise([resolve(SMALL | parameters)], np.zeros((1, 10_000, 1))), np.random.default_rng(0)
    *_, before, after = (noise(rng.standard_normal((1, 10_000, 1))).flatten() for _ in range(30))
    assert after.std() == pytest.approx(deviation, rel=0.03)
    assert np.corrcoef(before, after)[0, 1] == pytest.approx(correlation, abs=0.03)


def test_drifting_noise_outlasts_an_iteration_but_not_an_episode():
    walk = DRIFT | {"noise_theta": 0, "noise_std": 1, "lr": 0, "num_envs": 200, "updates_per_step": 0.001}
    actions = remembered(iterated(5, **walk, rollout_steps=800))[1].reshape(20, 200)
    np.testing.assert_allclose(actions.std(1), 0.1 * np.sqrt(np.arange(20) % 10 + 1), rtol=0.2)


def test_the_clipped_action_is_remembered():
    actions = remembered(iterated(noise_std=5))[1]
    assert (actions.min(), actions.max()) == (-1, 1)


@pytest.mark.parametrize(("ending", "stops"), [({"max_episode_steps": 5}, 0), ({"env_kwargs.terminate_at": 5}, 1)])
def test_an_episode_ends_in_its_real_last_observation_and_only_termination_stops_the_value(ending, stops):
    trial = iterated(**ending, num_envs=2, wrappers=["TimeAwareObservation"], warmup_steps=6)
    observations, _, rewards, following, continues = remembered(trial)
    times = np.arange(10).repeat(2) % 5
    np.testing.assert_equal([observations[:, 1], following[:, 1]], [times, times + 1])
    np.testing.assert_equal([rewards, continues], [np.ones(20), 1 - stops * (times == 4)])


@pytest.mark.parametrize(("ending", "value"), [({"max_episode_steps": 1}, 2), ({"env_kwargs.terminate_at": 1}, 1)])
def test_the_value_goes_on_past_a_time_limit(ending, value):
    trial = iterated(**ending, rollout_steps=200, gamma=0.5, tau=0.5, lr=0.01)
    assert trial.frozen().value(np.ones(1, np.float32), None) == pytest.approx(value, abs=0.05)


@pytest.mark.parametrize(
    ("parameters", "steps", "critic", "actor"),
    [
        ({}, 60, 60, 30),
        ({"algorithm": "sac", "warmup_steps": 25}, 60, 35, 35),
        ({"actor_delay": 3, "rollout_steps": 4}, 12, 12, 4),
        ({"updates_per_step": 0.1}, 60, 6, 3),
        ({"updates_per_step": 2, "num_envs": 2, "train_every": 7, "warmup_steps": 9}, 72, 112, 56),
    ],
)
def test_updates_keep_their_ratios_across_iterations(parameters, steps, critic, actor):
    trial = iterated(3, **parameters)
    assert (trial.steps, trial.agent.updates, trial.agent.actor.clock[0]) == (steps, critic, actor)


def test_targets_move_only_with_the_actor():
    trial = iterated(0, actor_delay=3, rollout_steps=1, tau=0.25)
    agent = trial.agent
    actor, critics = agent.target_actor.copy(), agent.target_critics.copy()
    again(trial, 2)
    np.testing.assert_equal([agent.actor.weights, agent.target_actor, agent.target_critics], [actor, actor, critics])
    again(trial)
    np.testing.assert_allclose(agent.target_actor, 0.75 * actor + 0.25 * agent.actor.weights, atol=1e-6)
    np.testing.assert_allclose(agent.target_critics[1], 0.75 * critics[1] + 0.25 * agent.critics[1].weights, atol=1e-6)


def test_warming_up_is_uniform_unless_the_agent_was_taught():
    fresh, taught = (iterated(0, warmup_steps=500, rollout_steps=500, noise_std=0.05) for _ in range(2))
    taught.agent.critics[0].clock[:] = 7
    actions = [remembered(again(trial))[1] for trial in (fresh, taught)]
    assert [each.std() for each in actions] == pytest.approx([3**-0.5, 0.05], rel=0.1)
    assert (fresh.agent.updates, taught.agent.updates) == (0, 7)


@pytest.mark.parametrize(("target", "rate", "direction"), [(5, None, 1), (-5, None, -1), (5, 0, 0)])
def test_the_temperature_steers_towards_the_target_entropy(target, rate, direction):
    sac = {"algorithm": "sac", "initial_temperature": 0.5, "target_entropy": target, "temperature_lr": rate}
    assert np.sign(train(Leg(SMALL | sac, until=20)).rows[0]["temperature"] - 0.5) == direction


@pytest.mark.parametrize("after", [3, 25], ids=["warming up", "learning"])
def test_an_environment_that_raises_harms_no_other_trial(after):
    common = SMALL | {"num_envs": 2, "warmup_steps": 10}
    broken, beside = Leg(common | {"env_kwargs.raise_after": after}, until=80), Leg(common, until=80)
    train(broken, beside)
    assert (broken.outcome, broken.reason) == ("failed", f"{TOY} raised RuntimeError: the motor is on fire")
    assert beside.files == train(Leg(common, until=80)).files
    assert train(Leg(broken.parameters, until=80)).reason == broken.reason


@pytest.mark.parametrize(
    "parameters",
    [{"algorithm": "ddpg", "env_kwargs.actions": "matrix"}, {"precision": "bfloat16"}, {"algorithm": "sac"}],
    ids=["ddpg", "td3", "sac"],
)
def test_it_learns_to_answer_and_what_answers_are_worth(parameters, tmp_path):
    quick = {"env": ECHO, "hidden_sizes": [32, 32], "lr": 0.005, "gamma": 0, "warmup_steps": 200, "rollout_steps": 100}
    policy = load_policy(train(Leg(SMALL | quick | parameters, until=900)).write(tmp_path))
    for question in (-1, 1):
        answer = policy([question])
        np.testing.assert_allclose(answer, 12 + question, atol=0.3)
        assert policy.value([question], np.full_like(answer, 12)) == pytest.approx(-1, abs=0.3)


def test_actions_without_bounds_are_refused():
    leg = train(Leg(SMALL | {"wrappers": ["gymnasium.wrappers:ClipAction"]}, until=20))
    assert leg.outcome == "failed"
    assert "td3 squashes actions into their bounds" in leg.reason


@pytest.mark.parametrize(
    ("fields", "path", "idle"),
    [
        (lambda n: {"steps": n}, "spec.steps", 40),
        (lambda n: {"steps": n, "unit": "iterations"}, "spec.steps", 2),
        (lambda n: {"steps": 99, "cases": [{"name": "short", "steps": n}]}, "spec.cases[0].steps", 40),
        (lambda n: {"steps": 99, "scheduler": {"asha": {"minSteps": n}}}, "spec.scheduler.asha.minSteps", 40),
    ],
)
def test_no_trial_is_judged_before_it_has_learned(fields, path, idle):
    parameters = SMALL | {"warmup_steps": 59}
    assert [iterated(times, **parameters).agent.updates for times in (2, 3)] == [0, 1]
    assert expand(parse_spec({"parameters": parameters} | fields(idle + 1)), checker).trials
    with pytest.raises(InvalidInput) as raised:
        expand(parse_spec({"parameters": parameters} | fields(idle)), checker)
    assert f"{path}: must be above the warm-up's {idle} " in str(raised.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"env": "CartPole-v1"}, "td3 needs continuous actions"),
        ({"polyak": 0.995}, "set tau, which is 1 − polyak"),
        ({"learning_starts": 100}, "did you mean warmup_steps?"),
        ({"precision": "float16"}, "must be 'float32' or 'bfloat16'"),
        ({"noise_theta": 0.3}, "needs noise: ornstein-uhlenbeck"),
        ({"wrappers": ["ClipAction"]}, "ClipAction hides the bounds"),
        (DRIFT | {"noise_theta": 3, "noise_dt": 0.5}, "must be at most 1 / noise_dt (2)"),
    ],
)
def test_refused(change, message):
    with pytest.raises(InvalidInput) as raised:
        checker.check(SMALL | change)
    assert message in str(raised.value)
