"""What the cluster adds: `python -m benchmarks.cluster_speed [latency] [overhead]`.

It installs the chart in a namespace of its own, on the cluster that KUBECONFIG and RLSWEEP_TEST_*_IMAGE name, as for
the tests. `overhead` compares with this machine, so the cluster's node should be this machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks.ppo_speed import time_rlsweep
from benchmarks.scale import given_cluster
from tests.support.cluster import sweep


@contextmanager
def job_events(release):
    """For each change of a Job: when it was seen, and the Job's name."""
    command = ["kubectl", "--namespace", release.namespace, "get", "jobs", "--watch", "--no-headers"]
    with subprocess.Popen(command, env=release.cluster.environment, stdout=subprocess.PIPE, text=True) as watch:
        try:
            time.sleep(1)
            yield ((time.monotonic(), line.split()[0]) for line in watch.stdout)
        finally:
            watch.kill()


def latency(release, repeats=3):
    """Each Sweep's Job is ended by deleting its pod, as a preemption would. The time includes the pod's own exit."""
    trainer = {"image": release.cluster.images["operator"], "command": ["sleep", "600"]}
    firsts, nexts = [], []
    with job_events(release) as events:
        for name in (f"latency-{number}" for number in range(repeats)):
            own = (event for event in events if event[1].startswith(name))
            applied = time.monotonic()
            release.apply(sweep(name, parameters={"x": 1}, steps=1, trainer=trainer))
            created, job = next(own)
            firsts.append(created - applied)
            release.kubectl("wait", f"sweep/{name}", "--for=jsonpath={.status.trials.running}=1", "--timeout=120s")
            time.sleep(5)
            deleted = time.monotonic()
            release.kubectl("delete", "pods", f"--selector=job-name={job}", "--wait=false")
            nexts.append(next(seen for seen, changed in own if changed != job) - deleted)
            release.kubectl("delete", "sweep", name)
    return statistics.median(firsts), statistics.median(nexts)


def one_job():
    """The request leaves room for the control plane on a small node. The limit decides how many processes train."""
    resources = {"requests": {"cpu": "500m", "memory": "2Gi"}, "limits": {"cpu": len(os.sched_getaffinity(0))}}
    return {"resources": resources, "parallelism": 1}


def overhead(release, steps=500_000):
    """A sweep's seconds in one Job with all the cores: from `kubectl apply` to `Complete`, and of `rlsweep run`."""
    spec = yaml.safe_load(Path(__file__).with_name("ppo_sweep.yaml").read_text(encoding="utf-8"))["spec"]
    spec["steps"] = steps
    began = time.monotonic()
    release.apply(sweep("overhead", **spec, **one_job()))
    release.kubectl("wait", "sweep/overhead", "--for=condition=Complete", "--timeout=3600s")
    seconds = time.monotonic() - began
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "sweep.json")
        path.write_text(json.dumps(sweep("overhead", **spec, resources={})), encoding="utf-8")
        return seconds, time_rlsweep(path, spec)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["latency", "overhead"])
    parts = parser.parse_args().parts
    with given_cluster().release() as release:
        if "latency" in parts:
            print("to the first Job {:.2f} s; from deleting its pod to the next {:.2f} s".format(*latency(release)))
        if "overhead" in parts:
            print("on the cluster {:.1f} s; locally {:.1f} s".format(*overhead(release)))


if __name__ == "__main__":
    main()
