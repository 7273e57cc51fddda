"""Whole sweeps of programs, on this machine."""

import ast
import contextlib
import importlib.util
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import rlsweep
from rlsweep import trial
from rlsweep_core.programs import bundle
from tests.support.examples import EXAMPLES, example, small_sb3, unbroken_bandit


def test_the_stable_baselines3_example(tmp_path):
    run = small_sb3([]).run(tmp_path / "out", code=EXAMPLES / "sb3", progress=False)
    assert [row["step"] for row in run.history() if row.get("rollout/ep_rew_mean")] == [64, 128]
    run.download(tmp_path / "files")
    assert {"model.zip", "train.py"} & {path.name for path in (tmp_path / "files").rglob("*")} == {"model.zip"}


def test_the_shell_example_finds_its_script_in_the_current_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(EXAMPLES / "shell")
    best = example("shell", parallelism=1).run(tmp_path / "out", progress=False).results()[0]
    assert (best["parameters"], best["score"]) == ({"percent": 50}, 0)


def test_the_resumable_example_pauses_without_a_trace(tmp_path):
    parameters, scheduler = {"epsilon": {"grid": [0.1, 1]}, "pause": 0}, {"asha": {"minSteps": 7, "reduction": 2}}
    sweep = example("resumable", parameters=parameters, seeds=[0], steps=20, scheduler=scheduler, parallelism=1)
    run = sweep.run(tmp_path / "out", code=EXAMPLES / "resumable", progress=False)
    assert [(row["step"], row["return"]) for row in run.history(run.best_trial())] == unbroken_bandit(tmp_path)
    assert "Starting at iteration 7." in run.logs(run.best_trial())


def test_stopped_and_diverged_trials_keep_their_files(tmp_path):
    script = (
        """echo {{x}} >model; echo '{"step": 1, "return": {{x}}}' >>"$RLSWEEP_METRICS"; [ {{x}} = 1 ] || sleep 60"""
    )
    sweep = rlsweep.Sweep(
        "kept",
        parameters={"x": rlsweep.Grid([9, 1, "NaN"])},
        steps=4,
        objective={"metric": "return", "goal": "minimize", "group_by": []},
        scheduler={"asha": {"min_steps": 1, "reduction": 3}},
        trainer={"command": ["sh", "-c", script], "concurrency": 3},
        parallelism=1,
    )
    run = sweep.run(tmp_path / "out", progress=False)
    folders = run.download(tmp_path / "files")
    found = {(folders[each["trial"]] / "files/work/model").read_text(): each["state"] for each in run.trials()}
    assert found == {"1\n": "Succeeded", "9\n": "Stopped", "NaN\n": "Diverged"}
    assert len(run.history()) == 3


def test_setup_installs_for_the_worker_alone(tmp_path, source):
    with zipfile.ZipFile("answer-1.2-py3-none-any.whl", "w") as wheel:
        wheel.writestr("answer.py", "import pydantic; from rlsweep import trial; trial.report(1, {'return': 42})")
        wheel.writestr("answer-1.2.dist-info/METADATA", "Metadata-Version: 2.1\nName: answer\nVersion: 1.2\n")
        wheel.writestr("answer-1.2.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("answer-1.2.dist-info/RECORD", "")
    trainer = {"setup": ["pip install --no-index *.whl"], "command": ["python", "-m", "answer"]}
    run = rlsweep.Sweep("setup", steps=1, trainer=trainer).run(tmp_path / "out", code=source, progress=False)
    assert run.results()[0]["score"] == 42
    assert '"answer": "1.2"' in json.dumps(run.provenance())
    importlib.invalidate_caches()
    assert not importlib.util.find_spec("answer")


def test_shipped_code_gives_the_built_in_trainer_an_environment(tmp_path, source):
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    (source / "mine.py").write_text(f"import gymnasium; gymnasium.register('Mine-v0', '{entry}', max_episode_steps=3)")
    parameters = {"algorithm": "ppo", "env": "mine:Mine-v0", "rollout_steps": 64, "epochs": 1}
    sweep = rlsweep.Sweep("mine", parameters=parameters, steps=64)
    with contextlib.chdir(tmp_path):
        assert sweep.run("out", code=source, progress=False).results()[0]["score"] == 3


def test_a_failed_setup_shows_its_output(tmp_path):
    sweep = rlsweep.Sweep("setup", steps=1, trainer={"setup": ["echo no such package; exit 4"], "command": ["true"]})
    with pytest.raises(rlsweep.SweepError, match=r"(?s)no such package\n.*exit code 4"):
        sweep.run(tmp_path / "out", progress=False)


def test_a_python_without_rlsweep_can_import_the_trial_module(tmp_path):
    ast.parse(Path(trial.__file__).read_text(), feature_version=(3, 8))
    command = [sys.executable, "-S", "-c", "import rlsweep.trial as t; t.report(1, {'return': t.seed()})"]
    run = rlsweep.Sweep("bare", steps=1, seeds=[5], trainer={"command": command}).run(tmp_path / "out", progress=False)
    assert run.results()[0]["score"] == 5


def test_a_snapshot_that_breaks_off_leaves_the_last_one(tmp_path, monkeypatch):
    monkeypatch.setenv("RLSWEEP_DIR", str(tmp_path / "kept"))
    with trial.snapshot(1) as folder:
        (folder / "model").write_text("whole")
    with pytest.raises(KeyError), trial.snapshot(2) as folder:
        (folder / "model").write_text("half")
        raise KeyError
    assert (trial.restore() / "model").read_text() == "whole"


def test_the_bundle_loads_nothing_from_outside_itself(tmp_path):
    bundle.make(tmp_path / "bundle")
    script = """if True:
        import rlsweep_core.programs.__main__, rlsweep_core.store.s3, tensorboardX.proto.event_pb2, certifi, socket, ssl
        ssl.create_default_context(cafile=certifi.where()), socket.getaddrinfo("127.0.0.1", 1)
        print(*(line.split()[-1] for line in open("/proc/self/maps") if ".so" in line), certifi.where())"""
    command, hostile = [*bundle.python(str(tmp_path / "bundle")), "-c", script], {"PYTHONHOME": "/nowhere"}
    loaded = subprocess.run(command, env=hostile, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    assert loaded
    assert all(Path(path).is_relative_to(tmp_path / "bundle") for path in loaded)
