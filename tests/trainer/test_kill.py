"""A real run, whose workers are really killed."""

import os
import signal

from rlsweep_core import local
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.store import open_store
from rlsweep_trainer.policy import load_policy
from rlsweep_trainer.settings import checker
from tests.support.legs import Leg, train

ENVS = ["CartPole-v1", "BipedalWalker-v3", "Hopper-v5"]
SETTINGS = {"algorithm": "ppo", "rollout_steps": 96, "minibatch_size": 32, "epochs": 2, "max_episode_steps": 50}
STEPS = 10 * 96


def by_env(sweep):
    return {sweep.state.variants[trial.variant].parameters["env"]: trial for trial in sweep.state.trials.values()}


def test_a_killed_run_ends_as_if_nothing_had_happened(tmp_path, monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    hang = {"tests.trainer.toy_envs:HangOnce": {"folder": str(tmp_path), "after": 12}}
    parameters = SETTINGS | {"env": {"grid": ENVS}, "wrappers": [hang]}
    spec = {"parameters": parameters, "seeds": [7], "steps": STEPS, "parallelism": 1, "snapshots": {"every": 96}}
    folder, killed_at = tmp_path / "sweep", {}

    def kill_what_hangs(_status):
        for env in set(ENVS) - killed_at.keys():
            if (tmp_path / env).is_symlink() and (step := by_env(StoredSweep(open_store(folder)))[env].step):
                killed_at[env] = step
                os.killpg(int((tmp_path / env).readlink().name), signal.SIGKILL)

    local.run(parse_spec(spec), folder, checker, on_status=kill_what_hangs)

    sweep = StoredSweep(open_store(folder))
    for env in ENVS:
        trial = by_env(sweep)[env]
        assert 0 < killed_at[env] < STEPS
        undisturbed = train(Leg(SETTINGS | {"env": env}, until=STEPS, seed=7))
        history = [{name: value for name, value in row.items() if name != "seconds"} for row in sweep.history(trial)]
        assert history == undisturbed.rows
        sweep.restore(trial, tmp_path / trial.id)
        assert (tmp_path / trial.id / "state.safetensors").read_bytes() == undisturbed.files["state.safetensors"]
        assert load_policy(tmp_path / trial.id).steps == STEPS
