"""Tasks for Gymnasium-Robotics' Fetch arm: pick and place with a scripted expert, and several tasks at once."""

import math
from typing import Any

import gymnasium
import mujoco
import numpy as np
from gymnasium_robotics.envs.fetch.pick_and_place import MujocoFetchPickAndPlaceEnv
from gymnasium_robotics.utils.mujoco_utils import MujocoModelNames

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.arguments import flag
from rlsweep_trainer.envs.fetch import Arm
from rlsweep_trainer.envs.goals import goal_space, within
from rlsweep_trainer.envs.making import Transition
from rlsweep_trainer.envs.multitask import MultiTask

REACHED, CUBE = 0.05, 0.05
HOVER, CLOSE, GAIN = 0.03, 0.01, 1 / 0.03
HOLDING = 0.027
"""A finger that is no further out than this has closed on a cube, or on nothing."""


class _OnFetch(gymnasium.Env[Arrays, Array]):
    metadata = MujocoFetchPickAndPlaceEnv.metadata

    def take(self, robot: Any) -> None:
        self._robot, self._arm = robot, Arm(robot)
        self.action_space, self.render_mode = robot.action_space, robot.render_mode
        self.mujoco_renderer = robot.mujoco_renderer

    def _reset_robot(self) -> Array:
        """Returns a goal for the cube, which is in the air half of the time."""
        self._robot.np_random = self.np_random
        goal: Array = self._robot.reset()[0]["desired_goal"]
        return goal

    def _move_arm(self, action: Array) -> None:
        self._arm.move(action)
        if self.render_mode == "human":
            self.render()

    def render(self) -> Any:
        return self._robot.render()

    def close(self) -> None:
        self._robot.close()


class PickAndPlace(_OnFetch):
    """That of Ding et al. (2019): it observes gripper, cube, their offset and a finger, and pays 1 at the goal."""

    def __init__(self, end_at_goal: bool = True, gripper_in_goal: bool = False, render_mode: str | None = None) -> None:
        self._ends = flag("end_at_goal", end_at_goal)
        self._achieved = slice(0 if flag("gripper_in_goal", gripper_in_goal) else 3, 6)
        self.take(MujocoFetchPickAndPlaceEnv(render_mode=render_mode))
        self._cube = self._robot.data.site("object0").xpos
        self.observation_space = goal_space(6 - self._achieved.start, 10)

    def compute_reward(self, achieved: Array, desired: Array, info: Any) -> Array:
        return within(achieved, desired, REACHED).astype(np.float32)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        """The one option is a `goal`."""
        super().reset(seed=seed)
        drawn = np.tile(self._reset_robot(), 2)[self._achieved]
        self._goal, self._closest = np.array((options or {}).get("goal", drawn), float), math.inf
        self._robot.goal = self._goal[-3:]
        return self._observation(), {}

    def _observation(self) -> Arrays:
        state = np.concatenate([self._arm.gripper, self._cube, self._cube - self._arm.gripper, self._arm.fingers[:1]])
        return {"achieved_goal": state[self._achieved], "desired_goal": self._goal, "observation": state}

    def step(self, action: Array) -> Transition:
        self._move_arm(np.fmin(np.fmax(action, -1), 1))
        observation = self._observation()
        distance = math.dist(observation["achieved_goal"], self._goal)
        self._closest, reached = min(self._closest, distance), distance < REACHED
        info = {"is_success": reached, "episode_metrics": {"closest_distance": self._closest}}
        return observation, float(reached), reached and self._ends, False, info

    def expert_action(self, observation: Array) -> Array:
        """Hover over the cube, descend, close and carry. The stage is read from the observation, as one vector."""
        goal, cube, offset, finger = observation[-13:-10], observation[-7:-4], observation[-4:-1], observation[-1]
        if math.hypot(*offset) < 2 * CLOSE and finger < HOLDING:
            way, opening = goal - cube, -1
        elif math.hypot(*offset) < CLOSE:
            way, opening = offset, -1
        elif math.hypot(*offset[:2]) < CLOSE:
            way, opening = offset, 1
        else:
            way, opening = offset + np.array([0, 0, HOVER]), 1
        return np.append(np.clip(GAIN * way, -1, 1), opening).astype(np.float32)


class _TwoCubes(MujocoFetchPickAndPlaceEnv):  # type: ignore[misc]
    def __init__(self, distractors: int, render_mode: str | None) -> None:
        self._distractors = distractors
        super().__init__(render_mode=render_mode)

    def _env_setup(self, initial_qpos: Any) -> None:
        """The first hook after the model is loaded."""
        spec, box = mujoco.MjSpec.from_file(self.fullpath), {"type": mujoco.mjtGeom.mjGEOM_BOX, "size": [CUBE / 2] * 3}
        cube = spec.worldbody.add_body(name="object1", pos=[1.25, 0.95, 0.425])
        cube.add_joint(name="object1:joint", type=mujoco.mjtJoint.mjJNT_FREE, damping=0.01)
        cube.add_geom(mass=2, rgba=[0.2, 0.4, 0.8, 1], **box)
        cube.add_site(name="object1")
        scenery = spec.worldbody.add_body()
        for index in range(self._distractors):
            scenery.add_site(name=f"distractor{index}", rgba=[0.7, 0.7, 0.8, 1], **box)
        spec.visual.global_.offwidth, spec.visual.global_.offheight = self.width, self.height
        self.model = spec.compile()
        self.data, self._model_names = mujoco.MjData(self.model), MujocoModelNames(self.model)
        super()._env_setup(initial_qpos)


class FetchTasks(_OnFetch, MultiTask):
    """`reach` with the gripper, `push` a cube on the table, `pick_and_place` it, or `stack` it on a second one."""

    threshold = REACHED
    out_of_reach = (1.9, 0.25, CUBE / 2), (2.9, 1.25, CUBE / 2)

    def __init__(self, distractors: int = 4, render_mode: str | None = None) -> None:
        super().__init__(("reach", "push", "pick_and_place", "stack"), distractors, state_size=40)
        self.take(_TwoCubes(distractors, render_mode))
        self._sites = [self._robot.model.site(name).id for name in ("object0", "object1")]

    def restart(self, task: str, goal: Array | None) -> list[Array]:
        lifted, robot, rng = self._reset_robot(), self._robot, self.np_random
        home, table = robot.initial_gripper_xpos, robot.height_offset
        cube, base = (robot.data.joint(f"object{index}:joint").qpos[:2] for index in range(2))
        base[:] = goal[:2] if task == "stack" and goal is not None else home[:2] + rng.uniform(-0.15, 0.15, 2)
        while min(math.dist(cube, base), math.dist(cube, home[:2])) < 2 * CUBE:
            cube[:] = home[:2] + rng.uniform(-0.15, 0.15, 2)
        mujoco.mj_forward(robot.model, robot.data)
        reach = np.maximum(home + rng.uniform(-0.15, 0.15, 3), [0, 0, table])
        return [reach, np.append(home[:2] + rng.uniform(-0.15, 0.15, 2), table), lifted, np.append(base, table + CUBE)]

    def move(self, action: Array) -> None:
        self._move_arm(action)

    def look(self) -> tuple[list[Array], list[Array]]:
        state = self._arm.observe(*self._sites)
        gripper, cube = state[:2]
        return [gripper, cube, cube, cube], state

    def render(self) -> Any:
        self._robot.goal = self._goal[self._active]
        for index, place in enumerate(self._distractors):
            self._robot.model.site(f"distractor{index}").pos[:] = place
        return super().render()
