import math
import statistics

import pytest

from rlsweep_core.control.trial import TrialState
from tests.support.searches import ASHA, run, spec
from tests.support.simulation import Simulation

TPE = {"sampler": {"tpe": {}}, "steps": 10}


def proposed(state, first=0):
    return [variant.parameters for variant in state.variants.values() if variant.sample >= first]


@pytest.mark.parametrize("fields", [{}, {"scheduler": ASHA, "steps": 90}], ids=["alone", "with asha"])
@pytest.mark.parametrize(("goal", "sign"), [("maximize", -1), ("minimize", 1)])
def test_it_closes_in_on_the_best_mean_over_seeds(fields, goal, sign):
    def learn(parameters, seed, *_):
        # The seeds' own optima are at the two ends.
        return 0, sign * (parameters["x"] - 0.25) ** 2 + (5 if seed else -5) * parameters["x"]

    state = run(learn, samples=32, seeds=[0, 1], objective={"metric": "m", "goal": goal}, **TPE | fields)
    assert len(state.trials) == 64
    assert statistics.median(abs(each["x"] - 0.25) for each in proposed(state, 16)) < 0.15


def test_it_keeps_away_from_divergence():
    state = run(lambda p, *_: (0, math.nan if p["x"] > 0.4 else 1), samples=32, **TPE)
    assert sum(each["x"] > 0.4 for each in proposed(state, 16)) <= 5


def test_conditions_and_exclusions_hold():
    parameters = {
        "kind": {"choice": ["plain", "deep", [1, 2]]},
        "x": {"logUniform": [0.01, 1], "when": "kind == 'deep'"},
        "n": {"integer": [1, 100]},
    }
    state = run(lambda p, *_: (0, p.get("x", 0)), parameters=parameters, exclude=["n > 80"], samples=24, **TPE)
    assert all(("x" in each) == (each["kind"] == "deep") and each["n"] <= 80 for each in proposed(state))
    assert len(proposed(state, 8)) == 16
    assert sum(each["kind"] == "deep" for each in proposed(state, 8)) > 8


def test_a_small_space_is_not_run_twice():
    state = run(parameters={"x": {"choice": [0.1, 0.5, 0.9]}}, samples=12, **TPE | {"scheduler": ASHA, "steps": 30})
    assert sorted(each["x"] for each in proposed(state)) == [0.1, 0.5, 0.9]
    assert state.counts[TrialState.SUCCEEDED] == 1


def test_raising_samples_keeps_what_was_tried():
    simulation = Simulation(spec(samples=10, **TPE))
    before = proposed(simulation.run().state)
    simulation.edit(spec(samples=15, **TPE))
    after = proposed(simulation.run().state)
    assert (after[:10], len(after)) == (before, 15)


def test_a_case_too_short_for_any_rung_holds_no_wave_up():
    cases = [{"name": "short", "steps": 10}, {"name": "long"}]
    assert len(run(cases=cases, samples=12, scheduler=ASHA, **TPE | {"steps": 30}).variants) == 24
