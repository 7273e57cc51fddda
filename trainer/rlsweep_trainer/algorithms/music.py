"""MUSIC (Zhao et al., 2021): a reward for the mutual information of the agent's state and the object's."""

import math

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.algorithms.diayn import DIAYN
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.goals.buffer import Episode, Transitions
from rlsweep_trainer.goals.judges import Judge, Network
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings.goals import MUSICSettings

STATES = 32
"""Of each episode that the scorer learns from, spread evenly over it."""


class MUSIC(DIAYN[MUSICSettings]):
    """With one skill, all that remains of DIAYN is the blank goal and the weight of the task."""

    def __init__(self, settings: MUSICSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.body = self.columns("agent_features", settings.agent_features or tuple(range(self.layout.goal_size)))
        sizes = (len(self.body) + len(self.object), settings.scorer_size, 1)
        self.scorer = Judge("scorer", sizes, "relu", self.rng("scorer"))

    def learned(self) -> Arrays:
        return super().learned() | self.scorer.arrays()

    def _states(self, observations: Array) -> tuple[Array, Array]:
        """The agent's, x, and the object's, y."""
        seen = self.standardized(observations)
        return seen[..., self.body], seen[..., self.object]

    def study(self, rng: np.random.Generator, device: torch.device) -> None:
        super().study(rng, device)
        shape = (self.settings.updates, -(-self.settings.batch_size // STATES), 1)
        episodes = self.buffer.pick(rng, shape, self.episode_weights())
        spread = (np.arange(STATES) + rng.random(shape)) / STATES
        x, y = self._states(
            self.buffer.observations(episodes, (spread * (self.buffer.lengths(episodes) + 1)).astype(int))
        )
        shuffled = np.take_along_axis(y, rng.random(spread.shape).argsort()[..., None], axis=2)
        pairs = np.stack([np.concatenate([x, y], -1), np.concatenate([x, shuffled], -1)], axis=1)
        self.note({"mutual_information": -self.scorer.fit(_scorer_loss, [pairs], self.settings.judge_lr, device)})

    def control(self, before: Array, after: Array, device: torch.device) -> Array:
        """From 0 to 1: the estimate over just the two states of each step, whose only shuffle is a swap."""
        x, y = self._states(np.stack([before, after]))
        pairs = np.stack([np.concatenate([x, y], -1), np.concatenate([x, y[::-1]], -1)])
        scores = torch.from_numpy(self.scorer(pairs, device)[..., 0]).movedim(1, -1)
        return np.asarray(np.clip(self.settings.control_reward_scale * information(scores).numpy(), 0, 1))

    def rewards(self, drawn: Transitions, device: torch.device) -> list[Array]:
        [others] = super().rewards(drawn, device)
        if not self.settings.control_reward:
            return [others]
        rewards = self.control(drawn.observations, drawn.following, device) - 1
        self.note({"control_reward": float(rewards.mean())})
        return [others + rewards]

    def priority(self, episode: Episode) -> float:
        """With 1 added, so that no episode is shut out."""
        if not self.settings.prioritize:
            return 1.0
        return 1 + float(self.control(episode.observations[:-1], episode.observations[1:], CPU).sum())


def information(scores: Tensor) -> Tensor:
    """`mean T(x, y) − log mean exp T(x, ỹ)`, from the scores of true and of shuffled pairs, `[2, ..., time]`."""
    true, shuffled = scores.tanh()
    estimate: Tensor = true.mean(-1) - shuffled.logsumexp(-1) + math.log(scores.shape[-1])
    return estimate


def _scorer_loss(scorer: Network, pairs: Tensor) -> Tensor:
    return -information(scorer(pairs.flatten(0, -2)).view(pairs.shape[:-1])).mean()
