"""MuJoCo's planar robots as families of tasks, each with its own masses, inertias, frictions and dampings."""

from typing import Any

import numpy as np
from gymnasium.envs.mujoco.half_cheetah_v5 import HalfCheetahEnv
from gymnasium.envs.mujoco.hopper_v5 import HopperEnv
from gymnasium.envs.mujoco.walker2d_v5 import Walker2dEnv
from gymnasium.utils import EzPickle
from mujoco import mj_setConst

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.arguments import number
from rlsweep_trainer.envs.tasks import TaskFamily

# The floor is among the geoms, as it must be: a contact takes the larger of its two frictions.
BASES = {"body_mass": 1.5, "body_inertia": 1.5, "geom_friction": 1.5, "dof_damping": 1.3}


class RandomPhysics(TaskFamily):
    """Each element of each array in `BASES` is scaled by its own power of the base, within ±`log_scale_limit`."""

    model: Any
    data: Any

    def __init__(self, log_scale_limit: float = 2.0, target_velocity: float | None = None, **arguments: Any) -> None:
        self._limit = number("log_scale_limit", log_scale_limit, lowest=0)
        self.target_velocity = None if target_velocity is None else number("target_velocity", target_velocity)
        super().__init__(**arguments)
        EzPickle.__init__(self, log_scale_limit, target_velocity, **arguments)  # type: ignore[arg-type]
        self._nominal = {name: getattr(self.model, name).copy() for name in BASES}

    def draw_task(self, rng: np.random.Generator) -> None:
        for name, nominal in self._nominal.items():
            powers = rng.uniform(-self._limit, self._limit, nominal.shape)
            getattr(self.model, name)[:] = nominal * BASES[name] ** powers
        mj_setConst(self.model, self.data)

    def _get_rew(self, x_velocity: float, action: Array) -> Any:
        paid = x_velocity if self.target_velocity is None else -abs(x_velocity - self.target_velocity)
        return super()._get_rew(paid, action)  # type: ignore[misc]


class RandomHalfCheetah(RandomPhysics, HalfCheetahEnv):
    pass


class RandomHopper(RandomPhysics, HopperEnv):
    pass


class RandomWalker2d(RandomPhysics, Walker2dEnv):
    pass
