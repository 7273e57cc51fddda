import math

from rlsweep_core.control.trial import TrialState
from rlsweep_core.ranking import rank
from tests.support.searches import ASHA, level, run, spec
from tests.support.simulation import Simulation

CONFIRM = {"top": 2, "seedCount": 3}


def results(state, task=""):
    return [(state.variants[s.variant].parameters["x"], s.score, s.confirmed) for s in rank(state)[task]]


def test_leaders_are_ranked_by_fresh_seeds_alone():
    def lucky(parameters, seed, *_):
        return 0, 100 if (parameters["x"], seed) == (1, 0) else parameters["x"]

    state = run(lucky, parameters={"x": {"grid": [1, 2, 3]}}, confirm=CONFIRM)
    assert results(state) == [(3, 3, True), (1, 1, True), (2, 2, False)]
    assert len({trial.seed for trial in state.trials.values()}) == 4


def test_each_task_has_its_own_leaders_and_none_has_diverged():
    def learn(parameters, *_):
        return 0, math.nan if parameters["env"] == "b" and parameters["x"] > 1 else parameters["x"]

    state = run(learn, parameters={"x": {"grid": [1, 2, 3]}, "env": {"grid": ["a", "b"]}}, confirm=CONFIRM)
    assert [[x for x, _, confirmed in results(state, task) if confirmed] for task in rank(state)] == [[3, 2], [1]]


def test_a_leader_that_asha_stopped_gets_the_whole_budget():
    state = run(level, parameters={"x": {"grid": [1, 2, 3]}}, scheduler=ASHA, confirm=CONFIRM)
    assert [(s.steps, s.state, s.confirmed) for s in rank(state)[""][:2]] == [(90, TrialState.SUCCEEDED, True)] * 2


def test_a_leader_that_an_edit_brings_is_confirmed_too():
    simulation = Simulation(spec(parameters={"x": {"grid": [1, 2]}}, confirm=CONFIRM), level)
    simulation.run()
    simulation.edit(spec(parameters={"x": {"grid": [1, 2, 3]}}, confirm=CONFIRM))
    state = simulation.run().state
    assert results(state)[0] == (3, 3, True)
    assert len(state.trials) == 3 + 3 * 3
