"""Real processes: what a run on a laptop does when it is interrupted, killed, doubled or starved."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from rlsweep_core.errors import NotFound
from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import open_store
from tests.support.commands import COMMAND, cli, manifest, shell, write


def until(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def stored(folder):
    return StoredSweep(open_store(folder))


@contextmanager
def running(file, folder, ready):
    """A run in a process group of its own, as a terminal gives it, and all the processes that it has started."""

    def started():
        with suppress(NotFound):
            sweep = stored(folder)
            return sweep.state.trials and all(ready(sweep, trial) for trial in sweep.state.trials.values())

    with subprocess.Popen([*COMMAND, "run", file, "--out", folder], start_new_session=True) as process:
        try:
            until(started)
            yield process, psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()


def gone(processes):
    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    return not any(map(alive, processes))


def has_stepped(sweep, trial):
    return sweep.position(trial)[0] > 0


@pytest.fixture
def gated(tmp_path):
    """Two trials that report, and end once the file `open` exists."""
    script = 'report 1 \'"return": 1\'; until [ -e "$1" ]; do sleep 0.05; done; report 2 \'"return": 2\''
    spec = {"seeds": [1, 2], "steps": 2, "parallelism": 2, "trainer": shell(script, str(tmp_path / "open"))}
    return write(tmp_path / "sweep.json", manifest(**spec))


def finishes_cleanly(file, folder):
    (file.parent / "open").touch()
    assert cli("run", file, "--out", folder).code == 0
    sweep = stored(folder)
    for trial in sweep.state.trials.values():
        assert (trial.state, trial.attempts) == ("Succeeded", 1)
        assert [row["step"] for row in sweep.history(trial)] == [1, 2]


def test_ctrl_c_saves_the_last_iteration_and_leaves_no_process(tmp_path):
    parameters = {"algorithm": "ppo", "env": "CartPole-v1", "rollout_steps": 64, "epochs": 1}
    file = write(tmp_path / "sweep.json", manifest(parameters=parameters, seeds=[1, 2], steps=10**9, parallelism=1))
    with running(file, tmp_path / "out", has_stepped) as (process, family):
        before = stored(tmp_path / "out")
        seen = {trial.id: before.position(trial)[0] for trial in before.state.trials.values()}
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 130
    assert gone(family)
    sweep = stored(tmp_path / "out")
    assert not sweep.state.workers
    for trial in sweep.state.trials.values():
        assert (trial.state, trial.failures) == ("Pending", 0)
        assert trial.resume_point.step == sweep.history(trial)[-1]["step"] >= seen[trial.id] > 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda number: number.name)
def test_a_run_that_is_killed_leaves_no_process_and_costs_no_retry(gated, tmp_path, number):
    with running(gated, tmp_path / "out", has_stepped) as (process, family):
        process.send_signal(number)
        process.wait()
    until(lambda: gone(family))
    finishes_cleanly(gated, tmp_path / "out")


def test_a_second_run_on_one_folder_is_refused_and_harms_nothing(gated, tmp_path):
    with running(gated, tmp_path / "out", has_stepped) as (process, _):
        second = cli("run", gated, "--out", tmp_path / "out")
        (tmp_path / "open").touch()
        assert process.wait() == 0
    assert second.code == 1
    assert "Another run is using" in second.err
    finishes_cleanly(gated, tmp_path / "out")


def test_a_store_that_cannot_be_written_for_a_while_loses_nothing(gated, tmp_path):
    out = tmp_path / "out"
    with running(gated, out, has_stepped) as (process, family):
        # A file where a folder belongs stops even root from writing.
        (out / "inbox").rmdir()
        (out / "inbox").touch()
        (tmp_path / "open").touch()
        until(lambda: gone([each for each in family if each.is_running() and each.name() == "sh"]))
        time.sleep(1)
        assert process.poll() is None
        (out / "inbox").unlink()
        assert process.wait() == 0
    finishes_cleanly(gated, out)


def test_a_folder_with_other_files_is_left_alone(gated, tmp_path):
    refused = cli("run", gated, "--out", tmp_path)
    assert refused.code == 2
    assert "not a sweep's" in refused.err
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.json"]


def test_a_long_history_is_whole_and_takes_few_objects(tmp_path):
    script = """seq 30000 | sed 's/.*/{"step": &, "return": &}/' >> "$RLSWEEP_METRICS" """
    file = write(tmp_path / "sweep.json", manifest(steps=30000, trainer=shell(script)))
    assert cli("run", file, "--out", tmp_path / "out").code == 0
    sweep = stored(tmp_path / "out")
    (trial,) = sweep.state.trials.values()
    assert [row["return"] for row in sweep.history(trial)] == list(range(1, 30001))
    assert trial.score == 28500.5
    assert 1 < len(sweep.store.keys("workers")) < 10
