"""A hand and an object, as points on a table: what Fetch asks of an algorithm, at a twentieth of the cost."""

import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.drawing import GOAL, HAND, OBJECT, OTHER, Colour, drawn
from rlsweep_trainer.envs.goals import goal_space, within
from rlsweep_trainer.envs.making import Transition
from rlsweep_trainer.envs.multitask import MultiTask

STRIDE, GRASP, REACHED = 0.1, 0.15, 0.1
GOAL_RANGE = 0.6
METADATA = {"render_modes": ["rgb_array"], "render_fps": 10}


class Table:
    """It runs from −1 to 1. An action moves the hand and grips: with the third above 0, a near object comes along."""

    def __init__(self, rng: np.random.Generator) -> None:
        angle, distance = rng.uniform(0, math.tau), rng.uniform(0.25, 0.35)
        self.object = rng.uniform(-0.05, 0.05, 2)
        self.hand = self.object + distance * np.array([math.cos(angle), math.sin(angle)])

    def move(self, action: Array) -> None:
        moved = np.fmin(np.fmax(self.hand + STRIDE * np.fmin(np.fmax(action[:2], -1), 1), -1), 1)
        if action[2] > 0 and math.dist(self.hand, self.object) < GRASP:
            self.object = self.object + (moved - self.hand)
        self.hand = moved

    def state(self) -> list[Array]:
        return [self.hand, self.object, self.object - self.hand]

    def discs(self, goal: Array) -> list[tuple[Array, float, Colour]]:
        return [(goal, REACHED, GOAL), (self.object, 0.07, OBJECT), (self.hand, 0.04, HAND)]


class PointObject(gymnasium.Env[Arrays, Array]):
    """The task is to carry the object to a goal."""

    metadata = METADATA

    def __init__(self, render_mode: str | None = None) -> None:
        self.observation_space, self.action_space, self.render_mode = goal_space(2, 6), Box(-1, 1, (3,)), render_mode

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return within(achieved, desired, REACHED).astype(np.float32) - 1

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self._table, self._goal = Table(self.np_random), self.np_random.uniform(-GOAL_RANGE, GOAL_RANGE, 2)
        return self._observation(), {}

    def _observation(self) -> Arrays:
        state = np.concatenate(self._table.state())
        return {"achieved_goal": self._table.object, "desired_goal": self._goal, "observation": state}

    def step(self, action: Array) -> Transition:
        self._table.move(action)
        reached = math.dist(self._table.object, self._goal) < REACHED
        return self._observation(), reached - 1.0, False, False, {"is_success": reached}

    def render(self) -> Any:
        return drawn(-1.2, 1.2, self._table.discs(self._goal))


class PointTasks(MultiTask):
    """`reach` a goal with the hand, or `carry` the object to one."""

    metadata = METADATA
    threshold = REACHED
    out_of_reach = (1.5, -2), (2.5, 2)

    def __init__(self, distractors: int = 4, render_mode: str | None = None) -> None:
        super().__init__(("reach", "carry"), distractors, state_size=6)
        self.action_space, self.render_mode = Box(-1, 1, (3,)), render_mode

    def restart(self, task: str, goal: Array | None) -> list[Array]:
        self._table = Table(self.np_random)
        return list(self.np_random.uniform(-GOAL_RANGE, GOAL_RANGE, (2, 2)))

    def move(self, action: Array) -> None:
        self._table.move(action)

    def look(self) -> tuple[list[Array], list[Array]]:
        return [self._table.hand, self._table.object], self._table.state()

    def render(self) -> Any:
        others = [(place, 0.07, OTHER) for place in self._distractors]
        return drawn(-2.2, 2.7, [*self._table.discs(self._goal[self._active]), *others])
