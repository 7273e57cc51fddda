"""Policies that only act: for evaluation and for `play`."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.baselines import value_network
from rlsweep_trainer.nn.heads import Spread, head_for, policy_parts
from rlsweep_trainer.nn.layers import CPU, HostNetwork
from rlsweep_trainer.normalizers import Moments, standardize


class Actor(ABC):
    """Built from what a snapshot holds, with no environment. It changes none of `learned`."""

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        self.settings, self.head = settings, head_for(action_space)

    @abstractmethod
    def samples(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        """From raw `[count, size]` observations to what `to_env` takes. With `rng`, exploring as in training."""

    def to_env(self, samples: Array) -> Any:
        return self.head.to_env(samples)

    def reset(self) -> None:  # noqa: B027
        """Episodes begin. Until the next call, each row of the observations stays with its episode."""

    def value(self, observation: Array, action: Any) -> float | None:
        """The discounted raw return that the critic expects of the latest observation and action, if there is one."""
        return None


class PolicyActor(Actor):
    """For `PolicySettings`."""

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        self.network, _ = policy_parts(settings, observation_size, action_space)
        self.weights, self._value_weights = learned["policy.weights"].copy(), learned.get("value.weights")
        self._free, self._spread = self.network.free_parameters(self.weights[None]), Spread([settings], CPU)
        moments = Moments(learned["observation_moments"])
        self._mean, self._scale = moments.mean, moments.scale
        scaled = getattr(settings, "normalize_reward", False)
        self.reward_scale = Moments(learned["return_moments"]).scale.item() if scaled else 1.0

    @cached_property
    def _policy(self) -> HostNetwork:
        return HostNetwork(self.network, [self.weights])

    def outputs(self, inputs: Array) -> Array:
        return self._policy(inputs)

    def samples(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        samples: Array = self.outputs(self._as_seen(observations))[0]
        if rng is not None:
            samples += self.head.noise(rng, (len(samples),), self._free, self._spread)
        return samples

    def value(self, observation: Array, action: Any) -> float | None:
        if self._value_weights is None:
            return None
        critic = HostNetwork(value_network(self.network, self.settings.value_function), [self._value_weights])
        return float(critic(self._as_seen(observation[None]))[0, 0, 0] / self.reward_scale)

    def _as_seen(self, observations: Array) -> Array:
        seen = standardize(observations, self._mean, self._scale) if self.settings.normalize_obs else observations
        return seen[None]
