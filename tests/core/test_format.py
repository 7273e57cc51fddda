"""Sweeps that were stored in format 1, which every later version must open. Never write them again."""

import shutil
from pathlib import Path

import pytest

import rlsweep
from rlsweep_trainer.policy import load_policy
from tests.support.commands import cli

STORED = Path(__file__).with_name("format-1")
PPO = ["01084124c3e4-1", "01084124c3e4-2"]
PROGRAM = ["e1639060c201-1", "7fbc54c4ca10-1", "1d592e9d4b34-1"]


@pytest.fixture(params=["checkpoints", "journal"], ids=["journal alone", "checkpoint alone"])
def folder(request, tmp_path):
    return shutil.copytree(STORED, tmp_path / "copy", ignore=shutil.ignore_patterns(request.param))


def table(command, sweep, *keys):
    return [tuple(row[key] for key in keys) for row in cli(command, sweep, "-o", "json").json()]


def test_the_built_in_trainers_sweep_opens(folder, tmp_path):
    sweep = folder / "ppo"
    assert table("trials", sweep, "trial", "seed", "state", "steps", "score", "attempts") == [
        (PPO[0], 1, "Succeeded", 256, 17, 1),
        (PPO[1], 2, "Succeeded", 256, 55 / 3, 1),
    ]
    assert table("results", sweep, "rank", "seed_count", "score") == [(1, 2, pytest.approx(53 / 3))]
    steps = [(trial, step) for trial in PPO for step in (64, 128, 192, 256)]
    returns = [55 / 3, 26.5, 77 / 3, 17, 43 / 3, 38, 26, 55 / 3]
    assert table("history", sweep, "trial", "step") == steps
    assert [value for (value,) in table("history", sweep, "return")] == pytest.approx(returns)
    stored = rlsweep.open(sweep).stored
    for which, step, value in (("final", 256, 2.6755), ("best", 128, 4.2411)):
        assert stored.restore(stored.trial(PPO[0]), tmp_path / which, which).step == step
        policy = load_policy(tmp_path / which)
        assert policy.steps == step
        assert policy.value([0, 0, 0.2, 0], 0) == pytest.approx(value, abs=1e-3)


def test_a_programs_sweep_opens(folder, tmp_path):
    sweep = folder / "program"
    assert table("trials", sweep, "trial", "parameters", "state", "steps", "score", "attempts") == [
        (PROGRAM[0], {"x": 1}, "Succeeded", 2, 1.5, 1),
        (PROGRAM[1], {"x": 2}, "Failed", 1, 20, 2),
        (PROGRAM[2], {"x": 3}, "Succeeded", 2, 3.5, 1),
    ]
    assert table("results", sweep, "rank", "score") == [(1, 1.5), (2, 3.5), (3, 20)]
    assert table("history", sweep, "step", "loss") == [(1, 10), (2, 1.5), (1, 20), (1, 30), (2, 3.5)]
    run = rlsweep.open(sweep)
    assert "exited with code 3" in run.status().trouble.message
    assert run.logs(PROGRAM[1]) == "training with x = 2\nx must not be 2\n" * 2
    (model,) = run.download(tmp_path / "out", PROGRAM[2])[PROGRAM[2]].rglob("model.txt")
    assert model.read_text() == "model 3\n"


def test_the_same_file_still_means_the_same_trials():
    assert table("plan", STORED / "ppo.yaml", "trial") == [(trial,) for trial in PPO]


def test_an_edit_adds_to_it(folder):
    file, sweep = folder / "program.yaml", folder / "program"
    before = cli("history", sweep, "-o", "json").json()
    file.write_text(file.read_text().replace("[1, 2, 3]", "[1, 2, 3, 4]"))
    assert cli("run", file, "--out", sweep).code == 1
    assert table("trials", sweep, "state", "score", "attempts") == [
        ("Succeeded", 1.5, 1),
        ("Failed", 20, 2),
        ("Succeeded", 3.5, 1),
        ("Succeeded", 4.5, 1),
    ]
    assert cli("history", sweep, "-o", "json").json()[: len(before)] == before
