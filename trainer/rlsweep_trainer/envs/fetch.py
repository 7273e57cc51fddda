"""The step of Gymnasium-Robotics' Fetch tasks. Nearly half of theirs goes on looking up joints by name."""

import math
from typing import Any

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Step, Transition

_STRIDE = np.float32(0.05)
_DOWNWARDS = np.array([1.0, 0.0, 1.0, 0.0])
_GIMBAL_LOCK = 4 * np.finfo(np.float64).eps


class Arm:
    """Moves and observes the robot of one of those tasks."""

    def __init__(self, robot: Any) -> None:
        import mujoco

        self._mujoco, self._model, self._data = mujoco, robot.model, robot.data
        self._frames, self._dt, self._blocked = robot.n_substeps, robot.dt, robot.block_gripper
        model, data = robot.model, robot.data
        right, left = (model.joint(f"robot0:{side}_gripper_finger_joint") for side in "rl")
        self.fingers = data.qpos[right.qposadr[0] : left.qposadr[0] + 1]
        self._finger_speeds = data.qvel[right.dofadr[0] : left.dofadr[0] + 1]
        self._wrist, self._grip = data.body("robot0:gripper_link"), model.site("robot0:grip").id
        self.gripper = data.site_xpos[self._grip]
        self._jacobians = np.zeros((2, 3, model.nv))

    def move(self, action: Array) -> None:
        data = self._data
        if self._model.nu:
            data.ctrl[:] = self.fingers[::-1] + (0.0 if self._blocked else action[3])
        np.add(self._wrist.xpos, action[:3] * _STRIDE, out=data.mocap_pos[0])
        np.add(self._wrist.xquat, _DOWNWARDS, out=data.mocap_quat[0])
        self._mujoco.mj_step(self._model, data, self._frames)
        if self._blocked:
            self.fingers[:] = 0
            self._mujoco.mj_forward(self._model, data)

    def observe(self, *sites: int) -> list[Array]:
        """The pieces of Gymnasium's observation, with those of each object's site."""
        places = [self._data.site_xpos[site] for site in sites]
        speed, _ = self._motion(self._grip)
        pieces = [self.gripper, *places, *(place - self.gripper for place in places), self.fingers]
        for site in sites:
            linear, angular = self._motion(site)
            pieces += [_angles(self._data.site_xmat[site]), linear - speed, angular]
        return [*pieces, speed, self._finger_speeds * self._dt]

    def _motion(self, site: int) -> tuple[Array, Array]:
        linear, angular = self._jacobians
        self._mujoco.mj_jacSite(self._model, self._data, linear, angular, site)
        return linear @ self._data.qvel * self._dt, angular @ self._data.qvel * self._dt


def _angles(rotation: Array) -> Array:
    xx, xy, xz, yx, yy, yz, _, _, zz = rotation.tolist()
    level = math.sqrt(zz * zz + yz * yz)
    if level > _GIMBAL_LOCK:
        return -np.arctan2((yz, -xz, xy), (zz, level, xx))
    return -np.arctan2((0.0, -xz, -yx), (1.0, level, yy))


def fetch_step(robot: Any) -> Step:
    arm, limit, sparse = Arm(robot), robot.distance_threshold, robot.reward_type == "sparse"
    sites = [robot.model.site("object0").id] if robot.has_object else []
    achieved = robot.data.site_xpos[sites[0]] if sites else arm.gripper

    def read(_: None) -> Transition:
        x, y, z = (achieved - robot.goal).tolist()
        distance = math.sqrt(x * x + y * y + z * z)
        reward = -float(distance > limit) if sparse else -distance
        observation = np.concatenate([achieved, robot.goal, *arm.observe(*sites)])
        return observation, reward, False, False, {"is_success": distance < limit}

    return Step(arm.move, read)
