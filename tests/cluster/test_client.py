"""The command line from a machine that has only a kubeconfig, against the bundled MinIO."""

import os
import random

import pytest

import rlsweep
from tests.support.cluster import sweep, until
from tests.support.commands import cli, shell, write

SCRIPT = """
[ $1 = 1 -o -n "$MENDED" ] || { echo needs mending; exit 3; }
cp payload "$RLSWEEP_DIR/copy"; echo "ran $1"; report 1 "\\"return\\": $1"
"""


@pytest.fixture
def command(release, monkeypatch):
    def call(*arguments):
        with monkeypatch.context() as patch:
            patch.setenv("PATH", os.defpath)  # no kubectl
            return cli(*arguments, "-n", release.namespace)

    return call


def test_submit_fail_mend_retry_read_and_delete(release, command, tmp_path):
    (source := tmp_path / "src").mkdir()
    payload = random.Random(0).randbytes(6 << 20)  # more than one part of an upload
    (source / "payload").write_bytes(payload)
    spec = {"parameters": {"x": {"grid": [1, 2]}}, "steps": 1, "retries": 0, "parallelism": 1}
    spec["trainer"] = shell(SCRIPT, "{{x}}")
    file = write(tmp_path / "sweep.yaml", sweep("demo", **spec))

    failed = command("submit", file, "--code", source, "--wait")
    assert failed.code == 1, failed.err
    assert "needs mending" in failed.err
    assert "not in the store" not in failed.err

    refused = command("submit", write(file, sweep("demo", **spec | {"steps": 2})), "--code", source)
    assert refused.code == 2
    assert release.get("sweep", "demo")["metadata"]["generation"] == 1

    write(file, sweep("demo", **spec, pod={"env": [{"name": "MENDED", "value": "yes"}]}))
    assert command("submit", file, "--code", source).code == 0
    retried = command("retry", "demo", "--wait")
    assert retried.code == 0, retried.err

    assert [each["score"] for each in command("results", "demo", "-o", "json").json()] == [2, 1]
    trial = command("trials", "demo", "-o", "json").json()[1]["trial"]
    assert command("logs", "demo", trial).out.split("\n")[-2] == "ran 2"
    assert command("download", "demo", trial, "--out", tmp_path).code == 0
    assert (tmp_path / trial / "files/dir/copy").read_bytes() == payload
    status = command("status", "demo", "-o", "json").json()
    assert status["source"] == release.get("sweep", "demo")["spec"]["trainer"]["code"]
    assert "sha256:" in status["images"][0]

    run = rlsweep.open("demo", namespace=release.namespace)
    store = run.store
    assert status["address"] in command("delete", "demo").err
    until(lambda: not release.get("sweeps"))
    assert store.keys("workers")


def test_submit_makes_the_sweep_equal_to_the_file_whoever_wrote_it(release, command):
    spec = {"steps": 1, "trainer": shell("exec sleep 600")}
    release.apply(sweep("demo", **spec, parameters={"x": {"grid": [1, 2]}, "gone": 1}, suspend=True))
    release.wait("demo", "Suspended")
    edit = sweep(
        "demo", **spec, parameters={"x": {"uniform": [1e-5, 1]}, "texts": ["no", "1e3", "é🙂\x7f\x85\u2028 ", None]}
    )
    rlsweep.Sweep("demo", **edit["spec"]).submit(namespace=release.namespace)
    assert release.get("sweep", "demo")["spec"] == edit["spec"] | {"suspend": True}

    assert command("resume", "demo").code == 0
    until(lambda: release.get("jobs"))
    assert command("suspend", "demo").code == 0
    release.wait("demo", "Suspended")
