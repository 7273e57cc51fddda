import re

import pytest

from rlsweep_core.errors import InvalidInput
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_operator import names
from rlsweep_operator.jobs import Template
from rlsweep_operator.pod import parse_pod
from tests.support.operator import SPEC, config

GPUS = {"limits": {"nvidia.com/gpu": 2}}


def template(settings=None, **fields):
    spec, settings = parse_spec(SPEC | fields), settings or config()
    return Template(
        settings, "lab", "a", "uid", spec, parse_pod(spec.pod), settings.store("lab", "a", "uid"), "trainer:1"
    )


def pod_of(**fields):
    return template(**fields).job(7)["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("fields", "listed"),
    [
        ({}, []),
        ({"resources": GPUS}, ["--gpu=0", "--gpu=1"]),
        ({"resources": GPUS, "device": "cpu"}, []),
    ],
)
def test_the_worker_is_told_its_gpus(fields, listed):
    (worker,) = pod_of(**fields)["containers"]
    assert [argument for argument in worker["args"] if "gpu" in argument] == listed
    assert ({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in worker["env"]) == ("resources" not in fields)


def test_a_program_gets_the_worker_from_the_operators_image():
    pod = pod_of(trainer={"image": "mine:1", "command": ["train"]}, resources=GPUS)
    (bundler,), (worker,) = pod["initContainers"], pod["containers"]
    assert (bundler["image"], worker["image"]) == ("operator:1", "mine:1")
    assert worker["command"][0].startswith(bundler["command"][-1] + "/")
    assert (bundler["resources"]["limits"], worker["resources"]["limits"]) == ({}, {"nvidia.com/gpu": "2"})


def test_pod_settings_reach_their_places():
    pod = {
        "labels": {"team": "rl"},
        "env": {"PRICE": "$(HOME) $$5", "HOME": "/data"},
        "nodeSelector": {"pool": "spot"},
        "volumes": [{"name": "shm", "emptyDir": {}}],
        "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        "imagePullSecrets": [{"name": "mine"}],
        "securityContext": {"runAsUser": 1000},
    }
    job = template(config(image_pull_secrets="ours"), pod=pod, queue="research").job(7)
    made = job["spec"]["template"]["spec"]
    (worker,) = made["containers"]
    assert job["metadata"]["labels"] == job["spec"]["template"]["metadata"]["labels"] | {names.QUEUE_LABEL: "research"}
    assert job["metadata"]["labels"]["team"] == "rl" and "suspend" not in job["spec"]
    chosen = [(each["name"], each["value"]) for each in worker["env"] if each["name"] in pod["env"]]
    assert chosen == [("HOME", "/data"), ("PRICE", "$$(HOME) $$$$5")]
    assert [mount["name"] for mount in worker["volumeMounts"] if mount["mountPath"] == "/dev/shm"] == ["shm"]
    assert (made["nodeSelector"], made["imagePullSecrets"]) == ({"pool": "spot"}, [{"name": "ours"}, {"name": "mine"}])
    assert (made["securityContext"]["runAsUser"], made["automountServiceAccountToken"]) == (1000, False)


@pytest.mark.parametrize(
    ("pod", "message"),
    [
        ({"nodeselector": {}}, "did you mean nodeSelector"),
        ({"hostNetwork": True}, "pod.hostNetwork: unknown field"),
        ({"containers": []}, "pod.containers: unknown field"),
        ({"automountServiceAccountToken": True}, "unknown field"),
        ({"securityContext": {"runAsUser": 0}}, "at least 1"),
        ({"securityContext": {"privileged": True}}, "unknown field"),
        ({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}, "hostPath volumes are not allowed"),
        ({"volumes": [{"name": "t", "projected": {"sources": [{"serviceAccountToken": {}}]}}]}, "no service-account"),
        ({"labels": {names.UID_LABEL: "another"}}, "is set by rlsweep"),
        ({"env": {"RLSWEEP_S3_ENDPOINT": "hunter2"}}, "is set by rlsweep"),
        ({"env": [{"name": "PIN", "value": 20252}]}, "put it in quotes"),
        ({"env": "hunter2"}, "must be a list"),
    ],
)
def test_pod_refuses(pod, message):
    with pytest.raises(InvalidInput, match=message) as refusal:
        parse_pod(pod)
    assert not re.search("hunter2|20252", str(refusal.value))


def test_only_what_changes_a_job_makes_it_outdated():
    assert template().digest == template(parallelism=9, seeds=[4], retries=0).digest
    edits = [{}, {"queue": "q"}, {"resources": GPUS}, {"pod": {"labels": {"a": "b"}}}, {"trainer": {"image": "x"}}]
    assert len({template(**edit).digest for edit in edits}) == len(edits)


def test_names_fit_and_stay_apart():
    sweeps = ["1", "a.b", "a" * 37 + ".b", "a" * 53 + "." + "b" * 50, "a" * 252 + "b", "a" * 252 + "c"]
    jobs = {names.job_name(sweep, f"uid-{sweep}", 999_999_999) for sweep in sweeps}
    labels = {names.label_value(sweep) for sweep in sweeps}
    assert len(jobs) == len(labels) == len(sweeps)
    assert all(re.fullmatch(r"[a-z0-9][-a-z0-9]{0,61}[a-z0-9]", job) for job in jobs)
    assert all(re.fullmatch(r"[a-z0-9]([-.a-z0-9]{0,61}[a-z0-9])?", label) for label in labels)


def test_bad_settings_name_their_variables():
    with pytest.raises(InvalidInput, match=r"(?s)RLSWEEP_S3_BUCKET.*RLSWEEP_METRICS_PORT"):
        config(s3_bucket="", metrics_port="many")


@pytest.mark.parametrize(("given", "watched"), [("", ("lab",)), ("a, b", ("a", "b")), ("*", None)])
def test_watched_namespaces(given, watched):
    assert config(watch_namespaces=given).watched == watched
