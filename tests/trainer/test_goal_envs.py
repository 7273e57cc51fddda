import gymnasium
import numpy as np
import pytest

from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.making import make_env
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, GOAL_SIZES


def settings(env, **arguments):
    return resolve({"algorithm": "her", "env": env, "env_kwargs": arguments})


@pytest.mark.parametrize("name", ["FetchReach-v4", "FetchPush-v4", "FetchSlideDense-v4", "FetchPickAndPlace-v4"])
def test_the_lean_arm_is_gymnasiums_to_the_bit(name):
    ours, rng = Episodes(settings(name), 5), np.random.default_rng(0)
    theirs = gymnasium.wrappers.FlattenObservation(gymnasium.make(name))
    ours.begin(0)
    for seed in (5, 6):
        observation, _ = theirs.reset(seed=seed)
        start, ending = observation[:3], None
        while not ending:
            assert np.array_equal(ours.observation, observation)
            # Towards the object, so as to knock it about.
            way = observation[3:6] - observation[6:9] if "Reach" in name else observation[:3] - observation[6:9]
            action = (np.append(20 * way, 0) + rng.normal(0, 0.4, 4)).clip(-1, 1).astype(np.float32)
            observation, expected, _, truncated, info = theirs.step(action)
            reward, ending = ours.step(action)
            assert (reward, bool(ending)) == (expected, truncated)
        assert ours.take_ended()[0]["success_rate"] == info["is_success"]
        assert np.linalg.norm(observation[:3] - start) > 0.01


def test_the_catalogue_matches_gymnasium_robotics():
    make_env(settings("FetchReach-v4"))
    assert all(gymnasium.spec(name).max_episode_steps == ENVIRONMENTS[name].episode_cap for name in GOAL_SIZES)
