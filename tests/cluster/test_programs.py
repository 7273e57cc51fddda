"""The examples of users' own programs, in pods."""

import json
import os
import shutil

import pytest

from tests.support.cluster import LITTLE, until
from tests.support.examples import EXAMPLES, example, repack, small_sb3, unbroken_bandit


@pytest.fixture
def busybox(cluster):
    """The own cluster's has BusyBox's one file and nothing else: no /bin/sh, no loader and no libraries."""
    return os.environ.get("RLSWEEP_TEST_BUSYBOX_IMAGE", "localhost/pause:local" if cluster.node else "busybox:1.37")


def test_a_shell_script_is_swept_in_an_image_without_python(release, busybox, tmp_path):
    spying = 'export -p; /bin/busybox cat /proc/[0-9]*/environ; exec /bin/busybox sh "$@"'
    command = ["/bin/busybox", "sh", "-c", spying, "-", "descend.sh", "{{percent}}", "{{steps}}"]
    sweep = example("shell", trainer={"image": busybox, "command": command}, resources=LITTLE, parallelism=1)
    run = sweep.submit(code=EXAMPLES / "shell", namespace=release.namespace)
    release.wait("shell")
    run.refresh()

    best = run.results()[0]
    assert (best["parameters"], best["score"]) == ({"percent": 50}, 0)
    assert [row["step"] for row in run.history(best["variant"])] == list(range(1, 11))
    output = run.logs(run.best_trial())
    assert "RLSWEEP_SEED" in output
    assert not any(word in output for word in (release.credentials()[1], "LD_LIBRARY_PATH", "PYTHONHOME"))
    run.download(tmp_path / "out", run.best_trial())
    assert [path.read_text() for path in tmp_path.rglob("x.txt")] == ["1000\n"]


def test_a_resumable_program_survives_the_eviction_of_its_pod(release, tmp_path):
    sweep = example("resumable", parameters={"epsilon": 0.1, "pause": 0.6}, seeds=[0], steps=20, resources=LITTLE)
    run = sweep.submit(code=EXAMPLES / "resumable", namespace=release.namespace)
    until(lambda: release.status("resumable").get("progress"))
    until(lambda: run.refresh() and run.history(), every=0.2)
    (job,) = [job for job in release.get("jobs") if job["metadata"]["ownerReferences"][0]["name"] == "resumable"]
    name = release.get("pods", f"--selector=job-name={job['metadata']['name']}")[0]["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    address = f"/api/v1/namespaces/{release.namespace}/pods/{name}/eviction"
    release.kubectl("create", "--raw", address, "-f-", input=json.dumps(eviction))
    release.wait("resumable")
    run.refresh()

    assert [(row["step"], row["return"]) for row in run.history()] == unbroken_bandit(tmp_path)
    starts = [int(line.split()[-1].rstrip(".")) for line in run.logs(run.best_trial()).splitlines() if "Start" in line]
    assert len(starts) == 2
    assert starts[0] == 0 < starts[1]
    assert run.status().retries == 0


def test_a_plain_stable_baselines3_script_is_swept_with_shipped_code(release, tmp_path):
    shutil.copy(EXAMPLES / "sb3/train.py", tmp_path)
    for name in ("stable-baselines3", "tensorboard", "absl-py"):
        repack(name, tmp_path)
    sweep = small_sb3(["pip install --no-index --no-deps --no-compile *.whl"], resources=LITTLE)
    run = sweep.submit(code=tmp_path, namespace=release.namespace)
    release.wait("sb3")
    run.refresh()

    assert [row["step"] for row in run.history() if row.get("rollout/ep_rew_mean")] == [64, 128]
    assert "stable-baselines3" in json.dumps(run.provenance())
