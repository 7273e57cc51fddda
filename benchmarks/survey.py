"""Looks for slow corners: shapes and environments that nothing was tuned on, beside the fastest peer that has them.

    python benchmarks/survey.py --peers .peers/bin/python [NUMBER ...]

Rates are steady, of all the trials on all the cores. A peer's process runs its trials in turn, so it is given one for
each core at most. Nothing else should be running.
"""

import argparse
import os

import peers
from algorithm_speed import ONE_UPDATE, TRUST_REGION, line
from table import PPO, row, steady

LARGE_BATCHES = {"num_envs": 64, "rollout_steps": 8192, "minibatch_size": 1024}
WIDE = {"hidden_sizes": [512, 512], "minibatch_size": 512, "epochs": 4}
TRPO = TRUST_REGION | {"algorithm": "trpo", "rollout_steps": 4096, "value_epochs": 4, "value_minibatch_size": 256}
REPLAY = {"warmup_steps": 100, "rollout_steps": 200}

# Settings, trials, the steps of each, and the peer.
CASES = [
    (PPO | {"env": "Ant-v5"}, 1, 3 * 2048, "sbx"),
    (PPO | {"env": "Humanoid-v5", "hidden_sizes": [256, 256], "minibatch_size": 256}, 4, 3 * 2048, "sbx"),
    (PPO | {"env": "Acrobot-v1"} | LARGE_BATCHES, 1, 8 * 8192, "sbx"),
    (PPO | {"env": "MountainCar-v0", "hidden_sizes": [32]}, 64, 3 * 2048, "sbx"),
    (PPO | {"env": "MountainCarContinuous-v0"} | WIDE, 1, 6 * 2048, "sbx"),
    (TRPO | {"env": "Swimmer-v5", "hidden_sizes": [256, 256], "num_envs": 8}, 1, 4 * 4096, "sb3"),
    (ONE_UPDATE | {"algorithm": "vpg", "env": "BipedalWalker-v3", "num_envs": 4}, 3, 8 * 1024, "sb3"),
    (REPLAY | {"algorithm": "sac", "env": "Reacher-v5", "hidden_sizes": [64, 64], "batch_size": 64}, 1, 2000, "sbx"),
    (REPLAY | {"algorithm": "td3", "env": "Ant-v5", "hidden_sizes": [400, 300], "batch_size": 100}, 1, 1000, "sbx"),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has benchmarks/requirements.txt installed")
    parser.add_argument("numbers", nargs="*", type=int, metavar="NUMBER", help="of cases, from 0")
    arguments, cores = parser.parse_args(), len(os.sched_getaffinity(0))
    print(line(["workload", "rlsweep", "beside", "ratio", "target"]), line(["---"] * 5), sep="\n", flush=True)
    for parameters, trials, steps, library in [CASES[number] for number in arguments.numbers] or CASES:
        theirs = peers.measure(arguments.peers, library, parameters, steps, min(trials, cores)).steady
        widths, copies = "×".join(map(str, parameters["hidden_sizes"])), parameters.get("num_envs", 1)
        name = f"{trials} `{parameters['algorithm']}` on {copies} {parameters['env']}, {widths}"
        row(name, steady(parameters, trials, steps), {"sbx": "SBX", "sb3": "Stable-Baselines3"}[library], theirs, "1×")


if __name__ == "__main__":
    main()
