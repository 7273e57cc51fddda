"""Leaner `step` functions for much-used environments. A test holds each to Gymnasium's transitions, to the bit."""

import math
import sys
from collections.abc import Callable
from typing import Any

from rlsweep_trainer.envs.classic import acrobot_step, cartpole_step, pendulum_step
from rlsweep_trainer.envs.fetch import fetch_step
from rlsweep_trainer.envs.lander import lander_step
from rlsweep_trainer.envs.making import Env, Step
from rlsweep_trainer.envs.robots import hopper_step, runner_step, walker_step
from rlsweep_trainer.settings.catalogue import ARMS
from rlsweep_trainer.settings.common import EnvSettings

# Each takes the bare environment, and returns None for arguments that it does not cover.
SHORTCUTS: dict[str, Callable[[Any], Step | None]] = {
    "CartPole-v1": cartpole_step,
    "Acrobot-v1": acrobot_step,
    "Pendulum-v1": pendulum_step,
    "HalfCheetah-v5": runner_step,
    "Hopper-v5": hopper_step,
    "Walker2d-v5": walker_step,
    "rlsweep/RandomHalfCheetah-v0": runner_step,
    "rlsweep/RandomHopper-v0": hopper_step,
    "rlsweep/RandomWalker2d-v0": walker_step,
    "LunarLander-v3": lander_step,
    "LunarLanderContinuous-v3": lander_step,
    **dict.fromkeys(ARMS, fetch_step),
}


def stepper(env: Env, settings: EnvSettings) -> tuple[Step, float]:
    """What stands in for `env.step`, and the episode cap that its caller must apply.

    Actions must lie in the action space. There may be no `info`, and the next step may overwrite the observation.
    """
    if mujoco := sys.modules.get("mujoco"):
        # Making a simulation turns MuJoCo's profiler on, whose clock takes a sixth of a small robot's step.
        mujoco.set_mjcb_time(None)
    shortcut = None if settings.wrappers or env.render_mode else SHORTCUTS.get(settings.env)
    if shortcut and env.spec and (step := shortcut(env.unwrapped)):
        return step, env.spec.max_episode_steps or math.inf
    # The action is kept for replay, so an environment that writes into it must get a copy.
    return Step((lambda action: env.step(action.copy())) if env.action_space.shape else env.step), math.inf
