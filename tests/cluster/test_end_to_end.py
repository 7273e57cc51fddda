"""One Sweep, from `kubectl apply` to trained agents in the store, watched by Prometheus."""

import json
import math
import os
import re
import time
from types import SimpleNamespace

import pytest
import urllib3
from safetensors.numpy import load_file

from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import open_store
from rlsweep_operator.names import SWEEP_LABEL, Metric
from tests.support.cluster import CHART, require, run, until
from tests.support.prometheus import watching

# Long enough that a fast machine is still training when its workers report a rate and Prometheus scrapes it.
NAME, STEPS, TRIALS = "end-to-end", 163_840, 6
FILE = """\
apiVersion: rlsweep.io/v1alpha1
kind: Sweep
metadata: {name: %(name)s}
spec:
  parameters:
    algorithm: ppo
    env: CartPole-v1
    lr: {grid: [1e-4, 3e-4, 1e-3]}
  seeds: [1, 2]
  steps: %(steps)d
  snapshots: {every: 32768}
  trialsPerJob: 3
  device: cpu  # the GPUs are only advertised
  resources:
    requests: {cpu: 50m, memory: 512Mi}
    limits: {nvidia.com/gpu: %(gpus)d}
  pod: {env: %(env)s}
"""
DASHBOARDS = [json.loads(file.read_text()) for file in sorted((CHART / "files/dashboards").iterdir())]
QUERIES = {
    f"{dashboard['uid']}: {panel['title']}: {target['refId']}": target["expr"]
    for dashboard in DASHBOARDS
    for panel in dashboard["panels"]
    for target in panel.get("targets", [])
}


@pytest.fixture(scope="module")
def finished(session_release, tmp_path_factory):
    release, folder = session_release, tmp_path_factory.mktemp("end-to-end")
    nodes = release.get("nodes")
    gpus = int(any(node["status"]["allocatable"].get("nvidia.com/gpu", "0") != "0" for node in nodes))
    assert gpus or not release.cluster.node
    numerics = [{"name": name, "value": value} for name, value in os.environ.items() if name.startswith("OPENBLAS_")]
    file = folder / "sweep.yaml"
    file.write_text(FILE % {"name": NAME, "steps": STEPS, "gpus": gpus, "env": json.dumps(numerics)})
    with watching(release, folder) as prometheus:
        started = time.time()
        release.kubectl("apply", "-f", file)
        try:
            pods = until(lambda: release.get("pods", f"--selector={SWEEP_LABEL}={NAME}"))
            done = release.kubectl("wait", "sweep", NAME, "--for=condition=Complete", "--timeout=300s", check=False)
            assert done.returncode == 0, release.diagnose()
            until(lambda: prometheus.query(f'{Metric.PHASE}{{sweep="{NAME}", phase="Complete"}} == 1'))
            yield SimpleNamespace(
                release=release, file=file, pods=pods, gpus=gpus, prometheus=prometheus, started=started
            )
        finally:
            release.kubectl("delete", "sweep", NAME, "--ignore-not-found")


def over_the_run(finished, expression):
    """The values of each series."""
    values = {"namespace": finished.release.namespace, "sweep": NAME, "task": ".*", "__rate_interval": "20s"}
    expression = re.sub(r"\$\{?([a-z_]+)(:regex\})?", lambda match: values[match[1]], expression)
    found = finished.prometheus.get("query_range", query=expression, start=finished.started, end=time.time(), step=0.5)
    return [[float(value) for _, value in each["values"]] for each in found["result"]]


def test_the_pods_ask_for_the_gpu_and_have_no_token(finished):
    for pod in (each["spec"] for each in finished.pods):
        assert pod["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == str(finished.gpus)
        assert not [volume for volume in pod["volumes"] if "projected" in volume]


def test_kubectl_shows_the_outcome(finished):
    row = finished.release.kubectl("get", "sweep", NAME, "--no-headers").split()
    assert row[:3] == [NAME, "Complete", f"{TRIALS}/{TRIALS}"]
    assert float(row[3]) > 50, "a random policy scores about 22"


def test_scores_histories_and_weights_equal_those_of_a_local_run(finished, tmp_path):
    release = finished.release
    release.rlsweep("run", finished.file, "--out", tmp_path / "local")

    def ranking(*sweep):
        return json.loads(release.rlsweep("results", *sweep, "-o", "json"))

    def outcome(sweep, trial, folder):
        sweep.restore(trial, folder)
        files = folder.rglob("*.safetensors")
        tensors = {(file.name, name): each.tobytes() for file in files for name, each in load_file(file).items()}
        assert tensors
        return [{**row, "seconds": None} for row in sweep.history(trial)], tensors

    assert ranking(NAME, "-n", release.namespace) == ranking(tmp_path / "local")
    here = StoredSweep(open_store(tmp_path / "local"))
    with release.stored(NAME) as there:
        assert len(there.state.trials) == TRIALS
        for name, trial in there.state.trials.items():
            expected = outcome(here, here.trial(name), tmp_path / "here" / name)
            assert outcome(there, trial, tmp_path / "there" / name) == expected


def test_prometheus_saw_the_progress(finished):
    (steps,) = over_the_run(finished, f'{Metric.STEPS_DONE}{{sweep="{NAME}"}}')
    assert steps[-1] == TRIALS * STEPS
    assert any(0 < count < TRIALS * STEPS for count in steps)
    (gpus,) = over_the_run(finished, f'{Metric.GPUS}{{sweep="{NAME}"}}')
    assert (max(gpus) > 0, gpus[-1]) == (finished.gpus, 0)
    (best,) = over_the_run(finished, f'{Metric.BEST_SCORE}{{sweep="{NAME}"}}')
    assert best[-1] == pytest.approx(float(finished.release.status(NAME)["bestScore"]), rel=1e-3)


def test_every_dashboard_query_gets_data(finished):
    def has_data(query):
        return any(math.isfinite(value) for values in over_the_run(finished, query) for value in values)

    assert [title for title, query in QUERIES.items() if not has_data(query)] == []


def test_every_dashboard_variable_has_values(finished):
    variables = [
        each for dashboard in DASHBOARDS for each in dashboard["templating"]["list"] if each["type"] == "query"
    ]
    for variable in variables:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert over_the_run(finished, f"count by ({label}) ({selector}) unless on ({label}) vector(1)"), variable[
            "name"
        ]


def test_every_alert_sees_its_series_and_stays_quiet(finished):
    (group,) = finished.prometheus.get("rules")["groups"]
    for rule in group["rules"]:
        assert (rule["health"], rule["state"]) == ("ok", "inactive"), rule["name"]
        selectors = re.findall(r"rlsweep_\w+\{.*?\}", rule["query"])
        assert selectors and all(map(finished.prometheus.query, selectors)), rule["name"]


def test_promtool_accepts_the_metrics(finished):
    require("promtool")
    (target,) = finished.prometheus.targets()
    text = urllib3.request("GET", target["scrapeUrl"]).data.decode()
    assert Metric.LEADER_CURVE in text
    run("promtool", "check", "metrics", input=text)


def test_no_key_shows_anywhere(finished):
    release = finished.release
    shown = release.kubectl("get", "sweeps,events,deployments", "-o", "yaml") + release.kubectl(
        "logs", release.operator
    )
    with release.stored(NAME) as sweep:
        stored = b"".join(sweep.store.each(sweep.store.get, sweep.store.keys("")))
    for key in release.credentials():
        assert key not in shown + json.dumps(finished.pods) and key.encode() not in stored


def test_a_deleted_sweep_leaves_its_data_and_no_series(finished):
    """It deletes the Sweep, so it comes last."""
    with finished.release.stored(NAME) as sweep:
        finished.release.kubectl("delete", "sweep", NAME)
        until(lambda: not finished.prometheus.query(f'{{sweep="{NAME}"}}'), timeout=30)
        assert StoredSweep(sweep.store).status().done == TRIALS
