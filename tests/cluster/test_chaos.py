"""A PPO sweep under faults ends exactly as an undisturbed one. RLSWEEP_CHAOS_FAULTS=50 gives the long form."""

import os
import random
import time

import pytest

from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import open_store
from tests.support import chaos
from tests.support.cluster import LITTLE, sweep, until
from tests.support.commands import write

FAULTS = int(os.environ.get("RLSWEEP_CHAOS_FAULTS", 0))
# Slow steps make the sweep outlast the faults without using the CPU that recovering needs.
PACED = """
import os, time
import gymnasium
from gymnasium.envs.classic_control import PendulumEnv

class Paced(PendulumEnv):
    def step(self, action):
        time.sleep(float(os.environ.get("PACE", 0)))
        return super().step(action)

gymnasium.register("Paced-v0", Paced, max_episode_steps=100)
"""


def variables(pace):
    shared = {name: value for name, value in os.environ.items() if name.startswith("OPENBLAS_")}
    return {"PYTHONPATH": "/paced", "PACE": str(pace), **shared}


def ending(stored, folder):
    found = {}
    for trial in stored.state.trials.values():
        record = stored.restore(trial, folder / trial.id)
        rows = [{name: value for name, value in row.items() if name != "seconds"} for row in stored.history(trial)]
        weights = {path.name: path.read_bytes() for path in (folder / trial.id).glob("*.safetensors")}
        assert weights
        found[trial.id] = trial.state, record.step, rows, weights
    return found


@pytest.mark.timeout(3600)
def test_faults_change_no_history_and_no_weight(cluster, tmp_path, monkeypatch):
    draw = random.Random(0)
    faults = [fault for _ in range(FAULTS) for fault in draw.sample(chaos.ALL, len(chaos.ALL))][:FAULTS] or chaos.QUICK
    manifest = sweep(
        "chaos",
        parameters={"algorithm": "ppo", "env": "paced:Paced-v0", "lr": {"grid": [3e-4, 1e-3]}, "rollout_steps": 64},
        seeds=[1, 2],
        steps=1000 * len(faults),
        snapshots={"every": 256},
        parallelism=2,
        trialsPerJob=2,
        retries=100,
        device="cpu",
        resources={**LITTLE, "limits": {"nvidia.com/gpu": 1}},
        pod={
            "env": variables(0.01),
            "volumes": [{"name": "paced", "configMap": {"name": "paced"}}],
            "volumeMounts": [{"name": "paced", "mountPath": "/paced"}],
        },
    )
    (tmp_path / "paced.py").write_text(PACED)
    with cluster.release(chaos.VALUES) as release:
        release.kubectl("create", "configmap", "paced", f"--from-file={tmp_path / 'paced.py'}")
        release.apply(manifest)
        target, started, steps = chaos.Target(release, "chaos", draw), time.monotonic(), 0

        def advanced():
            status = release.status("chaos")
            return status.get("trials", {}).get("running") and status["stepsDone"] != steps

        try:
            for fault in faults:
                until(advanced, timeout=240)
                print(f"{time.monotonic() - started:4.0f} s, {steps} steps: {fault.__name__}", flush=True)
                fault(target)
                steps = release.status("chaos")["stepsDone"]
            assert release.status("chaos")["trials"]["done"] == 0, "the sweep did not outlast the faults"
            release.patch("chaos", pod={"env": variables(0)})
            release.kubectl("delete", "jobs", "--all")
            status = release.wait("chaos", timeout=900)["status"]
        except AssertionError as error:
            raise AssertionError(f"{error}\n{release.diagnose()}") from None
        print(f"{len(faults)} faults, {status['disruptions']} disruptions, {status['retries']} retries")
        with release.stored("chaos") as stored:
            disturbed = ending(stored, tmp_path / "disturbed")
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))
        release.rlsweep("run", write(tmp_path / "chaos.json", manifest), "--out", tmp_path / "calm")

    assert status["disruptions"] > 0
    assert disturbed == ending(StoredSweep(open_store(tmp_path / "calm")), tmp_path / "undisturbed")
