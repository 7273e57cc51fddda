"""How near imagined rollouts and model fitting come to this machine's matrix-multiply rate, on one thread.

    python benchmarks/model_rate.py [--cpu-time] [--device cuda]

The sizes are those of examples/model-based/me-trpo.yaml: 5 models of 512×512 for HalfCheetah. Only the models' own
products count as work. The policy, rewards, random draws, validation, Adam and all copying count only as time.
"""

import argparse
import time
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from rlsweep_trainer.algorithms.me_trpo import METRPO
from rlsweep_trainer.models.dreaming import Dreamer
from rlsweep_trainer.settings import resolve

WIDTH, MEMBERS, ROLLOUTS, HORIZON, REAL_STEPS, EPOCHS = 512, 5, 1000, 100, 10_000, 2
PARAMETERS = {
    "algorithm": "me-trpo",
    "env": "HalfCheetah-v5",
    "max_episode_steps": HORIZON,
    "horizon": HORIZON,
    "imagined_starts": "resets",
    "warmup_steps": REAL_STEPS,
    "ensemble_size": MEMBERS,
    "model_hidden_sizes": [WIDTH, WIDTH],
    "model_batch_size": 500,
    "first_model_epochs": EPOCHS,
    "model_epochs": EPOCHS,
}


def yardsticks(device):
    """By name, ways to multiply by a 512×512 matrix, and their floating-point operations."""
    inputs, weights = (
        torch.randn(MEMBERS, 1024, WIDTH, device=device),
        torch.randn(MEMBERS, WIDTH, WIDTH, device=device),
    )
    out, repeats = torch.empty_like(inputs), 10

    def batched():
        for _ in range(repeats):
            torch.bmm(inputs, weights, out=out)
        out[0, 0, 0].item()

    def by_numpy():
        for _ in range(repeats):
            np.matmul(inputs.numpy(), weights.numpy(), out.numpy())

    operations = repeats * 2 * inputs.numel() * WIDTH
    yield "torch.bmm", batched, operations
    if device.type == "cpu":
        yield "numpy.matmul", by_numpy, operations


def workloads(device):
    """By name, a function and its floating-point operations."""
    trial = METRPO(resolve(PARAMETERS), seed=1)
    trial.begin(trial.envs[0], 0)
    rows = trial.warm_up()
    normed = METRPO(resolve(PARAMETERS | {"weight_norm": True}), seed=1)
    products = [2 * inputs * outputs for inputs, outputs in pairwise(trial.ensemble.network.sizes)]
    # Training makes three products for each layer but the first, whose inputs need no gradient.
    fitting = EPOCHS * MEMBERS * len(rows) * (1 - trial.settings.validation_share) * (3 * sum(products) - products[0])

    def fit(ensemble):
        assert ensemble.fit(rows[:, :-1], np.random.default_rng(0), device)["model_epochs"] == EPOCHS

    yield "fitting", lambda: fit(trial.ensemble), fitting
    yield "fitting, with weight_norm", lambda: fit(normed.ensemble), fitting
    dreamer = Dreamer(trial, rows[rows[:, -1] == 0, : trial.observation_size], "learning", device)
    imagining, weights = ROLLOUTS * HORIZON * sum(products), trial.agent.weights(device)
    for name, tasks, prediction in ("a random model at each step", 1, "random"), ("20 policies", 20, "fixed"):

        def imagine(tasks=tasks, prediction=prediction):
            dreamer.paths(weights.expand(tasks, -1), ROLLOUTS // tasks, prediction).mean_return().item()

        yield f"imagining, {name}", imagine, imagining


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-time", action="store_true", help="on a busy machine: count this process's time alone")
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("--repeats", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    torch.set_num_threads(1)
    threadpool_limits(1)

    def rate(run, operations):
        def seconds():
            start = clock()
            run()
            return clock() - start

        return operations / min(seconds() for _ in range(options.repeats)) / 1e9

    peaks = {name: rate(run, operations) for name, run, operations in yardsticks(options.device)}
    for name, peak in peaks.items():
        print(f"{name} in float32: {peak:.0f} GFLOP/s")
    for name, run, operations in workloads(options.device):
        reached = rate(run, operations)
        shares = ", ".join(f"{reached / peak:.0%} of {yardstick}" for yardstick, peak in peaks.items())
        print(f"{name}: {reached:.0f} GFLOP/s, {shares}")


if __name__ == "__main__":
    main()
