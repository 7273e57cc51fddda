"""The four-rooms maze of Ding et al. (2019), with a planner for an expert."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.arguments import flag, number, point, whole
from rlsweep_trainer.envs.drawing import GOAL, HAND, drawn
from rlsweep_trainer.envs.goals import goal_space
from rlsweep_trainer.envs.making import Transition

CELLS, MIDDLE, DOORS = 25, 12, (6, 18)
STRIDE = 0.2
START = 4.5


def _walls() -> Array:
    walls = np.zeros((CELLS, CELLS), bool)
    walls[::MIDDLE] = walls[:, ::MIDDLE] = True
    walls[MIDDLE, DOORS] = walls[DOORS, MIDDLE] = False
    return walls


WALLS = _walls()


class FourRooms(gymnasium.Env[Arrays, Array]):
    """A point moves by up to 0.2 along each axis, and slides along walls. It is paid 1 at its goal."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 30}  # noqa: RUF012
    walls = WALLS
    inertia = 0.0
    """The share of its velocity that the point keeps from step to step."""

    def __init__(
        self,
        cell_size: float = 1.0,
        threshold: float = 1.0,
        norm: float = 2,
        end_at_goal: bool = True,
        random_start: bool = False,
        goal: Any = None,
        goal_range: float | None = None,
        only_feasible: bool = True,
        survey_resolution: int = 0,
        survey_episodes: int = 1,
        render_mode: str | None = None,
    ) -> None:
        self.cell_size, self.render_mode = number("cell_size", cell_size, 0.25), render_mode
        self._threshold, self._norm = number("threshold", threshold, 1e-3), number("norm", norm, 1)
        self._ends, self._random_start = flag("end_at_goal", end_at_goal), flag("random_start", random_start)
        self._only_feasible = flag("only_feasible", only_feasible)
        self._points_per_axis = 2 ** whole("survey_resolution", survey_resolution, 0, 4)
        self._survey_episodes = whole("survey_episodes", survey_episodes, 1, 100)
        half = CELLS * self.cell_size / 2
        self._centre = np.array([half, half] if goal is None else point("goal", goal, 2))
        self._range = (half if goal is None else 0.0) if goal_range is None else number("goal_range", goal_range, 0)
        around = self._centre + self._range * np.random.default_rng(0).uniform(-1, 1, (1000, 2))
        if only_feasible and not self.is_free(around).any():
            raise ValueError(f"goal {self._centre.tolist()} lies in a wall or outside the maze")
        self.observation_space, self.action_space = goal_space(2, 4 if self.inertia else 2), Box(-1, 1, (2,))

    def is_free(self, points: Array) -> Array:
        return _free(points / self.cell_size)

    def _reached(self, achieved: Array, desired: Array) -> Array:
        reached: Array = (np.abs(achieved - desired) ** self._norm).sum(-1) < self._threshold**self._norm
        return reached

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return self._reached(achieved, desired).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        """The options are a `goal`, a `start`, and `random_start`."""
        super().reset(seed=seed)
        options = options or {}
        self._goal = np.array(options["goal"], float) if "goal" in options else self._drawn_goal()
        if "start" in options:
            self._position = np.array(options["start"], float)
        else:
            self._position = self._starts(self.np_random, 1, options.get("random_start", self._random_start))[0]
        self._velocity = np.zeros(2)
        return self._observation(), {}

    def _drawn_goal(self) -> Array:
        while True:
            goal: Array = self._centre + self._range * self.np_random.uniform(-1, 1, 2)
            if not self._only_feasible or self.is_free(goal):
                return goal

    def _starts(self, rng: np.random.Generator, count: int, random: bool) -> Array:
        if not random:
            return np.full((count, 2), START * self.cell_size)
        starts: Array = (rng.choice(np.argwhere(~WALLS), count) + rng.random((count, 2))) * self.cell_size
        return starts

    def _state(self, position: Array, velocity: Array) -> Array:
        return np.concatenate([position, velocity], -1) if self.inertia else position

    def _observation(self) -> Arrays:
        state = self._state(self._position, self._velocity)
        return {"achieved_goal": self._position, "desired_goal": self._goal, "observation": state}

    def _moved(self, positions: Array, velocities: Array, actions: Array) -> tuple[Array, Array]:
        velocities = self.inertia * velocities + (1 - self.inertia) * STRIDE * np.fmin(np.fmax(actions, -1), 1)
        x, y = (positions / self.cell_size).astype(np.intp).T
        next_x, next_y = ((positions + velocities) / self.cell_size).astype(np.intp).T
        velocities[..., 0] *= (onwards := ~WALLS[next_x, y])
        velocities[..., 1] *= ~WALLS[x + onwards * (next_x - x), next_y]
        return positions + velocities, velocities

    def step(self, action: Array) -> Transition:
        self._position, self._velocity = self._moved(self._position, self._velocity, np.asarray(action, float))
        reached = bool(self._reached(self._position, self._goal))
        return self._observation(), float(reached), reached and self._ends, False, {"is_success": reached}

    def survey(self, act: Callable[[Array], Array], rng: np.random.Generator, steps: int) -> Array:
        """For each cell, the share of the goals on a grid over it that `act` reaches. All episodes run at once."""
        cells, count = np.argwhere(~WALLS), self._points_per_axis
        offsets = (np.argwhere(np.ones((count, count))) + 0.5).repeat(self._survey_episodes, axis=0) / count
        goals = (cells[:, None] + offsets).reshape(-1, 2) * self.cell_size
        positions, velocities = self._starts(rng, len(goals), self._random_start), np.zeros_like(goals)
        reached = np.zeros(len(goals), bool)
        for _ in range(steps):
            actions = act(np.hstack([positions, goals, self._state(positions, velocities)]))
            positions, velocities = self._moved(positions, velocities, actions.astype(float))
            reached = self._reached(positions, goals) | (reached & self._ends)
        found = np.zeros(WALLS.shape)
        found[~WALLS] = reached.reshape(len(cells), -1).mean(1)
        return found

    def expert_action(self, observation: Array) -> Array:
        """Along the shortest free path, for an observation as one vector."""
        position, goal = observation[:2], observation[2:4]
        way = _next_stop(position / self.cell_size, goal / self.cell_size) * self.cell_size - position
        wanted = way * STRIDE / max(np.abs(way).max(), STRIDE)
        carried = self.inertia * observation[6:] if self.inertia else 0
        return np.asarray(np.clip((wanted - carried) / ((1 - self.inertia) * STRIDE), -1, 1), np.float32)

    def render(self) -> Any:
        discs = [(self._goal, self._threshold, GOAL), (self._position, 0.3 * self.cell_size, HAND)]
        return drawn(0, CELLS * self.cell_size, discs, self.is_free)


class FourRoomsForce(FourRooms):
    """The action is a force, and the velocity is observed too."""

    inertia = 0.8


def _free(points: Array) -> Array:
    """Here and below, lengths are in cells."""
    cells = np.clip(points, 0, CELLS - 1).astype(np.intp)
    return ~WALLS[cells[..., 0], cells[..., 1]]


def _distances(origin: Array, others: Array) -> Array:
    """Infinite where a wall is in the way."""
    lines = origin + np.linspace(0, 1, 256)[:, None, None] * (others - origin)
    return np.where(_free(lines).all(0), np.linalg.norm(others - origin, axis=1), math.inf)


@cache
def _doorsteps() -> tuple[Array, Array]:
    """A point on either side of each door, and the lengths of the shortest paths between them."""
    across = np.array([(side, door + 0.5) for door in DOORS for side in (MIDDLE - 0.1, MIDDLE + 1.1)])
    points = np.vstack([across, across[:, ::-1]])
    lengths = np.array([_distances(each, points) for each in points])
    for via in range(len(points)):
        lengths = np.minimum(lengths, lengths[:, via, None] + lengths[via])
    return points, lengths


def _next_stop(position: Array, goal: Array) -> Array:
    doorsteps, between = _doorsteps()
    stops = np.vstack([goal, doorsteps])
    ahead = _distances(position, stops)
    # A doorstep that is all but reached gives way to the next stop, unless that means going back through the door.
    ahead[1:][ahead[1:] < STRIDE] += 1
    stop: Array = stops[np.argmin(ahead + np.append(0, (between + _distances(goal, doorsteps)).min(1)))]
    return stop
