"""Builds the environment that settings describe."""

import importlib
import io
import pkgutil
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium import spaces

from rlsweep_core.errors import SweepError
from rlsweep_trainer.envs.goals import GoalVector, has_goals
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, NO_IMAGES
from rlsweep_trainer.settings.common import EnvSettings, name_and_arguments

Env = gymnasium.Env[Any, Any]
Transition = tuple[Any, Any, bool, bool, Any]


class Step(NamedTuple):
    """`env.step` in two halves: `read(simulate(action))`."""

    simulate: Callable[[Any], Any]
    read: Callable[[Any], Transition] = tuple


def make_env(settings: EnvSettings, render_mode: str | None = None) -> Env:
    """Raises `SweepError` if it cannot be made, or is of a kind that the trainer cannot learn."""
    arguments = settings.env_kwargs | ({"render_mode": render_mode} if render_mode else {})
    try:
        if (known := ENVIRONMENTS.get(settings.env)) and known.extra == "robotics":
            _register_robotics()
        env = gymnasium.make(settings.env, settings.max_episode_steps, disable_env_checker=True, **arguments)
    except Exception as error:
        raise SweepError(_why_not_made(settings, error)) from error
    for wrapper in settings.wrappers:
        name, arguments = name_and_arguments(wrapper)
        try:
            env = pkgutil.resolve_name(name if ":" in name else f"gymnasium.wrappers:{name}")(env, **arguments)
        except Exception as error:
            raise SweepError(f"the wrapper {name} cannot wrap {settings.env}: {describe(error)}") from error
    return _taking_known_actions(settings.env, _observing_vectors(settings.env, env))


def _register_robotics() -> None:
    # Importing it prints a notice about other tasks than these.
    with redirect_stderr(io.StringIO()):
        importlib.import_module("gymnasium_robotics")


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _why_not_made(settings: EnvSettings, error: Exception) -> str:
    known = ENVIRONMENTS.get(settings.env)
    if known and known.extra and isinstance(error, gymnasium.error.DependencyNotInstalled | ImportError):
        return f"{settings.env} needs an extra: pip install 'rlsweep[{known.extra}]'"
    given = f" with env_kwargs {settings.env_kwargs}" if settings.env_kwargs else ""
    # Gymnasium appends the whole specification to a constructor's TypeError.
    return f"cannot make {settings.env}{given}: {describe(error).partition(' was raised from the environment')[0]}"


def _observing_vectors(name: str, env: Env) -> Env:
    space = env.observation_space
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return env
    if isinstance(space, spaces.Box) and len(space.shape) > 2:
        raise SweepError(f"{name} observes {_brief(space)}; {NO_IMAGES}")
    if not space.is_np_flattenable:
        raise SweepError(f"{name} observes {space}, which has no fixed size; give it a wrapper that makes a vector")
    return GoalVector(env) if has_goals(env) else gymnasium.wrappers.FlattenObservation(env)


def _taking_known_actions(name: str, env: Env) -> Env:
    space = env.action_space
    if isinstance(space, spaces.MultiBinary):
        switches = spaces.MultiDiscrete(np.full(space.shape, 2), np.int8)
        return gymnasium.wrappers.TransformAction(env, np.asarray, switches)
    continuous = isinstance(space, spaces.Box) and np.issubdtype(space.low.dtype, np.floating)
    if not continuous and not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        known = "Discrete, MultiDiscrete, MultiBinary or a Box of floats"
        raise SweepError(f"{name} takes actions of {_brief(space)}; the trainer needs {known}")
    return env


def _brief(space: spaces.Space[Any]) -> str:
    return f"a Box of shape {space.shape} and type {space.dtype}" if isinstance(space, spaces.Box) else str(space)
