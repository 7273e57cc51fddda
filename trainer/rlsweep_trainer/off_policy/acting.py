"""How DDPG, TD3 and SAC act: their noise, and the actor that evaluation and `play` use."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space

from rlsweep_trainer.actors import Actor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.nn.heads import ContinuousHead, head_for
from rlsweep_trainer.off_policy.agent import Design, HostCritic, HostPolicy
from rlsweep_trainer.settings.off_policy import DDPGSettings, OffPolicySettings


def design_of(settings: OffPolicySettings, observation_size: int, action_space: Space[Any]) -> Design:
    return Design(
        inputs=observation_size,
        actions=head_for(action_space).size,
        hidden_sizes=settings.hidden_sizes,
        activation=settings.activation,
        critics=1 + settings.twins,
        twins=settings.twins,
        stochastic=settings.stochastic,
        precision=settings.precision,
    )


class Noise:
    """`x ← kept · x + scale · N(0, 1)` for `[trials, envs, actions]`. Set an episode's `state` to 0 when it ends."""

    def __init__(self, settings: Sequence[OffPolicySettings], state: Array) -> None:
        self.state = state
        self._kept, self._scale = np.array([_process(each) for each in settings], np.float32).T[..., None, None]

    def __call__(self, draws: Array) -> Array:
        self.state *= self._kept
        self.state += self._scale * draws
        return self.state


def _process(settings: OffPolicySettings) -> tuple[float, float]:
    if not isinstance(settings, DDPGSettings):
        return 0, 1  # the actor scales its own draws
    if settings.noise == "gaussian":
        return 0, settings.noise_std
    return 1 - settings.noise_theta * settings.noise_dt, settings.noise_std * settings.noise_dt**0.5


class OffPolicyActor(Actor):
    head: ContinuousHead

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        self._design, self._learned = design_of(settings, observation_size, action_space), learned
        self._policy = HostPolicy(self._design, [learned["actor.weights"]])
        self._noise: Noise | None = None

    def reset(self) -> None:
        self._noise = None

    def samples(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        noise = None
        if rng is not None:
            draws = rng.standard_normal((1, len(observations), self._design.actions), np.float32)
            self._noise = self._noise or Noise([self.settings], np.zeros_like(draws))
            noise = self._noise(draws)
        samples: Array = self._policy(observations[None], noise)[0]
        return samples

    @cached_property
    def _critic(self) -> HostCritic:
        return HostCritic(self._design, self._learned)

    def value(self, observation: Array, action: Any) -> float:
        """Without an action, that of the actor's own. SAC's includes the reward for entropy."""
        sample = self.samples(observation[None])[0] if action is None else self.head.from_env(action)
        return self._critic(observation, sample)
