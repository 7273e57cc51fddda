"""The readings of a MuJoCo model's touch sensors, and a rolling chart of them under each frame."""

from typing import Any

import gymnasium
import numpy as np

from rlsweep_core.errors import InvalidInput

CHARTED_STEPS, CHART_HEIGHT = 100, 184


class Touch(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        self._robot: Any = env.unwrapped
        self._places = _touch_sensors(self._robot)
        if not len(self._places):
            env.close()
            raise InvalidInput("The environment has no touch sensors, as HandManipulateEgg_BooleanTouchSensors-v1 has.")

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.readings: list[Any] = []
        """The forces after each step of the episode."""
        return super().reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        transition = super().step(action)
        self.readings.append(self._robot.data.sensordata[self._places])
        return transition

    def render(self) -> Any:
        """A row for each sensor, with the newest step on the right. The stronger the touch, the brighter."""
        frame: Any = super().render()
        recent = np.vstack([np.zeros((CHARTED_STEPS, len(self._places))), *self.readings])[-CHARTED_STEPS:]
        rows = np.arange(CHART_HEIGHT) * len(self._places) // CHART_HEIGHT
        columns = np.arange(frame.shape[1]) * CHARTED_STEPS // frame.shape[1]
        strength = np.sqrt(recent / (recent + 1)).T[rows][:, columns, None]
        return np.vstack([frame, (strength * (255, 200, 60)).astype(np.uint8)])


def _touch_sensors(robot: Any) -> Any:
    if not hasattr(getattr(robot, "model", None), "sensor_type"):
        return []
    import mujoco

    return robot.model.sensor_adr[robot.model.sensor_type == int(mujoco.mjtSensor.mjSENS_TOUCH)]
