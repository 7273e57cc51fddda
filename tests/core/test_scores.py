import math

import pytest

from rlsweep_core.ranking import rank
from rlsweep_core.reading import StoredSweep
from rlsweep_core.scores import Curve
from tests.support.simulation import Simulation

RAMP = {step: step for step in range(5, 101, 5)}


@pytest.mark.parametrize(
    ("points", "target", "since", "expected"),
    [
        pytest.param(RAMP, math.inf, 0, 97.5, id="the last tenth"),
        pytest.param({10: 99, 95: 1, 100: 3}, 100, 0, 2, id="never the best moment"),
        pytest.param(RAMP, 50, 0, 50, id="at an earlier step"),
        pytest.param({10: 1, 50: 7, 100: None}, 100, 0, 7, id="the latest value where the stretch holds none"),
        pytest.param({80: 1, 96: 2, 112: 4, 128: 99}, 100, 0, 3, id="the row that crosses the target counts"),
        pytest.param({2048: 5}, 1000, 0, 5, id="one iteration beyond the whole budget"),
        pytest.param({9: 1, 9.5: 2, 10: 4}, 1000, 0, 3, id="a program that counts fewer steps"),
        pytest.param({0: 4}, 10, 0, 4, id="step zero"),
        pytest.param(RAMP, 100, 95, 100, id="a round alone"),
        pytest.param({50: 1, 100: None}, 100, 50, None, id="a round without a value"),
        pytest.param({95: 2, 100: math.nan}, 100, 0, 2, id="finite values only"),
        pytest.param({100: 4, 95: 2}, 100, 0, 3, id="rows out of order"),
        pytest.param({99: 1.7e308, 100: 1.7e308}, 100, 0, 1.7e308, id="huge values"),
        pytest.param({}, 100, 0, None, id="nothing"),
    ],
)
def test_score(points, target, since, expected):
    rows = [{"step": step} | ({} if value is None else {"r": value}) for step, value in points.items()]
    assert Curve("r", rows).score(target, since=since) == expected


def ranked(table, **spec):
    """`table` gives each variant's value for each seed: a number, or a function of the step."""

    def learn(parameters, seed, step, weight):
        value = table[parameters["x"]][seed]
        return weight, value(step) if callable(value) else value

    seeds = list(range(len(next(iter(table.values())))))
    sweep = Simulation({"parameters": {"x": {"grid": list(table)}}, "seeds": seeds, "steps": 100, **spec}, learn).run()
    (standings,) = sweep.ranking().values()
    return [(sweep.state.variants[each.variant].parameters["x"], each.steps, each.score) for each in standings]


def test_steady_seeds_beat_one_lucky_one():
    assert ranked({"lucky": [99, 0, 0], "steady": [40, 40, 40]}) == [("steady", 100, 40), ("lucky", 100, 33)]


def test_a_goal_of_minimize_turns_the_order():
    assert ranked({"a": [2], "b": [1]}, objective={"metric": "loss", "goal": "minimize"})[0][0] == "b"


def test_a_variant_with_a_diverged_seed_ranks_last_and_is_scored_where_that_seed_ended():
    table = {"wild": [lambda step: 10 * step, lambda step: math.inf if step == 40 else 100], "calm": [1, 1]}
    assert ranked(table, snapshots={"every": 1000}) == [("calm", 100, 1), ("wild", 40, 250)]


def test_tasks_are_ranked_apart():
    parameters = {"env": {"grid": ["A", "B"]}, "x": {"grid": [1, 2]}}
    ranking = Simulation({"parameters": parameters, "steps": 20}).run().ranking()
    assert {task: len(standings) for task, standings in ranking.items()} == {"env=A": 2, "env=B": 2}


def test_there_is_no_best_score_across_tasks_even_while_only_one_has_scores():
    spec = {"parameters": {"env": {"grid": ["A", "B"]}}, "steps": 20, "parallelism": 1, "trialsPerJob": 1}
    simulation = Simulation(spec)
    while not (simulation.status and simulation.status.leaders):
        simulation.tick()
    assert (list(simulation.status.leaders), simulation.status.best_score) == (["env=A"], None)


def test_the_running_leaderboard_agrees_with_a_ranking_from_scratch():
    def learn(parameters, seed, step, weight):
        return weight, math.nan if (parameters["x"] + seed) % 7 == 0 and step == 60 else parameters["x"] * step % 13

    simulation = Simulation({"parameters": {"x": {"grid": list(range(12))}}, "seeds": [1, 2], "steps": 100}, learn)
    simulation.faults = 0.02
    compared = 0
    while not (simulation.status and simulation.status.phase.final):
        simulation.tick()
        if simulation.status and simulation.status.leaders and len(simulation.controllers) == 1:
            ((task, leaders),) = simulation.status.leaders.items()
            scored = [each for each in rank(StoredSweep(simulation.store).state)[task] if each.score is not None]
            assert [leader.standing for leader in leaders] == scored[:5]
            compared += 1
    assert compared > 3
