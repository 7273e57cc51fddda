"""The cheapest family of tasks in which a policy can do nothing useful until it has adapted."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Transition
from rlsweep_trainer.envs.tasks import TaskFamily

STRIDE = 0.1
REACHED = 0.2


class HiddenGoal(TaskFamily):
    """A point starts at the origin, and pays its distance from a goal somewhere on the unit circle."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, task_seed: int | None = None, render_mode: str | None = None) -> None:
        super().__init__(task_seed)
        self.render_mode = render_mode
        self.observation_space, self.action_space = Box(-np.inf, np.inf, (2,), np.float64), Box(-1, 1, (2,))

    def draw_task(self, rng: np.random.Generator) -> None:
        angle = rng.uniform(0, math.tau)
        self.goal = math.cos(angle), math.sin(angle)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed, options=options)
        self._position = 0.0, 0.0
        return np.zeros(2), {}

    def step(self, action: Array) -> Transition:
        (x, y), (right, up) = self._position, action.tolist()
        self._position = x + STRIDE * min(max(right, -1), 1), y + STRIDE * min(max(up, -1), 1)
        distance = math.dist(self._position, self.goal)
        return np.array(self._position), -distance, False, False, {"is_success": distance < REACHED}

    def render(self) -> Any:
        y, x = np.ogrid[1.5:-1.5:256j, -1.5:1.5:256j]
        frame = np.full((256, 256, 3), 255, np.uint8)
        for (at_x, at_y), radius, colour in (self.goal, REACHED, (120, 200, 120)), (self._position, 0.05, (0, 0, 0)):
            frame[np.hypot(x - at_x, y - at_y) < radius] = colour
        return frame
