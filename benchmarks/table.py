"""Measures the table of speed targets, each ratio side by side in this one run.

    python -m venv .peers && .peers/bin/pip install -r benchmarks/requirements.txt
    python benchmarks/table.py --peers .peers/bin/python [PART ...]

Nothing else should be running. `cluster` is measured where RLSWEEP_TEST_TRAINER_IMAGE is set: see cluster_speed.py.
A steady rate leaves out starting up, compiling and each trial's first update, on both sides.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager

import gymnasium
import peers
import yaml
from algorithm_speed import WORKLOADS, line
from ppo_speed import HERE, time_rlsweep, timed
from timing import run_sweep

from rlsweep_trainer.nn.kernels import has_bfloat16

PPO = {"algorithm": "ppo", "hidden_sizes": [64, 64], "rollout_steps": 2048, "minibatch_size": 64, "epochs": 10}


def row(workload, ours, peer, theirs, target, unit="steps/s"):
    ratio = theirs / ours if unit == "s" else ours / theirs
    figures = [f"{figure:,.{int(unit == 's')}f} {unit}" for figure in (ours, theirs)]
    print(line([workload, figures[0], f"{peer}: {figures[1]}", f"{ratio:.2f}×", target]), flush=True)


def speed(parameters, trials, steps, **fields):
    # An off-policy run this short may end before an episode does.
    objective = {"metric": "q" if "warmup_steps" in parameters else "return", "goal": "maximize"}
    spec = {"parameters": parameters, "seeds": list(range(1, trials + 1)), "steps": steps, "objective": objective}
    spec |= fields
    return run_sweep(spec | {"trialsPerJob": trials}, after=parameters.get("warmup_steps", 0))[0]


def steady(parameters, trials, steps):
    return speed(parameters, trials, steps).steady


def spec_of(path):
    return yaml.safe_load(path.read_text(encoding="utf-8"))["spec"]


@contextmanager
def one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def ray(python):
    path = HERE / "ppo_sweep.yaml"
    pairs = [(time_rlsweep(path, spec_of(path)), timed(python, HERE / "ppo_ray.py", path)) for _ in range(3)]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    row("16 PPO trials of 20,480 steps, whole command", ours, "Ray Tune", theirs, "10×", "s")


def ppo(python):
    for env, target in {"Pendulum-v1": "12×", "HalfCheetah-v5": "10×", "Hopper-v5": "5×"}.items():
        parameters = PPO | {"env": env}
        with one_core():
            ours, theirs = steady(parameters, 16, 5 * 2048), peers.measure(python, "sbx", parameters, 5 * 2048).steady
        row(f"16 PPO trials on {env}, one core", ours, "SBX", theirs, target)
    parameters = PPO | {"env": "HalfCheetah-v5"}
    theirs = peers.measure(python, "sbx", parameters, 5 * 2048).steady
    row("one PPO trial", steady(parameters, 1, 25 * 2048), "SBX", theirs, "4×")


def off_policy(python):
    """A peer's process runs its trials in turn, so one for each core shows its steady rate."""
    cores = min(4, len(os.sched_getaffinity(0)))
    for name in "sac", "td3", "ddpg":
        parameters = WORKLOADS[name][0] | {"algorithm": name, "rollout_steps": 500}
        theirs = peers.measure(python, "sbx", parameters, 3000, cores).steady
        for precision, target in {"bfloat16": "2×", "float32": "1×"}.items():
            ours = steady(parameters | {"precision": precision}, 4, 3000)
            lacking = " (which this CPU lacks)" if precision == "bfloat16" and not has_bfloat16() else ""
            row(f"4 `{name}` trials at 256×256, {precision}{lacking}", ours, "SBX", theirs, target)


def bare_steps(env, count=30_000):
    """Gymnasium's `env.step` with random actions, in steps per second of one core."""
    made = gymnasium.make(env)
    made.reset(seed=0)
    actions = [made.action_space.sample() for _ in range(count)]
    began = time.perf_counter()
    for action in actions:
        if any(made.step(action)[2:4]):
            made.reset()
    return count / (time.perf_counter() - began)


def sixteen(python):
    cores = len(os.sched_getaffinity(0))
    bare = cores * bare_steps("HalfCheetah-v5")
    for name, steps in {"trpo": 12 * 1024, "vpg": 12 * 1024, "es": 32_000}.items():
        parameters = WORKLOADS[name][0] | {"algorithm": name}
        ours, theirs = steady(parameters, 16, steps), peers.measure(python, "sb3", parameters, steps, cores).steady
        row(f"16 `{name}` trials", ours, peers.CLASSES["sb3"][name].partition(":")[2], theirs, "5×, or")
        row("", ours, "`env.step` alone", bare, "0.7×")


def pb2(python):
    """Each side chooses its own batch sizes, and so takes somewhat other steps."""
    path = HERE / "pb2_sweep.yaml"
    ours, began = run_sweep(spec_of(path))[0].whole, time.perf_counter()
    steps = int(subprocess.check_output([python, HERE / "pb2_ray.py", path]).split()[-1])
    row("PB2 over 4 PPO members, whole command", ours, "Ray Tune", steps / (time.perf_counter() - began), "5×")


def commands(_):
    module("commands")
    module("report_speed")


def cluster(_):
    if "RLSWEEP_TEST_TRAINER_IMAGE" in os.environ:
        module("cluster_speed")
    else:
        print("No cluster is named, so it was not measured.")


def module(name):
    print(flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], cwd=HERE.parent, check=True)


PARTS = {part.__name__: part for part in (ray, ppo, off_policy, sixteen, pb2, commands, cluster)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has benchmarks/requirements.txt installed")
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(PARTS), help=", ".join(PARTS))
    arguments = parser.parse_args()
    print(line(["workload", "rlsweep", "beside", "ratio", "target"]), line(["---"] * 5), sep="\n", flush=True)
    for name in arguments.parts:
        PARTS[name](arguments.peers)


if __name__ == "__main__":
    main()
