"""Whole episodes, run side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.batch import EnvBatch
from rlsweep_trainer.envs.episodes import Episodes


@dataclass
class Trajectories:
    """One episode of each environment, indexed `[time, env]` up to the longest."""

    observations: Array
    """With one more time than the others. An episode's real last one is at its length, and repeats from there."""
    samples: Array
    """Beyond an episode's length they mean nothing."""
    rewards: Array
    """Beyond an episode's length they are 0."""
    lengths: Array
    terminated: Array
    errors: dict[int, Exception]
    """By index, what an environment raised. Its episode is not to be used, and the others are whole."""

    def within(self) -> Array:
        """`[time, env]`: whether the step belongs to the episode."""
        return np.arange(len(self.rewards))[:, None] < self.lengths


def play_out(envs: Sequence[Episodes], act: Callable[[Array], Array], to_env: Callable[[Array], Any]) -> Trajectories:
    """Run each environment, which must be `finite`, to the end of its episode. That leaves it at the next one's start.

    `act` gives `[envs, width]` samples for `[envs, size]` observations. It is always shown all the environments, so
    that its arithmetic does not depend on which have ended.
    """
    batch = EnvBatch(envs)
    observations = [np.array([env.observation for env in envs], np.float32)]
    samples, rewards = [], []
    lengths, terminated = np.zeros(len(envs), np.int64), np.zeros(len(envs), bool)
    while batch:
        samples.append(act(observations[-1]))
        observations.append(following := observations[-1].copy())
        paid, endings = batch.step(to_env(samples[-1]), following)
        rewards.append(paid)
        for index, ending in endings.items():
            following[index], terminated[index], lengths[index] = ending.observation, ending.terminated, len(rewards)
        if endings or batch.errors:
            batch.retire(endings | batch.errors)
    return Trajectories(np.array(observations), np.array(samples), np.array(rewards), lengths, terminated, batch.errors)
