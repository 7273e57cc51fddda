import json

import pytest

from rlsweep_operator.clock import to_stamp
from rlsweep_operator.kube import ApiError
from tests.support.operator import SPEC, World, container

RUNNING = container("Running", running={})


@pytest.fixture
def world(tmp_path):
    return World(tmp_path)


def stall(status):
    return status.condition("Stalled").reason if status.holds("Stalled") else None


def worker_of(job):
    return job["spec"]["template"]["spec"]["containers"][0]


def test_a_sweep_runs_to_its_end_and_leaves_no_job(world):
    world.apply(seeds=[1, 2])
    status = world.finish()
    assert (status.phase, status.progress, status.steps_done, status.observed_generation) == ("Complete", "2/2", 60, 1)
    assert status.holds("Complete") and status.best_score == status.leaders[0].score
    assert status.store.address == "s3://sweeps/lab/a/uid-a"
    assert (world.jobs, world.events) == ([], ["Accepted", "Running", "Complete"])


def test_a_finished_sweep_is_opened_again_only_by_a_change(world):
    world.apply()
    finished = world.finish()
    world.restart()
    world.bucket.opened.clear()
    assert (world.step(), world.wake_in, world.bucket.opened) == (finished, None, [])
    world.apply(seeds=[0, 1])
    status = world.step()
    assert (status.progress, status.holds("Complete"), len(world.jobs)) == ("1/2", False, 1)


def test_an_unchanged_status_is_not_written(world):
    world.apply()
    for _ in range(5):
        world.step(seconds=0.5)
    assert world.kube.requests.count(("PATCH", "sweeps")) == 1


def test_a_sweep_that_was_never_valid_fails_until_it_is_mended(world):
    world.apply(parameters=SPEC["parameters"] | {"learning_rat": 1})
    status = world.step()
    assert (status.phase, status.accepted_generation, world.events) == ("Failed", None, ["InvalidSpec"])
    assert "learning_rat" in status.condition("Failed").message
    world.apply()
    assert world.finish().holds("Complete")


@pytest.mark.parametrize("restart", [False, True])
def test_the_last_valid_spec_runs_on_with_its_variables(world, restart):
    pod = {"env": [{"name": "TOKEN", "value": "hunter2"}]}
    world.apply(pod=pod)
    world.step()
    world.step()
    world.apply(pod=pod, seeds=[1, 1])
    if restart:
        world.restart()
    del world.kube.objects["jobs", world.jobs[0]["metadata"]["name"]]
    status = world.step()
    assert (status.observed_generation, status.accepted_generation, status.holds("Accepted")) == (2, 1, False)
    assert {"name": "TOKEN", "value": "hunter2"} in worker_of(world.jobs[0])["env"]
    assert not any(b"hunter2" in data for data in world.bucket.root.objects.values())


def test_suspend_works_even_in_an_invalid_edit(world):
    world.apply(steps=1000)
    world.step()
    world.apply(steps=1000, seeds=[1, 1], suspend=True)
    status = world.finish()
    assert (status.holds("Suspended"), status.holds("Accepted"), world.jobs) == (True, False, [])


def test_start_from_waits_for_a_sweep_of_the_same_namespace(world):
    world.apply("b", startFrom={"sweep": "a"})
    world.apply("a", namespace="guests")
    assert stall(world.step("b")) == "SourceMissing"
    del world.kube.objects["sweeps", "a"]
    world.apply("a")
    assert stall(world.step("b", seconds=5)) == "SourceUnfinished"
    world.finish("a")
    assert world.finish("b").holds("Complete")


@pytest.mark.parametrize("source", ["s3://sweeps/guests/a/uid-a", "../guests/a", "b"])
def test_start_from_opens_nothing_else(world, source):
    world.apply("b", startFrom={"sweep": source})
    assert "another Sweep in this namespace" in world.step("b").condition("Failed").message
    assert world.bucket.opened == ["lab/b/uid-b"]


def test_no_job_starts_without_a_variable_whose_value_is_lost(world):
    world.apply(pod={"env": {"TOKEN": "hunter2"}})
    world.kube.refuse["jobs"] = ApiError(403, "exceeded quota")
    world.step()
    world.kube.refuse.clear()
    world.apply(seeds=[1, 1])
    world.restart()
    assert (stall(world.step()), world.jobs) == ("VariablesMissing", [])


def test_a_store_that_is_away_stalls_and_clears(world):
    world.apply()
    world.bucket.away = True
    assert (stall(world.step()), world.jobs) == ("StoreUnreachable", [])
    world.bucket.away = False
    assert stall(world.finish()) is None
    assert world.events == ["StoreUnreachable", "Accepted", "Unstalled", "Running", "Complete"]


def test_an_edit_that_could_not_be_read_is_not_answered_with_complete(world):
    world.apply()
    world.finish()
    world.apply(seeds=[0, 1])
    world.bucket.away = True
    status = world.step()
    assert (status.holds("Complete"), status.condition("Accepted"), status.accepted_generation) == (False, None, 1)


def test_data_that_has_gone_is_not_silently_made_again(world):
    world.apply()
    world.step()
    world.restart(s3_prefix="elsewhere")
    status = world.step()
    assert (stall(status), status.store.address) == ("DataMissing", "s3://sweeps/lab/a/uid-a")
    world.restart()
    assert world.finish().holds("Complete")


def test_another_namespace_needs_a_secret_of_its_own(world):
    world.apply(namespace="guests")
    assert (stall(world.step()), world.bucket.opened) == ("NamespaceNotServed", [])
    world.restart(s3_tenant_secret="theirs")
    assert world.step().store.address == "s3://sweeps/guests/a/uid-a"
    assert worker_of(world.jobs[0])["env"][-1]["valueFrom"]["secretKeyRef"]["name"] == "theirs"


@pytest.mark.parametrize(("begun", "image"), [(False, "trainer:2"), (True, "trainer:1")])
def test_an_upgrade_changes_the_image_only_before_the_sweep_has_begun(world, begun, image):
    world.apply()
    world.step()
    if begun:
        world.set_pod(RUNNING)
    world.restart(trainer_image="trainer:2")
    for _ in range(3):
        status = world.step(seconds=3)
    assert (status.image, [worker_of(job)["image"] for job in world.jobs], status.disruptions) == (image, [image], 0)


def test_a_refused_job_is_tried_again_now_and_then(world):
    world.apply()
    world.kube.refuse["jobs"] = ApiError(422, "spec.template.spec.dnsPolicy: Unsupported value")
    assert [stall(world.step()) for _ in range(3)] == [None, "PodRefused", "PodRefused"]
    assert world.kube.requests.count(("POST", "jobs")) == 1
    world.kube.refuse.clear()
    world.step(seconds=5)
    assert (stall(world.step()), len(world.jobs)) == (None, 1)


def test_a_job_that_another_operator_has_just_made_is_adopted(world):
    def twice(method, path, *body, request=world.kube.request, **query):
        if method == "POST" and path.endswith("/jobs"):
            request(method, path, *body)
        return request(method, path, *body, **query)

    world.kube.request = twice
    world.apply()
    world.step()
    assert (len(world.jobs), len(world.cache.jobs.all()), stall(world.step())) == (1, 1, None)


def test_a_pod_on_a_dead_node_is_replaced_after_the_stated_time(world):
    world.apply()
    world.step()
    world.work()
    world.set_pod(RUNNING, deletionTimestamp=to_stamp(world.kube.now))
    assert stall(world.step(seconds=299)) == "PodStuck" and world.kube.all("pods")
    world.step(seconds=1)
    status = world.step(seconds=5)
    assert (world.kube.all("pods"), status.disruptions, status.retries, stall(status)) == ([], 1, 0, None)
    assert [job["metadata"]["name"][-2:] for job in world.jobs] == ["-2"]


def test_a_worker_that_saved_before_it_was_seen_to_end_counts_as_disrupted(world):
    world.apply(steps=100)
    world.step()
    world.work()
    (worker,) = world.workers.values()
    worker.stopping = True
    while not worker.ended:
        worker.tick()
    world.set_pod(container("Failed", terminated={"exitCode": 75}))
    status = world.finish()
    assert (status.disruptions, status.retries, status.steps_done) == (1, 0, 100)


def test_waiting_for_room_is_a_stall_only_when_nothing_runs(world):
    world.apply(seeds=[1, 2])
    world.step()
    world.set_pod(RUNNING)
    full = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "Insufficient cpu"}
    world.set_pod({"phase": "Pending", "conditions": [full]}, worker=2)
    del world.kube.all("pods")[1]["spec"]["nodeName"]
    assert stall(world.step(seconds=60)) is None
    del world.kube.objects["pods", "pod-uid-a-1"]
    assert stall(world.step(seconds=15)) == "Unschedulable"


def test_waiting_in_a_queue_is_no_stall(world):
    world.apply(queue="research")
    world.step()
    world.jobs[0]["spec"]["suspend"] = True
    world.kube.save("jobs", world.jobs[0])
    assert stall(world.step(seconds=3600)) is None
    assert (len(world.jobs), world.kube.requests.count(("GET", "events"))) == (1, 0)


def test_many_jobs_are_made_over_short_passes(world):
    world.apply(seeds=list(range(150)), parallelism=150, trialsPerJob=1)
    world.step()
    assert 0 < len(world.jobs) <= 64
    for _ in range(30):
        if world.step().workers == len(world.jobs) == 150:
            break
    assert len(world.jobs) == 150


def test_the_status_stays_small_whatever_users_write(world):
    noise = "<😀" * 150
    parameters = {
        "env": {"grid": [f"{noise}{task}{noise}" for task in range(20)]},
        "x": {"grid": [1, 2, 3]},
        "y": noise,
    }
    objective = {"metric": "return", "goal": "maximize"}
    world.apply(parameters=parameters, objective=objective, trainer={"command": ["train"]}, trialsPerJob=60)
    status = world.finish()
    assert len({leader.task for leader in status.leaders}) == 16
    assert len(json.dumps(status.to_dict()).replace("<", "\\u003c")) < 16_000
