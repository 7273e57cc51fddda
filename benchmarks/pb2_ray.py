"""A sweep file's PB2 population on Ray Tune and Stable-Baselines3. Prints the steps that its members took in all.

Rounds are synchronous, as rlsweep's are. Actors are reused, and a member saves once a round.
"""

import statistics
import sys
from pathlib import Path

import yaml
from ppo_ray import local_ray
from ray import tune
from ray.tune.schedulers.pb2 import PB2


class Member(tune.Trainable):
    """A step is a round. Ray pauses and reuses a class's actors more cheaply than a function's."""

    def setup(self, config, spec, ledger):
        self.spec, self.ledger = spec, Path(ledger)
        self.reset_config(config)

    def reset_config(self, config):
        import torch
        from stable_baselines3 import PPO

        torch.set_num_threads(1)
        fixed, self.until = self.spec["parameters"], 0
        self.model = PPO(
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
        return True

    def step(self):
        self.until, before = self.until + self.spec["scheduler"]["pb2"]["interval"], self.model.num_timesteps
        self.model.learn(self.until - before, reset_num_timesteps=False)
        with self.ledger.open("a", encoding="utf-8") as file:
            print(self.model.num_timesteps - before, file=file)
        return {"until": self.until, "return": statistics.fmean(each["r"] for each in self.model.ep_info_buffer)}

    def save_checkpoint(self, _):
        return {"parameters": self.model.get_parameters(), "steps": self.model.num_timesteps, "until": self.until}

    def load_checkpoint(self, saved):
        self.model.set_parameters(saved["parameters"])
        self.model.num_timesteps, self.until = saved["steps"], saved["until"]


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
            tune.with_parameters(Member, spec=spec, ledger=str(ledger)),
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
