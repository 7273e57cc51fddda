"""Goal environments with several tasks, each of which owns a slice of the goal (Colas et al., 2019)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.arguments import whole
from rlsweep_trainer.envs.goals import goal_space, within
from rlsweep_trainer.envs.making import Transition

DISTRACTOR = "distractor"
"""How the name of a task begins that cannot be learned."""


class MultiTask(gymnasium.Env[Arrays, Array], ABC):
    """Each task is to bring something to a point. A distractor's object wanders about by itself, out of reach.

    `observation` ends in the one-hot code of the episode's task, the only one that `step` judges.
    `compute_reward` judges them all.
    """

    threshold: ClassVar[float]
    out_of_reach: ClassVar[tuple[Sequence[float], Sequence[float]]]
    """The corners of the distractors' box."""

    def __init__(self, tasks: Sequence[str], distractors: int, state_size: int) -> None:
        self._low, self._high = np.array(self.out_of_reach, float)
        self._distractors = np.zeros((whole("distractors", distractors, 0, 12), size := len(self._low)))
        names = [*tasks, *(f"{DISTRACTOR}_{index + 1}" for index in range(distractors))]
        self.goal_slices = {name: slice(size * index, size * (index + 1)) for index, name in enumerate(names)}
        self.observation_space = goal_space(size * len(names), state_size + self._distractors.size + len(names))
        self._codes = np.eye(len(names))

    @abstractmethod
    def restart(self, task: str, goal: Array | None) -> list[Array]:
        """Set the scene, in which `task` may have a given goal. Returns a goal for each task but the distractors."""

    @abstractmethod
    def move(self, action: Array) -> None: ...

    @abstractmethod
    def look(self) -> tuple[list[Array], list[Array]]:
        """What each task has achieved, and the pieces of the state."""

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        shape = (*achieved.shape[:-1], len(self._codes), -1)
        reached = within(achieved.reshape(shape), desired.reshape(shape), self.threshold).all(-1)
        return np.asarray(reached, np.float32) - 1

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        """The options are the name of a `task`, and a `goal` for it."""
        super().reset(seed=seed)
        options, names = options or {}, list(self.goal_slices)
        task = options.get("task", names[self.np_random.integers(len(names))])
        self._active, self._code = self.goal_slices[task], self._codes[names.index(task)]
        goals = self.restart(task, options.get("goal"))
        self._distractors, wanted = self.np_random.uniform(self._low, self._high, (2, *self._distractors.shape))
        self._goal = np.concatenate([*goals, *wanted])
        self._goal[self._active] = options.get("goal", self._goal[self._active])
        return self._observation(), {}

    def _observation(self) -> Arrays:
        (achieved, state), distractors = self.look(), self._distractors.ravel()
        return {
            "achieved_goal": np.concatenate([*achieved, distractors]),
            "desired_goal": self._goal,
            "observation": np.concatenate([*state, distractors, self._code]),
        }

    def step(self, action: Array) -> Transition:
        self.move(np.fmin(np.fmax(action, -1), 1))
        wandered = self._distractors + self.threshold / 10 * self.np_random.standard_normal(self._distractors.shape)
        self._distractors = np.minimum(np.maximum(wandered, self._low), self._high)
        observation = self._observation()
        reached = bool(within(observation["achieved_goal"][self._active], self._goal[self._active], self.threshold))
        return observation, reached - 1.0, False, False, {"is_success": reached}
