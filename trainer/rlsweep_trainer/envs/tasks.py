"""Families of tasks, for meta-learning. Any environment with a `set_task(seed)` is one; this is how rlsweep's work."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium
import numpy as np

from rlsweep_trainer.arrays import Array


class TaskFamily(gymnasium.Env[Array, Array], ABC):
    """A task is a pure function of its seed, and is hidden from the observation.

    Until one is set, each episode has a task of its own. With `task_seed` there is one for good, whatever is set.
    """

    def __init__(self, task_seed: int | None = None, **arguments: Any) -> None:
        if task_seed is not None and (type(task_seed) is not int or task_seed < 0):
            raise ValueError(f"task_seed must be a whole number from 0, not {task_seed!r}")
        super().__init__(**arguments)
        self._fixed = task_seed
        self._chosen: int | None = None
        self._drawn: int | None = None

    def set_task(self, seed: int) -> None:
        """Holds from the next `reset` on."""
        self._chosen = seed

    @abstractmethod
    def draw_task(self, rng: np.random.Generator) -> None:
        """Become a task that depends on nothing but `rng`."""

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        task = next((task for task in (self._fixed, self._chosen, seed) if task is not None), None)
        if task is None:
            task = int(self.np_random.integers(2**31))
        if task != self._drawn:
            # Not the stream that `reset` makes of the same seed, or the first observation would give the task away.
            self.draw_task(np.random.default_rng([task, 1]))
            self._drawn = task
        return super().reset(seed=seed, options=options)
