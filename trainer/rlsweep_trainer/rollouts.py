"""Collects on-policy experience for many trials at once, and turns it into advantages."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from rlsweep_trainer.actors import PolicyActor
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.batch import EnvBatch
from rlsweep_trainer.envs.episodes import Ending
from rlsweep_trainer.nn.heads import Spread, policy_parts
from rlsweep_trainer.nn.layers import CPU, HostNetwork
from rlsweep_trainer.normalizers import Moments, standardize
from rlsweep_trainer.settings.common import PolicySettings
from rlsweep_trainer.trial import EnvTrial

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

    def extend(self, observations: Array, samples: Array, rewards: Array) -> None:
        """Add as many steps as there are rewards."""
        start, self.filled = self.filled, self.filled + len(rewards)
        self.observations[start : self.filled + 1] = observations[: len(rewards) + 1]
        self.samples[start : self.filled] = samples[: len(rewards)]
        self.rewards[start : self.filled] = rewards

    def end_episode(self, place: tuple[int, int], ending: Ending) -> None:
        self.ended[place], self.terminated[place] = True, ending.terminated
        if not ending.terminated:
            self.cut_off[place] = ending.observation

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


class OnPolicyTrial(EnvTrial[S]):
    """A trial that acts by drawing from a policy network."""

    actor = PolicyActor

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
    observations[0] = [[env.observation for env in trial.envs] for trial in trials]

    # The same buffers, with all the trials' environments along one axis.
    env_samples, env_observations = (array.reshape(len(array), -1, array.shape[3]) for array in (samples, observations))
    envs, copies = EnvBatch([env for trial in trials for env in trial.envs]), len(first.envs)
    rewards: list[list[float]] = []
    for time, (seen, sample) in enumerate(zip(observations, samples, strict=False)):
        sample += network(standardize(seen, mean, scale) if first.settings.normalize_obs else seen)
        paid, endings = envs.step(first.head.to_env(env_samples[time]), env_observations[time + 1])
        rewards.append(paid)
        for index, ending in endings.items():
            rollout = rollouts[index // copies]
            rollout.end_episode((rollout.filled + time, index % copies), ending)
        if envs.errors:
            break
    for index, error in envs.errors.items():
        trials[index // copies].error = error
    by_trial = np.reshape(rewards, (len(rewards), len(trials), copies))
    for row, rollout in enumerate(rollouts):
        rollout.extend(observations[:, row], samples[:, row], by_trial[:, row])
