import math

import pytest

from rlsweep_core.control.trial import TrialState
from rlsweep_core.ranking import rank
from rlsweep_core.schedulers.asha import rungs
from rlsweep_core.spec.model import Asha
from tests.support.searches import ASHA, ONE_LEG, level, run, spec, values
from tests.support.simulation import Simulation

KINDS = pytest.mark.parametrize("kind", [{}, {"trainer": ONE_LEG}], ids=["pausing", "one leg"])


def grid(count):
    return {"x": {"grid": list(range(count))}}


@pytest.mark.parametrize(("budget", "expected"), [(100, [10, 30, 90]), (90, [10, 30]), (10, [])])
def test_rungs_lie_below_the_budget(budget, expected):
    assert rungs(Asha(minSteps=10), budget) == expected


@KINDS
@pytest.mark.parametrize(("goal", "best"), [("maximize", 26), ("minimize", 0)], ids=["rising", "falling"])
def test_few_get_the_whole_budget_and_the_best_is_among_them(kind, goal, best):
    state = run(level, parameters=grid(27), scheduler=ASHA, objective={"metric": "m", "goal": goal}, **kind)
    assert best in values(state)
    assert len(values(state)) <= 7
    assert state.counts[TrialState.STOPPED] == 27 - len(values(state))


@KINDS
def test_equal_scores_promote_a_share(kind):
    state = run(lambda *_: (0, 1), parameters=grid(27), scheduler=ASHA, **kind)
    assert len(values(state)) == 3


def test_steady_seeds_beat_one_lucky_seed():
    scores = [[100, 0, 0], [40, 40, 40], [1, 1, 1]]
    state = run(lambda p, seed, *_: (0, scores[p["x"]][seed]), parameters=grid(3), seeds=[0, 1, 2], scheduler=ASHA)
    assert values(state) == [1]


def test_tasks_are_halved_apart():
    def learn(parameters, *_):
        return 0, parameters["x"] if parameters["env"] == "a" else -100 - parameters["x"]

    state = run(learn, parameters={**grid(4), "env": {"grid": ["a", "b"]}}, scheduler=ASHA)
    assert [state.variants[standings[0].variant].parameters["x"] for standings in rank(state).values()] == [3, 0]
    assert state.counts[TrialState.SUCCEEDED] == 2


def test_promotions_begin_before_the_rung_is_full():
    simulation = Simulation(spec(parameters=grid(27), scheduler=ASHA, parallelism=1, trialsPerJob=1), level)
    while 2 not in simulation.iterations.values():
        simulation.tick()
    assert len(simulation.iterations) < 10


def test_a_program_that_cannot_pause_is_cancelled_when_it_loses():
    fields = spec(parameters=grid(9), scheduler=ASHA, steps=300, trainer=ONE_LEG, parallelism=9)
    simulation = Simulation(fields, level)
    state = simulation.run().state
    losers = [trial for trial in state.trials.values() if trial.state == TrialState.STOPPED]
    assert losers
    assert all(len(trial.grants) == 1 and simulation.iterations[trial.id] < trial.halted / 10 + 6 for trial in losers)


@KINDS
def test_one_diverged_seed_ends_its_variant(kind):
    def learn(parameters, seed, *_):
        return 0, math.nan if (parameters["x"], seed) == (2, 1) else parameters["x"]

    state = run(learn, parameters=grid(3), seeds=[0, 1], scheduler=ASHA, **kind)
    assert values(state, TrialState.DIVERGED) == [2]
    assert max(values(state)) == 1


@KINDS
@pytest.mark.parametrize("broken", [lambda x, seed: True, lambda x, seed: (x, seed) == (5, 1)], ids=["all", "the best"])
def test_a_retried_variant_can_still_win(kind, broken):
    def learn(parameters, seed, *_):
        if not simulation.retry and broken(parameters["x"], seed):
            raise ValueError("broken")
        return 0, parameters["x"]

    fields = spec(parameters=grid(6), seeds=[0, 1], scheduler=ASHA, retries=0, parallelism=12, **kind)
    simulation = Simulation(fields, learn)
    assert 5 not in values(simulation.run().state)
    simulation.retry = "again"
    state = simulation.run().state
    leader = rank(state)[""][0]
    assert (leader.score, leader.steps, leader.state) == (5, 90, TrialState.SUCCEEDED)
    assert not state.counts[TrialState.FAILED]


@KINDS
def test_a_retried_variant_that_loses_no_longer_blames_the_failure(kind):
    def learn(parameters, seed, *_):
        if not simulation.retry and (parameters["x"], seed) == (0, 1):
            raise ValueError("broken")
        return 0, parameters["x"]

    simulation = Simulation(spec(parameters=grid(6), seeds=[0, 1], scheduler=ASHA, retries=0, **kind), learn)
    assert any("failed" in trial.message for trial in simulation.run().state.trials.values())
    simulation.retry = "again"
    assert not any("failed" in trial.message for trial in simulation.run().state.trials.values())


@KINDS
@pytest.mark.parametrize("ticks", [6, 200], ids=["midway", "after the end"])
def test_samples_may_rise(kind, ticks):
    simulation = Simulation(spec(samples=4, scheduler=ASHA, **kind), level)
    for _ in range(ticks):
        simulation.tick()
    simulation.edit(spec(samples=18, scheduler=ASHA, **kind))
    state = simulation.run().state
    assert len(state.variants) == 18
    assert max(values(state)) > max(values(state, TrialState.STOPPED))
    assert len(values(state)) <= 6
