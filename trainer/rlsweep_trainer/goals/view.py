"""Where things are in an observation, and what the networks make of it."""

from dataclasses import dataclass

import numpy as np

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.normalizers import Moments
from rlsweep_trainer.settings.goals import GoalSettings

RAW_CLIP, CLIP = np.float32(200), np.float32(5)
LEAST_DEVIATION = 0.01


@dataclass(frozen=True)
class Layout:
    """The achieved goal, the desired goal, the state, and last any one-hot code of a task or a skill."""

    goal_size: int
    state_size: int
    code_size: int = 0

    @property
    def size(self) -> int:
        return 2 * self.goal_size + self.state_size + self.code_size

    @property
    def achieved(self) -> slice:
        return slice(0, self.goal_size)

    @property
    def desired(self) -> slice:
        return slice(self.goal_size, 2 * self.goal_size)

    @property
    def state(self) -> slice:
        return slice(2 * self.goal_size, self.size - self.code_size)

    @property
    def code(self) -> slice:
        return slice(self.size - self.code_size, self.size)


class View:
    """Turns `[..., size]` observations into inputs of the same size, by the statistics of the moment it was made."""

    def __init__(self, settings: GoalSettings, learned: Arrays) -> None:
        """`learned["goal_masks"]` has a row for each value of the code: the part of the goal that counts under it."""
        goals, states = Moments(learned["goal_moments"]), Moments(learned["state_moments"])
        self._masks = np.tile(learned["goal_masks"], 2)
        self.layout = layout = Layout(len(goals.mean), len(states.mean), len(self._masks))
        code = np.ones(layout.code_size, np.float32)
        self._mean = np.concatenate([goals.mean, goals.mean, states.mean, 0 * code])
        self._scale = np.minimum(np.concatenate([goals.scale, goals.scale, states.scale, code]), 1 / LEAST_DEVIATION)
        self._shown = np.ones(layout.size, np.float32)
        self._shown[layout.achieved], self._shown[layout.code] = settings.relative_goals, settings.sees_code

    def standardized(self, observations: Array) -> Array:
        return _clipped(self._scaled(observations), CLIP)

    def _scaled(self, observations: Array) -> Array:
        scaled = _clipped(observations.astype(np.float32), RAW_CLIP)
        scaled -= self._mean
        scaled *= self._scale
        return scaled

    def __call__(self, observations: Array) -> Array:
        """The way from the achieved goal to the desired one takes the achieved goal's place."""
        layout, inputs = self.layout, self._scaled(observations)
        np.subtract(inputs[..., layout.desired], inputs[..., layout.achieved], out=inputs[..., layout.achieved])
        if layout.code_size:
            inputs[..., : 2 * layout.goal_size] *= observations[..., layout.code] @ self._masks
        inputs *= self._shown
        return _clipped(inputs, CLIP)


def _clipped(values: Array, limit: np.float32) -> Array:
    np.minimum(values, limit, out=values)
    np.maximum(values, -limit, out=values)
    return values
