"""Families of tasks, and the rewards of imagined transitions."""

import copy

import gymnasium
import numpy as np
import pytest
import torch

from rlsweep_core.errors import SweepError
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.randomized import BASES
from rlsweep_trainer.envs.rewards import batched_reward
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.catalogue import BATCHED_REWARDS

HOPPER, POINT = "rlsweep/RandomHopper-v0", "rlsweep/HiddenGoal-v0"
ROBOTS = ["HalfCheetah", "Hopper", "Walker2d"]


def settings_of(env, **arguments):
    return resolve({"algorithm": "ppo", "env": env, "env_kwargs": arguments})


def episodes(env, **arguments):
    return Episodes(settings_of(env, **arguments), 0)


def rewards(env, steps=8):
    action = np.full(env.env.action_space.shape, 0.3, np.float32)
    return [env.step(action)[0] for _ in range(steps)]


def episode(env, number, task=None):
    env.begin(number, task)
    return rewards(env)


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_limit_of_zero_is_the_ordinary_robot(robot):
    assert episode(episodes(f"rlsweep/Random{robot}-v0", log_scale_limit=0), 3, 7) == episode(
        episodes(f"{robot}-v5"), 3
    )


def test_each_element_is_scaled_by_its_own_power():
    env, nominal = episodes(HOPPER, log_scale_limit=0.5), gymnasium.make("Hopper-v5").unwrapped.model
    model, powers = env.env.unwrapped.model, {name: [] for name in BASES}
    for task in range(40):
        env.begin(0, task)
        assert model.body_subtreemass[0] == pytest.approx(model.body_mass.sum())
        for name, base in BASES.items():
            used = getattr(nominal, name) > 0
            powers[name] += list(np.log(getattr(model, name)[used] / getattr(nominal, name)[used]) / np.log(base))
    for drawn in powers.values():
        assert -0.5 <= min(drawn) < -0.45 < 0.45 < max(drawn) <= 0.5
        assert len(set(drawn)) == len(drawn)


@pytest.mark.parametrize("name", [HOPPER, POINT])
def test_a_task_depends_on_its_seed_alone_and_survives_resets(name):
    env = episodes(name)
    first = episode(env, 0, 1)
    assert episode(env, 0, 2) != first
    assert episode(env, 0, 1) == episode(env, 0) == first
    fixed = episodes(name, task_seed=1)
    assert episode(fixed, 0) == episode(fixed, 0, 2) == first


def test_without_a_task_each_episode_has_its_own():
    env = episodes(POINT)
    assert episode(env, 0) != episode(env, 1) != episode(env, 0) == episode(episodes(POINT), 0)
    assert env.has_tasks
    assert not episodes("Pendulum-v1").has_tasks


@pytest.mark.parametrize("name", [HOPPER, POINT])
def test_an_episode_is_restored_with_its_task(name):
    env, other = episodes(name), episodes(name)
    episode(env, 4, 9)
    assert other.restore(env.save())
    assert rewards(other, 40) == rewards(env, 40)


def test_a_copy_keeps_its_arguments():
    assert copy.deepcopy(gymnasium.make(HOPPER, target_velocity=2).unwrapped).target_velocity == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_scale_limit": -1}, "log_scale_limit must be at least 0"),
        ({"target_velocity": "fast"}, "target_velocity must be a number"),
        ({"task_seed": 0.5}, "task_seed must be a whole number"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(SweepError, match=message):
        episodes(HOPPER, **arguments)


UNUSUAL = {"ctrl_cost_weight": 0.3, "forward_reward_weight": 2, "exclude_current_positions_from_observation": False}


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {}) for name in BATCHED_REWARDS),
        ("rlsweep/RandomHalfCheetah-v0", UNUSUAL | {"target_velocity": 0.5}),
        (HOPPER, UNUSUAL | {"healthy_state_range": [-3, 3], "healthy_reward": 0.3, "target_velocity": 0.1}),
        ("Walker2d-v5", UNUSUAL | {"terminate_when_unhealthy": False, "healthy_z_range": [1.1, 2]}),
    ],
)
def test_batched_rewards_are_the_environments(name, arguments):
    env, steps, velocities = gymnasium.make(name, **arguments), [], []
    env.action_space.seed(0)
    observation, _ = env.reset(seed=0)
    for _ in range(200):
        action = env.action_space.sample()
        following, reward, terminated, truncated, info = env.step(action)
        exact = following.copy()
        if "x_velocity" in info:
            # The one difference: Gymnasium pays the mean velocity during the step, and not that at its end.
            forward = -env.unwrapped.model.nv
            velocities.append((following[forward], info["x_velocity"]))
            exact[forward] = info["x_velocity"]
        steps.append((observation, action, exact, reward, terminated))
        observation = env.reset()[0] if terminated or truncated else following
    assert not velocities or np.corrcoef(velocities, rowvar=False)[0, 1] > 0.8
    *given, paid, ended = (torch.tensor(np.array(part), dtype=torch.float32) for part in zip(*steps, strict=True))
    given = [part.reshape(2, 100, -1).mT.contiguous() for part in given]
    judge = batched_reward(settings_of(name, **arguments), env)
    reward, terminated = judge(*given)
    assert torch.allclose(reward.flatten(), paid, atol=1e-5)
    assert ended.any() == (terminated is not None)
    assert terminated is None or torch.equal(terminated.flatten(), ended.bool())
    assert judge(*(part.to("meta") for part in given))[0].shape == (2, 100)


def own_reward(observation, action, following):
    return following[..., 0] - action[..., 0], following[..., 1] > 0


def one_number(observation, action, following):
    return action.sum()


def test_a_users_reward_sees_the_features_last():
    judge = batched_reward(settings_of(POINT), None, f"{__name__}:own_reward")
    following = torch.tensor([[[1.0, 2, 3], [1, -1, 1]]])
    reward, terminated = judge(following, torch.ones(1, 2, 3), following)
    assert (reward.tolist(), terminated.tolist()) == ([[0, 1, 2]], [[True, False, True]])


@pytest.mark.parametrize(
    ("own", "message"),
    [
        (None, "no batched reward for rlsweep/HiddenGoal-v0"),
        ("math:nothing", "cannot import the reward function math:nothing"),
        ("math:sqrt", "math:sqrt raised TypeError"),
        (f"{__name__}:one_number", r"tensors of shape \[1, 3\] .* but gave \[\]"),
    ],
)
def test_a_missing_or_wrong_reward_is_explained(own, message):
    with pytest.raises(SweepError, match=message):
        batched_reward(settings_of(POINT), None, own)(*torch.ones(3, 1, 2, 3))
