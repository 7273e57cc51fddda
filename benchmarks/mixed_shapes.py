"""Times sweeps whose trials cannot all share a batch and differ in cost, beside a sweep of each kind in turn.

    python benchmarks/mixed_shapes.py --peers .peers/bin/python

Each figure is the seconds of whole commands. The histories must be the same. Nothing else should be running.
"""

import argparse
import os

import peers
from algorithm_speed import line
from spread_envs import without_times
from table import PPO
from timing import run_sweep

TRIALS = 4
SAC = {"algorithm": "sac", "hidden_sizes": [128, 128], "batch_size": 128, "warmup_steps": 100, "rollout_steps": 500}

# The settings and steps of each kind.
MIXES = {
    "PPO at 32×32 and at 256×256": [
        (PPO | {"env": "Acrobot-v1", "hidden_sizes": [width, width]}, 30 * 2048) for width in (32, 256)
    ],
    "PPO on CartPole and on Walker2d": [(PPO | {"env": env}, 40 * 2048) for env in ("CartPole-v1", "Walker2d-v5")],
    "PPO and SAC": [(PPO | {"env": "Hopper-v5"}, 5 * 2048), (SAC | {"env": "Hopper-v5"}, 10_000)],
}


def timed_together(kinds, **placement):
    cases = [{"name": f"kind-{n}", "parameters": each, "steps": steps} for n, (each, steps) in enumerate(kinds)]
    spec = {"cases": cases, "seeds": list(range(1, TRIALS + 1)), "steps": min(steps for _, steps in kinds)}
    speed, histories = run_sweep(spec | placement)
    return speed.seconds, without_times(histories)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", help="a Python that has benchmarks/requirements.txt installed")
    python = parser.parse_args().peers
    one_worker = {"parallelism": 1, "resources": {"limits": {"cpu": len(os.sched_getaffinity(0))}}}
    print(line(["sweep", "together", "in one worker", "in turn", "SBX, in turn"]), line(["---"] * 5), sep="\n")
    for name, kinds in MIXES.items():
        (spread, histories), (packed, same) = timed_together(kinds), timed_together(kinds, **one_worker)
        apart = [timed_together([kind]) for kind in kinds]
        if not histories == same == [history for _, each in apart for history in each]:
            raise SystemExit(f"{name}: the trials learned something else")
        seconds = [spread, packed, sum(each for each, _ in apart)]
        if python:
            seconds.append(sum(peers.measure(python, "sbx", *kind, TRIALS).seconds for kind in kinds))
        print(line([name, *(f"{each:.1f}" for each in seconds)]), flush=True)


if __name__ == "__main__":
    main()
