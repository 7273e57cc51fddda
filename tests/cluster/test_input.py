"""A file means the same through a real API server as on a laptop."""

import json

import pytest

from rlsweep_core.errors import InvalidInput
from rlsweep_core.programs.checker import ProgramChecker
from rlsweep_core.spec.edits import check_edit
from rlsweep_core.spec.loading import loads
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.spec.space import expand
from tests.support.cluster import ROOT, condition, sweep, until
from tests.support.scalars import SCALARS

HEAD = """apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: %s}
spec:
  suspend: true
  steps: 1e5
  objective: {groupBy: []}
  trainer: {command: ["true"]}
  parameters:
"""
TABLE = "".join(f"    p{number}: {written}\n" for number, written in enumerate(SCALARS)) + (
    f"    grid: &grid {{grid: [{', '.join(SCALARS)}]}}\n"
    "    merged: {<<: *grid, when: 'False'}\n"
    "    nested: {value: {b: 1.0, a: null, 'n': [null], 010: x}}\n"
    "    drawn: {logUniform: [1e-5, 1e-3], count: 2}\n"
)


def trials(text):
    (document,) = loads(text)
    return repr(expand(document.sweep.spec, ProgramChecker(document.sweep.spec.program)).trials)


@pytest.mark.parametrize("how", [("apply",), ("apply", "--server-side"), ("create",)], ids=" ".join)
def test_the_api_server_gives_back_the_same_trials(namespace, how):
    text = HEAD % "table" + TABLE
    namespace.kubectl(*how, "-f-", input=text.replace("\n", "\r\n"))
    assert trials(namespace.kubectl("get", "sweeps", "--output=yaml")) == trials(text)


def test_the_schema_and_its_rules_refuse_what_they_can(namespace):
    refusals = {
        "unknown field": {"sedes": [1]},
        "go together": {"objective": {"metric": "loss"}},
        "give one of": {"scheduler": {"asha": {"minSteps": 1}, "pbt": {"interval": 1}}},
        "a count, or all": {"snapshots": {"keep": "some"}},
        "spec.parallelism": {"parallelism": 0},
    }
    for cause, spec in refusals.items():
        assert cause in namespace.apply(sweep("bad", steps=10, **spec), check=False).stderr
    assert namespace.apply(HEAD % "bad" + "    x: .inf\n", check=False).returncode
    assert "Each trial's budget" in namespace.kubectl("explain", "sweep.spec.steps")


def test_the_budget_is_fixed_once_a_spec_was_valid(namespace):
    namespace.apply(sweep("fixed", steps=10))
    namespace.apply(sweep("fixed", steps=20))
    status = json.dumps({"status": {"acceptedGeneration": 2}})
    namespace.kubectl("patch", "sweep", "fixed", "--subresource=status", "--type=merge", "--patch", status)
    namespace.apply(sweep("fixed", steps=20, unit="steps", sampler={"seed": 0}, seeds=[1, 2]))
    refused = namespace.apply(sweep("fixed", steps=30, objective={"metric": "a", "goal": "maximize"}), check=False)
    assert "spec.steps" in refused.stderr
    assert "spec.objective" in refused.stderr


def test_the_operator_refuses_bad_parameters_and_names_the_cause(release):
    ten = "{grid: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}"
    cases = {
        "boolean-key": ("    n: 1\n", "true or false"),
        "inner-key": ("    x: {value: {on: 1}}\n", "true or false"),
        "huge-grid": ("".join(f"    x{n}: {ten}\n" for n in range(12)), "1,000,000,000,000 trials"),
        "huge-power": ("    x: {expr: 9**9**9}\n", "spec.parameters.x.expr"),
    }
    release.apply("---\n".join(HEAD % name + parameters for name, (parameters, _) in cases.items()))
    for name, (_, cause) in cases.items():
        assert cause in until(lambda name=name: condition(release.get("sweep", name), "Failed"))["message"]
    release.kubectl("delete", "sweep", *cases)


def test_the_examples_are_accepted(namespace):
    examples = [path for path in (ROOT / "examples").rglob("*.yaml") if "kind: Sweep" in path.read_text()]
    assert examples
    namespace.kubectl("create", "--dry-run=server", *(f"--filename={path}" for path in examples))


ACCEPTED = json.dumps({"status": {"acceptedGeneration": 1, "phase": "Running", "progress": "3/6", "bestScore": 1.5}})
BEFORE = {"steps": 100, "parameters": {"lr": {"uniform": [0, 1]}}}
ASHA = {"scheduler": {"asha": {"minSteps": 10}}}
EDITS = {
    "budget": ({}, {"steps": 200}, False),
    "unit": ({}, {"unit": "iterations"}, False),
    "objective": ({}, {"objective": {"metric": "loss", "goal": "minimize"}}, False),
    "sampler": ({}, {"sampler": {"seed": 1}}, False),
    "tpe": ({}, {"sampler": {"tpe": {}}}, False),
    "add-scheduler": ({}, ASHA, False),
    "drop-scheduler": (ASHA, {}, False),
    "rung": (ASHA, {"scheduler": {"asha": {"minSteps": 20}}}, False),
    "start": ({}, {"startFrom": {"sweep": "other"}}, False),
    "space": ({}, {"parameters": {"lr": 0.5}, "seeds": [1, 2], "parallelism": 1, "suspend": True}, True),
    "samples": (ASHA, {**ASHA, "samples": 9}, True),
    "defaults": ({}, {"unit": "steps", "sampler": {"seed": 0}, "objective": {}}, True),
    "inner-defaults": (ASHA, {"scheduler": {"asha": {"minSteps": 10, "reduction": 3}}}, True),
    "pbt-defaults": (
        {"scheduler": {"pbt": {"interval": 10, "resampleProbability": 1}}},
        {"scheduler": {"pbt": {"interval": 10, "resampleProbability": 1, "quantile": 0.25}}},
        True,
    ),
}


def apply_all(namespace, side):
    items = [sweep(name, **BEFORE | edit[side]) for name, edit in EDITS.items()]
    return namespace.apply({"apiVersion": "v1", "kind": "List", "items": items}, check=False).stderr


def test_the_server_and_the_controller_agree_on_edits(namespace):
    assert apply_all(namespace, 0) == ""
    namespace.kubectl("patch", "sweeps", *EDITS, "--subresource=status", "--type=merge", "-p", ACCEPTED)
    errors = apply_all(namespace, 1)
    for name, (old, new, allowed) in EDITS.items():
        assert (f'"{name}" is invalid' not in errors) == allowed, name
        try:
            check_edit(parse_spec(BEFORE | old), parse_spec(BEFORE | new), reported=True)
        except InvalidInput:
            assert not allowed, name
        else:
            assert allowed, name


def test_kubectl_shows_progress(namespace):
    namespace.apply(sweep("shown", **BEFORE))
    namespace.kubectl("patch", "sweep", "shown", "--subresource=status", "--type=merge", "-p", ACCEPTED)
    header, row = (line.split() for line in namespace.kubectl("get", "sweeps").splitlines())
    assert header == ["NAME", "PHASE", "TRIALS", "BEST", "AGE"]
    assert row[:4] == ["shown", "Running", "3/6", "1.5"]
