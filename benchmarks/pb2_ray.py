"""A sweep file's PB2 population on Ray Tune and Stable-Baselines3. Prints the steps that its members took in all.

Rounds are synchronous, as rlsweep's are. Actors are reused, and a member saves once a round.
"""

import sys
import tempfile
from pathlib import Path

import yaml
from ppo_ray import local_ray
from ray import tune
from ray.tune.schedulers.pb2 import PB2


def train(config, spec, ledger):
    import torch
    from stable_baselines3 import PPO

    torch.set_num_threads(1)
    fixed, interval = spec["parameters"], spec["scheduler"]["pb2"]["interval"]
    model = PPO(
        "MlpPolicy",
        fixed["env"],
        learning_rate=config["lr"],
        gae_lambda=config["gae_lambda"],
        clip_range=config["clip_range"],
        n_steps=round(config["rollout_steps"] / 1000) * 1000,
        batch_size=fixed["minibatch_size"],
        n_epochs=fixed["epochs"],
        policy_kwargs={"net_arch": fixed["hidden_sizes"]},
        device="cpu",
    )
    until = 0
    if checkpoint := tune.get_checkpoint():
        with checkpoint.as_directory() as folder:
            parameters, model.num_timesteps, until = torch.load(Path(folder, "state.pt"))
        model.set_parameters(parameters)
    while True:
        until, before = until + interval, model.num_timesteps
        model.learn(until - before, reset_num_timesteps=False)
        with Path(ledger).open("a", encoding="utf-8") as file:
            print(model.num_timesteps - before, file=file)
        returns = [episode["r"] for episode in model.ep_info_buffer]
        with tempfile.TemporaryDirectory() as folder:
            torch.save((model.get_parameters(), model.num_timesteps, until), Path(folder, "state.pt"))
            metrics = {"until": until, "return": sum(returns) / len(returns)}
            tune.report(metrics, checkpoint=tune.Checkpoint.from_directory(folder))


def main(path):
    spec = yaml.safe_load(Path(path).read_text(encoding="utf-8"))["spec"]
    ranges = {name: value for name, value in spec["parameters"].items() if isinstance(value, dict)}
    bounds = {name: value.get("uniform") or value["integer"] for name, value in ranges.items()}
    with local_ray() as folder:
        ledger = Path(folder, "steps.txt")
        scheduler = PB2(
            time_attr="until",
            perturbation_interval=spec["scheduler"]["pb2"]["interval"],
            hyperparam_bounds=bounds,
            synch=True,
        )
        results = tune.Tuner(
            tune.with_parameters(train, spec=spec, ledger=str(ledger)),
            param_space={name: tune.uniform(*bound) for name, bound in bounds.items()},
            tune_config=tune.TuneConfig(
                metric="return", mode="max", scheduler=scheduler, num_samples=spec["samples"], reuse_actors=True
            ),
            run_config=tune.RunConfig(storage_path=folder, verbose=0, stop={"until": spec["steps"]}),
        ).fit()
        if any(result.error or result.metrics["until"] < spec["steps"] for result in results):
            raise SystemExit("not all the members succeeded")
        print(sum(map(int, ledger.read_text(encoding="utf-8").split())))


if __name__ == "__main__":
    main(sys.argv[1])
