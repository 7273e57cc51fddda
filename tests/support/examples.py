"""The examples of users' own programs, and wheels for them that need no network."""

import importlib.metadata
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import rlsweep

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name, *, parameters=(), trainer=(), **spec):
    sweep = rlsweep.Sweep.load(EXAMPLES / name / "sweep.yaml")
    written = sweep.to_dict()["spec"]
    return sweep.replace(
        parameters=written["parameters"] | dict(parameters), trainer=written["trainer"] | dict(trainer), **spec
    )


def small_sb3(setup, **spec):
    return example(
        "sb3", parameters={"lr": 1e-3, "rollout-steps": 64}, trainer={"setup": setup}, steps=128, seeds=[1], **spec
    )


def unbroken_bandit(folder):
    """The rows of the resumable example when it is run by hand."""
    script = EXAMPLES / "resumable/train.py"
    printed = subprocess.run([sys.executable, script], cwd=folder, capture_output=True, text=True, check=True).stdout
    return [(row["step"], row["return"]) for row in map(json.loads, printed.splitlines()[1:])]


def repack(name, folder):
    """A wheel of an installed package that is pure Python."""
    installed = importlib.metadata.distribution(name)
    with zipfile.ZipFile(folder / f"{name.replace('-', '_')}-{installed.version}-py3-none-any.whl", "w") as wheel:
        for file in installed.files:
            if file.parts[0] != ".." and file.suffix not in (".pyc", ".zip"):
                wheel.write(file.locate(), str(file))
