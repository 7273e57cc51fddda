import math
from dataclasses import replace
from itertools import islice

import pytest

from rlsweep_core.control.trial import TrialState
from rlsweep_core.ranking import rank
from rlsweep_core.schedulers.lineage import schedule
from rlsweep_core.schedulers.pbt import Perturbation
from rlsweep_core.spec.domains import Domain
from rlsweep_trainer.settings import checker
from tests.support.searches import PB2, PBT, hill, run, spec
from tests.support.simulation import AnyParameters, Simulation

BOTH = pytest.mark.parametrize("scheduler", [PBT, PB2], ids=["pbt", "pb2"])


def copies(state):
    """Each receiver, its donor, the step at which it took over, and its grant."""
    return [
        (trial, state.trials[grant.donor], before.until, grant)
        for trial in state.trials.values()
        for before, grant in zip(trial.grants, trial.grants[1:], strict=False)
        if grant.donor
    ]


@BOTH
@pytest.mark.parametrize(("goal", "best", "worst"), [("maximize", max, min), ("minimize", min, max)])
def test_the_worst_of_each_seed_and_task_copies_its_best(scheduler, goal, best, worst):
    parameters = {"x": {"uniform": [0, 1]}, "env": {"grid": ["a", "b"]}}
    objective = {"metric": "m", "goal": goal}
    state = run(parameters=parameters, samples=4, seeds=[1, 2], steps=60, scheduler=scheduler, objective=objective)
    assert len(copies(state)) == 2 * 2 * 2
    for receiver, donor, step, grant in copies(state):
        task = state.variants[receiver.variant].task
        members = [t for t in state.trials.values() if (t.seed, state.variants[t.variant].task) == (donor.seed, task)]
        assert donor is best(members, key=lambda member: member.scores[step])
        assert receiver is worst(members, key=lambda member: member.scores[step])
        assert f"env={grant.parameters['env']}" == task


@BOTH
def test_the_schedule_is_what_the_weights_went_through(scheduler):
    def remember(parameters, seed, step, weight):
        lessons = [*(weight or []), parameters["x"]]
        return lessons, -sum((x - 0.7) ** 2 for x in lessons)

    sweep = Simulation(spec(samples=4, steps=150, scheduler=scheduler), remember).run()
    for trial in sweep.state.trials.values():
        stretches = schedule(sweep.state, trial)
        lessons = [part.parameters["x"] for part in stretches for _ in range(part.start, part.until, 10)]
        assert sweep.store.get(trial.head.snapshot["weight"].key).decode() == str(lessons)
    assert len(stretches) > 1


@BOTH
def test_expressions_and_exclusions_hold_after_a_mutation(scheduler):
    parameters = {
        "_n": {"integer": [1, 50]},
        "x": {"expr": "_n / 50"},
        "fixed": {"uniform": [0, 1]},
        "extra": {"uniform": [2, 3], "when": "_n > 25"},
    }
    scheduler = {name: {**settings, "mutate": ["_n"]} for name, settings in scheduler.items()}
    state = run(parameters=parameters, exclude=["0.6 < x < 0.8"], samples=8, steps=200, scheduler=scheduler)
    first = [variant.parameters for variant in state.variants.values()]
    later = [grant.parameters for *_, grant in copies(state)]
    assert {each["x"] for each in later} - {each["x"] for each in first}
    for each in later:
        assert not 0.6 < each["x"] < 0.8
        assert each["fixed"] in {founder["fixed"] for founder in first}
        assert ("extra" in each) == (each["x"] > 0.5)


@BOTH
def test_a_shape_that_changes_only_inside_a_range_is_never_chosen(scheduler):
    def wide(x):
        return 0.65 < x < 0.8

    class Shaped(AnyParameters):
        def check(self, parameters):
            return replace(super().check(parameters), shape={"wide": wide(parameters["x"])})

    state = run(options={"checker": Shaped()}, samples=4, steps=200, scheduler=scheduler)
    later = [grant.parameters["x"] for *_, grant in copies(state)]
    assert len(set(later)) > 4
    assert not any(map(wide, later))


@BOTH
def test_rollout_steps_mutate_into_what_the_built_in_trainer_takes(scheduler):
    parameters = {"algorithm": "ppo", "env": "CartPole-v1", "rollout_steps": {"logUniform": [64, 4096]}}
    options = {"checker": checker}
    state = run(lambda p, *_: (0, -p["rollout_steps"]), options, parameters=parameters, samples=4, scheduler=scheduler)
    later = [grant.parameters["rollout_steps"] for *_, grant in copies(state)]
    assert all(type(steps) is int and 64 <= steps <= 4096 for steps in later)
    assert set(later) - {variant.parameters["rollout_steps"] for variant in state.variants.values()}


@BOTH
def test_the_order_in_which_numbers_are_listed_does_not_matter(scheduler):
    def tried(written):
        scheduled = {name: {**settings, "mutate": ["x"]} for name, settings in scheduler.items()}
        state = run(parameters={"x": {"grid": written}}, steps=120, scheduler=scheduled)
        return sorted((step, grant.parameters["x"]) for *_, step, grant in copies(state))

    assert tried([0.9, 0.1, 0.7, 0.3, 0.5]) == tried([0.1, 0.3, 0.5, 0.7, 0.9])


@BOTH
def test_diverged_members_are_replaced_and_never_donate(scheduler):
    doomed = set()

    def learn(parameters, seed, step, weight):
        if step == 10 and len(doomed) < 3:
            doomed.add(parameters["x"])
            return 1e9, 1e9
        return (weight, math.nan) if weight >= 1e9 else hill(parameters, seed, step, weight)

    state = run(learn, samples=4, scheduler=scheduler)
    assert state.counts[TrialState.SUCCEEDED] == 4
    donors = [state.variants[donor.variant].parameters["x"] for _, donor, step, _ in copies(state) if step == 20]
    assert len(donors) == 3
    assert doomed.isdisjoint(donors)


@BOTH
def test_a_population_that_diverges_whole_ends(scheduler):
    assert run(lambda *_: (0, math.nan), samples=3, scheduler=scheduler).counts[TrialState.DIVERGED] == 3


@BOTH
def test_a_failed_member_blocks_nobody_and_finishes_when_retried(scheduler):
    broken = []

    def learn(parameters, seed, step, weight):
        if step == 30 and not broken:
            broken.append(step)
            raise ValueError("broken")
        return hill(parameters, seed, step, weight)

    simulation = Simulation(spec(samples=4, scheduler=scheduler, retries=0, parallelism=1, trialsPerJob=1), learn)
    assert simulation.run().state.counts[TrialState.SUCCEEDED] == 3
    simulation.retry = "again"
    assert simulation.run().state.counts[TrialState.SUCCEEDED] == 4


@BOTH
@pytest.mark.parametrize("ticks", [3, 9, 100])
def test_members_may_be_added(scheduler, ticks):
    simulation = Simulation(spec(samples=3, scheduler=scheduler), hill)
    for _ in range(ticks):
        simulation.tick()
    simulation.edit(spec(samples=6, scheduler=scheduler))
    assert simulation.run().state.counts[TrialState.SUCCEEDED] == 6


@BOTH
def test_iterations_longer_than_a_round_leave_everyone_a_score(scheduler):
    state = run(options={"stride": 50}, samples=4, steps=140, scheduler=scheduler)
    assert all(trial.state == TrialState.SUCCEEDED and trial.score is not None for trial in state.trials.values())
    assert [step for _, _, step, _ in sorted(copies(state), key=lambda copy: copy[2])] == [40, 100]


@BOTH
def test_rounds_start_no_new_worker(scheduler):
    simulation = Simulation(spec(samples=4, scheduler=scheduler, parallelism=2, trialsPerJob=2), hill)
    simulation.run()
    assert simulation.started == [1, 2]


def test_confirming_replays_the_winners_schedule():
    state = run(samples=4, seeds=[1, 2], steps=160, scheduler=PBT, confirm={"seedCount": 3})
    winner = max((trial for trial in state.trials.values() if not trial.confirming), key=lambda trial: trial.score)
    [result] = rank(state)[""]
    assert result.confirmed
    assert len(result.trials) == 3
    for name in result.trials:
        replayed = [(grant.until, grant.parameters, grant.donor) for grant in state.trials[name].grants]
        assert replayed == [(part.until, part.parameters, None) for part in schedule(state, winner)]


MUTATIONS = {
    "an integer 2": (Domain("integer", 1, 4, 1), 2),
    "a gamma of 0.99": (Domain("uniform", 0.9, 0.999), 0.99),
    "a float written 0": (Domain("uniform", -1, 1), 0),
    "a rate": (Domain("logUniform", 1e-5, 1e-2), 3e-4),
    "steps of 1000": (Domain("integer", 1000, 60000, 1000), 2000),
    "listed numbers": (Domain("choice", choices=(32, 64, 128, 256)), 128),
    "text": (Domain("choice", choices=("a", "b", "c")), "b"),
}


def mutations(domain, value, resample):
    return [each["x"] for each in islice(Perturbation(resample).propose({"x": domain}, {"x": value}, "key"), 200)]


@pytest.mark.parametrize(("domain", "value"), MUTATIONS.values(), ids=MUTATIONS)
def test_mutations_move_both_ways_within_the_domain(domain, value):
    moved = mutations(domain, value, 0)
    assert 70 < sum(each > value for each in moved) < 130
    assert value not in moved
    assert all(domain.from_unit(domain.to_unit(each)) == pytest.approx(each) for each in moved)
    assert not domain.integer or all(type(each) is int for each in moved)


@pytest.mark.parametrize(("probability", "least", "most"), [(0, 0, 0), (0.25, 20, 55), (1, 125, 175)])
def test_a_parameter_is_redrawn_with_the_set_probability(probability, least, most):
    far = [each for each in mutations(Domain("uniform", 0, 1), 0, probability) if each > 0.25]
    assert least <= len(far) <= most
