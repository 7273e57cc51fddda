"""Collects on-policy experience for many trials at once, and turns it into advantages."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.batch import EnvBatch
from rlsweep_trainer.envs.episodes import Ending
from rlsweep_trainer.envs.trajectories import Trajectories, play_out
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
    first_times: Sequence[int] = (0,)
    """How far into its episode each environment was at the start."""

    @classmethod
    def end_to_end(cls, episodes: Sequence[tuple[Trajectories, int]]) -> "Rollout":
        """From whole episodes, each given by its index among those that it was played with."""
        spans = [(played, np.s_[: played.lengths[index], index, None]) for played, index in episodes]
        rewards = np.concatenate([played.rewards[span] for played, span in spans])
        samples = np.concatenate([played.samples[span] for played, span in spans])
        lasts = [played.observations[played.lengths[index], index] for played, index in episodes]
        observations = np.concatenate([*(played.observations[span] for played, span in spans), lasts[-1][None, None]])
        terminated, ended = np.zeros((2, len(rewards), 1), bool)
        rollout = cls(observations, samples, rewards, terminated, ended, filled=len(rewards))
        ends = np.cumsum([played.lengths[index] for played, index in episodes]).tolist()
        for (played, index), last, end in zip(episodes, lasts, ends, strict=True):
            if index not in played.errors:
                rollout.end_episode((end - 1, 0), Ending(last, played.terminated[index]))
        return rollout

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

    def times(self) -> Array:
        """How far into its episode each of `states()` lies."""
        clock = np.arange(len(self.observations))[:, None]
        begun = np.vstack([np.negative(self.first_times), np.where(self.ended, clock[1:], np.iinfo(np.int64).min)])
        along = clock - np.maximum.accumulate(begun)
        return np.concatenate([along.ravel(), [along[place] + 1 for place in self.cut_off]])

    def errors(self, rewards: Array, values: Array, gamma: float) -> Array:
        """Temporal-difference errors, given the values of `states()`."""
        count = rewards.size + rewards.shape[1]
        along = values[:count].reshape(-1, rewards.shape[1])
        following = np.where(self.terminated, 0, along[1:])
        for place, value in zip(self.cut_off, values[count:], strict=True):
            following[place] = value
        errors: Array = rewards + gamma * following - along[:-1]
        return errors

    def advantages(self, rewards: Array, values: Array, gamma: float, gae_lambda: float) -> Array:
        """Generalised advantage estimates (Schulman et al., 2016)."""
        errors = self.errors(rewards, values, gamma)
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


class Acting:
    """Several trials' policies on the host, from raw `[trials, envs, size]` observations to their outputs."""

    def __init__(self, trials: Sequence["ActingTrial[Any]"]) -> None:
        self._network = HostNetwork(trials[0].network, [trial.acting_weights for trial in trials])
        self._normalizes = trials[0].settings.normalize_obs
        self._mean = np.stack([trial.observation_moments.mean for trial in trials])[:, None]
        self._scale = np.stack([trial.observation_moments.scale for trial in trials])[:, None]

    def __call__(self, seen: Array) -> Array:
        return self.outputs(standardize(seen, self._mean, self._scale) if self._normalizes else seen)

    def outputs(self, inputs: Array) -> Array:
        return self._network(inputs)

    def forget(self, row: int, env: int) -> None:
        """That episode has ended."""

    def pause(self) -> None:
        """The episodes go on under another `Acting`."""


class ActingTrial(EnvTrial[S]):
    """A trial that acts by drawing from a policy network."""

    acting: ClassVar[type[Acting]] = Acting

    def __init__(self, settings: S, seed: int, *, whole_episodes: bool = False) -> None:
        super().__init__(settings, seed, whole_episodes=whole_episodes)
        self.network, self.head = policy_parts(settings, self.observation_size, self.action_space)
        self.spread = Spread([settings], CPU)
        self.policy_weights = self.initial_weights()[0]
        self.policy_weights[: self.network.free] = Spread.initial(settings)
        self.observation_moments = Moments.empty(self.observation_size)

    def initial_weights(self) -> Array:
        return self.network.initial(self.rng("weights"), output_gain=0.01)

    @property
    def acting_weights(self) -> Array:
        weights: Array = self.policy_weights
        return weights

    def noise(self, rng: np.random.Generator, steps: int) -> Array:
        """`[steps, envs, width]`."""
        free = self.network.free_parameters(self.acting_weights[None])
        return self.head.noise(rng, (steps, len(self.envs)), free, self.spread)

    def new_rollout(self, steps: int) -> Rollout:
        shape = (-(-steps // len(self.envs)), len(self.envs))
        return Rollout(
            observations=np.empty((shape[0] + 1, shape[1], self.observation_size), np.float32),
            samples=self.noise(self.rng("actions"), shape[0]),
            rewards=np.empty(shape),
            terminated=np.zeros(shape, bool),
            ended=np.zeros(shape, bool),
            first_times=[env.length for env in self.envs],
        )

    def as_seen(self, observations: Array) -> Array:
        if not self.settings.normalize_obs:
            return observations
        return standardize(observations, self.observation_moments.mean, self.observation_moments.scale)


def collect(trials: Sequence[ActingTrial[S]], rollouts: Sequence[Rollout]) -> None:
    """Step all the trials side by side, until one's rollout is full or one's environment raises."""
    first, length = trials[0], min(rollout.missing for rollout in rollouts)
    acting = first.acting(trials)
    samples = np.stack([rollout.samples[rollout.filled : rollout.filled + length] for rollout in rollouts], axis=1)
    observations = np.empty((length + 1, *samples.shape[1:3], first.observation_size), np.float32)
    observations[0] = [[env.observation for env in trial.envs] for trial in trials]

    # The same buffers, with all the trials' environments along one axis.
    env_samples, env_observations = (array.reshape(len(array), -1, array.shape[3]) for array in (samples, observations))
    envs, copies = EnvBatch([env for trial in trials for env in trial.envs]), len(first.envs)
    rewards: list[list[float]] = []
    for time, (seen, sample) in enumerate(zip(observations, samples, strict=False)):
        sample += acting(seen)
        paid, endings = envs.step(first.head.to_env(env_samples[time]), env_observations[time + 1])
        rewards.append(paid)
        for index, ending in endings.items():
            row, env = divmod(index, copies)
            rollouts[row].end_episode((rollouts[row].filled + time, env), ending)
            acting.forget(row, env)
        if envs.errors:
            break
    acting.pause()
    for index, error in envs.errors.items():
        trials[index // copies].error = error
    by_trial = np.reshape(rewards, (len(rewards), len(trials), copies))
    for row, rollout in enumerate(rollouts):
        rollout.extend(observations[:, row], samples[:, row], by_trial[:, row])


def collect_episodes(trials: Sequence[ActingTrial[S]], counts: Sequence[int]) -> list[Rollout]:
    """For each trial a rollout of one column: at least so many whole episodes, a multiple of its copies."""
    copies = len(trials[0].envs)
    episodes: list[list[tuple[Trajectories, int]]] = [[] for _ in trials]
    for wave in range(-(-max(counts) // copies)):
        rows = [row for row, trial in enumerate(trials) if wave * copies < counts[row] and not trial.error]
        if not rows:
            break
        played = _play_wave([trials[row] for row in rows], wave)
        for index in range(len(rows) * copies):
            row = rows[index // copies]
            episodes[row].append((played, index))
            trials[row].error = trials[row].error or played.errors.get(index)
    return [Rollout.end_to_end(own) for own in episodes]


def _play_wave(trials: Sequence[ActingTrial[S]], wave: int) -> Trajectories:
    acting, rngs = trials[0].acting(trials), [trial.rng("actions", wave) for trial in trials]
    blocks = (np.stack([t.noise(rng, 64) for t, rng in zip(trials, rngs, strict=True)], 1) for _ in itertools.count())
    noises = itertools.chain.from_iterable(blocks)

    def act(observations: Array) -> Array:
        samples: Array = next(noises) + acting(observations.reshape(len(trials), -1, observations.shape[1]))
        return samples.reshape(len(observations), -1)

    return play_out([env for trial in trials for env in trial.envs], act, trials[0].head.to_env)
