"""How goal-conditioned agents act: in training, in evaluation and in `play`."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rlsweep_trainer.actors import Actor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.goals.view import View
from rlsweep_trainer.nn.heads import ContinuousHead
from rlsweep_trainer.off_policy.agent import Design, HostCritic, HostPolicy
from rlsweep_trainer.settings.goals import GoalSettings


def design_of(settings: GoalSettings, inputs: int, action_space: Space[Any]) -> Design:
    return Design(
        inputs,
        spaces.flatdim(action_space),
        settings.hidden_sizes,
        settings.activation,
        critics=settings.critics,
        twins=settings.stochastic,
        stochastic=settings.stochastic,
        precision=settings.precision,
    )


def agent_prefix(index: int) -> str:
    """Of an agent's arrays among those that a trial has learned."""
    return f"agent{index}."


def with_random_actions(actions: Array, rate: float, rng: np.random.Generator) -> Array:
    random = rng.random(len(actions)) < rate
    if random.any():
        actions[random] = rng.uniform(-1, 1, actions[random].shape)
    return actions


class GoalActor(Actor):
    """Where a trial has an agent for each value of the code, the code says which of them acts."""

    settings: GoalSettings
    head: ContinuousHead

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        self.view = View(settings, learned)
        self._design = design_of(settings, self.view.layout.size, action_space)
        prefixes = map(agent_prefix, range(sum(name.endswith(".actor.weights") for name in learned)))
        self._agents = [
            {name.removeprefix(prefix): array for name, array in learned.items() if name.startswith(prefix)}
            for prefix in prefixes
        ]
        self._policy = HostPolicy(self._design, [agent["actor.weights"] for agent in self._agents])
        self.zero_goal, self.random_rate = False, settings.random_action_rate
        self._skills: Array | None = None
        """The code to append to observations, where it is not the environment that gives one."""
        if observation_size < self.view.layout.size:
            self.choose(0)

    def choose(self, skills: Array | int) -> None:
        """One for each observation, or one for all."""
        self._skills = np.eye(self.view.layout.code_size, dtype=np.float32)[skills]

    def completed(self, observations: Array) -> Array:
        if self._skills is not None:
            codes = np.broadcast_to(self._skills, (len(observations), self._skills.shape[-1]))
            observations = np.concatenate([observations, codes], axis=1)
        if self.zero_goal:
            observations = observations.copy()
            observations[:, self.view.layout.desired] = 0
        return observations

    def _in_charge(self, observations: Array) -> Array:
        if len(self._agents) == 1:
            return np.zeros(len(observations), np.int64)
        return np.asarray(observations[:, self.view.layout.code].argmax(1))

    def samples(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        observations, noise = self.completed(observations), None
        if rng is not None:
            noise = rng.standard_normal((len(observations), self._design.actions), np.float32)
            noise *= 1 if self._design.stochastic else self.settings.noise_std
        proposed = self._policy(self.view(observations)[None], noise)
        actions = proposed[self._in_charge(observations), np.arange(len(observations))]
        return actions if rng is None else with_random_actions(actions, self.random_rate, rng)

    def value(self, observation: Array, action: Any) -> float | None:
        observations = self.completed(observation[None])
        sample = self.samples(observation[None])[0] if action is None else self.head.from_env(action)
        critic = HostCritic(self._design, self._agents[self._in_charge(observations)[0]])
        return critic(self.view(observations)[0], sample)
