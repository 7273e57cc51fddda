import os
import sys
from pathlib import Path

import pytest

from rlsweep_core.programs.runner import ProgramRunner
from rlsweep_core.spec.program import TrainerSpec
from rlsweep_core.training import Lane
from tests.support.legs import Leg


class ProgramLeg(Leg):
    def save(self, step, files):
        super().save(
            step, {name: data if isinstance(data, bytes) else data.read_bytes() for name, data in files.items()}
        )

    def fail(self, reason, files=None):
        self.keep(files or {})
        super().fail(reason)


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    """The current folder. `python` is the one that runs the tests."""
    (tmp_path / "source").mkdir()
    monkeypatch.chdir(tmp_path / "source")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path / "source"


@pytest.fixture
def program(tmp_path):
    """Makes a function that runs legs of a program, one after another in one lane. Text is a shell script."""
    runners = []

    def make(command, gpu=None, cpus=1, **trainer):
        if isinstance(command, str):
            command = ["sh", "-c", f'say() {{ echo "$1" >>"$RLSWEEP_METRICS"; }}\n{command}']
        runner = ProgramRunner(TrainerSpec.model_validate({"command": command, **trainer}))
        lane = Lane(0, cpus, gpu, tmp_path / f"lane-{len(runners)}")
        lane.scratch.mkdir()
        runners.append(runner)

        def run(parameters=(), until=10, **leg):
            leg = ProgramLeg(dict(parameters), until, **leg)
            runner.run([leg], lane)
            return leg

        return run

    yield make
    for runner in reversed(runners):
        runner.station.close()
