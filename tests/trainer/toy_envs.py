"""Tiny environments with known answers. `env: tests.trainer.toy_envs:Toy-v0` names one."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Toy(gymnasium.Env):
    """Pays `reward` at every step and observes a constant. Episodes end after `terminate_at` steps, if given."""

    def __init__(
        self, reward=1.0, terminate_at=None, raise_after=None, size=1, noisy=False, scribbles=False, declared=None
    ):
        self.observation_space = spaces.Box(-np.inf, np.inf, (declared or size,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.reward, self.terminate_at, self.raise_after = float(reward), terminate_at, raise_after
        self.noisy, self.scribbles = noisy, scribbles
        self.size, self.total = size, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.level = 0, np.float32(1)
        return self.observe(), {}

    def observe(self):
        level = int.from_bytes(os.urandom(3)) if self.noisy else self.level
        return np.full(self.size, level, np.float32)

    def step(self, action):
        self.time += 1
        self.total += 1
        if self.raise_after and self.total > self.raise_after:
            raise RuntimeError("the motor is on fire")
        if self.scribbles:
            self.level += action[0]
            action *= 0.5
        return self.observe(), self.reward, self.time == self.terminate_at, False, {}


class Echo(gymnasium.Env):
    """Shows −1 or 1 and pays for answering it. Its actions lie far from zero, and it insists on their bounds."""

    def __init__(self, actions="box"):
        self.observation_space = spaces.Box(-1, 1, (1,))
        self.action_space = {
            "box": spaces.Box(10, 14, (1,)),
            "matrix": spaces.Box(10, 14, (2, 2), np.float64),
            "discrete": spaces.Discrete(3, start=11),
            "multi": spaces.MultiDiscrete([3, 5], start=[11, 9]),
            "binary": spaces.MultiBinary(3),
            "scalar": spaces.Box(10, 14, ()),
            "whole": spaces.Box(10, 14, (1,), np.int64),
        }[actions]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.ask(), {}

    def ask(self):
        self.question = self.np_random.choice([-1.0, 1.0], 1).astype(np.float32)
        return self.question

    def step(self, action):
        assert self.action_space.contains(np.asarray(action)), action
        reward = -np.abs(action - (12 + self.question)).mean()
        return self.ask(), reward, False, False, {}


class Shaped(Echo):
    """Pays a reward whose rounding depends on its action's type, and observes a space of any kind."""

    def __init__(self, observes):
        super().__init__("scalar")
        self.observation_space = {
            "dict": spaces.Dict(goal=spaces.Discrete(3), map=spaces.Box(0, 1, (2, 2))),
            "sequence": spaces.Sequence(spaces.Discrete(2)),
            "image": spaces.Box(0, 255, (8, 8, 3), np.uint8),
        }[observes]

    def ask(self):
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample()

    def step(self, action):
        return self.ask(), action / 3, False, False, {}


class Recall(gymnasium.Env):
    """Shows −1 or 1 once, and pays at the third step for naming it."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.cue = 0, self.np_random.choice([-1, 1])
        return np.float32([self.cue]), {}

    def step(self, action):
        self.time += 1
        return np.float32([0]), self.cue * (2 * action - 1) * (self.time == 3), self.time == 3, False, {}


class Bonus(gymnasium.RewardWrapper):
    def __init__(self, env, amount=1):
        super().__init__(env)
        self.amount = amount

    def reward(self, reward):
        return reward + self.amount


class HangOnce(gymnasium.Wrapper):
    """The first time it begins episode `after`, it leaves a link to its process group's id and waits to be killed."""

    def __init__(self, env, folder, after):
        super().__init__(env)
        self.marker, self.after = Path(folder, env.spec.id), after

    def reset(self, *, seed=None, options=None):
        # Counted by episodes' seeds, since some environments are built anew for each episode.
        if not self.marker.is_symlink() and seed - _FIRST_SEEDS.setdefault(self.marker, seed) == self.after:
            self.marker.symlink_to(str(os.getpgrp()))
            time.sleep(600)
        return super().reset(seed=seed, options=options)


_FIRST_SEEDS = {}

gymnasium.register("Toy-v0", Toy, max_episode_steps=10)
gymnasium.register("Echo-v0", Echo, max_episode_steps=10)
gymnasium.register("Shaped-v0", Shaped, max_episode_steps=10)
gymnasium.register("Recall-v0", Recall)

TOY, ECHO, SHAPED, RECALL = (f"{__name__}:{name}-v0" for name in ("Toy", "Echo", "Shaped", "Recall"))
