"""A sweep file's PPO trials on Ray Tune and Stable-Baselines3, set up to be as fast as they can be.

Actors are reused, each trial has one thread, and there is no dashboard, checkpoint or normalisation wrapper.
"""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

os.environ.update(
    OMP_NUM_THREADS="1",
    MKL_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    # One machine, on the loopback address: Ray then does not look for its address on the network.
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    TUNE_DISABLE_AUTO_CALLBACK_LOGGERS="1",
)

import ray
import yaml
from ray import tune


def train(config):
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    model = PPO(
        "MlpPolicy",
        config["env"],
        learning_rate=config["lr"],
        n_steps=config["rollout_steps"],
        batch_size=config["minibatch_size"],
        n_epochs=config["epochs"],
        policy_kwargs={"net_arch": config["hidden_sizes"]},
        seed=config["seed"],
        device="cpu",
    ).learn(config["steps"])
    returns = [episode["r"] for episode in model.ep_info_buffer]
    tune.report({"steps": model.num_timesteps, "return": sum(returns) / len(returns)})


@contextmanager
def local_ray():
    """Yields a folder for its results."""
    with tempfile.TemporaryDirectory() as folder:
        # Without this file Ray asks the clouds' metadata services where it runs, even with usage statistics off.
        os.environ["HOME"] = folder
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}", encoding="utf-8")
        ray.init(
            address="local",
            num_cpus=len(os.sched_getaffinity(0)),
            num_gpus=0,
            include_dashboard=False,
            log_to_driver=False,
            _node_ip_address="127.0.0.1",
        )
        try:
            yield folder
        finally:
            ray.shutdown()


def main(path):
    spec = yaml.safe_load(Path(path).read_text(encoding="utf-8"))["spec"]
    rates, seeds = spec["parameters"]["lr"]["grid"], spec["seeds"]
    space = spec["parameters"] | {
        "lr": tune.grid_search(rates),
        "seed": tune.grid_search(seeds),
        "steps": spec["steps"],
    }
    with local_ray() as folder:
        results = tune.Tuner(
            train,
            param_space=space,
            tune_config=tune.TuneConfig(reuse_actors=True),
            run_config=tune.RunConfig(storage_path=folder, verbose=0),
        ).fit()
        done = sum(not result.error and result.metrics["steps"] >= spec["steps"] for result in results)
    if done != len(rates) * len(seeds):
        raise SystemExit(f"only {done} of {len(rates) * len(seeds)} trials succeeded")


if __name__ == "__main__":
    main(sys.argv[1])
