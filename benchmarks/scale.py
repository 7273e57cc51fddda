"""The operator under load: `python -m benchmarks.scale [trials] [sweeps] [waiting] [plan]`.

It installs the chart in a namespace of its own, on the cluster that KUBECONFIG and RLSWEEP_TEST_*_IMAGE name, as for
the tests. Every trial is a shell command that reports one row.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from tests.support.cluster import Cluster, Release, sweep, until

REPORT = 'echo "{\\"step\\": 1, \\"return\\": $RLSWEEP_SEED}" >> "$RLSWEEP_METRICS"'


def given_cluster() -> Cluster:
    variables = {part: f"RLSWEEP_TEST_{part.upper()}_IMAGE" for part in ("operator", "trainer", "minio")}
    images = {part: os.environ[name] for part, name in variables.items() if name in os.environ}
    return Cluster(Path(os.environ.get("KUBECONFIG", os.devnull)), images)


def idle(release: Release, name: str, trials: int, **more: Any) -> Any:
    trainer = {"image": release.cluster.images["operator"], "command": ["sh", "-c", REPORT]}
    return sweep(name, parameters={"x": {"uniform": [0, 1]}}, samples=trials, steps=1, trainer=trainer, **more)


def timed(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def operator_usage(release: Release) -> str:
    status, stat = release.kubectl("exec", release.operator, "--", "cat", "/proc/1/status", "/proc/1/stat").rsplit(
        "\n", 2
    )[:2]
    peak = next(int(line.split()[1]) for line in status.splitlines() if line.startswith("VmHWM"))
    ticks = sum(map(int, stat.split()[13:15]))
    return f"operator: peak {peak * 1024 / 1e6:.0f} MB, {ticks / 100:.0f} CPU-seconds"


def complete(release: Release, manifests: list[Any]) -> None:
    release.apply({"apiVersion": "v1", "kind": "List", "items": manifests})
    release.kubectl("wait", "sweeps", "--all", "--for=condition=Complete", "--timeout=900s")


def trials(cluster: Cluster) -> None:
    for count in (1000, 10_000):
        with cluster.release() as release:
            seconds = timed(partial(complete, release, [idle(release, "many", count)]))
            found = release.kubectl("get", "sweep", "many", "--output=json", "--show-managed-fields")
            assert json.loads(found)["status"]["trials"]["succeeded"] == count
            size = len(json.dumps(json.loads(found), separators=(",", ":")))
            print(f"{count:,} trials: {seconds:.0f} s; the Sweep is {size:,} bytes; {operator_usage(release)}")


def sweeps(cluster: Cluster) -> None:
    with cluster.release() as release:
        little = {"requests": {"cpu": "5m", "memory": "64Mi"}}
        manifests = [idle(release, f"one-of-{number}", 4, parallelism=1, resources=little) for number in range(100)]
        seconds = timed(lambda: complete(release, manifests))
        print(f"100 Sweeps of 4 trials at once: {seconds:.0f} s; {operator_usage(release)}")


def waiting(cluster: Cluster) -> None:
    def edit() -> None:
        patch = json.dumps({"spec": {"retries": next(edits)}})
        generation = release.kubectl("patch", "sweep", "queue", "--type=merge", "--patch", patch, GENERATION)
        release.kubectl(
            "wait", "sweep/queue", f"--for=jsonpath={{.status.acceptedGeneration}}={generation}", "--timeout=120s"
        )

    def restart(*how: str) -> None:
        operators = "--selector=app.kubernetes.io/component=operator"
        release.kubectl("delete", "pods", operators, *how)
        # Once the old one has let go of the Lease or lost it, only the new one can answer.
        until(
            lambda: release.get("pods", operators)[0]["metadata"]["name"] in json.dumps(release.get("leases")),
            every=0.3,
        )
        edit()

    def count(kind: str) -> int:
        return len(release.kubectl("get", kind, "--selector=rlsweep.io/sweep=queue", "--no-headers").splitlines())

    edits = iter(range(3, 1000))
    with cluster.release() as release:
        too_many = {"limits": {"nvidia.com/gpu": 64}}
        release.apply(idle(release, "queue", 1000, parallelism=1000, trialsPerJob=1, resources=too_many))
        early = [timed(edit) for _ in range(3)]
        until(lambda: count("jobs") == count("pods") == 1000, timeout=600, every=5)
        time.sleep(10)
        seconds = [timed(edit) for _ in range(10)]
        print(f"an edit while 1,000 Jobs are being created: {max(early):.1f} s at most")
        print(f"an edit while they wait for GPUs: {statistics.median(seconds):.1f} s, and {max(seconds):.1f} s at most")
        print(operator_usage(release))
        for label, how in (("deleted", []), ("force-deleted", ["--force", "--grace-period=0"])):
            back = timed(partial(restart, *how))
            print(f"from the operator's pod being {label} to the next one answering an edit: {back:.1f} s")
        release.kubectl("delete", "sweep", "queue")


def plan(_: Cluster) -> None:
    parameters = {
        "algorithm": "ppo",
        "env": "Hopper-v5",
        "lr": {"logUniform": [1e-5, 1e-3]},
        "gamma": {"uniform": [0.9, 1]},
    }
    for samples, seeds in ((20_000, 5), (100_000, 1)):
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump(
                sweep("large", parameters=parameters, samples=samples, seeds=list(range(seeds)), steps=10**6), file
            )
            file.flush()
            command = [sys.executable, "-m", "rlsweep", "plan", file.name, "-o", "json"]
            seconds = timed(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL))
        print(f"rlsweep plan -o json, {samples:,} variants × {seeds} seeds: {seconds:.1f} s")


GENERATION = "--output=jsonpath={.metadata.generation}"
PARTS = {part.__name__: part for part in (trials, sweeps, waiting, plan)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    for name in parser.parse_args().parts:
        PARTS[name](given_cluster())
