"""A population on the real cluster."""

import json

from rlsweep_operator.names import SWEEP_LABEL
from tests.support.cluster import sweep, until
from tests.support.searches import decisions

PROGRAM = """
import json, os, pathlib, time
x = json.loads(pathlib.Path(os.environ["RLSWEEP_PARAMETERS"]).read_text())["x"]
saved = pathlib.Path(os.environ["RLSWEEP_DIR"], "weight")
weight = float(saved.read_text()) if saved.exists() else 0
for step in range(int(os.environ["RLSWEEP_START"]) + 1, int(os.environ["RLSWEEP_UNTIL"]) + 1):
    time.sleep(0.2)
    weight += 1 - (x - step / 30) ** 2
    with open(os.environ["RLSWEEP_METRICS"], "a") as metrics:
        print(json.dumps({"step": step, "return": weight}), file=metrics)
saved.write_text(repr(weight))
"""
SPEC = {
    "parameters": {"x": {"uniform": [0, 1]}},
    "samples": 4,
    "steps": 30,
    "scheduler": {"pb2": {"interval": 5}},
    "objective": {"metric": "return", "goal": "maximize"},
    "trainer": {"command": ["python", "-S", "-c", PROGRAM], "resumable": True, "concurrency": 2},
    "parallelism": 2,
}


def evict(release, name):
    def running():
        return release.get("pods", f"--selector={SWEEP_LABEL}={name}", "--field-selector=status.phase=Running")

    pod = until(lambda: [pod for pod in running() if "deletionTimestamp" not in pod["metadata"]])[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{release.namespace}/pods/{pod}/eviction"
    release.kubectl("create", f"--raw={path}", "-f-", input=json.dumps(eviction))


def test_pb2_ends_the_same_with_evictions(release):
    for name in ("calm", "evicted"):
        release.apply(sweep(name, **SPEC))
        until(lambda name=name: release.status(name).get("store"))
    with release.stored("evicted") as evicted, release.stored("calm") as calm:

        def reached(step):
            evicted.refresh()
            return any(trial.reached >= step for trial in evicted.state.trials.values())

        for step in (5, 15):
            until(lambda step=step: reached(step), every=0.1)
            evict(release, "evicted")
        for name, stored in (("calm", calm), ("evicted", evicted)):
            release.wait(name)
            stored.refresh()

    assert decisions(evicted.state) == decisions(calm.state)
    assert sum(bool(grant.donor) for trial in calm.state.trials.values() for grant in trial.grants) == 5
    assert calm.state.last_worker == 2
    assert evicted.state.last_worker > 2
    assert not evicted.state.retries
