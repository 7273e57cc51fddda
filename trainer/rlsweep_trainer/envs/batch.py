"""The environments of several trials, stepped side by side."""

from collections.abc import Container, Sequence
from time import perf_counter, thread_time
from typing import Any

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs import spreading
from rlsweep_trainer.envs.episodes import Ending, Episodes, step_together
from rlsweep_trainer.envs.helpers import Helper


class EnvBatch:
    """An environment that raises is noted in `errors`, by index, and the others finish their step."""

    def __init__(self, envs: Sequence[Episodes]) -> None:
        self._all, self._live = envs, list(enumerate(envs))
        self.errors: dict[int, Exception] = {}
        spreader = spreading.current.get()
        self._watcher = spreader if spreader and spreader.watches(envs) else None
        self._locate()

    def __bool__(self) -> bool:
        return bool(self._live)

    def retire(self, indices: Container[int]) -> None:
        """Step these no more. Their rewards are 0 from now on, and their observations are left alone."""
        self._live = [(index, env) for index, env in self._live if index not in indices]
        if self._away:
            self._locate()
        else:
            self._here = self._live

    def step(self, actions: Sequence[Any], observations: Array) -> tuple[list[float], dict[int, Ending]]:
        """Fill in the next observations. Returns the rewards, and by index the episodes that ended."""
        rewards = [0.0] * len(self._all)
        if self._away:
            return rewards, self._step_with_helpers(actions, observations, rewards)
        if not self._watcher:
            return rewards, step_together(self._here, actions, observations, rewards, self.errors)
        cpu, wall = thread_time(), perf_counter()
        endings = step_together(self._here, actions, observations, rewards, self.errors)
        timing = spreading.Timing(thread_time() - cpu, perf_counter() - wall, len(self._here))
        if self._here and not self.errors and self._watcher.record(self._all, timing):
            self._watcher = None
            self._locate()
        return rewards, endings

    def _locate(self) -> None:
        self._here = [pair for pair in self._live if not pair[1].away]
        self._away: dict[Helper, tuple[list[int], list[int]]] = {}
        """For each helper, its environments' indices in this batch and its own keys for them."""
        for index, env in self._live:
            if env.away:
                indices, keys = self._away.setdefault(env.away[0], ([], []))
                indices.append(index)
                keys.append(env.away[1])

    def _step_with_helpers(self, actions: Any, observations: Array, rewards: list[float]) -> dict[int, Ending]:
        stacked = isinstance(actions, np.ndarray)
        for helper, (indices, keys) in self._away.items():
            helper.start_step(keys, actions.take(indices, 0) if stacked else [actions[index] for index in indices])
        endings = step_together(self._here, actions, observations, rewards, self.errors)
        for helper, (indices, _) in self._away.items():
            seen, paid, ended, errors = helper.finish_step()
            for place, index in enumerate(indices):
                if place in errors:
                    self.errors[index] = errors[place]
                elif index not in self.errors:
                    observations[index], rewards[index] = seen[place], paid[place]
                    if place in ended:
                        endings[index] = ended[place]
        # Their order reaches the order of sums.
        return dict(sorted(endings.items())) if len(endings) > 1 else endings
