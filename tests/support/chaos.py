"""Every kind of fault, each as a function that strikes a running Sweep, lasts a few seconds and is mended."""

import base64
import json
import random
import time
from contextlib import contextmanager
from dataclasses import dataclass

from minio import MinioAdmin
from minio.credentials import StaticProvider

from rlsweep_operator import names
from tests.support.cluster import Release, condition, until

VALUES = {"operator": {"stuckPodSeconds": 2}}
OUTAGE_SECONDS = 8


@dataclass
class Target:
    release: Release
    name: str
    random: random.Random

    def pods(self):
        selectors = f"--selector={names.SWEEP_LABEL}={self.name}", "--field-selector=status.phase=Running"
        return [pod for pod in self.release.get("pods", *selectors) if "deletionTimestamp" not in pod["metadata"]]

    def pod(self):
        return self.random.choice(until(self.pods, timeout=240))["metadata"]

    def job(self):
        return self.pod()["ownerReferences"][0]["name"]

    def kubectl(self, *arguments, **options):
        return self.release.kubectl(*arguments, **options)

    def signal_lanes(self, signal):
        lanes = "$(cat /proc/1/task/1/children)"
        self.kubectl("exec", self.pod()["name"], "--", "sh", "-c", f"kill -{signal} {lanes}", check=False)

    def stalled(self, cause):
        """Take the workers away, and wait until their replacements are reported to be held up."""
        start = time.monotonic()
        self.kubectl("delete", "jobs", "--all", "--wait=false")
        until(lambda: cause in str(condition(self.release.get("sweep", self.name), "Stalled")), timeout=90, every=1)
        print(f"      reported after {time.monotonic() - start:.0f} s", flush=True)


def evict(target):
    pod = target.pod()["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{target.release.namespace}/pods/{pod}/eviction"
    target.kubectl("create", "--raw", path, "-f-", input=json.dumps(eviction))


def preempt(target):
    """By a pod that outranks the workers and wants every GPU."""
    release, name = target.release, target.release.namespace
    target.pod()
    (node,) = release.get("nodes")
    security = {
        "allowPrivilegeEscalation": False,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": True,
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    container = {
        "name": "urgent",
        "image": release.cluster.images["operator"],
        "command": ["true"],
        "resources": {"limits": {"nvidia.com/gpu": node["status"]["allocatable"]["nvidia.com/gpu"]}},
        "securityContext": security,
    }
    spec = {"priorityClassName": name, "restartPolicy": "Never", "containers": [container]}
    with _existing(target, "priorityclass", name, "--value=1000"):
        release.apply({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "urgent"}, "spec": spec})
        target.kubectl("wait", "pod/urgent", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=120s")
        target.kubectl("delete", "pod", "urgent")


def delete_pod(target):
    target.kubectl("delete", "pod", target.pod()["name"], "--wait=false")


def force_delete_pod(target):
    """The worker lives on for a moment as a second writer."""
    target.kubectl("delete", "pod", target.pod()["name"], "--force", "--grace-period=0")


def delete_job(target):
    target.kubectl("delete", "job", target.job(), "--wait=false", "--ignore-not-found")


def suspend_job(target):
    target.kubectl("patch", "job", target.job(), '--patch={"spec": {"suspend": true}}')


def crash(target):
    target.signal_lanes("SEGV")


def run_out_of_memory(target):
    """With the signal that the kernel sends."""
    target.signal_lanes("KILL")


def lose_the_node(target):
    pod = target.pod()["name"]
    with _stopped(target, "kubelet"):
        target.kubectl("delete", "pod", pod, "--grace-period=1", "--timeout=60s")


def kill_operator(target):
    selector = "--selector=app.kubernetes.io/component=operator"
    target.kubectl("delete", "pods", selector, "--force", "--grace-period=0")


def double_operator(target):
    target.kubectl("scale", target.release.operator, "--replicas=2")
    target.kubectl("delete", "leases", "--all")
    delete_pod(target)
    time.sleep(OUTAGE_SECONDS)
    target.kubectl("scale", target.release.operator, "--replicas=1")


def lose_api_server(target):
    delete_pod(target)
    with _stopped(target, "kube-apiserver"):
        time.sleep(OUTAGE_SECONDS)


def lose_store(target):
    target.kubectl("scale", target.release.minio, "--replicas=0")
    time.sleep(OUTAGE_SECONDS)
    target.kubectl("scale", target.release.minio, "--replicas=1")
    target.release.await_rollout()


def fill_bucket(target):
    with target.release.access() as access:
        keys = StaticProvider(access.access_key, access.secret_key)
        admin = MinioAdmin(endpoint=access.endpoint.removeprefix("http://"), credentials=keys, secure=False)
        admin.bucket_quota_set("rlsweep", 1)
        try:
            target.stalled("no room left")
        finally:
            admin.bucket_quota_clear("rlsweep")


def damage_snapshots(target):
    """While the Sweep is suspended, so that each is the one to resume from."""
    with _suspended(target), target.release.stored(target.name) as stored:
        for trial in stored.state.trials.values():
            if trial.resume_point and not trial.state.ended:
                largest = max(trial.resume_point.snapshot.values(), key=lambda blob: blob.size)
                stored.store.put(largest.key, bytes(largest.size))


def suspend_sweep(target):
    with _suspended(target):
        assert not target.pods()


def edit_placement(target):
    target.release.patch(target.name, parallelism=1, trialsPerJob=target.random.randint(1, 4))
    time.sleep(3)
    target.release.patch(target.name, parallelism=2, trialsPerJob=2)


def upgrade(target):
    target.release.install(VALUES, f"--set-string=operator.podLabels.revision={target.random.getrandbits(16)}")


def reinstall(target):
    target.release.helm("uninstall", target.release.name)
    target.release.install(VALUES)


def lose_secret(target):
    target.release.patch(target.name, pod={"envFrom": [{"secretRef": {"name": "absent"}}]})
    target.stalled("SecretMissing")
    target.release.patch(target.name, pod={"envFrom": None})


def exceed_quota(target):
    with _existing(target, "quota", "none", "--hard=requests.nvidia.com/gpu=0"):
        target.stalled("QuotaExceeded")


def spoil_keys(target):
    def set_key(key):
        data = {"secretKey": base64.b64encode(key.encode()).decode()}
        target.kubectl("patch", "secret", target.release.secret, "--patch", json.dumps({"data": data}))
        target.kubectl("annotate", "pods", "--all", "--overwrite", f"refresh={time.time()}", check=False)

    _, right = target.release.credentials()
    set_key("not-the-right-key")
    target.stalled("Check the access key")
    set_key(right)


@contextmanager
def _existing(target, kind, name, *options):
    target.kubectl("create", kind, name, *options)
    try:
        yield
    finally:
        target.kubectl("delete", kind, name)


@contextmanager
def _stopped(target, daemon):
    target.release.cluster.signal("STOP", daemon)
    try:
        yield
    finally:
        target.release.cluster.signal("CONT", daemon)


@contextmanager
def _suspended(target):
    target.release.patch(target.name, suspend=True)
    target.release.wait(target.name, "Suspended")
    yield
    target.release.patch(target.name, suspend=False)


QUICK = [preempt, crash, kill_operator, evict, damage_snapshots, lose_store, force_delete_pod]
"""These work on any cluster with one node that advertises GPUs."""
ALL = [
    *QUICK,
    *(delete_pod, delete_job, suspend_job, run_out_of_memory, lose_the_node, double_operator, lose_api_server),
    *(fill_bucket, suspend_sweep, edit_placement, upgrade, reinstall, lose_secret, exceed_quota, spoil_keys),
]
