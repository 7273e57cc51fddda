import math
from pathlib import Path

import pytest

from rlsweep.convert import convert
from rlsweep_core.errors import InvalidInput
from rlsweep_core.spec.loading import loads

HERE = Path(__file__).parent


def converted(path):
    text, notes = convert(path)
    assert not [note for note in notes if note.startswith("Mend")]
    return loads(text)[0].sweep, "\n".join(notes)


def test_a_wandb_sweep():
    sweep, notes = converted(HERE / "wandb.yaml")
    spec = sweep.spec
    assert spec.parameters == {
        "lr": {"logUniform": [1e-5, 1e-2]},
        "decay": {"logUniform": [math.exp(-2), 1]},
        "width": {"uniform": [32, 128], "step": 32},
        "layers": {"integer": [1, 3]},
        "dropout": {"uniform": [0, 1]},
        "anneal": {"choice": ["True", "False"]},
        "label": "1e-3",
        "steps_": 100,
        "optimizer.name": {"choice": ["adam", "sgd"]},
    }
    assert (sweep.metadata.name, spec.seeds, spec.samples, spec.scheduler.asha.min_steps) == ("my-ppo", [1, 2], 12, 3)
    assert spec.trainer.command[:3] == ["python", "train.py", "--lr={{lr}}"]
    assert {"--steps={{steps_}}", "--seed={{seed}}"} < set(spec.trainer.command)
    for lost in ("only to W&B", "project was", "metric.target was", "name.probabilities was", "bayes was"):
        assert lost in notes


def test_a_katib_experiment():
    sweep, notes = converted(HERE / "katib.yaml")
    spec = sweep.spec
    assert spec.parameters == {"lr": {"grid": [0.1, 0.2, 0.3]}, "size": {"grid": [32, "08", "n"]}}
    assert spec.trainer.to_dict() == {
        "image": "registry.example/walker:1",
        "command": ["python", "train.py", "--lr={{lr}}", "{{size}}"],
        "metrics": {"stdout": True},
    }
    assert (spec.gpus, spec.parallelism, spec.pod) == (1, 2, {"nodeSelector": {"pool": "gpu"}})
    assert (spec.objective.metric, spec.objective.goal) == ("loss", "minimize")
    assert "spec.objective.goal was left out" in notes
    assert "metadata.namespace was left out" in notes


WANDB = "program: a.py\nmethod: random\nparameters: "
REFUSED = {
    "neither": ("a: 1", "holds 0 W&B sweeps"),
    "no method": ("parameters: {}", "method: is required"),
    "a bare value": (WANDB + "{lr: 3}", "parameters.lr: must be a mapping"),
    "one bound": (WANDB + "{lr: {min: 3}}", "parameters.lr.max: is required"),
    "values for logarithms": (WANDB + "{lr: {distribution: log_uniform, min: 1, max: 1000}}", "out of range"),
    "an empty Experiment": ("kind: Experiment", "spec.algorithm.algorithmName: is required"),
}


@pytest.mark.parametrize(("text", "message"), REFUSED.values(), ids=REFUSED)
def test_bad_input_is_refused_by_its_field(source, text, message):
    (source / "sweep.yaml").write_text(text)
    with pytest.raises(InvalidInput, match=message):
        convert("sweep.yaml")
