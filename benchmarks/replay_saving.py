"""What saving costs a million-step SAC run: `python -m benchmarks.replay_saving [--env ID] [--trials N]`.

It times a short stretch of training with the default networks in bfloat16, the faster precision and so the harder
case. From that follow the run's length and its snapshots: one a minute, and the ten that are kept. Then it makes
every one of those for one trial, through the worker's own recorder into a folder, while the buffer fills with
random numbers. The times are of the clock, and include waiting for the disk, which a real run does in the background.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from rlsweep_core.worker.assignment import DEFAULT_MILESTONES, RESUME_POINT_SECONDS
from rlsweep_trainer.algorithms.sac import SAC
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings import resolve
from tests.support.saving import Saver

STEPS, TIMED_STEPS = 1_000_000, 500


def run_seconds(trials):
    for trial in trials:
        trial.envs[0].begin(0)
    start = time.perf_counter()
    SAC.iterate(trials, CPU)
    return (time.perf_counter() - start) * STEPS / TIMED_STEPS


def saving_seconds(trial, saver, snapshots):
    rng, seconds = np.random.default_rng(0), 0
    for step in np.linspace(0, STEPS, snapshots + 1, dtype=int)[1:]:
        trial.replay.add(rng.random((step - trial.replay.added, trial.replay.rows.shape[1]), np.float32))
        trial.agent.actor.clock += 1  # or the state would not be stored again
        start = time.perf_counter()
        saver.save(trial)
        seconds += time.perf_counter() - start
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", default="HalfCheetah-v5")
    parser.add_argument("--trials", type=int, default=4, help="in the batch: the more, the more minutes a run lasts")
    options = parser.parse_args()
    torch.set_num_threads(1)
    parameters = {"env": options.env, "precision": "bfloat16", "warmup_steps": 0, "rollout_steps": TIMED_STEPS}
    trials = [SAC(resolve({"algorithm": "sac"} | parameters), seed) for seed in range(options.trials)]
    training = run_seconds(trials)
    snapshots = int(training / RESUME_POINT_SECONDS) + DEFAULT_MILESTONES
    with tempfile.TemporaryDirectory() as folder:
        saver = Saver(Path(folder))
        saving = options.trials * saving_seconds(trials[0], saver, snapshots)
    buffer, stored = trials[0].replay.rows[:STEPS].nbytes, sum(size for _, size in saver.stored)
    print(f"{options.trials} trials train for {training:,.0f} s, and each saves {snapshots} times")
    print(f"each stores {stored / 1e6:,.0f} MB in all; its buffer is {buffer / 1e6:,.0f} MB")
    print(f"saving takes {saving:.1f} s, which is {saving / training:.2%} of the run")


if __name__ == "__main__":
    main()
