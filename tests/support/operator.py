"""The operator's reconciler over an API server and a store in memory. Workers are the simulation's."""

import copy
import itertools
import random
from collections import Counter
from types import SimpleNamespace

from rlsweep_core.errors import StoreError
from rlsweep_operator import names
from rlsweep_operator.cache import Cache
from rlsweep_operator.clock import to_stamp
from rlsweep_operator.config import Config
from rlsweep_operator.kube import ApiError, Kube
from rlsweep_operator.metrics import Health
from rlsweep_operator.reconciler import Reconciler, Services
from rlsweep_operator.status_model import SweepStatus
from rlsweep_operator.views import Key
from tests.support.simulation import MemoryStore, Pod, drift

SPEC = {"parameters": {"algorithm": "ppo", "env": "CartPole-v1"}, "steps": 30}
START = 1_700_000_000


def config(**settings):
    given = {
        "namespace": "lab",
        "pod_name": "operator-0",
        "trainer_image": "trainer:1",
        "operator_image": "operator:1",
        "s3_endpoint": "http://minio:9000",
        "s3_bucket": "sweeps",
        "s3_secret": "store",
    }
    return Config.from_environment({f"RLSWEEP_{name.upper()}": value for name, value in (given | settings).items()})


def pod_body(status, *, worker=1, sweep="uid-a", version=1, **metadata):
    labels = {names.UID_LABEL: sweep, names.WORKER_LABEL: str(worker)}
    name = f"pod-{sweep}-{worker}"
    identity = {"namespace": "lab", "name": name, "uid": name, "resourceVersion": str(version), "labels": labels}
    return {
        "metadata": {**identity, "creationTimestamp": to_stamp(START), **metadata},
        "spec": {"nodeName": "node"},
        "status": status,
    }


def container(phase, **state):
    return {"phase": phase, "containerStatuses": [{"name": names.CONTAINER, "containerID": "c", "state": state}]}


class FakeKube(Kube):
    """`refuse` maps a plural to the error that creating one gets."""

    def __init__(self):
        self.objects, self.refuse, self.requests = {}, {}, []
        self.versions = itertools.count(1)
        self.now = START

    def all(self, plural):
        return [body for (kind, _), body in self.objects.items() if kind == plural]

    def save(self, plural, body):
        meta = body["metadata"]
        meta["resourceVersion"] = str(next(self.versions))
        meta.setdefault("uid", f"uid-{meta['name']}")
        meta.setdefault("creationTimestamp", to_stamp(self.now))
        self.objects[plural, meta["name"]] = body
        return copy.deepcopy(body)

    def request(self, method, path, body=None, **query):
        namespace, plural, name, *_ = [*path.partition("/namespaces/")[2].split("/"), None]
        self.requests.append((method, plural))
        if method == "POST":
            if plural in self.refuse:
                raise self.refuse[plural]
            if (plural, body["metadata"]["name"]) in self.objects:
                raise ApiError(409, "already exists")
            return self.save(plural, {**body, "metadata": {**body["metadata"], "namespace": namespace}})
        if name is None:
            return {"metadata": {"resourceVersion": str(next(self.versions))}, "items": copy.deepcopy(self.all(plural))}
        if (found := self.objects.get((plural, name))) is None:
            raise ApiError(404, "not found")
        if method == "PUT" and body["metadata"]["resourceVersion"] != found["metadata"]["resourceVersion"]:
            raise ApiError(409, "conflict")
        if method == "DELETE":
            return self.objects.pop((plural, name))
        if method == "GET":
            return copy.deepcopy(found)
        return self.save(plural, body if method == "PUT" else {**found, "status": body[-1]["value"]})


class FakeBucket:
    def __init__(self):
        self.root, self.opened, self.away = MemoryStore(hazard=self._hazard), [], False

    def _hazard(self):
        if self.away:
            raise StoreError("Cannot reach the bucket.")

    def open(self, folder):
        self.opened.append(folder)
        return self.root.within(folder)


class World:
    """Sweeps are named by `name`, and `a` is the one meant by default."""

    def __init__(self, scratch):
        self.kube, self.bucket, self.scratch = FakeKube(), FakeBucket(), scratch
        self.workers = {}
        self.restart()

    def restart(self, **settings):
        self.cache = Cache(lambda _: None)
        self.services = Services(config(**settings), self.kube, self.cache, self.bucket, Health())
        self.reconcilers = {}

    def apply(self, name="a", namespace="lab", **spec):
        body = self.kube.objects.get(("sweeps", name)) or {"metadata": {"name": name, "namespace": namespace}}
        body["metadata"]["generation"] = body["metadata"].get("generation", 0) + 1
        self.kube.save("sweeps", body | {"spec": SPEC | spec})

    def step(self, name="a", seconds=1):
        """One pass, after a listing. Returns the status as the API server has it."""
        self.kube.now += seconds
        for resource, table in self.cache.tables.items():
            table.replace(None, self.kube.pages(resource, "lab"))
        meta = self.kube.objects["sweeps", name]["metadata"]
        view = self.cache.sweep(Key(meta["namespace"], meta["uid"]))
        if name not in self.reconcilers:
            self.reconcilers[name] = Reconciler(self.services, view)
        self.wake_in = self.reconcilers[name].run(view, self.kube.now)
        return SweepStatus.model_validate(self.kube.objects["sweeps", name].get("status", {}))

    @property
    def jobs(self):
        return self.kube.all("jobs")

    @property
    def events(self):
        return [event["reason"] for event in self.kube.all("events")]

    def set_pod(self, status, worker=1, **metadata):
        self.kube.save("pods", pod_body(status, worker=worker, **metadata))

    def work(self, name="a"):
        """Every Job's worker makes one iteration, and those of deleted Jobs are gone."""
        store = self.bucket.root.within(f"lab/{name}/uid-{name}")
        self.workers = {job["metadata"]["name"]: self._worker(job, store) for job in self.jobs}
        for worker in self.workers.values():
            worker.tick()

    def _worker(self, job, store):
        host = SimpleNamespace(store=store, random=random.Random(0), scratch=self.scratch, iterations=Counter())
        host.faults, host.saves, host.offers, host.stride, host.learn = 0, True, False, 10, drift
        meta = job["metadata"]
        return self.workers.get(meta["name"]) or Pod(host, int(meta["labels"][names.WORKER_LABEL]))

    def finish(self, name="a"):
        for _ in range(50):
            status = self.step(name)
            if self.wake_in is None:
                return status
            self.work(name)
        raise AssertionError(f"still going: {status}")
