import gymnasium
import numpy as np
import pytest
from gymnasium.envs.box2d.lunar_lander import heuristic

from rlsweep_trainer.envs import episodes
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.shortcuts import SHORTCUTS
from rlsweep_trainer.runner import runner
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.catalogue import ARMS, ENVIRONMENTS, WRAPPERS
from tests.trainer.toy_envs import TOY

ROBOT = {
    "ctrl_cost_weight": 0.3,
    "forward_reward_weight": 2,
    "frame_skip": 3,
    "exclude_current_positions_from_observation": False,
}
TRANSITIONS = [
    *((env, {}) for env in SHORTCUTS if env not in ARMS),
    ("HalfCheetah-v5", ROBOT),
    ("Hopper-v5", ROBOT | {"healthy_state_range": [-3, 3], "healthy_reward": 0.3}),
    ("Walker2d-v5", ROBOT | {"terminate_when_unhealthy": False, "healthy_z_range": [1.1, 2]}),
    ("rlsweep/RandomHopper-v0", {"target_velocity": 0.1, "task_seed": 3}),
    ("LunarLander-v3", {"gravity": -5, "continuous": True}),
    ("LunarLanderContinuous-v3", {"enable_wind": True}),
    ("Acrobot-v1", {}),
]


def assert_same_transitions(name, arguments, cap, act):
    """Returns each episode's last reward."""
    ours = Episodes(resolve({"algorithm": "ppo", "env": name, "env_kwargs": arguments, "max_episode_steps": cap}), 5)
    theirs = gymnasium.make(name, max_episode_steps=cap, **arguments)
    theirs.action_space.seed(0)
    ours.begin(0)
    last_rewards = []
    for seed in range(5, 15):
        observation, _ = theirs.reset(seed=seed)
        ending = None
        while not ending:
            assert np.array_equal(ours.observation, observation)
            action = act(theirs, observation)
            observation, expected, terminated, truncated, _ = theirs.step(action)
            reward, ending = ours.step(action)
            assert (reward, bool(ending)) == (float(expected), terminated or truncated)
        assert np.array_equal(ending[0], observation.astype(np.float32))
        assert ending[1] == terminated
        last_rewards.append(reward)
    return last_rewards


@pytest.mark.parametrize(("name", "arguments"), TRANSITIONS)
def test_transitions_are_gymnasiums_to_the_bit(name, arguments):
    assert_same_transitions(name, arguments, 100, lambda env, _: env.action_space.sample())


def test_a_cheetah_on_its_back_is_gymnasiums_too():
    """Only then do two shapes of one body, its torso and its head, touch the floor."""
    touching = set()

    def act(env, _):
        touching.add(frozenset(env.unwrapped.data.contact.geom2))
        return env.action_space.sample()

    assert_same_transitions("HalfCheetah-v5", {"reset_noise_scale": 2}, 100, act)
    assert any({1, 2} <= geoms for geoms in touching)


@pytest.mark.parametrize("name", ["LunarLander-v3", "LunarLanderContinuous-v3"])
def test_a_good_landing_is_gymnasiums_too(name):
    assert 100 in assert_same_transitions(name, {}, 400, heuristic)


@pytest.mark.parametrize(
    ("parameters", "movable"),
    [
        ({"env": "Hopper-v5", "wrappers": ["ClipAction"]}, True),
        ({"env": "Hopper-v5", "max_episode_steps": 200_000}, False),
        ({"env": "Hopper-v5", "wrappers": ["mine:Curriculum"]}, False),
        ({"env": "CliffWalking-v1"}, False),
        ({"env": TOY, "max_episode_steps": 10}, False),
        ({"algorithm": "vae"}, True),
    ],
    ids=str,
)
def test_only_a_trial_that_is_sure_to_resume_exactly_may_be_moved(parameters, movable):
    assert runner.is_movable({"algorithm": "ppo"} | parameters) == movable


def test_an_endless_episode_is_not_kept_for_ever(monkeypatch):
    monkeypatch.setattr(episodes, "LONGEST_REPLAY", 3)
    env = Episodes(resolve({"algorithm": "ppo", "env": TOY}), 0)
    env.begin(0)
    for _ in range(4):
        env.step(np.zeros(1, np.float32))
    env.take_ended()
    assert len(env.save()["actions"]) == 0
    assert not env.restore(env.save())


def _is_gymnasiums(name):
    return not ENVIRONMENTS[name].entry_point and ENVIRONMENTS[name].extra != "robotics"


def test_the_catalogue_matches_gymnasium():
    packages = {"classic_control": None, "toy_text": None, "box2d": "box2d", "mujoco": "mujoco"}
    registered = {
        name: (spec.max_episode_steps, extra, "CarRacing" in name)
        for name, spec in gymnasium.registry.items()
        for package, extra in packages.items()
        if str(spec.entry_point).startswith(f"gymnasium.envs.{package}.")
    }
    del registered["Pusher-v4"]  # It raises on MuJoCo 3.
    listed = {name: (known.episode_cap, known.extra, known.images) for name, known in ENVIRONMENTS.items()}
    assert registered == {name: facts for name, facts in listed.items() if name in registered or _is_gymnasiums(name)}
    for name in (name for name, (_, extra, _) in registered.items() if not extra):
        assert ENVIRONMENTS[name].discrete == isinstance(gymnasium.make(name).action_space, gymnasium.spaces.Discrete)
    assert set(gymnasium.wrappers.__all__) >= WRAPPERS
