"""Times one large trial on one core and on all, and checks that its history is the same.

    python benchmarks/spread_envs.py

Rates are steps per second after the first iteration, updates included. Nothing else should be running.
Cassie needs `rlsweep[cassie]` and its model. CartPole's steps are too cheap to share: its ratio should be 1.
"""

import argparse

from timing import run_sweep

TRPO = {"algorithm": "trpo", "num_envs": 16, "rollout_steps": 8192}
WIDE = {"hidden_sizes": [1024, 1024], "batch_size": 256}
# Settings and steps.
WORKLOADS = {
    "rlsweep/Cassie-v0": (TRPO | {"rollout_steps": 1024}, 5 * 1024),
    "Hopper-v5": (TRPO, 5 * 8192),
    "HalfCheetah-v5": ({"algorithm": "es", "population_size": 32}, 96_000),
    "CartPole-v1": (TRPO, 60 * 8192),
    "Pendulum-v1": ({"algorithm": "ddpg", "rollout_steps": 50, "warmup_steps": 10} | WIDE, 250),
}


def without_times(histories):
    return [[row | {"seconds": None} for row in history] for history in histories]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", action="append", choices=WORKLOADS, help="an environment; may be repeated")
    print("| environment | algorithm | one core | all cores | ratio |", "| --- " * 5 + "|", sep="\n", flush=True)
    for env in parser.parse_args().only or WORKLOADS:
        settings, steps = WORKLOADS[env]
        spec = {"parameters": settings | {"env": env}, "seeds": [1], "steps": steps}
        spec["objective"] = {"metric": "return", "goal": "maximize"}
        (one, history), (every, same) = run_sweep(spec | {"parallelism": 1}), run_sweep(spec)
        if without_times(history) != without_times(same):
            raise SystemExit(f"{env} learned something else on more cores")
        rates = f"{one.steady:,.0f} | {every.steady:,.0f} | {every.steady / one.steady:.2f}×"
        print(f"| {env} | `{settings['algorithm']}` | {rates} |", flush=True)


if __name__ == "__main__":
    main()
