import gymnasium
import numpy as np
import pytest

from rlsweep_core.errors import SweepError
from rlsweep_trainer.envs.episodes import Episodes, summarize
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


def test_many_goals_of_a_pen_are_rewarded_as_each_is_alone():
    name = "HandManipulatePenRotateDense-v1"
    ours, theirs = make_env(settings(name)), gymnasium.make(name).unwrapped
    achieved, desired = np.random.default_rng(0).normal(size=(2, 5, 7))
    desired[:, 3:] /= np.linalg.norm(desired[:, 3:], axis=1, keepdims=True)
    expected = [theirs.compute_reward(*pair, {}) for pair in zip(achieved, desired, strict=True)]
    assert [ours.unwrapped.compute_reward(*pair, {}) for pair in zip(achieved, desired, strict=True)] == expected
    for count in (1, 5):
        assert ours.rewards(achieved[:count], desired[:count]) == pytest.approx(expected[:count])


def played(env, episodes, act, **arguments):
    copy = Episodes(settings(env, **arguments), 0)
    copy.begin(0)
    while len(copy.ended) < episodes:
        copy.step(act(copy.env.unwrapped, copy.observation.astype(np.float32)))
    return summarize(copy.take_ended())


@pytest.mark.parametrize(
    ("name", "arguments", "episodes"),
    [
        ("FourRooms", {"random_start": True, "threshold": 0.1, "cell_size": 0.5}, 40),
        ("FourRooms", {"goal": [22.4, 13.02]}, 1),  # seen only from the very doorstep
        ("FourRoomsForce", {}, 20),
        ("PickAndPlace", {}, 40),
        ("PickAndPlace", {"gripper_in_goal": True}, 5),
    ],
)
def test_the_experts_succeed(name, arguments, episodes):
    found = played(f"rlsweep/{name}-v0", episodes, lambda env, seen: env.expert_action(seen), **arguments)
    assert found["success_rate"] >= 0.95


def test_the_maze_has_four_rooms_whose_walls_hold():
    env = make_env(settings("rlsweep/FourRooms-v0", goal=[20.5, 20.5]))
    assert (~env.unwrapped.walls).sum() == 4 * 11 * 11 + 4
    assert env.reset(seed=0)[0].tolist() == [4.5, 4.5, 20.5, 20.5, 4.5, 4.5]
    assert env.step(np.array([5, -0.5]))[0][:2] == pytest.approx([4.7, 4.4])
    for action, end in ([1, -1], [11.9, 1.0]), ([0, 1], [11.9, 11.9]):
        assert [env.step(np.array(action))[0] for _ in range(80)][-1][:2] == pytest.approx(end, abs=0.21)


def test_a_survey_maps_the_cells_that_are_reached():
    maze = make_env(settings("rlsweep/FourRooms-v0", survey_resolution=1, threshold=0.1)).unwrapped
    found = maze.survey(lambda seen: 5 * (seen[:, 2:4] - seen[:, :2]), np.random.default_rng(0), 120)
    assert found[1:12, 1:12].all() and not found[13:, 13:].any()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("FourRooms", {"goal": [12.5, 12.5]}, "lies in a wall"),
        ("FourRooms", {"threshold": 0}, "threshold must be at least"),
        ("FourRooms", {"goal": 3}, "a list of 2 numbers"),
        ("FourRooms", {"end_at_goal": "no"}, "true or false"),
        ("PointTasks", {"distractors": -1}, "from 0 to 12"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(SweepError, match=message):
        make_env(settings(f"rlsweep/{name}-v0", **arguments))


def test_each_fetch_task_has_its_goal_and_only_the_active_one_is_judged():
    env = make_env(settings("rlsweep/FetchTasks-v0", distractors=2))
    seen, _ = env.reset(seed=0, options={"task": "stack", "goal": np.array([1.3, 0.7, 0.475])})
    assert seen[-6:].tolist() == [0, 0, 0, 1, 0, 0]
    assert seen[42:45] == pytest.approx([1.3, 0.7, 0.425], abs=1e-3)
    start = seen = env.reset(seed=0, options={"task": "reach"})[0]
    for _ in range(20):
        seen, reward, _, _, info = env.step(np.append(20 * (seen[18:21] - seen[:3]), 0))
    assert (reward, info["is_success"], env.rewards(seen[None, :18], seen[None, 18:36])) == (0, True, -1)
    assert (seen[12:14] != start[12:14]).all()
