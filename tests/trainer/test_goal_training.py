"""The goal-conditioned algorithms at work: learning, demonstrations, pictures and playing."""

import io
import math

import av
import numpy as np
import pytest
from PIL import Image

import rlsweep
from rlsweep import rendering
from rlsweep.play import play, save_trajectories
from rlsweep.touch import Touch
from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.envs.making import make_env
from rlsweep_trainer.policy import load_policy
from rlsweep_trainer.settings import resolve
from tests.support.commands import cli
from tests.support.legs import Leg, train
from tests.trainer.bare_goals import LINE
from tests.trainer.contract.goals import POINT, ROOMS, SKILLS, TASKS
from tests.trainer.toy_envs import TOY

SMALL = {"hidden_sizes": [32, 32], "batch_size": 64, "updates": 20, "tau": 0.3, "lr": 3e-3, "eval_every": 10**6}
ON_A_LINE = SMALL | {"algorithm": "her", "env": LINE, "num_envs": 4, "action_l2": 0.1}
CLONING = ON_A_LINE | {"algorithm": "goal-gail", "mode": "bc", "discriminator_sizes": [4], "num_demos": 30}


def last_row(parameters, steps):
    leg = train(Leg(parameters, until=steps))
    assert leg.outcome == "finished", leg.reason + leg.output.decode()
    return leg.rows[-1]


def policy_of(parameters, folder):
    return load_policy(train(Leg(parameters, until=1)).write(folder))


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    rlsweep.Sweep("her", parameters=ON_A_LINE, steps=1500, parallelism=1).run(folder / "her", progress=False)
    return folder


def test_her_learns_a_users_environment_whose_rewards_are_positive(sweeps):
    assert rlsweep.open(sweeps / "her").results()[0]["score"] >= 0.9


def test_demonstrations_come_from_a_sweep_or_from_what_it_played(sweeps, tmp_path):
    done = cli("play", sweeps / "her", "--episodes", 30, "--trajectories", tmp_path / "shown.npz")
    assert done.code == 0, done.err
    for source in sweeps / "her", tmp_path / "shown.npz":
        row = last_row(CLONING | {"demonstrations": str(source), "relabel_expert": False, "cycles": 20}, 1)
        assert row["expert_success_rate"] >= 0.9 and row["eval_success_rate"] >= 0.8


def test_a_resumed_trial_needs_its_demonstrations_no_more(sweeps, tmp_path):
    save_trajectories(list(play(rlsweep.load_policy(sweeps / "her"), 2)), path := tmp_path / "shown.npz")
    parameters = CLONING | {"demonstrations": str(path), "cycles": 1}
    saved = train(Leg(parameters, until=1)).write(tmp_path / "saved")
    assert "observations of shape (4,)" in train(Leg(ROOMS | {"demonstrations": str(path)}, until=1)).reason
    path.unlink()
    assert train(Leg(parameters, start=32, until=33, snapshot=saved)).outcome == "finished"


@pytest.mark.parametrize(
    ("parameters", "reason"),
    [
        (ON_A_LINE | {"env": TOY}, "needs a goal environment"),
        (ON_A_LINE | {"env_kwargs": {"batched": False}}, "one reward for each of"),
        (ON_A_LINE | {"algorithm": "curious"}, "has no goal_slices"),
        (ON_A_LINE | {"algorithm": "diayn", "object_features": [2]}, "object_features has the index 2"),
        (CLONING, "has no expert_action"),
        (CLONING | {"demonstrations": "nowhere.npz"}, "no file from `play --trajectories`"),
        (CLONING | {"demonstrations": "no/where"}, "gives no policy"),
        (CLONING | {"mode": "her", "goal_pool": 2}, "takes no such option"),
    ],
)
def test_a_trial_says_what_its_environment_or_expert_lacks(parameters, reason):
    assert reason in train(Leg(parameters, until=1)).reason


def test_goal_gail_learns_its_room_and_draws_pictures():
    maze = {"env_kwargs": {"cell_size": 0.25, "threshold": 0.25}, "max_episode_steps": 30, "num_demos": 10}
    imitating = {"algorithm": "goal-gail", "discriminator_sizes": [32], "discriminator_updates": 5, "judge_lr": 0.01}
    leg = train(
        Leg(SMALL | {"env": ROOMS["env"], "gamma": 0.8, "action_l2": 0.3, "lr": 1e-3} | maze | imitating, until=1200)
    )
    assert leg.rows[-1]["eval_success_rate"] > 0.15
    assert leg.rows[-1]["discriminator_loss"] < math.log(2)
    pictures = {name: Image.open(io.BytesIO(data)) for name, data in leg.files.items() if name.endswith(".png")}
    assert set(pictures) == {"demonstrations.png", "success-by-goal.png", "success-over-time.png"}
    red, _, blue = pictures["success-by-goal.png"].getpixel((54, 300 - 54))
    assert blue > red


def test_curious_learns_to_reach_and_practises_a_distractor_less():
    change = {"algorithm": "curious", "env": TASKS["env"], "max_episode_steps": 12, "num_envs": 8, "cycles": 20}
    change |= {"env_kwargs": {"distractors": 1}, "queue_length": 20, "self_test_rate": 0.3}
    row = last_row(SMALL | change | {"gamma": 0.8, "action_l2": 0.1, "hindsight_cloning": 1}, 3000)
    assert row["eval_success_rate_reach"] >= 0.7
    assert row["practice_distractor_1"] < 1 / 3 < row["practice_reach"]


def test_diayns_skills_can_be_told_apart():
    change = {"algorithm": "diayn", "num_skills": 3, "classifier_sizes": [16], "judge_lr": 0.01}
    assert last_row(ON_A_LINE | change, 1500)["eval_skill_accuracy"] >= 0.8


def test_networks_for_different_numbers_of_skills_share_no_batch():
    assert len({resolve(SKILLS | {"algorithm": "diayn", "num_skills": count}).batch() for count in (2, 3)}) == 2


def test_music_moves_the_object_more_than_chance():
    parameters = SMALL | {"algorithm": "music", "env": POINT["env"], "max_episode_steps": 20, "num_envs": 8}
    random = last_row(parameters | {"warmup_steps": 10**6}, 1)
    assert last_row(parameters | {"action_l2": 0.1}, 8000)["object_travel"] > 3 * random["object_travel"]


@pytest.mark.parametrize("algorithm", ["diayn", "music"])
def test_skills_run_on_fetch(algorithm):
    assert last_row(SKILLS | {"algorithm": algorithm, "env": "FetchPush-v4"}, 1)["object_travel"] < 1


def test_each_skill_or_task_plays_in_turn_with_a_video_each(tmp_path):
    skilled, tasked = policy_of(SKILLS | {"algorithm": "diayn"}, tmp_path / "a"), policy_of(TASKS, tmp_path / "b")
    episodes = list(play(skilled, 1, skills=None, tasks=None))
    assert [episode.summary()["skill"] for episode in episodes] == [0, 1, 2, 3, 4]
    assert len({episode.actions[0].tobytes() for episode in episodes}) == 5
    episodes = list(play(tasked, 1, skills=None, tasks=["carry", "reach"], record=tmp_path / "videos"))
    assert [episode.observations[0][-6:].argmax() for episode in episodes] == [1, 0]
    with av.open(str(tmp_path / "videos/episode-0-task-carry.mp4")) as video:
        assert video.streams.video[0].frames == 7
    for policy, wrong, message in (
        (skilled, {"skills": [5]}, "skills 0 to 4"),
        (tasked, {"skills": [0]}, "has no skills"),
        (tasked, {"tasks": ["fly"]}, "It has: reach, carry"),
        (tasked, {"touch": True}, "no touch sensors"),
    ):
        with pytest.raises(InvalidInput, match=message):
            list(play(policy, **wrong))


def test_the_target_actor_and_a_zero_goal(tmp_path):
    policy, seen = policy_of(POINT | {"algorithm": "her", "tau": 1}, tmp_path / "a"), np.linspace(0, 0.3, 10)
    assert policy.varied(target=True)(seen) == pytest.approx(policy(seen), abs=1e-6)
    lagging = policy_of(POINT | {"algorithm": "her"}, tmp_path / "b")
    assert lagging.varied(target=True)(seen) != pytest.approx(lagging(seen), abs=1e-6)
    blank = seen * [1, 1, 0, 0, 1, 1, 1, 1, 1, 1]
    assert policy.varied(zero_goal=True)(seen).tolist() == policy(blank).tolist() != policy(seen).tolist()


def test_a_maze_is_recorded_without_a_display(monkeypatch, tmp_path):
    maze = make_env(resolve({"algorithm": "her", "env": "PointMaze_UMaze-v3"}), "rgb_array")
    monkeypatch.setattr(rendering.os, "environ", {})
    monkeypatch.setattr(rendering, "_headless", lambda: True)
    monkeypatch.setattr(rendering, "_offscreen_backend", lambda: "osmesa")
    with rendering.screen(False, tmp_path) as view, view.episode(maze, "0"):
        assert rendering.os.environ["MUJOCO_GL"] == "osmesa"


def test_touch_is_read_and_charted(monkeypatch):
    hand = make_env(resolve({"algorithm": "her", "env": "HandManipulateEgg_ContinuousTouchSensors-v1"}))
    monkeypatch.setattr(hand, "render", lambda: np.zeros((10, 200, 3), np.uint8))
    env = Touch(hand)
    env.reset(seed=0)
    seen, *_ = env.step(np.zeros(20))
    assert seen[-92:].any() and np.array_equal(env.readings[0][-92:], seen[-92:])
    chart = env.render()[10:]
    assert chart[:, -2:].any() and not chart[:, :-2].any()
