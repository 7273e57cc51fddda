"""Times HER on FetchPush, whole command, on rlsweep and on Stable-Baselines3.

    python -m venv .peers && .peers/bin/pip install -r benchmarks/requirements.txt
    python benchmarks/her_speed.py --peers .peers/bin/python

Both train one DDPG agent with three layers of 256 on two copies of the environment, and make 40 updates of 256 for
every 100 steps, with four future goals in five. Both may use all the cores, and neither evaluates. rlsweep also
normalises its inputs and saves the trial. Its float32 line is the like one. Nothing else should be running.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RLSWEEP = Path(sys.executable).with_name("rlsweep")
ENV, COPIES, WIDTHS, BATCH, UPDATES, CYCLE = "FetchPush-v4", 2, [256, 256, 256], 256, 40, 100


def timed(*command):
    """Seconds on the clock, and of CPU."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def time_rlsweep(steps, precision):
    parameters = {"algorithm": "her", "env": ENV, "hidden_sizes": WIDTHS, "batch_size": BATCH, "updates": UPDATES}
    spec = {"parameters": parameters | {"num_envs": COPIES, "precision": precision}, "steps": steps}
    spec["objective"] = {"metric": "success_rate", "goal": "maximize"}
    sweep = {"apiVersion": "rlsweep.io/v1alpha1", "kind": "Sweep", "metadata": {"name": "her-speed"}, "spec": spec}
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "sweep.json"), Path(folder, "out")
        path.write_text(json.dumps(sweep), encoding="utf-8")
        seconds = timed(RLSWEEP, "run", path, "--out", out)
        [trial] = json.loads(subprocess.check_output([RLSWEEP, "trials", out, "-o", "json"]))
    if (trial["state"], trial["steps"]) != ("Succeeded", steps):
        raise SystemExit(f"rlsweep's trial ended as {trial['state']} at step {trial['steps']}")
    return seconds


def train_peer(steps):
    """In the peers' interpreter."""
    import gymnasium
    import gymnasium_robotics
    import numpy as np
    from stable_baselines3 import DDPG, HerReplayBuffer
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    gymnasium.register_envs(gymnasium_robotics)
    model = DDPG(
        "MultiInputPolicy",
        make_vec_env(ENV, COPIES),
        replay_buffer_class=HerReplayBuffer,
        replay_buffer_kwargs={"n_sampled_goal": 4, "goal_selection_strategy": "future"},
        # Its sampling scans the whole buffer, so the least that holds the run is its fastest.
        buffer_size=steps + CYCLE,
        policy_kwargs={"net_arch": WIDTHS},
        batch_size=BATCH,
        train_freq=CYCLE // COPIES,
        gradient_steps=UPDATES,
        learning_starts=0,
        action_noise=NormalActionNoise(np.zeros(4), np.full(4, 0.2)),
        gamma=0.98,
        seed=1,
        device="cpu",
    )
    model.learn(steps)
    if model._n_updates != steps // CYCLE * UPDATES:
        raise SystemExit(f"Stable-Baselines3 made {model._n_updates} updates")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has benchmarks/requirements.txt installed")
    parser.add_argument("--steps", type=int, default=6000, help="a multiple of 1000")
    arguments = parser.parse_args()
    theirs = timed(arguments.peers, __file__, "--peer", str(arguments.steps))
    print(f"Stable-Baselines3: {theirs[0]:.1f} s ({theirs[1]:.1f} s of CPU)", flush=True)
    for precision in ("float32", "bfloat16"):
        seconds, used = time_rlsweep(arguments.steps, precision)
        print(
            f"rlsweep, {precision}: {seconds:.1f} s ({used:.1f} s of CPU), ratio {theirs[0] / seconds:.1f}", flush=True
        )


if __name__ == "__main__":
    train_peer(int(sys.argv[2])) if sys.argv[1:2] == ["--peer"] else main()
