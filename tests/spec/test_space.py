import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlsweep_core.errors import InvalidInput
from rlsweep_core.programs.checker import ProgramChecker
from rlsweep_core.spec.edits import check_edit
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.spec.space import Source, expand
from rlsweep_trainer.settings import checker

PPO = {"algorithm": "ppo", "env": "CartPole-v1"}
PROGRAM = {"trainer": {"command": ["train"]}}
UNIT = {"uniform": [0, 1]}


def plan(parameters, **more):
    spec = parse_spec({"parameters": parameters, "steps": 100, **more})
    return expand(spec, ProgramChecker(spec.program) if spec.program else checker)


def variants(parameters, **more):
    return list({trial.variant.id: trial.variant for trial in plan(parameters, **more).trials}.values())


def values(parameters, **more):
    return [variant.parameters for variant in variants(parameters, **PROGRAM, objective={"groupBy": []}, **more)]


@pytest.mark.parametrize(
    ("parameters", "more", "expected"),
    [
        pytest.param(
            {"a": [1, 2], "b": {"value": {"c": 1}}, "d": None}, {}, [{"a": [1, 2], "b": {"c": 1}}], id="constants"
        ),
        pytest.param(
            {"b": {"grid": [1, 2]}, "a": {"grid": ["y", "x"]}},
            {},
            [{"a": "y", "b": 1}, {"a": "y", "b": 2}, {"a": "x", "b": 1}, {"a": "x", "b": 2}],
            id="grids cross",
        ),
        pytest.param({"a": {"grid": [1, 1.0, True]}}, {"samples": 5}, [{"a": 1}, {"a": True}], id="equal ones merge"),
        pytest.param(
            {"a": {"grid": [1, 2]}, "b": {"grid": [3, 4], "when": "a == 2"}},
            {},
            [{"a": 1}, {"a": 2, "b": 3}, {"a": 2, "b": 4}],
            id="when",
        ),
        pytest.param(
            {"a": {"expr": "b + 1"}, "b": {"expr": "_c * steps"}, "_c": 2}, {}, [{"a": 201, "b": 200}], id="expr"
        ),
        pytest.param({"a": {"grid": [1, 2, 3]}}, {"exclude": ["a % 2 == 1"]}, [{"a": 2}], id="exclude"),
        pytest.param({"a.b": 1, "c": {"expr": "a.b + 1"}}, {}, [{"a.b": 1, "c": 2}], id="a program's dotted name"),
        pytest.param({"a": {"grid": [None]}}, {}, [{"a": None}], id="a program's null"),
        pytest.param(
            {"a": 1, "b": {"grid": [1, 2]}},
            {"cases": [{"name": "one", "parameters": {"b": 5}}, {"name": "two", "parameters": {"a": 2}}]},
            [{"a": 1, "b": 5}, {"a": 2, "b": 1}, {"a": 2, "b": 2}],
            id="cases",
        ),
    ],
)
def test_expansion(parameters, more, expected):
    assert repr(values(parameters, **more)) == repr(expected)


def test_distributions_keep_to_their_bounds_steps_and_scales():
    drawn = values(
        {
            "u": {"uniform": [-1, 1]},
            "log": {"logUniform": [1e-5, 1e-1]},
            "i": {"integer": [1, 3]},
            "q": {"uniform": [0.1, 0.3], "step": 0.1},
            "c": {"choice": ["a", [1]]},
        },
        samples=1000,
    )
    assert {each["i"] for each in drawn} == {1, 2, 3}
    assert {each["q"] for each in drawn} == {0.1, 0.2, 0.3}
    assert {str(each["c"]) for each in drawn} == {"a", "[1]"}
    assert -1 <= min(each["u"] for each in drawn) < -0.98 < 0.98 < max(each["u"] for each in drawn) <= 1
    assert sum(math.log10(each["log"]) for each in drawn) / 1000 == pytest.approx(-3, abs=0.15)


def test_count_makes_draws_a_grid():
    drawn = values({"a": UNIT | {"count": 3}, "b": UNIT | {"count": 2}}, samples=9)
    assert (len(drawn), len({each["a"] for each in drawn}), len({each["b"] for each in drawn})) == (6, 3, 2)


def test_axes_that_when_removes_do_not_count_towards_the_limit():
    axes = {f"x{n}": {"grid": list(range(10)), "when": f"kind == {n}"} for n in range(12)}
    assert len(values({"kind": {"grid": list(range(12))}, **axes})) == 120


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 9), min_size=1, max_size=3), st.integers(1, 4), st.integers(0, 9), st.integers(0, 99))
def test_growing_a_space_keeps_every_trial(grid, samples, added, seed):
    def ids(grid, samples, seeds):
        spec = {"samples": samples, "seeds": seeds, "sampler": {"seed": seed}, **PROGRAM}
        return {trial.id for trial in plan({"a": {"grid": grid}, "b": UNIT, "c": UNIT | {"count": 2}}, **spec).trials}

    assert ids(grid, samples, [1]) < ids([added, *grid], samples + 1, [2, 1])


def test_ids_and_draws_never_change_between_versions():
    (trial,) = plan(PPO | {"lr": {"logUniform": [1e-5, 1e-3]}}).trials
    assert (trial.id, trial.variant.parameters["lr"]) == ("28c65c406ab0-0", 0.00011164865906)


def test_an_id_ignores_spelling_but_not_the_budget():
    def named(parameters, **more):
        return variants({"algorithm": "ppo", "env": "Pendulum-v1"} | parameters, **more)[0].id

    one = named({"env_kwargs.g": 9.0, "rollout_steps": 3e3, "gamma": 1})
    assert one == named({"gamma": 1.0, "rollout_steps": 3000, "env_kwargs": {"value": {"g": 9}}, "lr": None})
    assert one != named({"env_kwargs.g": 9.0, "rollout_steps": 3e3, "gamma": 1}, steps=200)


def test_tasks_follow_the_environment_and_the_budget():
    parameters = PPO | {"env": {"grid": ["CartPole-v1", "Acrobot-v1"]}, "lr": {"grid": [0.1, 0.2]}}
    cases = [{"name": "short"}, {"name": "long", "steps": 200}]
    assert {variant.task for variant in variants(parameters, cases=cases)} == {
        f"env={env}{budget}" for env in ("CartPole-v1", "Acrobot-v1") for budget in ("", ", steps=200")
    }
    assert {variant.task for variant in variants(parameters, objective={"groupBy": ["lr"]})} == {"lr=0.1", "lr=0.2"}


def test_each_seed_of_a_population_draws_its_own_members():
    trials = plan(PPO | {"lr": UNIT}, samples=3, seeds=[1, 2], scheduler={"pbt": {"interval": 10}}).trials
    assert len({trial.variant.parameters["lr"] for trial in trials}) == len(trials) == 6


@pytest.mark.parametrize(
    "definition", [{"uniform": [8, 64]}, {"logUniform": [7.5, 64]}, {"uniform": [8, 64], "count": 20}]
)
def test_a_range_draws_whole_numbers_only_for_a_setting_that_needs_them(definition):
    parameters = {"algorithm": "ppo", "env": "Pendulum-v1", "minibatch_size": definition | {"when": "_on"}}
    parameters |= {"_on": {"grid": [False, True]}, "env_kwargs.g": {"uniform": [8, 10]}, "lr": UNIT}
    drawn = [variant.parameters for variant in variants(parameters, samples=20)]
    sizes = {each["minibatch_size"] for each in drawn if "minibatch_size" in each}
    assert len(sizes) > 10
    assert sizes <= set(range(8, 65))
    assert all(each["lr"] % 1 and each["env_kwargs"]["g"] % 1 for each in drawn)


def started(parameters, seeds_of_sources=(1, 2), **more):
    profile = checker.check(PPO | {"lr": 0.5, "hidden_sizes": [8]})
    sources = [Source(f"abc-{seed}", seed, profile.parameters, profile.shape) for seed in seeds_of_sources]
    spec = parse_spec({"parameters": parameters, "steps": 100, "startFrom": {"sweep": "first"}, **more})
    return expand(spec, checker, sources).trials


def test_trials_inherit_from_their_source_and_stay_replicates():
    one, two = started({"lr": {"expr": "lr / 10"}})
    assert (one.seed, two.seed, one.variant.source) == (1, 2, "abc")
    assert one.variant == two.variant
    assert (one.variant.parameters["lr"], one.variant.parameters["env"]) == (0.05, "CartPole-v1")
    with pytest.raises(InvalidInput, match="hidden_sizes: must stay"):
        started({"hidden_sizes": [16]})


def test_seeds_choose_among_the_sources():
    assert [trial.seed for trial in started({}, seeds=[2])] == [2]
    with pytest.raises(InvalidInput, match="no trial with seed 3"):
        started({}, seeds=[2, 3])


def test_without_its_sources_a_sweep_is_not_blamed_for_what_it_inherits():
    assert started({"lr": {"expr": "gamma / 10"}}, seeds_of_sources=()) == []


PBT = {"samples": 4, "scheduler": {"pbt": {"interval": 10}}}
WIDTHS = {"hidden_sizes": {"choice": [[8], [16]]}}


@pytest.mark.parametrize(
    ("parameters", "more", "message"),
    [
        (PPO | {"gama": 0.9}, {}, "spec.parameters.gama: .*did you mean .?gamma"),
        (PPO | {"gamma": {"grid": [0.9, 2]}}, {}, "spec.parameters.gamma: must be .* at most 1"),
        (PPO, {"cases": [{"name": "a", "parameters": {"lr": -1}}]}, r"spec.cases\[0\].parameters.lr"),
        (PPO | {"lr": {"expr": "1 / (steps - 100)"}}, {}, "spec.parameters.lr.expr: .*division by zero"),
        (PPO, {"exclude": ["True"]}, "spec.exclude: leaves no trial"),
        ({"game": {"grid": ["pong", "go"]}}, PROGRAM, r"groupBy: is required.*\[game\]"),
        ({"game": "go"}, PROGRAM | {"objective": {"groupBy": ["gme"]}}, "did you mean game"),
        ({"x": UNIT}, PROGRAM | PBT, "needs trainer.resumable"),
        (PPO | {"lr": UNIT}, PBT | {"samples": 1}, "at least 2 members"),
        (PPO | WIDTHS, PBT, "hidden_sizes: cannot be mutated.*shape"),
        (PPO | {"_w": {"integer": [8, 9]}, "hidden_sizes": {"expr": "[_w]"}}, PBT, "_w: cannot be mutated"),
        (PPO | {"lr": 0.1}, PBT | {"scheduler": {"pbt": {"interval": 10, "mutate": ["lr"]}}}, "no range to move in"),
        (
            PPO | {"normalize_advantage": {"choice": [True, False]}},
            PBT | {"scheduler": {"pb2": {"interval": 10}}},
            "only numbers",
        ),
        (PPO, PBT, "nothing to mutate"),
        (PPO | {"gamma": {"uniform": [0.1, 1.01]}}, PBT, "spec.parameters.gamma: must be"),
        (PPO | {"gamma": {"uniform": [0.1, 1.01]}}, {"sampler": {"tpe": {}}}, "spec.parameters.gamma: must be"),
        ({"x": {"value": {"false": 1}}}, PROGRAM, "spec.parameters.x: YAML reads"),
        ({"x": "\ud800"}, PROGRAM, "not valid Unicode"),
        (PPO, {"scheduler": {"asha": {"minSteps": 100}}}, "minSteps: must be below the budget"),
        (PPO | {"lr": {"uniform": [-2, -1]}}, {"sampler": {"tpe": {}}}, "spec.parameters.lr: must be"),
    ],
)
def test_refusals(parameters, more, message):
    with pytest.raises(InvalidInput, match=message):
        plan(parameters, **more)


ASHA = {"scheduler": {"asha": {"minSteps": 10}}}


@pytest.mark.parametrize(
    ("before", "edit", "reported", "refused"),
    [
        ({}, {"parameters": {"x": 2}, "seeds": [5], "parallelism": 9, "unit": "steps"}, True, None),
        ({}, {"objective": {"groupBy": []}, "confirm": {}}, True, None),
        ({}, {"steps": 200}, False, "steps"),
        ({}, {"objective": {"metric": "loss", "goal": "minimize"}}, False, "objective"),
        ({}, {"sampler": {"seed": 1}}, False, "sampler"),
        ({"cases": [{"name": "a"}]}, {"cases": [{"name": "a", "steps": 5}]}, False, r"cases\[0\].steps"),
        (PROGRAM, {"trainer": {"command": ["other"]}}, False, None),
        (PROGRAM, {"trainer": {"command": ["other"]}}, True, "trainer"),
        (PROGRAM, {"trainer": {"command": ["train"], "timeLimitSeconds": 5}}, True, None),
        (ASHA, {"samples": 9}, True, None),
        (ASHA | {"samples": 9}, {"samples": 8}, True, "samples"),
        (ASHA, {"seeds": [1, 2]}, True, "seeds"),
        (ASHA, {"parameters": {"x": True}}, True, "parameters"),
    ],
)
def test_edits(before, edit, reported, refused):
    written = {"parameters": {"x": 1}, "steps": 100} | before
    old, new = parse_spec(written), parse_spec(written | edit)
    if refused:
        with pytest.raises(InvalidInput, match=f"^spec.{refused}: "):
            check_edit(old, new, reported=reported)
    else:
        assert check_edit(old, new, reported=reported) is None
