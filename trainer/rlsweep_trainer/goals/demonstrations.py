"""Where demonstrations come from: an environment's expert, another sweep's policy, or a file that `play` saved."""

import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rlsweep_core.errors import SweepError
from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import open_store
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.goals import GoalVector
from rlsweep_trainer.policy import Policy, load_policy


class Expert(NamedTuple):
    act: Callable[[Array], Any]
    """From one observation to one of the environment's actions."""
    reset: Callable[[], None] = lambda: None


def expert_of(source: str, env: GoalVector) -> Expert:
    if source == "expert":
        if not env.has_wrapper_attr("expert_action"):
            raise SweepError(
                "the environment has no expert_action, so demonstrations must name an .npz file or a sweep"
            )
        return Expert(env.get_wrapper_attr("expert_action"))
    try:
        policy = _best_policy(source)
    except SweepError as error:
        raise SweepError(f"demonstrations names {source}, which gives no policy: {error}") from None
    _check_sizes(source, (policy.observation_size,), policy.action_space.shape, env)
    return Expert(policy, policy.reset)


def _best_policy(address: str) -> Policy:
    sweep = StoredSweep(open_store(Path(address).expanduser() if address.startswith("~/") else address))
    if not sweep.status().phase.final:
        raise SweepError("the sweep has not finished")
    leaders = [standings[0] for standings in sweep.ranking().values() if standings[0].score is not None]
    if len(leaders) != 1:
        raise SweepError(f"the sweep must have one task with a score, not {len(leaders)}")
    with tempfile.TemporaryDirectory() as folder:
        sweep.restore(sweep.trial(leaders[0].best_trial(sweep.state.goal)), Path(folder), experience=False)
        return load_policy(Path(folder))


def _check_sizes(source: str, observation: Any, action: Any, env: GoalVector) -> None:
    if (observation, action) != (wanted := (env.observation_space.shape, env.action_space.shape)):
        raise SweepError(
            f"{source} has observations of shape {observation} and actions of shape {action}, "
            f"but this environment's are {wanted[0]} and {wanted[1]}"
        )


def saved_episodes(path: str, env: GoalVector) -> list[tuple[Array, Array, bool]]:
    """Each one's observations, its actions as the environment took them, and whether it terminated."""
    try:
        with np.load(Path(path).expanduser()) as saved:
            names = "observations", "actions", "next_observations", "terminated", "truncated"
            observations, actions, following, terminated, truncated = (saved[name] for name in names)
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise SweepError(f"demonstrations names {path}, which is no file from `play --trajectories`: {error}") from None
    _check_sizes(path, observations.shape[1:], actions.shape[1:], env)
    if not (ends := (np.flatnonzero(terminated | truncated) + 1).tolist()):
        raise SweepError(f"{path} holds no whole episode")
    return [
        (np.vstack([observations[start:end], following[end - 1]]), actions[start:end], bool(terminated[end - 1]))
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def thinned(points: Array, spacing: float) -> Array:
    """Without each point that is nearer than `spacing` to an earlier one that stays."""
    kept = []
    while len(points):
        kept.append(points[0])
        points = points[1:][np.linalg.norm(points[1:] - points[0], axis=1) >= spacing]
    return np.array(kept)
