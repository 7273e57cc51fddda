import json
import tracemalloc
from pathlib import Path

import pytest

from rlsweep_core.errors import InvalidInput
from rlsweep_core.spec.loading import load, loads
from rlsweep_core.spec.space import expand
from rlsweep_operator import crd
from rlsweep_trainer.settings import checker
from tests.support.scalars import SCALARS
from tests.support.simulation import AnyParameters

HEAD = "apiVersion: rlsweep.io/v1alpha1\nkind: Sweep\nmetadata: {name: a}\nspec:\n  steps: 1e2\n  parameters:\n"
CLEAN = HEAD + "    x: {grid: [1, 2]}\n    z: {grid: [1, 2]}\n    w: é😀\n"
ROOT = Path(__file__).parents[2]


def planned(data, checker=AnyParameters()):  # noqa: B008
    (document,) = loads(data)
    with document.locating():
        return expand(document.sweep.spec, checker).trials


def problems(data, *checker):
    with pytest.raises(InvalidInput) as refusal:
        planned(data, *checker)
    return [str(problem) for problem in refusal.value.problems]


@pytest.mark.parametrize("written", SCALARS)
def test_scalars_are_read_as_kubectl_reads_them(written):
    (value,) = planned(f"{HEAD}    x: [{written}]\n")[0].variant.parameters["x"]
    assert repr(value) == repr(SCALARS[written])


def as_listed():
    sweep = loads(CLEAN)[0].sweep.to_dict()
    sweep["metadata"] |= {"uid": "1", "generation": 2, "managedFields": [{}], "namespace": "default"}
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": [sweep | {"status": {"phase": "Complete"}}]})


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(CLEAN.encode("utf-8-sig"), id="byte-order mark"),
        pytest.param(CLEAN.encode("utf-16"), id="PowerShell's UTF-16"),
        pytest.param(CLEAN.replace("\n", "\r\n"), id="CRLF"),
        pytest.param(CLEAN.replace("\n", "  # note\n"), id="comments"),
        pytest.param(HEAD + "    w: é😀\n    z: &both {grid: [1, 2]}\n    x: *both\n", id="anchors and another order"),
        pytest.param(HEAD + "    <<: {w: other, x: {grid: [1, 2]}}\n    w: é😀\n    z: {grid: [1, 2]}\n", id="merge"),
        pytest.param(f"---\napiVersion: v1\nkind: ConfigMap\n---\n{CLEAN}---\n", id="several documents"),
        pytest.param(json.dumps(loads(CLEAN)[0].sweep.to_dict(), indent="\t"), id="JSON with tabs and escapes"),
        pytest.param(as_listed(), id="kubectl get"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_sweep(data):
    assert planned(data) == planned(CLEAN)


def test_every_problem_is_told_at_once_with_its_path_and_line():
    found = problems(
        HEAD
        + "    a: {values: [1, 2]}\n"
        + "    b: {grid: []}\n"
        + "    c: {uniform: [2, 1]}\n"
        + "    d: {expr: e}\n"
        + "    e: {expr: d}\n"
        + "    n: 1\n"
        + "    f: 1\n"
        + "    f: 2\n"
        + "  sedes: [1]\n"
    )
    expected = [
        ("line 7: spec.parameters.a.values", "grid"),
        ("line 8: spec.parameters.b.grid", "empty"),
        ("line 9: spec.parameters.c.uniform", "reversed"),
        ("line 10: spec.parameters.d", "cycle"),
        ("line 12: spec.parameters.n", "true or false"),
        ("line 14: spec.parameters.f", "also on line 13"),
        ("line 15: spec.sedes", "did you mean seeds"),
    ]
    assert len(found) == len(expected), found
    assert all(text.startswith(at) and cause in text for text, (at, cause) in zip(found, expected, strict=True)), found


def test_the_trainers_problems_get_lines_too():
    found = problems(HEAD + "    algorithm: ppo\n    env: Hopper-v2\n    gama: 1\n", checker)
    assert sorted(text.partition(": spec")[0] for text in found) == ["line 8", "line 9"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (HEAD + "    x: .inf\n", "line 7: spec.parameters.x: Kubernetes can carry only finite"),
        (f"```yaml\n{CLEAN}```\n", "Markdown fence"),
        (CLEAN.replace("kind: ", "kind:\xa0"), "no-break space"),
        (HEAD + "\tx: 1\n", "not tabs"),
        (HEAD + "    x: [a, {{lr}}]\n", "quote"),
        (HEAD + "    x: !!python/object/apply:os.getcwd 1\n", "tag"),
        (HEAD + "    x: &x [*x]\n", "no anchor"),
        (HEAD + "    x: 1\n    <<: {x: 2}\n", "put << before"),
        (HEAD + "    x: {value: {1e7: 1}}\n", "in quotes"),
        (CLEAN.replace("v1alpha1", "v2"), "apiVersion"),
        (CLEAN.replace("name: a", "name: My_Sweep"), "metadata.name"),
        (CLEAN.replace("😀", "").encode("latin-1"), "UTF-8"),
        ("", "no Sweep"),
        ("just text", "no Sweep"),
    ],
)
def test_bad_files(data, cause):
    assert cause in "\n".join(problems(data))


def test_a_missing_file(tmp_path):
    with pytest.raises(InvalidInput, match="No such file"):
        load(tmp_path / "absent.yaml")


TEN = "{grid: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]}"
BOMBS = {
    "a grid of 10^12": ("".join(f"    x{n}: {TEN}\n" for n in range(12)), "1,000,000,000,000 trials"),
    "counts": ("".join(f"    x{n}: {{uniform: [0, 1], count: 200000}}\n" for n in range(99)), "trials or more"),
    "samples and seeds": ("    x: {uniform: [0, 1]}\n  samples: 200000\n  seeds: [1, 2]\n", "400,000 trials"),
    "aliases": (
        "    a0: &a0 [1]\n" + "".join(f"    a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
        "alias",
    ),
    "nesting": ("    x: " + "[" * 40 + "]" * 40, "nested"),
    "endless nesting": ("    x: " + "[" * 100_000, "nest"),
    "size": ("    x: " + "a" * 2**20, "larger than"),
    "a long expression at every point": (
        "".join(f"    x{n}: {TEN}\n" for n in range(5)) + f"    z: {{expr: 'max({'x0, ' * 240})'}}\n",
        "operations",
    ),
    "a power": ("    x: {expr: 9**9**9}\n", "too large"),
    "a repetition": ("    x: {expr: \"['a' * 9999] * 9999\"}\n", "too large"),
    "a method": ("    x: {expr: \"''.join([])\"}\n", "cannot be called"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_bombs_are_refused_in_bounded_memory(name):
    tracemalloc.start()
    try:
        assert BOMBS[name][1] in problems(HEAD + BOMBS[name][0])[0]
        assert tracemalloc.get_traced_memory()[1] < 20 << 20
    finally:
        tracemalloc.stop()


def test_the_crd_and_the_reference_are_current():
    stale = [path for path, text in crd.generated(ROOT).items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run: python -m rlsweep_operator.crd"
