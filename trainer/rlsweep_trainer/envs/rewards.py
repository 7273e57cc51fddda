"""Rewards and terminations of whole batches of imagined transitions, on any device, without synchronising."""

import pkgutil
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from rlsweep_core.errors import SweepError
from rlsweep_trainer.envs.making import Env, describe
from rlsweep_trainer.settings.catalogue import BATCHED_REWARDS
from rlsweep_trainer.settings.common import EnvSettings

Outcome = tuple[Tensor, Tensor | None]
"""The rewards, and which transitions terminate. None if none ever does."""
Judge = Callable[[Tensor, Tensor, Tensor], Outcome]
"""Of observations, actions in the environment's own units and bounds, and next observations."""


def batched_reward(settings: EnvSettings, env: Env, own: str | None = None) -> Judge:
    """For `env`, which `settings` made. It maps `[..., features, samples]` tensors to `[..., samples]` ones.

    `own` is a user's `my_module:function`. Like those below, that sees the features on the last axis, which costs
    nothing. Raises `SweepError`, and so does the result if the user's function fails.
    """
    if own:
        judge = _users(own)
    elif settings.env in BATCHED_REWARDS and not settings.wrappers:
        judge = _pendulum if settings.env == "Pendulum-v1" else _robot(env.unwrapped)
    else:
        wrapped = " with wrappers" if settings.wrappers else ""
        raise SweepError(f"there is no batched reward for {settings.env}{wrapped}; name yours as my_module:function")
    return lambda observation, action, following: judge(observation.mT, action.mT, following.mT)


def _pendulum(observation: Tensor, action: Tensor, following: Tensor) -> Outcome:
    cosine, sine, speed = observation.unbind(-1)
    cost = torch.atan2(sine, cosine).square() + 0.1 * speed.square() + 0.001 * action[..., 0].square()
    return -cost, None


def _robot(robot: Any) -> Judge:
    """Gymnasium pays the mean velocity during a step. Observations hold only that at its end."""
    height = 0 if robot._exclude_current_positions_from_observation else 1
    forward, target = height + robot.model.nq - 1, getattr(robot, "target_velocity", None)

    def judge(observation: Tensor, action: Tensor, following: Tensor) -> Outcome:
        velocity = following[..., forward]
        paid = velocity if target is None else -(velocity - target).abs()
        reward = robot._forward_reward_weight * paid - robot._ctrl_cost_weight * action.square().sum(-1)
        if not hasattr(robot, "_healthy_reward"):
            return reward, None
        healthy = _within(following[..., height], robot._healthy_z_range)
        healthy &= _within(following[..., height + 1], robot._healthy_angle_range)
        if hasattr(robot, "_healthy_state_range"):
            (low, high), rest = robot._healthy_state_range, following[..., height + 1 :]
            healthy &= (rest.amin(-1) > low) & (rest.amax(-1) < high)
        return reward + robot._healthy_reward * healthy, ~healthy if robot._terminate_when_unhealthy else None

    return judge


def _within(values: Tensor, bounds: tuple[float, float]) -> Tensor:
    return (values > bounds[0]) & (values < bounds[1])


def _users(name: str) -> Judge:
    try:
        function = pkgutil.resolve_name(name)
    except Exception as error:
        raise SweepError(f"cannot import the reward function {name}: {describe(error)}") from error

    def judge(observation: Tensor, action: Tensor, following: Tensor) -> Outcome:
        try:
            given = function(observation, action, following)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            raise SweepError(f"the reward function {name} raised {describe(error)}") from error
        parts, shape = given if isinstance(given, tuple) else (given,), observation.shape[:-1]
        if len(parts) not in (1, 2) or not all(isinstance(part, Tensor) and part.shape == shape for part in parts):
            found = ", ".join(str(list(part.shape)) if isinstance(part, Tensor) else repr(type(part)) for part in parts)
            raise SweepError(
                f"the reward function {name} must return rewards, or rewards and terminations, as tensors of shape "
                f"{list(shape)} for observations of shape {list(observation.shape)}, but gave {found}"
            )
        return parts[0].to(observation.dtype), parts[1].bool() if len(parts) == 2 else None

    return judge
