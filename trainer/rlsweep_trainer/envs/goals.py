"""Goal environments, which observe an `achieved_goal` and a `desired_goal` and can reward any pair of the two."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlsweep_trainer.arrays import Array

GOALS = ("achieved_goal", "desired_goal")


def has_goals(env: gymnasium.Env[Any, Any]) -> bool:
    space = env.observation_space
    if not (isinstance(space, spaces.Dict) and env.has_wrapper_attr("compute_reward")):
        return False
    achieved, desired = (space.spaces.get(key) for key in GOALS)
    vectors = isinstance(achieved, spaces.Box) and isinstance(desired, spaces.Box) and len(achieved.shape) == 1
    return vectors and space.is_np_flattenable and space[GOALS[0]].shape == space[GOALS[1]].shape


def goal_space(goal_size: int, observation_size: int) -> spaces.Space[Any]:
    sizes = dict.fromkeys(GOALS, goal_size) | {"observation": observation_size}
    return spaces.Dict({key: spaces.Box(-np.inf, np.inf, (size,), np.float64) for key, size in sizes.items()})


def within(achieved: Array, desired: Array, distance: float) -> Array:
    near: Array = np.square(achieved - desired).sum(-1) < distance**2
    return near


def _mend_pen(hand: Any) -> None:
    """A pen's turn about its own axis does not count. Given many goals, Gymnasium-Robotics forgets that.

    It equates the third pair's angles where it means every pair's third angle. One pair is judged as before.
    """
    from gymnasium_robotics.utils.rotations import euler2quat, quat2euler

    plain_distance = hand._goal_distance

    def distance(achieved: Array, desired: Array) -> Any:
        angles = quat2euler(achieved[..., 3:])
        angles[..., 2] = quat2euler(desired[..., 3:])[..., 2]
        return plain_distance(np.concatenate([achieved[..., :3], euler2quat(angles)], -1), desired)

    hand.ignore_z_target_rotation, hand._goal_distance = False, distance


class GoalVector(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Observes one vector: the achieved goal, the desired goal, and then the other entries by name."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        super().__init__(env)
        space = env.observation_space
        assert isinstance(space, spaces.Dict)
        self._parts = [(key, space[key]) for key in (*GOALS, *sorted(space.keys() - GOALS))]
        self.observation_space = spaces.flatten_space(spaces.Tuple(part for _, part in self._parts))
        self.goal_size = spaces.flatdim(space[GOALS[0]])
        self._compute_reward = env.get_wrapper_attr("compute_reward")
        if getattr(env.unwrapped, "ignore_z_target_rotation", False):
            _mend_pen(env.unwrapped)

    def _vector(self, observation: dict[str, Any]) -> Array:
        return np.concatenate([spaces.flatten(part, observation[key]) for key, part in self._parts])

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Array, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._vector(observation), info

    def step(self, action: Any) -> tuple[Array, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if "is_success" not in info and "success" not in info:
            goal = observation["desired_goal"]
            info = info | {"is_success": reward >= self._compute_reward(goal, goal, info)}
        return self._vector(observation), reward, terminated, truncated, info

    def rewards(self, achieved: Array, desired: Array) -> Array:
        """For `[count, goal_size]` of each."""
        rewards = np.asarray(self._compute_reward(achieved, desired, {}), np.float32)
        if rewards.shape != achieved.shape[:1]:
            raise ValueError(
                f"compute_reward must give one reward for each of {len(achieved)} pairs of goals, "
                f"not an array of shape {rewards.shape}"
            )
        return rewards

    def shortfalls(self, achieved: Array, desired: Array) -> Array:
        """How far each reward lies below that of being at the goal. With sparse rewards, 0 means success."""
        shortfalls: Array = self.rewards(desired, desired) - self.rewards(achieved, desired)
        return shortfalls
