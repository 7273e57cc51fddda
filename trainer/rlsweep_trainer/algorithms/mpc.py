"""Model-predictive control by random shooting (Nagabandi et al., 2018), through an ensemble."""

from contextlib import closing
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from rlsweep_trainer.actors import Actor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.making import make_env
from rlsweep_trainer.envs.rewards import batched_reward
from rlsweep_trainer.models.ensemble import Ensemble
from rlsweep_trainer.models.imagination import Imagination
from rlsweep_trainer.models.trial import ModelTrial
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings.model_based import MPCSettings
from rlsweep_trainer.trial import Metrics


@torch.inference_mode()
def plan(imagination: Imagination, settings: MPCSettings, rng: np.random.Generator, observations: Array) -> Array:
    """For each of the `[count, size]` observations, the first action of the best of many random sequences."""
    count, candidates, horizon = len(observations), imagination.rounded(settings.candidates), settings.horizon
    sequences = 2 * rng.random((horizon, imagination.actions, count * candidates), np.float32) - 1
    # Under `all`, each member's block of rollouts is a copy of all the candidates.
    copies = imagination.members if settings.prediction == "all" else 1
    actions = imagination.upload(sequences).tile(copies)
    starts = imagination.upload(observations.T).repeat_interleave(candidates, 1).tile(copies)
    prediction = "fixed" if settings.prediction == "all" else settings.prediction
    rewards = imagination.roll(starts, lambda time, _: actions[time], horizon, prediction, rng).rewards
    returns = imagination.upload(settings.gamma ** np.arange(horizon)) @ rewards
    best = returns.view(copies, count, candidates).mean(0).argmax(1).cpu().numpy()
    chosen: Array = sequences[0].T[np.arange(count) * candidates + best]
    return chosen


class Planner(Actor):
    """Its candidates are the same in every episode, unless it explores."""

    def __init__(self, settings: Any, observation_size: int, action_space: Space[Any], learned: Arrays) -> None:
        super().__init__(settings, observation_size, action_space, learned)
        self._ensemble = Ensemble(settings, observation_size, self.head.size)
        for name, array in self._ensemble.arrays().items():
            array[...] = learned[name]
        self._bias_draws = learned["bias_draws"].copy()
        self.reset()

    @cached_property
    def _imagination(self) -> Imagination:
        """Not before it acts, since loading a snapshot must import nothing that it names."""
        with closing(make_env(self.settings)) as env:
            judge = batched_reward(self.settings, env, self.settings.reward_function)
        return Imagination(self._ensemble, self._bias_draws, judge, self.head, CPU)

    def reset(self) -> None:
        self._rng = np.random.default_rng(0)

    def samples(self, observations: Array, rng: np.random.Generator | None = None) -> Array:
        return plan(self._imagination, self.settings, rng or self._rng, observations)


class MPC(ModelTrial[MPCSettings]):
    actor = Planner

    def advance(self, device: torch.device) -> Metrics:
        if self.warming_up:
            return self.fit(self.warm_up(), device)
        act = partial(plan, self.imagination(device), self.settings, self.rng("actions"))
        return self.fit(self.gather(lambda: act, self.settings.rollout_steps), device)
