"""A cluster, a namespace and a Helm release, driven as a user would: through kubectl, helm and port-forwarding."""

import base64
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from rlsweep_core.reading import StoredSweep
from rlsweep_core.store.s3 import S3Access, S3Store

ROOT = Path(__file__).parents[2]
CHART = ROOT / "charts/rlsweep"
SCRIPT = ROOT / "tests/cluster/cluster"

LITTLE = {"requests": {"cpu": "50m", "memory": "256Mi"}}
"""The test node may have only two cores to hand out, and a worker asks for a whole one by default."""


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require(program):
    if not shutil.which(program):
        unavailable(f"{program} is not on PATH")


def run(*command, check=True, **options):
    """Standard output. With `check=False`, the finished process."""
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    if not check:
        return done
    assert done.returncode == 0, f"{' '.join(done.args)} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
    return done.stdout


def until(look, timeout=120, every=0.5):
    """The first true value that `look` returns."""
    deadline = time.monotonic() + timeout
    while not (seen := look()):
        assert time.monotonic() < deadline, f"{look} still gave {seen!r} after {timeout} s"
        time.sleep(every)
    return seen


def sweep(name, **spec):
    return {
        "apiVersion": "rlsweep.io/v1alpha1",
        "kind": "Sweep",
        "metadata": {"name": name},
        "spec": {"resources": LITTLE, **spec},
    }


def condition(item, kind):
    """The condition of that type, if it is true."""
    conditions = item.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == kind and each["status"] == "True"), None)


@dataclass(frozen=True)
class Cluster:
    kubeconfig: Path
    images: dict[str, str]
    """Of `operator`, `trainer` and `minio`. One that is missing is the chart's default."""
    node: Path | None = None
    """The state folder, where this is the project's own cluster."""

    @property
    def environment(self):
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig)}

    def kubectl(self, *arguments, **options):
        return run("kubectl", *arguments, env=self.environment, **options)

    def signal(self, name, daemon):
        """STOP, CONT or KILL a daemon, such as kube-apiserver."""
        if not self.node:
            unavailable("only the project's own cluster lets a test signal its daemons")
        run(SCRIPT, "signal", name, daemon, env={**os.environ, "CLUSTER_STATE": str(self.node)})

    @contextmanager
    def listening(self, *arguments):
        """The local address that `kubectl port-forward` or `kubectl proxy` opens."""
        with subprocess.Popen(
            ["kubectl", *arguments], env=self.environment, stdout=subprocess.PIPE, text=True
        ) as proxy:
            try:
                address = re.search(r"127\.0\.0\.1:\d+", proxy.stdout.readline())
                assert address, f"kubectl {' '.join(arguments)} did not start"
                # It prints a line for each connection, and would stop at a full pipe.
                threading.Thread(target=proxy.stdout.read, daemon=True).start()
                yield f"http://{address[0]}"
            finally:
                proxy.kill()

    @contextmanager
    def namespace(self):
        """A new one, which admits only `restricted` pods."""
        name = f"test-{secrets.token_hex(3)}"
        metadata = {"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
        self.kubectl("create", "-f-", input=json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        try:
            yield Namespace(self, name)
        finally:
            self.kubectl("delete", "namespace", name, "--wait=false", check=False)

    @contextmanager
    def release(self, values=None, *, wait=True):
        """The chart, in a new namespace."""
        with self.namespace() as namespace:
            release = Release(self, namespace.namespace)
            try:
                release.install(values, wait=wait)
                yield release
            finally:
                release.helm("uninstall", release.name, check=False)


@dataclass(frozen=True)
class Namespace:
    cluster: Cluster
    namespace: str

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace, *arguments, **options)

    def rlsweep(self, *arguments, **options):
        """The installed command. Name the namespace among the arguments."""
        return run(Path(sys.executable).with_name("rlsweep"), *arguments, env=self.cluster.environment, **options)

    def get(self, *arguments):
        """One object, or a list of them."""
        found = json.loads(self.kubectl("get", "--output=json", *arguments))
        return found.get("items", found)

    def apply(self, manifest, *arguments, **options):
        text = manifest if isinstance(manifest, str) else json.dumps(manifest)
        return self.kubectl("apply", "-f-", *arguments, input=text, **options)

    def patch(self, name, **spec):
        self.kubectl("patch", "sweep", name, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def status(self, name):
        return self.get("sweep", name).get("status", {})

    def wait(self, name, kind="Complete", timeout=180):
        """The Sweep, once its current generation has the condition. Ending some other way fails at once."""

        def look():
            found = self.get("sweep", name)
            if found.get("status", {}).get("observedGeneration") != found["metadata"]["generation"]:
                return None
            other = condition(found, "Failed" if kind == "Complete" else "Complete")
            assert kind not in ("Complete", "Failed") or not other, f"Sweep {name} ended otherwise: {other}"
            return condition(found, kind) and found

        return until(look, timeout, every=1)

    def port_forward(self, target, port):
        return self.cluster.listening("port-forward", "-n", self.namespace, "--address=127.0.0.1", target, f":{port}")

    def diagnose(self):
        commands = [
            ("get", "pods,jobs"),
            ("get", "sweeps", "--output=jsonpath={range .items[*]}{.metadata.name}: {.status}{'\\n'}{end}"),
            ("events", "--types=Warning"),
            ("logs", "--selector=!none", "--all-containers", "--prefix", "--tail=40", "--ignore-errors"),
        ]
        answers = [self.kubectl("--request-timeout=10s", *command, check=False) for command in commands]
        return "\n".join(f"$ {' '.join(done.args)}\n{(done.stdout + done.stderr)[-8000:]}" for done in answers)


class Release(Namespace):
    name = "rlsweep"
    operator = "deployment/rlsweep-operator"
    minio = "deployment/rlsweep-minio"
    secret = "rlsweep-store"

    def helm(self, *arguments, **options):
        return run("helm", "--namespace", self.namespace, *arguments, env=self.cluster.environment, **options)

    def install(self, values=None, *arguments, chart=CHART, wait=True):
        """Install or upgrade."""
        values = dict(values or {})
        for part, image in self.cluster.images.items():
            values[part] = {"image": image, **values.get(part, {})}
        command = ["upgrade", "--install", self.name, chart, "--values=-", *arguments]
        notes = self.helm(*command, input=json.dumps(values))
        if wait:
            self.await_rollout()
        return notes

    def await_rollout(self):
        def rolled_out():
            crashing = "CrashLoopBackOff" in self.kubectl("get", "pods", "--selector=app.kubernetes.io/name=rlsweep")
            assert not crashing, self.diagnose()
            return self.kubectl("rollout", "status", "deployments", "--timeout=15s", check=False).returncode == 0

        until(rolled_out, timeout=180)

    def credentials(self):
        data = self.get("secret", self.secret)["data"]
        return [base64.b64decode(data[key]).decode() for key in ("accessKey", "secretKey")]

    @contextmanager
    def access(self):
        """To the bundled MinIO, for as long as its pod lives."""
        with self.port_forward(self.minio, 9000) as endpoint:
            yield S3Access(endpoint, *self.credentials(), "us-east-1")

    @contextmanager
    def stored(self, name, namespace=None):
        """A Sweep's results. `namespace` is another one that this release watches."""
        address = (namespace or self).status(name)["store"]["address"]
        with self.access() as access:
            yield StoredSweep(S3Store.open(address, access))
