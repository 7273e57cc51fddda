import pytest

from rlsweep_operator.cache import Table
from rlsweep_operator.sightings import Presence
from rlsweep_operator.views import JobView, Key, PodView
from tests.support.operator import container, pod_body

DELETED = {"deletionTimestamp": "2024-01-01T00:00:00Z"}
RUNNING = container("Running", running={})


def exited(code, phase="Failed", **more):
    return container(phase, terminated={"exitCode": code, **more})


ENDINGS = {
    "running": (RUNNING, {}, None),
    "saving after a delete": (RUNNING, DELETED, None),
    "not yet judged by the kubelet": (exited(137, "Running"), {}, None),
    "idle": (exited(0, "Succeeded"), {}, "exited"),
    "saved on a signal": (exited(75), {}, "disrupted"),
    "blocked": (exited(78), {}, "blocked"),
    "crashed": (exited(139), {}, "crashed"),
    "out of memory": (exited(137, reason="OOMKilled"), {}, "memory"),
    "deleted, then killed": (exited(137), DELETED, "disrupted"),
    "preempted": (exited(137) | {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}, {}, "disrupted"),
    "refused by the kubelet": ({"phase": "Failed", "reason": "UnexpectedAdmissionError"}, {}, "blocked"),
    "its node shut down": ({"phase": "Failed", "reason": "NodeShutdown"}, {}, "disrupted"),
    "lost in a reboot": (exited(137, reason="ContainerStatusUnknown"), {}, "disrupted"),
    "over its own storage limit": (exited(75) | {"reason": "Evicted"}, {}, "crashed"),
    "failed to bundle": (
        container("Failed", waiting={}) | {"initContainerStatuses": [{"state": {"terminated": {"exitCode": 1}}}]},
        {},
        "crashed",
    ),
    "outlived by a sidecar": (
        {"phase": "Running", "containerStatuses": [*exited(1)["containerStatuses"], {"name": "proxy"}]},
        {},
        "crashed",
    ),
}


@pytest.mark.parametrize(("status", "metadata", "cause"), ENDINGS.values(), ids=ENDINGS)
def test_how_a_pod_ended(status, metadata, cause):
    assert Presence(None, [PodView.of(pod_body(status, **metadata))]).sighting(joined=True).ended == cause


def test_a_crash_keeps_its_last_output():
    pod = PodView.of(pod_body(exited(139, message="Segmentation fault\n")))
    assert Presence(None, [pod]).sighting(joined=True).message == "Segmentation fault\nThe worker exited with code 139."


@pytest.mark.parametrize(
    ("over", "joined", "cause"), [(False, False, None), (False, True, "disrupted"), (True, False, "disrupted")]
)
def test_a_job_without_a_pod(over, joined, cause):
    job = JobView(Key("lab", "uid"), "job", "job", 1, 0, "", suspended=True, over=over)
    assert Presence(job).sighting(joined=joined).ended == cause


def listing(version, *items):
    return "replace", None, [{"metadata": {"resourceVersion": str(version)}, "items": items}]


OLD, NEW = pod_body(RUNNING, version=2), pod_body(exited(1), version=5)
NEWS = {
    "a late event": ([("put", NEW), ("put", OLD)], ["crashed"]),
    "a late listing": ([("put", NEW), listing(3, OLD)], ["crashed"]),
    "a listing from before its creation": ([("put", NEW), listing(1)], ["crashed"]),
    "a listing from before its deletion": ([("deleted", NEW), listing(3, OLD)], []),
    "an answer after its deletion": ([("deleted", NEW), ("put", OLD)], []),
    "a deletion that no watch saw": ([("put", OLD), listing(9)], []),
    "an event from before a listing": ([listing(9), ("put", NEW)], []),
}


@pytest.mark.parametrize(("news", "left"), NEWS.values(), ids=NEWS)
def test_the_latest_news_wins(news, left):
    table = Table(PodView.of, lambda _: None)
    for method, *arguments in news:
        getattr(table, method)(*arguments)
    assert [pod.ended for pod in table.all()] == left


def test_only_a_change_that_matters_asks_for_a_pass():
    marked = []
    table = Table(PodView.of, marked.append)
    for body in (OLD, pod_body(RUNNING, version=3, annotations={"a": "b"}), NEW):
        table.put(body)
    assert marked == [Key("lab", "uid-a")] * 2
