"""The chart on a cluster. Every namespace here enforces the `restricted` Pod Security level."""

import json
import re
import shutil
from dataclasses import replace

import pytest
import yaml
from minio import MinioAdmin
from minio.credentials import StaticProvider

from rlsweep_core.errors import StoreError
from rlsweep_core.store.s3 import S3Store
from tests.support.cluster import CHART, ROOT, sweep, until

CRD = "customresourcedefinition/sweeps.rlsweep.io"
COUNTER = """
import json, os, pathlib, time
with open(os.environ["RLSWEEP_METRICS"], "a", buffering=1) as metrics:
    for step in range(1, 4):
        print(json.dumps({"step": step, "count": step}), file=metrics)
        while step == 1 and os.environ["RLSWEEP_SEED"] == "2" and pathlib.Path("/gate/shut").exists():
            time.sleep(0.1)
"""


def counting(release, name, **spec):
    """It needs no torch, so its pods start quickly."""
    trainer = {"image": release.cluster.images["operator"], "command": ["python", "-c", COUNTER]}
    return sweep(name, trainer=trainer, steps=3, objective={"metric": "count", "goal": "maximize"}, **spec)


def refresh_volumes(namespace):
    """The kubelet does so as soon as a pod changes, and otherwise within about a minute."""
    namespace.kubectl("annotate", "pods", "--all", "refreshed=true", check=False)


def may(release, verb, resource, *where):
    account = f"system:serviceaccount:{release.namespace}:rlsweep-operator"
    return (
        release.kubectl("auth", "can-i", verb, resource, *where, "--as", account, check=False).stdout.strip() == "yes"
    )


@pytest.mark.parametrize(
    ("verb", "resource", "where", "allowed"),
    [
        ("create", "jobs", [], True),
        ("get", "secrets", [], False),
        ("list", "secrets", [], False),
        ("watch", "secrets", [], False),
        ("create", "pods", [], False),
        ("create", "pods", ["--subresource=exec"], False),
        ("update", "sweeps", [], False),
        ("create", "jobs", ["--namespace=default"], False),
        ("list", "sweeps", ["--all-namespaces"], False),
    ],
)
def test_what_the_operator_may_do(session_release, verb, resource, where, allowed):
    assert may(session_release, verb, resource, *where) == allowed


def test_upgrading_uninstalling_and_reinstalling_in_mid_sweep_lose_nothing(own_release):
    release = own_release
    keys = release.credentials()
    release.kubectl("create", "configmap", "gate", "--from-literal=shut=")
    gate = {
        "volumes": [{"name": "gate", "configMap": {"name": "gate"}}],
        "volumeMounts": [{"name": "gate", "mountPath": "/gate"}],
    }
    release.apply(counting(release, "long", seeds=[1, 2, 3], parallelism=1, trialsPerJob=1, pod=gate))
    until(lambda: release.status("long").get("progress") == "1/3")

    def operators():
        return {pod["metadata"]["name"] for pod in release.get("pods", "-l", "app.kubernetes.io/component=operator")}

    before = operators()
    release.install({"operator": {"stuckPodSeconds": 299}})
    assert not before & operators()
    assert release.credentials() == keys

    release.helm("uninstall", release.name, "--wait", "--cascade=foreground")
    assert release.get("deployments") == []
    assert release.status("long")["progress"] == "1/3"

    release.install()
    assert release.credentials() == keys
    release.kubectl("patch", "configmap", "gate", "--patch", '{"data": null}')
    refresh_volumes(release)
    release.wait("long")
    with release.stored("long") as stored:
        histories = [[row["step"] for row in stored.history(trial)] for trial in stored.state.trials.values()]
        assert histories == [[1, 2, 3]] * 3
        assert stored.status().retries == 0


def test_an_upgrade_brings_the_new_schema(session_release, tmp_path):
    release = session_release
    chart = shutil.copytree(CHART, tmp_path / "chart")
    definition = yaml.safe_load((chart / "files/sweeps.yaml").read_text())
    status = definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"]
    status["properties"]["addedLater"] = {"type": "string"}
    (chart / "files/sweeps.yaml").write_text(json.dumps(definition))
    owner = release.get(CRD)["metadata"].get("annotations", {}).get("meta.helm.sh/release-namespace")
    notes = release.install(chart=chart)
    if owner != release.namespace:
        assert "does not upgrade it" in notes
        assert "addedLater" not in json.dumps(release.get(CRD)["spec"])
        release.install({"crd": "always"}, "--take-ownership", "--force-conflicts", chart=chart)
    assert "addedLater" in json.dumps(release.get(CRD)["spec"])
    release.install()
    assert "addedLater" not in json.dumps(release.get(CRD)["spec"])


def add_secret(namespace, name, access):
    entries = [f"--from-literal=accessKey={access.access_key}", f"--from-literal=secretKey={access.secret_key}"]
    namespace.kubectl("create", "secret", "generic", name, *entries)


def give_keys(access, tenant, prefix=""):
    """What docs/security.md tells an administrator to do, with the policy that it prints."""
    (policy,) = re.findall(r"```json\n(.*?)```", (ROOT / "docs/security.md").read_text(), re.DOTALL)
    name = tenant.namespace
    own = replace(access, access_key=name, secret_key=f"secret-of-{name}")
    root = StaticProvider(access.access_key, access.secret_key)
    admin = MinioAdmin(endpoint=access.endpoint.removeprefix("http://"), credentials=root, secure=False)
    admin.policy_add(name, policy=json.loads(policy.replace("team-a", prefix + name)))
    admin.user_add(own.access_key, own.secret_key)
    admin.policy_set(name, user=name)
    add_secret(tenant, "rlsweep-store", own)
    return own


def test_a_list_of_namespaces_is_served_and_kept_apart_in_an_outside_store(cluster, session_release, namespace):
    session_release.kubectl("delete", "networkpolicy", "--all")  # its MinIO plays the outside store
    endpoint = f"http://rlsweep-minio.{session_release.namespace}.svc:9000"
    store = {"endpoint": endpoint, "existingSecret": "s3-keys", "prefix": "teams"}
    values = {"watchNamespaces": [namespace.namespace], "store": store}
    with cluster.release(values, wait=False) as release, session_release.access() as access:
        add_secret(release, "s3-keys", access)
        release.await_rollout()
        refresh_volumes(release)
        own_keys = give_keys(access, namespace, "teams/")
        assert not may(release, "create", "jobs")
        assert not may(release, "get", "secrets", "-n", namespace.namespace)
        namespace.apply(counting(release, "tenant"))
        release.apply(counting(release, "unwatched"))
        address = namespace.wait("tenant")["status"]["store"]["address"]
        assert release.status("unwatched") == {}

        assert S3Store.open(address, own_keys).keys("")
        neighbour = f"teams/{namespace.namespace}-2"
        S3Store.open("s3://rlsweep", access).put(f"{neighbour}/result", b"theirs")
    for attempt in (
        lambda bucket: bucket.keys(""),
        lambda bucket: bucket.keys(neighbour),
        lambda bucket: bucket.get(f"{neighbour}/result"),
        lambda bucket: bucket.put(f"{neighbour}/result", b""),
        lambda bucket: bucket.delete([f"{neighbour}/result"]),
    ):
        # MinIO may reset a connection that it refuses, and that ends a port-forward.
        with session_release.access() as access, pytest.raises(StoreError, match="refused"):
            attempt(S3Store.open("s3://rlsweep", replace(own_keys, endpoint=access.endpoint)))


def test_the_whole_cluster_is_served(cluster, namespace):
    with cluster.release({"watchNamespaces": ["*"]}) as release, release.access() as access:
        assert not may(release, "get", "secrets", "--all-namespaces")
        namespace.apply(counting(release, "anywhere"))
        stalled = namespace.wait("anywhere", "Stalled")
        assert release.secret in json.dumps(stalled["status"]["conditions"]), "the chart's keys stay in its namespace"
        give_keys(access, namespace)
        namespace.wait("anywhere")
