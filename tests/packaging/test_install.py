"""Installed outside the checkout, with nothing but the dependencies that it declares."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from tests.support.cluster import ROOT, run, unavailable


def wheel(folder):
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, ROOT)  # by way of the sdist
    (built,) = folder.glob("*.whl")
    return f"rlsweep[trainer] @ {built.as_uri()}"


def repository(folder):
    if not (ROOT / ".git").exists():
        unavailable("this is no git checkout")
    return f"git+{ROOT.as_uri()}"  # without the extra, which pip before 24 cannot join to a local address


def requirements(name, extras, seen):
    """The installed distributions that this one needs, at any depth."""
    for needed in map(Requirement, metadata.requires(name) or []):
        applies = not needed.marker or any(needed.marker.evaluate({"extra": extra}) for extra in ["", *extras])
        if applies and (key := (metadata.distribution(needed.name).name, *needed.extras)) not in seen:
            seen.add(key)
            requirements(needed.name, needed.extras, seen)
    return {name for name, *_ in seen} - {"rlsweep"}


def environment_with_dependencies(folder):
    """They are linked from the present environment, since torch alone takes a minute to install."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    distributions = map(metadata.distribution, requirements("rlsweep", ["trainer"], set()))
    entries = {file.parts[0]: each.locate_file(file.parts[0]) for each in distributions for file in each.files}
    for name in entries.keys() - {"..", "__pycache__"}:
        (packages / name).symlink_to(entries[name])
    return folder / "bin"


@pytest.mark.parametrize("source", [wheel, repository])
def test_it_installs_and_runs_the_example(source, tmp_path):
    programs = environment_with_dependencies(tmp_path / "venv")
    outside = {"cwd": tmp_path, "env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}
    wanted = source(tmp_path / "dist")
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", wanted, **outside)
    where = run(programs / "python", "-c", "import rlsweep_core; print(rlsweep_core.__file__)", **outside)
    assert Path(where).is_relative_to(tmp_path)

    example = yaml.safe_load((ROOT / "examples/cartpole.yaml").read_text())
    example["spec"].update(steps=2048, seeds=[1, 2])
    (tmp_path / "sweep.yaml").write_text(json.dumps(example))
    run(programs / "rlsweep", "run", "sweep.yaml", "--out", "./out", **outside)
    ranking = json.loads(run(programs / "kubectl-sweep", "results", "./out", "-o", "json", **outside))
    assert len(ranking) > 1
    assert all(row["state"] == "Succeeded" and row["score"] > 0 for row in ranking)


def test_make_refuses_an_old_python_before_it_leaves_an_environment_of_it(tmp_path):
    old = tmp_path / "python3"
    old.write_text(f"#!{sys.executable}\nimport sys\nsys.version_info = (3, 9, 6)\nexec(sys.argv[2])\n")
    old.chmod(0o755)
    command = ["make", "dev", f"PYTHON={old}", f"VENV={tmp_path / 'venv'}"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode
    assert f"{old} is not Python 3.11 or later" in result.stderr
    assert not (tmp_path / "venv").exists()
