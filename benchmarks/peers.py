"""Times Stable-Baselines3, sb3-contrib or SBX on settings that are written as rlsweep's.

    python benchmarks/peers.py .peers/bin/python sbx '{algorithm: sac, env: Hopper-v5, warmup_steps: 500}' 2000

The peer is set up to be as fast as it can be. Each process has cores of its own and runs its trials one after another,
so it imports and compiles once. Nothing is logged, saved, evaluated or normalised. A setting that is left out takes the
peer's default, which may not be rlsweep's, and one that the peer lacks is refused.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

import yaml

CLASSES = {
    "sb3": {
        **{name: f"stable_baselines3:{name.upper()}" for name in ("ppo", "ddpg", "td3", "sac")},
        "vpg": "stable_baselines3:A2C",
        "trpo": "sb3_contrib:TRPO",
        "es": "sb3_contrib:ARS",
    },
    "sbx": {name: f"sbx:{name.upper()}" for name in ("ppo", "ddpg", "td3", "sac")},
}
OFF_POLICY = ("ddpg", "td3", "sac")
THEIR_NAMES = {
    **{name: name for name in ("gamma", "gae_lambda", "clip_range", "batch_size", "buffer_size", "tau", "cg_damping")},
    "lr": "learning_rate",
    "sigma": "delta_std",
    "epochs": "n_epochs",
    "minibatch_size": "batch_size",
    "entropy_coef": "ent_coef",
    "warmup_steps": "learning_starts",
    "actor_delay": "policy_delay",
    "max_kl": "target_kl",
    "cg_iterations": "cg_max_steps",
    "backtracks": "line_search_max_iter",
    "fisher_stride": "sub_sampling_factor",
    "value_epochs": "n_critic_updates",
    "value_minibatch_size": "batch_size",
}
COMPILING_STEPS = 20
"""Those after an off-policy warm-up that are left out of the steady state."""


class Speed(NamedTuple):
    seconds: float
    """Of the whole command, from the first process's start to the last one's end."""
    steps: int
    """Those really taken, by all the trials."""
    steady: float | None
    """Steps per second of all the processes, after each trial's warm-up and first update. None if no step follows."""

    @property
    def whole(self):
        return self.steps / self.seconds


def measure(python, library, parameters, steps, trials=1, cores=None, device="cpu"):
    """Run seeds 1 to `trials` in the interpreter `python`, on so many cores, by default all."""
    translate(library, parameters)  # so that a refusal comes before any process starts
    usable = sorted(os.sched_getaffinity(0))[:cores]
    count = min(trials, len(usable))
    began, processes = time.perf_counter(), []
    for place in range(count):
        job = [library, parameters, steps, list(range(1 + place, trials + 1, count)), usable[place::count], device]
        processes.append(subprocess.Popen([python, __file__, "--job", json.dumps(job)], stdout=subprocess.PIPE))
    outputs = [process.communicate()[0] for process in processes]
    seconds = time.perf_counter() - began
    if any(process.returncode for process in processes):
        raise SystemExit(f"{library} failed on {parameters}")
    totals = [json.loads(output.splitlines()[-1]) for output in outputs]
    steady = [late / spent for _, late, spent in totals if late]
    return Speed(seconds, sum(taken for taken, _, _ in totals), sum(steady) if len(steady) == count else None)


def translate(library, parameters):
    """The arguments of the peer's class, but for the environment and the noise."""
    left = {name: value for name, value in parameters.items() if name not in ("env", "noise_std")}
    algorithm, copies = left.pop("algorithm"), left.pop("num_envs", 1)
    if algorithm not in CLASSES[library]:
        raise SystemExit(f"{library} has nothing like {algorithm}")
    arguments = {"policy_kwargs": {"net_arch": left.pop("hidden_sizes")}} if "hidden_sizes" in left else {}
    rollout = left.pop("rollout_steps", None)
    if algorithm in OFF_POLICY:
        arguments["train_freq"] = -(-left.pop("train_every", 1) // copies)
        arguments["gradient_steps"] = round(left.pop("updates_per_step", 1) * arguments["train_freq"] * copies)
    elif algorithm == "es":
        arguments |= {"n_delta": left.pop("population_size") // 2, "zero_policy": False}
    elif rollout:
        arguments["n_steps"] = rollout // copies
    # What the peer always does, rlsweep must be told to.
    fixed = {"ddpg": {"actor_delay": 1}, "vpg": {"value_epochs": 1, "value_minibatch_size": rollout}}
    if algorithm == "sac" and library == "sb3" and "actor_delay" in left:
        fixed["sac"] = {"actor_delay": 1}
    for name, value in fixed.get(algorithm, {}).items():
        if left.pop(name, None) != value:
            raise SystemExit(f"to equal {CLASSES[library][algorithm]}, set {name} to {value}")
    if unknown := left.keys() - THEIR_NAMES.keys():
        raise SystemExit(f"no peer has {', '.join(sorted(unknown))}")
    return arguments | {THEIR_NAMES[name]: value for name, value in left.items()}


def run_job(library, parameters, steps, seeds, cores, device):
    """In the peers' interpreter. Prints the steps in all, and the steps and seconds of the steady state."""
    os.sched_setaffinity(0, cores)
    # Only the wide networks' updates gain from threads.
    threads = str(len(cores) if parameters["algorithm"] in OFF_POLICY else 1)
    os.environ.update(OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads, OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")
    results = [train(library, parameters, steps, seed, len(cores), device) for seed in seeds]
    print(json.dumps([sum(column) for column in zip(*results, strict=True)]))


def train(library, parameters, steps, seed, cores, device):
    from pkgutil import resolve_name

    import numpy as np
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.noise import NormalActionNoise

    algorithm, arguments, learning = parameters["algorithm"], translate(library, parameters), {}
    env = make_vec_env(parameters["env"], 1 if algorithm == "es" else parameters.get("num_envs", 1))
    if "noise_std" in parameters:
        zeros = np.zeros(env.action_space.shape)
        arguments["action_noise"] = NormalActionNoise(zeros, zeros + parameters["noise_std"])
    model = resolve_name(CLASSES[library][algorithm])("MlpPolicy", env, seed=seed, device=device, **arguments)
    if algorithm == "es" and cores > 1:
        from sb3_contrib.common.vec_env import AsyncEval

        learning["async_eval"] = AsyncEval([lambda: make_vec_env(parameters["env"])] * cores, model.policy, "fork")
    stopwatch = stopwatch_from(model.learning_starts + COMPILING_STEPS if algorithm in OFF_POLICY else 1)
    model.learn(steps, stopwatch, **learning)
    if library == "sbx":
        resolve_name("jax:block_until_ready")(model.policy.actor_state)
    taken, now = int(model.num_timesteps), time.perf_counter()
    if taken < steps:
        raise SystemExit(f"{library} stopped at step {taken}")
    step, then = stopwatch.start or (taken, now)
    return taken, taken - step, now - then


def stopwatch_from(step):
    """A callback that notes the step and the time of the first rollout to begin at or after `step`."""
    from stable_baselines3.common.callbacks import BaseCallback

    class Stopwatch(BaseCallback):
        start = None

        def _on_rollout_start(self):
            if not self.start and self.model.num_timesteps >= step:
                self.start = int(self.model.num_timesteps), time.perf_counter()

        def _on_step(self):
            return True

    return Stopwatch()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("python", help="a Python that has benchmarks/requirements.txt installed")
    parser.add_argument("library", choices=CLASSES)
    parser.add_argument("parameters", type=yaml.safe_load, help="a mapping with algorithm, env and any settings")
    parser.add_argument("steps", type=int)
    parser.add_argument("--trials", type=int, default=1)
    parser.add_argument("--cores", type=int)
    speed = measure(**vars(parser.parse_args()))
    print(json.dumps(speed._asdict() | {"whole": speed.whole}))


if __name__ == "__main__":
    run_job(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--job"] else main()
