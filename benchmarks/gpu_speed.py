"""Times 64 PPO trials and 32 SAC trials on one GPU, beside 4 Stable-Baselines3 processes that share it.

    python benchmarks/gpu_speed.py --peers .peers/bin/python

Both environments need a CUDA build of torch, and the machine at least 4 cores. The target is 10 times the peers' total.
A steady rate adds up those of the processes, and so is too high if they do not overlap. The whole command's never is.
"""

import argparse
import os

import peers
from algorithm_speed import WORKLOADS, line
from table import PPO, row, speed

# Settings, trials, and the steps of each.
CASES = [
    (PPO | {"env": "HalfCheetah-v5"}, 64, 10 * 2048),
    (WORKLOADS["sac"][0] | {"algorithm": "sac", "rollout_steps": 500}, 32, 5000),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has benchmarks/requirements.txt installed")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tries the script out")
    parser.add_argument("--scale", type=float, default=1, help="a factor on the trials and on their steps")
    arguments = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    limits = {"cpu": cores, "memory": "32Gi", "nvidia.com/gpu": 1}
    placement = {"device": arguments.device, "parallelism": 1, "resources": {"limits": limits}}
    print(line(["workload", "rlsweep", "beside", "ratio", "target"]), line(["---"] * 5), sep="\n", flush=True)
    for parameters, *sizes in CASES:
        trials, steps = (max(1, round(size * arguments.scale)) for size in sizes)
        ours = speed(parameters, trials, steps, **placement)
        theirs = peers.measure(arguments.peers, "sb3", parameters, steps, 4, device=arguments.device)
        workload = f"{trials} `{parameters['algorithm']}` trials on {cores} cores"
        peer = f"{min(4, cores)} Stable-Baselines3 processes"
        row(f"{workload}, steady", ours.steady, peer, theirs.steady, "10×")
        row(f"{workload}, whole command", ours.whole, peer, theirs.whole, "")


if __name__ == "__main__":
    main()
