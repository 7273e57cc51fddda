"""The controller's rules, one at a time."""

import math
from dataclasses import replace

import pytest

from rlsweep_core.control import packing
from rlsweep_core.control.messages import Record, Report
from rlsweep_core.control.observation import Placement, Sighting
from rlsweep_core.errors import InvalidInput, StoreError
from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import layout
from rlsweep_core.store.blobs import Blob
from rlsweep_core.store.codec import encode
from tests.support.control import grid, packs, ticked
from tests.support.searches import PBT
from tests.support.simulation import Crash, Pod, Simulation, drift, outcome


def by_x(sweep):
    return {sweep.state.variants[trial.variant].parameters["x"]: trial for trial in sweep.state.trials.values()}


def breaking(error, when=lambda x, step: x == 2):
    def learn(parameters, seed, step, weight):
        if when(parameters["x"], step):
            raise error
        return drift(parameters, seed, step, weight)

    return learn


def test_a_plain_sweep_runs_each_step_once_and_leaves_only_what_it_names():
    simulation = Simulation(grid(seeds=[1, 2]))
    sweep = simulation.run()
    assert sweep.status().phase == "Complete"
    assert set(simulation.iterations.values()) == {10}
    assert {(trial.state, trial.step, trial.attempts) for trial in sweep.state.trials.values()} == {
        ("Succeeded", 100, 1)
    }
    assert set(simulation.store.keys("workers")) == set(sweep.state.references)
    assert not any(simulation.store.keys(folder) for folder in ("inbox", "orders", "live"))


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        pytest.param(grid(6), [2, 2, 1, 1], id="few trials spread over CPU Jobs"),
        pytest.param(grid(6, resources={"limits": {"nvidia.com/gpu": 1}}), [6], id="a GPU is filled first"),
        pytest.param(grid(100), [16] * 4, id="sixteen at most"),
        pytest.param(grid(10, trialsPerJob=4), [4, 4, 2], id="a stated size"),
        pytest.param(grid(10, trainer={"command": ["a"]}, resources={"limits": {"cpu": 2}}), [2] * 4, id="programs"),
    ],
)
def test_first_packs(spec, expected):
    simulation = Simulation(spec)
    simulation.tick()
    assert packs(simulation) == expected


def test_a_default_pack_stays_within_memory():
    simulation = Simulation(grid(8, parallelism=1))
    check = simulation.checker.check
    simulation.checker.check = lambda parameters: replace(check(parameters), memory=400 << 20)
    simulation.tick()
    assert packs(simulation) == [3]


def test_a_young_worker_takes_more_trials_and_an_old_one_does_not():
    young = Simulation(grid(4, parallelism=1, trialsPerJob=1))
    young.run()
    old = Simulation(grid(4, parallelism=1, trialsPerJob=1))
    while not (old.status and old.status.phase.final):
        old.now += packing.OPEN_SECONDS / 5
        old.tick()
    assert (len(young.started), len(old.started)) == (1, 4)


def test_an_error_costs_retries_and_touches_no_other_trial():
    sweep = Simulation(grid(parallelism=1), breaking(ValueError("bad x"))).run()
    trials = by_x(sweep)
    assert (trials[2].state, trials[2].attempts, trials[2].message) == ("Failed", 3, "bad x")
    assert [trials[x].attempts for x in (0, 1, 3)] == [1, 1, 1]
    assert (sweep.status().phase, sweep.status().trouble.reason) == ("Failed", "TrialsFailed")


def test_retry_reruns_the_failed_trials_only():
    simulation = Simulation(grid(), breaking(ValueError("bad x"), lambda x, step: (x, step) == (2, 50)))
    simulation.run()
    simulation.learn, simulation.retry = drift, "again"
    simulation.iterations.clear()
    sweep = simulation.run()
    assert dict(simulation.iterations) == {by_x(sweep)[2].id: 6}
    assert outcome(sweep) == outcome(Simulation(grid()).run())
    assert by_x(sweep)[2].message == ""


@pytest.mark.parametrize("cause", ["crashed", "memory"])
def test_a_pack_that_dies_is_split_until_the_culprit_fails_alone(cause):
    learn = breaking(Crash(cause), lambda x, step: x == 11 and step >= 30)
    sweep = Simulation(grid(16, parallelism=1), learn).run()
    trials = by_x(sweep)
    culprit = trials.pop(11)
    assert (culprit.state, culprit.attempts) == ("Failed", 3)
    assert "last words" in culprit.message
    assert ("Ran out of memory" in culprit.message) == (cause == "memory")
    assert {(trial.state, trial.attempts) for trial in trials.values()} == {("Succeeded", 1)}


def test_running_out_of_memory_lowers_the_pack_size_until_resources_change():
    simulation = Simulation(grid(64, parallelism=1))
    ticked(simulation, 3)
    simulation.jobs[1][0].ended = "memory"
    assert ticked(simulation, 1).state.pack_limit == 8
    for _ in range(40):
        simulation.tick()
        assert max(packs(simulation)) <= 8
    simulation.edit(grid(64, parallelism=1, resources={"limits": {"memory": "8Gi"}}))
    assert ticked(simulation, 1).state.pack_limit is None


def test_a_diverged_trial_is_a_result_and_not_retried():
    def learn(parameters, seed, step, weight):
        return weight, math.nan if parameters["x"] == 1 and step == 40 else 1.0

    sweep = Simulation(grid(), learn).run()
    diverged = by_x(sweep)[1]
    assert (diverged.state, diverged.attempts, diverged.step, sweep.status().phase) == ("Diverged", 1, 40, "Complete")
    assert math.isnan(sweep.history(diverged)[-1]["return"])


def test_a_sweep_whose_every_trial_fails_stops_launching_and_says_why():
    simulation = Simulation(grid(200, trialsPerJob=1), breaking(ValueError("no such file"), lambda x, step: True))
    status = simulation.run().status()
    assert (status.phase, status.trouble.reason) == ("Failed", "EveryTrialFailing")
    assert "no such file" in status.trouble.message
    assert status.trials["Pending"] > 180


def test_a_failing_corner_of_the_grid_does_not_stop_the_rest():
    simulation = Simulation(grid(60, trialsPerJob=1, retries=0), breaking(ValueError("no"), lambda x, step: x < 40))
    counts = simulation.run().status().trials
    assert (counts["Failed"], counts["Succeeded"]) == (40, 20)


def test_a_worker_that_cannot_start_charges_nobody_and_is_tried_again():
    simulation = Simulation(grid())
    simulation.tick()
    for (pod,) in simulation.jobs.values():
        pod.ended = "blocked"
    status = ticked(simulation, 3).status()
    assert (status.trouble.reason, status.trouble.message, status.workers) == ("WorkerCannotStart", "last words", 0)
    status = simulation.run().status()
    assert (status.phase, status.retries, status.trouble) == ("Complete", 0, None)


def test_new_workers_that_cannot_start_are_reported_while_older_ones_train_on():
    simulation = Simulation(grid(2, trialsPerJob=1, steps=1000))
    ticked(simulation, 3)
    simulation.jobs[2][0].ended = "blocked"
    status = ticked(simulation, packing.BLOCKED_SECONDS - 1).status()
    assert (status.trouble.reason, status.trials["Running"], simulation.started) == ("WorkerCannotStart", 1, [1, 2])
    status = ticked(simulation, 6).status()
    assert (status.trouble, status.trials["Running"]) == (None, 2)


def test_a_full_store_is_noticed_although_it_silences_the_workers():
    def full():
        raise StoreError("full", "StoreFull")

    simulation = Simulation(grid(1))
    ticked(simulation, 3)
    (controller,), placement = simulation.controllers, Placement.of(simulation.spec)
    controller.step({1: Sighting()}, placement, simulation.now)
    controller.store.hazard = full
    assert controller.step({1: Sighting()}, placement, simulation.now + 1).status.phase == "Running"
    with pytest.raises(StoreError, match="full"):
        controller.step({1: Sighting()}, placement, simulation.now + 20)


def test_an_image_is_recorded_even_if_it_is_first_seen_when_its_pod_has_ended():
    simulation = Simulation(grid(1))
    ticked(simulation, 3)
    seen = {1: Sighting("disrupted", image="trainer@sha256:1")}
    simulation.controllers[0].step(seen, Placement.of(simulation.spec), simulation.now)
    assert simulation.run().state.images == ["trainer@sha256:1"]


@pytest.mark.parametrize("present", [0, 1])
def test_only_gpus_that_a_worker_really_has_count_as_held(present):
    simulation = Simulation(grid(1, resources={"limits": {"nvidia.com/gpu": 1}}))
    simulation.tick()
    placement = replace(Placement.of(simulation.spec), gpus=present)
    status = simulation.controllers[0].step({1: Sighting()}, placement, simulation.now).status
    assert (status.trials["Running"], status.gpus) == (1, present)


def test_suspend_frees_every_worker_and_resume_repeats_no_step():
    spec = grid(snapshots={"every": 1000})
    simulation = Simulation(spec)
    ticked(simulation, 5)
    simulation.edit({**spec, "suspend": True})
    assert simulation.run().status().phase == "Suspended"
    simulation.edit(spec)
    assert simulation.run().status().phase == "Complete"
    assert set(simulation.iterations.values()) == {10}


@pytest.mark.parametrize("trainer", [{}, {"trainer": {"command": ["a"]}}], ids=["built in", "cannot save"])
def test_lowering_parallelism_discards_no_work(trainer):
    spec = grid(8, trialsPerJob=1, snapshots={"every": 1000}, **trainer)
    simulation = Simulation(spec)
    ticked(simulation, 5)
    simulation.edit({**spec, "parallelism": 1})
    assert len(ticked(simulation, 12).state.workers) == 1
    simulation.run()
    assert list(simulation.iterations.values()) == [10] * 8


def test_an_edit_starts_only_the_missing_trials_and_those_that_left_resume():
    simulation = Simulation(grid(3, snapshots={"every": 1000}))
    ticked(simulation, 5)
    simulation.edit(grid(2, snapshots={"every": 1000}))
    left = by_x(simulation.run())[2]
    assert left.state == "Stopped"
    assert 0 < left.step < 100
    simulation.edit(grid(4))
    assert outcome(simulation.run()) == outcome(Simulation(grid(4)).run())
    assert set(simulation.iterations.values()) == {10}


def test_an_edit_of_the_trainer_replaces_the_workers_that_run_the_old_one():
    simulation = Simulation(grid(1, trainer={"command": ["old"]}))
    ticked(simulation, 4)
    simulation.edit(grid(1, trainer={"command": ["new"]}))
    assert simulation.run().status().retries == 0
    assert simulation.started == [1, 2]


def test_an_invalid_edit_changes_nothing():
    simulation = Simulation(grid())
    ticked(simulation, 3)
    simulation.edit(grid(steps=500))
    with pytest.raises(InvalidInput, match="steps"):
        simulation.tick()
    assert simulation.controllers[0].spec.steps == 100


@pytest.mark.parametrize(("keep", "steps"), [(1, [30, 100]), (3, [30, 80, 90, 100]), ("all", list(range(10, 101, 10)))])
def test_retention_keeps_the_final_the_best_and_what_was_asked(keep, steps):
    spec = grid(1, snapshots={"every": 10, "keep": keep})
    simulation = Simulation(spec, lambda parameters, seed, step, weight: (step, -abs(step - 30)))
    trial = by_x(simulation.run())[0]
    assert [record.step for record in trial.records] == steps
    assert sum(key.endswith("weight") for key in simulation.store.keys("workers")) == len(steps)


@pytest.mark.parametrize("harm", ["flipped", "deleted"])
def test_a_damaged_snapshot_gives_way_to_the_one_before(harm):
    simulation = Simulation(grid(1))
    ticked(simulation, 7)
    simulation.jobs[1][0].ended = "disrupted"
    simulation.edit(grid(1, suspend=True))
    head = by_x(simulation.run())[0].head
    key = head.snapshot["weight"].key
    if harm == "flipped":
        simulation.store.put(key, b"9" + simulation.store.get(key)[1:])
    else:
        simulation.store.delete([key])
    simulation.edit(grid(1))
    simulation.iterations.clear()
    sweep = simulation.run()
    assert outcome(sweep) == outcome(Simulation(grid(1)).run())
    assert sum(simulation.iterations.values()) == (100 - head.step) // 10 + 1
    assert by_x(sweep)[0].attempts == 1


@pytest.mark.parametrize(
    "key",
    [
        "format.json",
        "../other/format.json",
        "workers/000002-aa/t/x",
        "workers/{writer}/../../format.json",
        pytest.param("workers/{writer}/t", id="a folder"),
        pytest.param("workers/{writer}/t/" + "1" * 300, id="too long to delete"),
    ],
)
def test_a_record_cannot_name_data_outside_its_writers_prefix(key):
    simulation = Simulation(grid(1))
    worker = ticked(simulation, 3).state.workers[1]
    pod, (leg,) = simulation.jobs[1][0], worker.legs.values()
    pod.writes.clear()
    simulation.controllers[0].step({1: Sighting()}, Placement.of(simulation.spec), simulation.now)
    state = StoredSweep(simulation.store).state
    snapshot = {"weight": Blob(key.format(writer=pod.writer), "0", 1)}
    head = state.trials[leg.trial].head
    forged = Record(f"{pod.writer}/x", head and head.id, leg.trial, leg.id, 100, snapshot=snapshot, outcome="finished")
    simulation.store.put(layout.report(pod.writer, state.workers[1].report + 1), encode(Report([forged])))
    simulation.store.put("workers/000002-aa/t/x", b"theirs")
    pod.ended = "disrupted"
    assert outcome(simulation.run()) == outcome(Simulation(grid(1)).run())
    assert simulation.store.get("workers/000002-aa/t/x") == b"theirs"


def test_the_values_of_pod_variables_are_never_stored():
    simulation = Simulation(grid(pod={"env": [{"name": "TOKEN", "value": "hunter2"}]}))
    simulation.run()
    assert not [key for key, data in simulation.store.objects.items() if b"hunter2" in data]
    assert simulation.controllers[0].spec.pod["env"][0]["value"] == "hunter2"


def test_what_a_worker_uploaded_and_never_reported_is_deleted():
    simulation = Simulation(grid(1))
    ticked(simulation, 4)
    (pod,) = simulation.jobs[1]
    simulation.store.put(*pod.writes[0])
    pod.ended = "disrupted"
    assert pod.writes[0][0].startswith("workers/")
    assert set(simulation.run().state.references) == set(simulation.store.keys("workers"))


def test_saving_at_the_same_step_before_each_crash_is_no_progress(monkeypatch):
    def save_and_crash(pod, number):
        leg, step, _ = pod.legs[number]
        if getattr(pod, "saved", False):
            raise Crash("crashed")
        pod.saved = True
        leg.save(step, {"weight": b"0.0"})

    monkeypatch.setattr(Pod, "_iterate", save_and_crash)
    trial = by_x(Simulation(grid(1)).run(ticks=100))[0]
    assert (trial.state, trial.attempts) == ("Failed", 3)


def test_a_program_whose_pod_is_always_evicted_for_its_own_excess_fails():
    simulation = Simulation(grid(1, trainer={"command": ["a"]}))
    for _ in range(3):
        ticked(simulation, 4)
        ((pod,),) = simulation.jobs.values()
        pod.stopping = True
        pod.tick()
        pod.tick()
        pod.ended = "crashed"
    trial = by_x(simulation.run())[0]
    assert (trial.state, trial.attempts) == ("Failed", 3)


def test_a_crash_splits_the_pack_even_if_earlier_trials_finished_on_that_worker():
    learn = breaking(Crash("crashed"), lambda x, step: x == 5)
    simulation = Simulation(grid(8, parallelism=1, trialsPerJob=4), learn)
    while len(simulation.started) < 2:
        simulation.tick()
    assert packs(simulation) == [2]


def test_a_working_trial_that_is_disrupted_among_failing_ones_goes_on():
    spec = grid(60, trialsPerJob=1, retries=0, steps=1000)
    simulation = Simulation(spec, breaking(ValueError("no"), lambda x, step: x != 1))
    while ticked(simulation, 1).state.counts["Failed"] < 6:
        pass
    simulation.edit({**spec, "suspend": True})
    assert simulation.run().status().phase == "Suspended"
    simulation.edit(spec)
    assert by_x(simulation.run())[1].state == "Succeeded"


def test_what_the_old_trainer_reports_after_an_edit_is_not_accepted():
    simulation = Simulation(grid(1, steps=10, trainer={"command": ["old"]}), lambda *_: (1, 1))
    while not simulation.iterations:
        simulation.tick()
    simulation.jobs[1][0].tick()
    simulation.edit(grid(1, steps=10, trainer={"command": ["new"]}))
    simulation.learn = lambda *_: (2, 2)
    assert by_x(simulation.run())[0].score == 2


def test_a_population_ends_on_a_cluster_with_room_for_one_of_its_workers(monkeypatch):
    spec = {"parameters": {"x": {"uniform": [0, 1]}}, "samples": 4, "steps": 60, "trialsPerJob": 2, "scheduler": PBT}
    expected = outcome(Simulation(spec).run())
    simulation, tick = Simulation(spec), Pod.tick

    def tick_if_placed(pod):
        if pod.stopping or pod is simulation.jobs[min(simulation.jobs)][0]:
            tick(pod)

    monkeypatch.setattr(Pod, "tick", tick_if_placed)
    assert outcome(simulation.run(ticks=1000)) == expected
