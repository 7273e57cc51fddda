"""Collects on-policy experience for many trials at once, and turns it into advantages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.heads import Spread, policy_parts
from rlsweep_trainer.nn.layers import CPU, HostNetwork
from rlsweep_trainer.normalizers import Moments, standardize
from rlsweep_trainer.settings.common import PolicySettings
from rlsweep_trainer.trial import Trial

S = TypeVar("S", bound=PolicySettings)


@dataclass
class Rollout:
    """One trial's experience, indexed `[time, env]`."""

    observations: Array
    """Raw, with one more time than the others: where each environment was left."""
    samples: Array
    """See `heads`. Beyond `filled`, only their noise."""
    rewards: Array
    terminated: Array
    ended: Array
    """Terminated or cut off."""
    cut_off: dict[tuple[int, int], Array] = field(default_factory=dict)
    """The real last observation of each episode that ended short of a terminal state."""
    filled: int = 0

    @property
    def missing(self) -> int:
        return len(self.rewards) - self.filled

    def states(self) -> Array:
        """`[count, size]`: the observations in order, then those of `cut_off`."""
        return np.vstack([self.observations.reshape(-1, self.observations.shape[2]), *self.cut_off.values()])

    def advantages(self, rewards: Array, values: Array, gamma: float, gae_lambda: float) -> Array:
        """Generalised advantage estimates (Schulman et al., 2016), given the values of `states()`."""
        count = rewards.size + rewards.shape[1]
        along = values[:count].reshape(-1, rewards.shape[1])
        following = np.where(self.terminated, 0, along[1:])
        for place, value in zip(self.cut_off, values[count:], strict=True):
            following[place] = value
        errors = rewards + gamma * following - along[:-1]
        return discounted_sums(errors[::-1], gamma * gae_lambda * ~self.ended[::-1])[::-1]

    def running_returns(self, gamma: float, carried: Array) -> Array:
        """The discounted sum of each episode's rewards so far. `carried` takes it from one rollout to the next."""
        terms = np.vstack([carried, self.rewards])
        goes_on = np.vstack([np.ones((2, len(carried)), bool), ~self.ended[:-1]])
        returns = discounted_sums(terms, gamma * goes_on)[1:]
        carried[:] = returns[-1] * ~self.ended[-1]
        return returns


def discounted_sums(terms: Array, factors: Array) -> Array:
    """`sums[t] = terms[t] + factors[t] * sums[t - 1]`, for each column."""
    sums = np.empty(terms.shape)
    for index, column in enumerate(zip(terms.T.tolist(), factors.T.tolist(), strict=True)):
        total = 0.0
        sums[:, index] = [total := term + factor * total for term, factor in zip(*column, strict=True)]
    return sums


class OnPolicyTrial(Trial[S]):
    """A trial that acts by drawing from a policy network."""

    def __init__(self, settings: S, seed: int) -> None:
        super().__init__(settings, seed)
        self.network, self.head = policy_parts(settings, self.observation_size, self.action_space)
        self.spread = Spread([settings], CPU)
        self.policy_weights = self.network.initial(self.rng("weights"), output_gain=0.01)[0]
        self.policy_weights[: self.network.free] = Spread.initial(settings)
        self.observation_moments = Moments.empty(self.observation_size)
        self.rollout: Rollout | None = None

    def new_rollout(self, steps: int) -> Rollout:
        shape = (-(-steps // len(self.envs)), len(self.envs))
        free = self.network.free_parameters(self.policy_weights[None])
        return Rollout(
            observations=np.empty((shape[0] + 1, shape[1], self.observation_size), np.float32),
            samples=self.head.noise(self.rng("actions"), shape, free, self.spread),
            rewards=np.empty(shape),
            terminated=np.zeros(shape, bool),
            ended=np.zeros(shape, bool),
        )

    def as_seen(self, observations: Array) -> Array:
        if not self.settings.normalize_obs:
            return observations
        return standardize(observations, self.observation_moments.mean, self.observation_moments.scale)


def collect(trials: Sequence[OnPolicyTrial[S]], rollouts: Sequence[Rollout]) -> None:
    """Step all the trials side by side, until one's rollout is full or one's environment raises."""
    first, length = trials[0], min(rollout.missing for rollout in rollouts)
    network = HostNetwork(first.network, [trial.policy_weights for trial in trials])
    mean = np.stack([trial.observation_moments.mean for trial in trials])[:, None]
    scale = np.stack([trial.observation_moments.scale for trial in trials])[:, None]
    samples = np.stack([rollout.samples[rollout.filled : rollout.filled + length] for rollout in rollouts], axis=1)
    observations = np.empty((length + 1, *samples.shape[1:3], first.observation_size), np.float32)
    rewards: list[float] = []

    # The same buffers, with all the trials' environments along one axis.
    envs = [env for trial in trials for env in trial.envs]
    env_samples, env_observations = (
        samples.reshape(length, len(envs), -1),
        observations.reshape(length + 1, len(envs), -1),
    )
    env_observations[0] = [env.observation for env in envs]
    normalize, to_env, failed, time = first.settings.normalize_obs, first.head.to_env, False, 0
    while time < length and not failed:
        samples[time] += network(standardize(observations[time], mean, scale) if normalize else observations[time])
        following = env_observations[time + 1]
        for index, (env, action) in enumerate(zip(envs, to_env(env_samples[time]), strict=True)):
            try:
                reward, ending = env.step(action)
                following[index] = env.observation
            except Exception as error:
                trial = trials[index // len(first.envs)]
                trial.error, failed, reward, ending = trial.error or error, True, 0.0, None
            rewards.append(reward)
            if ending:
                row, copy = divmod(index, len(first.envs))
                _end_episode(rollouts[row], (rollouts[row].filled + time, copy), *ending)
        time += 1
    _extend(rollouts, observations[: time + 1], samples[:time], np.reshape(rewards, (time, len(trials), -1)))


def _end_episode(rollout: Rollout, place: tuple[int, int], observation: Array, terminated: bool) -> None:
    rollout.ended[place], rollout.terminated[place] = True, terminated
    if not terminated:
        rollout.cut_off[place] = observation


def _extend(rollouts: Sequence[Rollout], observations: Array, samples: Array, rewards: Array) -> None:
    for row, rollout in enumerate(rollouts):
        start, rollout.filled = rollout.filled, rollout.filled + len(rewards)
        rollout.observations[start : rollout.filled + 1] = observations[:, row]
        rollout.samples[start : rollout.filled] = samples[:, row]
        rollout.rewards[start : rollout.filled] = rewards[:, row]
