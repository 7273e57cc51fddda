"""A goal environment as a user might write it."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Line(gymnasium.Env):
    """Pays 1 at its goal, says nothing of success, has its keys in an order of its own, and takes actions up to 2."""

    def __init__(self, batched=True):
        line = spaces.Box(-np.inf, np.inf, (1,))
        keys = [("observation", spaces.Discrete(2)), ("desired_goal", line), ("achieved_goal", line)]
        self.observation_space, self.action_space, self.batched = spaces.Dict(keys), spaces.Box(0, 2, (1,)), batched

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = np.zeros(1), self.np_random.uniform(-1, 1, 1)
        return self.observe(), {}

    def observe(self):
        return {"observation": 0, "desired_goal": self.goal, "achieved_goal": self.place}

    def compute_reward(self, achieved, desired, info):
        return 1.0 * (np.linalg.norm(achieved - desired, axis=-1 if self.batched else None) < 0.1)

    def step(self, action):
        self.place = self.place + 0.3 * (action - 1)
        return self.observe(), self.compute_reward(self.place, self.goal, {}), False, False, {}


gymnasium.register("Line-v0", Line, max_episode_steps=8)
LINE = f"{__name__}:Line-v0"
