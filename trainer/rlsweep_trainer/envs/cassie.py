"""Agility Robotics' Cassie, from MuJoCo Menagerie, walking under a PD controller that the policy commands."""

from copy import copy
from functools import cache
from typing import Any

import mujoco
import mujoco_menagerie
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv
from gymnasium.spaces import Box
from gymnasium.utils import EzPickle

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.arguments import flag, number
from rlsweep_trainer.envs.making import Transition

PHYSICS_STEPS = 20
LOWEST_PELVIS = 0.65
SPEED_LIMITS = np.tile([7.7, 7.7, 3.4, 3.4, 14.6], 2)
"""In rad/s, for each leg's hip roll, hip yaw, hip pitch, knee and foot."""
FIXED_GAINS = 200.0, 20.0
LEAST_GAINS, GAIN_SPANS = np.array([[10.0], [1.0]]), np.array([[1000.0], [100.0]])
"""Learned kp and kd rise geometrically from the least to that times the span."""
TERMS = "reward_forward", "reward_ctrl", "reward_stability", "reward_alive"
CAMERA = {"trackbodyid": 1, "type": int(mujoco.mjtCamera.mjCAMERA_TRACKING), "distance": 3.0, "elevation": -10.0}


class Cassie(MujocoEnv, EzPickle):
    """An action holds, for the ten motors, feed-forward torques, target angles, target speeds, and maybe kp and kd."""

    metadata = {"render_modes": ["human", "rgb_array"], "render_fps": 100}  # noqa: RUF012

    def __init__(
        self,
        fixed_gains: bool = True,
        ctrl_cost_coef: float = 0.001,
        stability_cost_coef: float = 0.01,
        alive_bonus: float = 1.0,
        **rendering: Any,
    ) -> None:
        EzPickle.__init__(self, fixed_gains, ctrl_cost_coef, stability_cost_coef, alive_bonus, **rendering)
        size = 30 if flag("fixed_gains", fixed_gains) else 50
        self._ctrl_cost_coef = number("ctrl_cost_coef", ctrl_cost_coef, lowest=0)
        self._stability_cost_coef = number("stability_cost_coef", stability_cost_coef, lowest=0)
        self._alive_bonus = number("alive_bonus", alive_bonus)
        self._visible = bool(rendering.get("render_mode"))
        observed = Box(-np.inf, np.inf, (66,), np.float64)
        rendering.setdefault("default_camera_config", CAMERA)
        super().__init__(scene(), PHYSICS_STEPS, observed, **rendering)
        self.action_space = Box(-1, 1, (size,))
        self.init_qpos = self.model.key("home").qpos.copy()
        joints = self.model.actuator_trnid[:, 0]
        self._home = self.init_qpos[self.model.jnt_qposadr[joints]]
        self._below, self._above = np.abs(self.model.jnt_range[joints].T - self._home)
        self._torque_limits = self.model.actuator_forcerange[:, 1].copy()
        self._torques = np.empty((PHYSICS_STEPS, 10))

    def _initialize_simulation(self) -> tuple[Any, Any]:
        model = copy(_compiled(self.fullpath, self._visible))
        buffer = model.vis.global_
        buffer.offwidth, buffer.offheight = self.width, self.height
        return model, mujoco.MjData(model)

    def reset_model(self) -> Array:
        self.set_state(self.init_qpos, self.init_qvel)  # type: ignore[no-untyped-call]
        self._totals = [0.0] * len(TERMS)
        return self._observe()

    def _observe(self) -> Array:
        return np.concatenate([self.data.qpos[1:], self.data.qvel])

    def _command(self, action: Array) -> None:
        """τ = τ_ff + kp (q* − q) + kd (v* − v), as the control plus a bias of −kp q − kd v. See `_compiled`."""
        parts = np.clip(action, -1, 1, dtype=np.float64).reshape(-1, 10)
        torque, angle, speed = parts[:3]
        kp, kd = FIXED_GAINS if len(parts) == 3 else LEAST_GAINS * GAIN_SPANS ** ((parts[3:] + 1) / 2)
        target = self._home + angle * np.where(angle < 0, self._below, self._above)
        self.data.ctrl[:] = torque * self._torque_limits + kp * target + kd * speed * SPEED_LIMITS
        self.model.actuator_biasprm[:, 1], self.model.actuator_biasprm[:, 2] = -kp, -kd

    def step(self, action: Array) -> Transition:
        self._command(action)
        model, data, applied = self.model, self.data, self.data.actuator_force
        for torques in self._torques:
            mujoco.mj_step(model, data)
            torques[:] = applied
        forward, sideways, upward = data.qvel[:3].tolist()
        effort, sway = float(np.abs(self._torques).mean()), (sideways**2 + upward**2) / 2
        terms = forward, -self._ctrl_cost_coef * effort, -self._stability_cost_coef * sway, self._alive_bonus
        self._totals = [total + term for total, term in zip(self._totals, terms, strict=True)]
        info: dict[str, Any] = dict(zip(TERMS, terms, strict=True))
        info["episode_metrics"] = dict(zip(TERMS, self._totals, strict=True))
        if self.render_mode == "human":
            self.render()  # type: ignore[no-untyped-call]
        return self._observe(), sum(terms), data.qpos.item(2) < LOWEST_PELVIS, False, info


def scene() -> str:
    """The model's file. The package downloads it on first use, unless MENAGERIE_ROOT names a copy of Menagerie."""
    try:
        return str(mujoco_menagerie.get("agility_cassie").xml("scene").absolute())
    except (mujoco_menagerie.MenagerieError, OSError) as error:
        raise OSError(f"no model of Cassie ({error}); set MENAGERIE_ROOT to a folder with agility_cassie") from None


@cache
def _compiled(path: str, visible: bool) -> Any:
    """With each motor made a servo on its joint, so that MuJoCo applies the PD law, and its limit, at every step."""
    spec = mujoco.MjSpec.from_file(path)
    spec.compiler.discardvisual = not visible
    # Nothing reads the sensors, and one robot is always one island.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_SENSOR | mujoco.mjtDisableBit.mjDSBL_ISLAND
    for motor in spec.actuators:
        motor.forcerange, motor.forcelimited = motor.gear[0] * motor.ctrlrange, True
        motor.gear[0], motor.ctrllimited, motor.biastype = 1, False, mujoco.mjtBias.mjBIAS_AFFINE
    return spec.compile()
