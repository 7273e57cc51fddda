"""The step of MuJoCo's planar robots. A third of Gymnasium's goes on checks, copies, `info` and unused forces."""

from collections.abc import Callable
from typing import Any

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Step, Transition

_SPEED_LIMIT = np.float64(10)


def walker_step(robot: Any) -> Step:
    return _falling(robot, lambda: True)


def hopper_step(robot: Any) -> Step:
    (low, high), joints, velocity = robot._healthy_state_range, robot.data.qpos[2:], robot.data.qvel

    def calm() -> bool:
        state = joints.tolist() + velocity.tolist()
        return bool(low < min(state) and max(state) < high)

    return _falling(robot, calm)


def _falling(robot: Any, calm: Callable[[], bool]) -> Step:
    (lowest, highest), (back, front) = robot._healthy_z_range, robot._healthy_angle_range
    item = robot.data.qpos.item
    return runner_step(robot, lambda: lowest < item(1) < highest and back < item(2) < front and calm())


def runner_step(robot: Any, is_healthy: Callable[[], bool] | None = None) -> Step:
    from mujoco import mj_step, mjtDisableBit

    model, data, frames, dt = robot.model, robot.data, robot.frame_skip, robot.dt
    if model.body_geomnum.max() <= 2:
        # Testing so few shapes is quicker than searching a tree of them, and finds the same contacts.
        model.opt.disableflags |= int(mjtDisableBit.mjDSBL_MIDPHASE)
    item, velocity, control = data.qpos.item, data.qvel, data.ctrl
    position = data.qpos[1:] if robot._exclude_current_positions_from_observation else data.qpos
    observation = np.empty(len(position) + len(velocity))
    seen_position, seen_velocity = np.split(observation, [len(position)])
    forward_weight, control_weight = robot._forward_reward_weight, np.float32(robot._ctrl_cost_weight)
    target, total = getattr(robot, "target_velocity", None), np.add.reduce

    def simulate(action: Array) -> tuple[float, Array]:
        before = item(0)
        control[...] = action
        mj_step(model, data, frames)
        return before, action

    def read(taken: tuple[float, Array]) -> Transition:
        before, action = taken
        cost = float(control_weight * total(action * action))
        seen_position[...], seen_velocity[...] = position, velocity
        speed = (item(0) - before) / dt
        forward = forward_weight * (speed if target is None else -abs(speed - target))
        if is_healthy is None:
            return observation, forward - cost, False, False, None
        np.minimum(np.maximum(velocity, -_SPEED_LIMIT), _SPEED_LIMIT, out=seen_velocity)
        if is_healthy():
            return observation, forward + robot._healthy_reward - cost, False, False, None
        return observation, forward - cost, robot._terminate_when_unhealthy, False, None

    return Step(simulate, read)
