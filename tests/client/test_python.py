"""The Python API."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rlsweep
from rlsweep import Choice, Expr, Grid, Integer, InvalidInput, LogUniform, Sweep, Uniform, Value
from rlsweep.cli import COMMANDS
from tests.support.commands import manifest, shell, write

DOCS = Path(__file__).parents[2] / "docs"
NOTEBOOK = """
import asyncio, rlsweep

async def cell():
    trainer = {"command": ["sh", "-c", "echo return=$0", "{{x}}"], "metrics": {"stdout": True}}
    sweep = rlsweep.Sweep("demo", parameters={"x": rlsweep.Grid([1, 2])}, steps=1, trainer=trainer)
    frame = sweep.run("out").wait().results().to_pandas()
    print(list(zip(frame["parameters.x"], frame["score"])))

asyncio.run(cell())
"""


def test_python_and_a_file_give_the_same_sweep(tmp_path):
    forms = {
        "a_b": (Grid(np.array([0.5, 1.0])), {"grid": [0.5, 1]}),
        "b": (Choice(range(3), count=2), {"choice": [0, 1, 2], "count": 2}),
        "c": (Uniform(0, 1, step=0.25), {"uniform": [0, 1], "step": 0.25}),
        "d": (LogUniform(1e-5, np.float64(1e-3)), {"logUniform": [1e-5, 1e-3]}),
        "e": (Integer(1, np.int64(4), when="b > 0"), {"integer": [1, 4], "when": "b > 0"}),
        "f": (Expr("c * 2"), {"expr": "c * 2"}),
        "h": (Value(None), {"grid": [None]}),
        "g": (Value({"snake_case": (1, 2)}), {"value": {"snake_case": [1, 2]}}),
    }
    built = Sweep(
        "demo",
        parameters={name: python for name, (python, _) in forms.items()},
        seeds=range(2),
        steps=1e3,
        objective={"group_by": ["a_b"]},
        trials_per_job=2,
        trainer=shell(""),
    )
    spec = {"seeds": [0, 1], "steps": 1000, "objective": {"groupBy": ["a_b"]}, "trialsPerJob": 2, "trainer": shell("")}
    written = manifest(parameters={name: form for name, (_, form) in forms.items()}, **spec)
    loaded = Sweep.load(write(tmp_path / "sweep.json", written))
    assert built.to_dict() == loaded.to_dict() == written
    assert built.plan() == loaded.plan()


def test_replace_lays_parameters_over_the_old_ones():
    sweep = Sweep("demo", parameters={"a": 1, "b": 2, "c": 3}, steps=1, retries=1, trainer=shell(""))
    other = sweep.replace("other", parameters={"a": 5, "b": None}, retries=None)
    assert (other.name, other.spec.parameters, other.spec.retries) == ("other", {"a": 5, "c": 3}, 2)
    assert sweep.spec.parameters == {"a": 1, "b": 2, "c": 3}


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Sweep("demo", steps=1, sedes=[1]), "seeds"),
        (lambda: Sweep("Not a name", steps=1), "metadata.name"),
        (lambda: Sweep("demo", steps=1, parameters={"x": Uniform(2, 1)}), "reversed"),
        (lambda: Sweep("demo", steps=1, parameters={"x": Grid([print])}), "spec.parameters.x"),
        (lambda: Sweep("demo", steps=1, parameters={"x": float("nan")}), "spec.parameters.x"),
        (lambda: Sweep("demo", steps=1, parameters={"algorithm": "ppo", "env": "a", "gama": 1}).plan(), "gamma"),
        (lambda: Sweep("demo", steps=1, parameters={"gama": 1}, pod={"hostPID": True}).plan(), r"\nspec.pod.hostPID"),
        (lambda: Grid("abc"), "as a list"),
        (lambda: Choice({"a", "b"}), "as a list"),
    ],
)
def test_bad_input(build, words):
    with pytest.raises(InvalidInput, match=words):
        build()


def test_it_runs_inside_an_event_loop_and_without_a_main_guard(tmp_path):
    (tmp_path / "cell.py").write_text(NOTEBOOK)
    done = subprocess.run([sys.executable, "cell.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "[(2, 2.0), (1, 1.0)]\n", done.stderr


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import rlsweep", ["rlsweep_core", "typer", "pydantic"]),
        ("import rlsweep.cli", ["pydantic", "rich", "yaml", "numpy"]),
        (
            "import rlsweep; rlsweep.Sweep('a', steps=1, parameters=dict(algorithm='ppo', env='CartPole-v1')).plan()",
            ["kubernetes", "minio", "numpy", "torch", "rich", "rlsweep_core.control"],
        ),
    ],
)
def test_heavy_libraries_stay_unloaded(code, absent):
    script = f"{code}; import sys; print([name for name in {absent} if name in sys.modules])"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"


def test_every_public_name_loads():
    assert all(getattr(rlsweep, name).__name__ == name for name in [*rlsweep.__all__, "open"])


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec((DOCS / "python.md").read_text().split("```python")[1].split("```")[0], names)
    assert names["run"].status().phase == "Complete"
    assert (names["curves"]["trial"].nunique(), names["curves"]["step"].max()) == (2, 4096)


def test_the_manual_has_every_command():
    manual = (DOCS / "commands.md").read_text()
    assert [command.__name__ for command in COMMANDS if f"`{command.__name__}" not in manual] == []
