import ctypes.util
import subprocess
import sys
from pathlib import Path

import av
import gymnasium
import numpy as np
import pytest

import rlsweep
from rlsweep.play import Episode, play, summaries
from rlsweep_core.errors import InvalidInput
from tests.report import sweeps
from tests.support.cluster import unavailable
from tests.support.commands import COMMAND, cli, manifest, write
from tests.support.legs import Leg, train

QUICK = {"algorithm": "ppo", "rollout_steps": 256, "epochs": 2}


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    parameters = {**QUICK, "env": "CartPole-v1", "lr": {"grid": [1e-6, 3e-3]}}
    spec = {"parameters": parameters, "seeds": [1, 2], "steps": 2560, "parallelism": 1}
    write(folder / "sweep.json", manifest(**spec))
    subprocess.run([*COMMAND, "run", "sweep.json", "--out", "out"], cwd=folder, check=True)
    return folder / "out"


@pytest.fixture(autouse=True)
def headless(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


def frames(path):
    with av.open(str(path)) as video:
        return np.array([frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)], float)


def test_the_best_trial_plays_seeded_episodes_that_its_trajectories_replay(cartpole, tmp_path):
    done = cli("play", cartpole, "--seed", 7, "--trajectories", tmp_path / "steps.npz", "-o", "json")
    episodes, run = done.json(), rlsweep.open(cartpole)
    leading = [trial for trial in run.trials() if trial["variant"] == run.results()[0]["variant"]]
    assert {episode["trial"] for episode in episodes} == {max(leading, key=lambda trial: trial["score"])["trial"]}
    assert [episode["seed"] for episode in episodes] == [7, 8, 9, 10, 11]
    assert all(episode["value"] > 0 for episode in episodes)

    saved, policy, env = np.load(tmp_path / "steps.npz"), rlsweep.load_policy(cartpole), gymnasium.make("CartPole-v1")
    steps = {name: array[saved["seeds"] == 9] for name, array in saved.items()}
    observation, _ = env.reset(seed=9)
    for step in range(episodes[2]["steps"]):
        assert (observation == steps["observations"][step]).all()
        assert policy(observation) == steps["actions"][step]
        observation, _, terminated, truncated, _ = env.step(steps["actions"][step])
        assert (observation == steps["next_observations"][step]).all()
        assert (terminated, truncated) == (steps["terminated"][step], steps["truncated"][step])
    assert terminated or truncated
    assert steps["rewards"].sum() == episodes[2]["return"]


def test_exploring_episodes_depend_on_their_own_seed_alone(cartpole):
    policy = rlsweep.load_policy(cartpole, snapshot="best")
    _, second = play(policy, 2, explore=True)
    (alone,) = play(policy, 1, seed=1, explore=True)
    (greedy,) = play(policy, 1, seed=1)
    assert second.actions == alone.actions != greedy.actions


def test_a_downloaded_snapshot_is_enough(cartpole, tmp_path):
    run = rlsweep.open(cartpole)
    trial = run.trials()[0]["trial"]
    files, state = run.download(tmp_path, trial)[trial] / "files", [0.1, 0, -0.1, 0]
    assert rlsweep.load_policy(files).value(state) == rlsweep.load_policy(run, trial).value(state)


def test_recordings_hold_every_step(cartpole, tmp_path):
    for path in ("all.mp4", "each"):
        done = cli("play", cartpole, "--episodes", 2, "--max-steps", 5, "--record", tmp_path / path)
        assert done.code == 0
    assert "Mean return over 2 episodes: 5" in done.out
    assert frames(tmp_path / "all.mp4").shape == (12, 400, 600, 3)
    assert [len(frames(tmp_path / f"each/episode-{seed}.mp4")) for seed in (0, 1)] == [6, 6]


class FarOff(gymnasium.Wrapper):
    """Moves the body far beyond the end of its floor, as a good policy does."""

    def step(self, action):
        self.unwrapped.data.qpos[0] += 100
        return super().step(action)


def test_mujoco_is_recorded_without_a_display_and_the_picture_follows_the_body(tmp_path):
    if not ctypes.util.find_library("OSMesa"):
        unavailable("libosmesa6 is not installed")
    settings = {"env": "HalfCheetah-v5", "env_kwargs": {"width": 97, "height": 64}, "wrappers": [f"{__name__}:FarOff"]}
    train(Leg({**QUICK, **settings}, until=256)).write(tmp_path)
    # In a process of its own, as one can load only one kind of OpenGL.
    script = f"""
from rlsweep.play import Path, load_policy, play
policy = load_policy({str(tmp_path)!r})
(recorded,), (unseen,) = (play(policy, 1, max_steps=4, record=to) for to in (Path({str(tmp_path)!r}), None))
assert recorded.rewards == unseen.rewards
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    clip = frames(tmp_path / "episode-0.mp4")
    red, green, blue = np.moveaxis(clip[-1], -1, 0)
    assert clip.shape == (5, 64, 96, 3)
    assert (red > blue + 40).sum() > 5, "the orange body"
    assert (green[-10:] > 150).mean() > 0.2, "the floor's light squares"


class Succeeding(gymnasium.Wrapper):
    def step(self, action):
        *outcome, _ = super().step(action)
        return *outcome, {"is_success": np.float32(self.np_random_seed % 2)}


def test_success_is_what_the_environment_says_at_the_end(tmp_path):
    parameters = {**QUICK, "env": "CartPole-v1", "wrappers": [f"{__name__}:Succeeding"]}
    policy = rlsweep.load_policy(train(Leg(parameters, until=256)).write(tmp_path))
    assert [episode.summary()["success"] for episode in play(policy, 3)] == [False, True, False]


@pytest.mark.parametrize(("said", "expected"), [([True, None], [True, False]), ([None, None], [None, None])])
def test_silence_is_failure_only_where_the_environment_speaks_of_success(said, expected):
    assert [each["success"] for each in summaries([Episode(0, [], success=each) for each in said])] == expected


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["play", "--window"], "no display"),
        (["play", "--window", "--record", "a.mp4"], "choose one"),
        (["play", "--record", "a.gif"], "an .mp4 file"),
        (["play", "--trajectories", "a.pkl"], "must end in .npz"),
        (["play", "nobody"], "no trial 'nobody'"),
        (["report", "--log", "sb3=*.csv"], "--x and --y"),
        (["report", "--log", "a.csv", "--x", "a", "--y", "b"], "NAME=FILES"),
        (["report", "--metric", "nothing", "--goal", "maximize"], "No trial has reported 'nothing'"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(cartpole, arguments, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli(arguments[0], cartpole, *arguments[1:])
    assert (done.code, list(tmp_path.iterdir())) == (2, [])
    assert cause in done.err


def test_a_real_sweep_is_reported_by_another_metric(cartpole, tmp_path):
    done = cli("report", cartpole, "-o", tmp_path / "r.html", "--metric", "entropy", "--goal", "minimize")
    assert done.code == 0
    assert "<dt>minimize</dt><dd>entropy</dd>" in (tmp_path / "r.html").read_text()


def test_a_missing_extra_is_named(cartpole, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    done = cli("play", cartpole, "--record", "a.mp4")
    assert done.code == 1
    assert "pip install 'rlsweep[video]'" in done.err


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"parameters": {"env": {"grid": ["a", "b"]}}}, r"has a best one:\n  \w+-\d  env=a\n  \w+-\d  env=b"),
        (
            {"trainer": {"image": "a", "command": ["a"]}, "objective": {"metric": "return", "goal": "maximize"}},
            "runs a program of its own",
        ),
    ],
    ids=["several tasks", "a program"],
)
def test_sweeps_without_one_best_policy(tmp_path, spec, cause):
    with pytest.raises(InvalidInput, match=cause):
        rlsweep.load_policy(sweeps.stored(tmp_path, {**spec, "steps": 2500}))
