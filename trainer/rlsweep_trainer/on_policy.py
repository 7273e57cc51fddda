"""What PPO, VPG, TRPO and IMPALA share: from acting to a table of advantages."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.actors import Actor, PolicyActor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.baselines import LinearBaseline, ValueLesson, fit_values, value_network
from rlsweep_trainer.minibatches import shuffle, stackable
from rlsweep_trainer.nn.adam import Trainable
from rlsweep_trainer.normalizers import Moments, standardize
from rlsweep_trainer.rollouts import ActingTrial, Rollout, collect, collect_episodes
from rlsweep_trainer.settings.on_policy import OnPolicySettings
from rlsweep_trainer.trial import Metrics

R = TypeVar("R")
S = TypeVar("S", bound=OnPolicySettings)
T = TypeVar("T", bound="OnPolicyTrial[Any]")


@dataclass
class Experience(Generic[T]):
    """What one trial learns from in one iteration. `old` is the policy that the update starts from."""

    trial: T
    table: Arrays
    """`[steps, width]` by name: inputs, actions, old_outputs, old_log_probs, old_values, advantages and targets."""
    old_free: Array

    @property
    def count(self) -> int:
        return len(self.table["inputs"])

    def value_metrics(self) -> Metrics:
        errors, variance = self.table["targets"] - self.table["old_values"], self.table["targets"].var()
        return {
            "value_loss": float(np.mean(errors**2)),
            "explained_variance": float(1 - errors.var() / variance) if variance else 0.0,
        }


class OnPolicyTrial(ActingTrial[S]):
    actor: ClassVar[type[Actor]] = PolicyActor
    has_value_network = True

    def __init__(self, settings: S, seed: int) -> None:
        super().__init__(settings, seed, whole_episodes=settings.rollout_episodes is not None)
        self.policy = Trainable.starting_at(self.policy_weights)
        self.return_moments = Moments.empty(1)
        self.running_return = np.zeros(settings.num_envs)
        self.rollout: Rollout | None = None
        self.linear = LinearBaseline.empty(self.observation_size) if settings.value_function == "linear" else None
        self.value_network = value_network(self.network, settings.value_function)
        self.value = None
        if self.has_value_network and settings.value_function in ("mlp", "gaussian"):
            self.value = Trainable.starting_at(self.value_network.initial(self.rng("value"), 1, outputs=1)[0])

    def abreast(self, rows: Sequence[R]) -> list[R]:
        return self.network.abreast(rows)

    def learned(self) -> Arrays:
        return {
            **self.policy.arrays("policy"),
            **(self.value.arrays("value") if self.value else {}),
            **(self.linear.arrays() if self.linear else {}),
            "observation_moments": self.observation_moments.state,
            "return_moments": self.return_moments.state,
        }

    def private(self) -> Arrays:
        return {"running_return": self.running_return}

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        """Trials with longer rollouts go on collecting in the next call."""
        if trials[0].settings.rollout_episodes:
            rollouts = collect_episodes(trials, [trial.settings.rollout_episodes or 0 for trial in trials])
        else:
            rollouts = [trial.rollout or trial.new_rollout(trial.settings.rollout_steps) for trial in trials]
            collect(trials, rollouts)
        due = []
        for trial, rollout in zip(trials, rollouts, strict=True):
            trial.rollout = rollout if rollout.missing else None
            if not rollout.missing and not trial.error:
                trial.steps += rollout.rewards.size
                due.append(trial.experience(rollout))
        return cls.learn(due, device) if due else {}

    @classmethod
    @abstractmethod
    def learn(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        """Update these trials together."""

    def experience(self, rollout: Rollout) -> Experience[Self]:
        settings, count = self.settings, rollout.rewards.size
        inputs = self._observe(rollout.states(), count)
        outputs, values = self.appraise(rollout, inputs)
        if self.linear:
            values = self.linear.predict(inputs, rollout.times())
        old_free = self.network.free_parameters(self.policy.weights[None]).copy()
        actions = self.head.actions(rollout.samples.reshape(count, -1))
        old_log_probs = self.distribution(outputs, old_free).log_prob(torch.from_numpy(actions).mT[None])
        table = {
            "inputs": inputs[:count],
            "actions": actions,
            "old_outputs": outputs[0].numpy().T,
            "old_log_probs": old_log_probs[0].numpy().T,
            "old_values": values[:count, None],
        }
        rewards = self._rewards(rollout)
        advantages, targets = self.estimate(rollout, rewards, values, table)
        if settings.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        if self.linear:
            returns = rollout.advantages(rewards, values, settings.gamma, 1).ravel() + values[:count]
            self.linear.fit(inputs[:count], rollout.times()[:count], returns)
        return Experience(self, table | {"advantages": advantages[:, None], "targets": targets[:, None]}, old_free)

    def appraise(self, rollout: Rollout, inputs: Array) -> tuple[Tensor, Array]:
        """The policy's outputs at each step, and the value network's at each of `rollout.states()`."""
        outputs = self.outputs(self.policy.weights, inputs)[..., : rollout.rewards.size]
        if not self.value:
            return outputs, np.zeros(len(inputs))
        weights = torch.from_numpy(self.value.weights[None])
        return outputs, self.value_network(weights, torch.from_numpy(inputs).mT[None])[0, 0].numpy()

    def estimate(self, rollout: Rollout, rewards: Array, values: Array, table: Arrays) -> tuple[Array, Array]:
        """Each step's advantage and value target."""
        # Without a baseline, a λ below 1 would be nothing but a second discount.
        gae_lambda = 1 if self.settings.value_function == "none" else self.settings.gae_lambda
        advantages = rollout.advantages(rewards, values, self.settings.gamma, gae_lambda).ravel()
        return advantages, advantages + values[: len(advantages)]

    def _observe(self, states: Array, count: int) -> Array:
        """The states as the policy saw them. Their statistics count from the next rollout on."""
        if self.observation_moments.is_empty:
            # An untrained policy all but ignores its input, so the first update can already have the right scale.
            self.observation_moments.add(states[:count])
            return self.as_seen(states)
        inputs = self.as_seen(states)
        self.observation_moments.add(states[:count])
        return inputs

    def _rewards(self, rollout: Rollout) -> Array:
        carried = np.zeros(1) if self.settings.rollout_episodes else self.running_return
        self.return_moments.add(rollout.running_returns(self.settings.gamma, carried).reshape(-1, 1))
        if not self.settings.normalize_reward:
            return rollout.rewards
        return standardize(rollout.rewards, 0.0, self.return_moments.scale)

    def outputs(self, weights: Array, inputs: Array) -> Tensor:
        return self.network(torch.from_numpy(weights[None]), torch.from_numpy(inputs).mT[None])

    def distribution(self, outputs: Tensor, free: Array) -> Any:
        return self.head.distribution(outputs, torch.from_numpy(free), self.spread)

    def _value_lesson(self, experience: Experience[Self]) -> ValueLesson:
        assert self.value
        settings = self.settings
        order = shuffle(self.rng("values"), experience.count, *settings.value_passes())
        rate = settings.value_rate(self.progress)
        return ValueLesson(self.value, experience.table, order, rate, settings.value_max_norm())

    @classmethod
    def fit_values(cls, due: Sequence[Experience[Self]], device: torch.device) -> None:
        first = due[0].trial
        if first.value:
            lessons = [each.trial._value_lesson(each) for each in due]
            fit_values(first.value_network, lessons, first.settings.value_function == "gaussian", device)


class WholeBatchTrial(OnPolicyTrial[S]):
    """Its policy takes one step on the whole rollout, and then its value network learns."""

    uses_autograd: ClassVar[bool] = True
    """Then the products are torch's, which give a row the same bits only under the conditions of `layers`."""

    @classmethod
    def learn(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        metrics: dict[Self, Metrics] = {}
        first = due[0].trial
        for alike in stackable(due, lambda each: each.count, first.network.is_even or not cls.uses_autograd, device):
            metrics |= cls.step_policies(first.abreast(alike) if cls.uses_autograd else alike, device)
        cls.fit_values(due, device)
        return metrics

    @classmethod
    @abstractmethod
    def step_policies(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        """Their tables are of one size."""
