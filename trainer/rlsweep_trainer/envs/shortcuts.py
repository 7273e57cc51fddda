"""Leaner `step` functions for the most used environments, which give Gymnasium's transitions to the bit.

Gymnasium spends a third of a MuJoCo step on checks, copies, `info` and forces that these robots do not observe.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Env
from rlsweep_trainer.settings.common import Settings

Step = Callable[[Any], tuple[Any, Any, bool, bool, Any]]


def stepper(env: Env, settings: Settings) -> tuple[Step, float]:
    """A function like `env.step`, and the episode cap that its caller must apply. `info` may be missing."""
    shortcut = SHORTCUTS.get(settings.env)
    if shortcut and env.spec and not settings.wrappers and env.render_mode is None:
        return shortcut(env.unwrapped), env.spec.max_episode_steps or math.inf
    # The action is kept for replay, so an environment that writes into it must get a copy.
    return (lambda action: env.step(action.copy())) if env.action_space.shape else env.step, math.inf


def _planar_robot(robot: Any, health: Callable[[Any], Callable[[], bool]] | None) -> Step:
    from mujoco import mj_step

    model, data, frames, dt = robot.model, robot.data, robot.frame_skip, robot.dt
    position, velocity, control = data.qpos, data.qvel, data.ctrl
    observed = (position[1:] if robot._exclude_current_positions_from_observation else position, velocity)
    forward_weight, control_weight = robot._forward_reward_weight, robot._ctrl_cost_weight
    is_healthy = health(robot) if health else None
    total = np.add.reduce

    def step(action: Array) -> tuple[Array, float, bool, bool, None]:
        before = position.item(0)
        control[:] = action
        mj_step(model, data, frames)
        forward = forward_weight * ((position.item(0) - before) / dt)
        cost = float(control_weight * total(action * action))
        if is_healthy is None:
            return np.concatenate(observed), forward - cost, False, False, None
        healthy = is_healthy()
        observation = np.concatenate((observed[0], np.minimum(np.maximum(velocity, -10.0), 10.0)))
        fell = not healthy and robot._terminate_when_unhealthy
        return observation, forward + healthy * robot._healthy_reward - cost, fell, False, None

    return step


def _upright(robot: Any) -> Callable[[], bool]:
    (lowest, highest), (back, front) = robot._healthy_z_range, robot._healthy_angle_range
    position = robot.data.qpos
    return lambda: bool(lowest < position.item(1) < highest and back < position.item(2) < front)


def _upright_and_calm(robot: Any) -> Callable[[], bool]:
    upright, (low, high) = _upright(robot), robot._healthy_state_range
    joints, velocity = robot.data.qpos[2:], robot.data.qvel
    return lambda: upright() and all(low < value < high for value in joints.tolist() + velocity.tolist())


SHORTCUTS: dict[str, Callable[[Any], Step]] = {
    "HalfCheetah-v5": partial(_planar_robot, health=None),
    "Hopper-v5": partial(_planar_robot, health=_upright_and_calm),
    "Walker2d-v5": partial(_planar_robot, health=_upright),
}
