"""Whole episodes, and transitions drawn from them with goals chosen in hindsight (Andrychowicz et al., 2017)."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.goals.view import Layout
from rlsweep_trainer.off_policy.replay import Replay
from rlsweep_trainer.settings.goals import CHUNK_ROWS

MOVED = 1e-3
GOING, FAILED, ARRIVED = range(3)
"""How a step ends: in no terminal state, in one whatever the goal, or in one because the goal was reached."""


class Episode(NamedTuple):
    observations: Array
    """One more than there are actions."""
    actions: Array
    """From −1 to 1."""
    ending: int = GOING


class Hindsight(NamedTuple):
    strategy: str = "none"
    share: float = 0.0
    """Of the transitions, those that get a new goal."""
    goal_first: bool = False


@dataclass
class Transitions:
    """Arrays with the same leading axes. They are copies, which whoever drew them may change."""

    observations: Array
    actions: Array
    following: Array
    """The next observations, with the same desired goals."""
    relabelled: Array
    terminal: Array

    def beside(self, other: Self) -> Self:
        """Of `[minibatches, size]` each: the other's at the end of each minibatch."""
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*(np.concatenate(pair, axis=1) for pair in pairs))

    def put(self, where: Array, others: Self) -> None:
        for own, other in zip(vars(self).values(), vars(others).values(), strict=True):
            own[where] = other

    def set(self, columns: slice, where: Array, values: Array) -> None:
        """Give some of the transitions another goal or code."""
        self.observations[where, columns] = self.following[where, columns] = values


class EpisodeBuffer:
    """A row is a state and the action taken there. An episode's last row is the state in which it ended."""

    def __init__(self, layout: Layout, actions: int, capacity: int, name: str = "replay") -> None:
        self._layout, self._capacity = layout, capacity
        self._actions = slice(layout.size, layout.size + actions)
        self.replay = Replay(layout.size + actions + 3, capacity, CHUNK_ROWS, name)
        self._lengths, self._priorities, self._endings = self.replay.rows[:, -3:].T
        """An episode's length and priority are in its first row, and are 0 in the others."""
        self._starts = np.empty(0, np.int64)
        """The numbers of the first rows of those episodes that are still whole."""
        self.moved = np.empty((0, layout.goal_size), bool)
        """For each, the parts of the achieved goal that ended away from where they began."""

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def priorities(self) -> Array:
        return np.asarray(self._priorities[self._places(self._starts)])

    def _places(self, numbers: Array) -> Array:
        return numbers % len(self.replay.rows)

    def add(self, episode: Episode, priority: float = 1.0) -> None:
        length = len(episode.actions)
        if length >= self._capacity:
            raise SweepError(f"an episode of {length} steps does not fit in a buffer_size of {self._capacity}")
        rows = np.zeros((length + 1, self.replay.rows.shape[1]), np.float32)
        rows[:, : self._layout.size], rows[:-1, self._actions] = episode.observations, episode.actions
        rows[0, -3:-1], rows[-2, -1] = (length, priority), episode.ending
        self.replay.add(rows)
        self._index(np.array([self.replay.added - len(rows)]))

    def restore(self, folder: Path) -> None:
        self.replay.restore(folder)
        numbers = np.arange(self.replay.added - len(self.replay), self.replay.added)
        self._index(numbers[self._lengths[self._places(numbers)] > 0])

    def _index(self, starts: Array) -> None:
        achieved = self.replay.rows[:, self._layout.achieved]
        ends = starts + self._lengths[self._places(starts)].astype(np.int64)
        moved = np.abs(achieved[self._places(ends)] - achieved[self._places(starts)]) > MOVED
        gone = np.searchsorted(self._starts, self.replay.added - len(self.replay))
        self._starts, self.moved = np.append(self._starts[gone:], starts), np.vstack([self.moved[gone:], moved])

    def pick(self, rng: np.random.Generator, shape: tuple[int, ...], weights: Array | None = None) -> Array:
        """Indices of episodes, from the oldest. They are equally likely without weights, or if those sum to 0."""
        if weights is None or not (totals := np.cumsum(weights, dtype=np.float64))[-1] > 0:
            return rng.integers(len(self), size=shape)
        return np.asarray(np.searchsorted(totals[:-1], rng.random(shape) * totals[-1], side="right"))

    def lengths(self, episodes: Array) -> Array:
        return np.asarray(self._lengths[self._places(self._starts[episodes])], np.int64)

    def observations(self, episodes: Array | int, times: Array) -> Array:
        return np.asarray(self.replay.rows[self._places(self._starts[episodes] + times), : self._layout.size])

    def paths(self) -> list[Array]:
        """Each episode's observations."""
        lengths = self.lengths(np.arange(len(self)))
        return [self.observations(episode, np.arange(length + 1)) for episode, length in enumerate(lengths)]

    def draw(self, rng: np.random.Generator, episodes: Array, hindsight: Hindsight) -> Transitions:
        """A step of each of these episodes."""
        layout, starts, lengths = self._layout, self._starts[episodes], self.lengths(episodes)
        times, goal_times = _times(rng, lengths, hindsight)
        rows = self.replay.rows.take(self._places(starts + times), axis=0)
        observations, following = rows[..., : layout.size], self.observations(episodes, times + 1)
        following[..., layout.desired] = observations[..., layout.desired]
        relabelled = rng.random(episodes.shape) < (0 if hindsight.strategy == "none" else hindsight.share)
        terminal = (rows[..., -1] == FAILED) | ((rows[..., -1] == ARRIVED) & ~relabelled)
        drawn = Transitions(observations, rows[..., self._actions], following, relabelled, terminal)
        goals = self.replay.rows[self._places(starts + goal_times)[relabelled], layout.achieved]
        drawn.set(layout.desired, relabelled, goals)
        return drawn


def _times(rng: np.random.Generator, lengths: Array, hindsight: Hindsight) -> tuple[Array, Array]:
    """Of a step, and of a later state."""
    first, second = rng.random((2, *lengths.shape))
    times = (first * lengths).astype(np.int64)
    if hindsight.strategy != "future":
        return times, lengths
    if hindsight.goal_first:
        return (second * (times + 1)).astype(np.int64), times + 1
    return times, times + 1 + (second * (lengths - times)).astype(np.int64)
