"""Whole episodes on a device, real or imagined, in rows that each belong to one task."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.baselines import fit_linear, linear_features
from rlsweep_trainer.envs.trajectories import Trajectories
from rlsweep_trainer.nn.heads import Head


class Paths(NamedTuple):
    """Each is `[rows, width, time, episodes]`, and finite."""

    observations: Tensor
    actions: Tensor
    """As the policy's distribution takes them: before clipping."""
    rewards: Tensor
    real: Tensor
    """1 within an episode. Beyond its end this and the reward are 0."""
    times: Tensor
    """What the baseline is told of how soon the episode will be cut off."""

    @classmethod
    def played(cls, waves: Sequence[Trajectories], rows: int, head: Head, device: torch.device) -> "Paths":
        """The episodes, in order, are shared equally among the rows."""
        longest = max(len(wave.rewards) for wave in waves)

        def joined(parts: list[Array]) -> Array:
            return np.hstack([np.pad(part, ((0, longest - len(part)), (0, 0), (0, 0))) for part in parts])

        observations, samples = joined([w.observations[:-1] for w in waves]), joined([w.samples for w in waves])
        actions = head.actions(samples.reshape(-1, head.size)).reshape(samples.shape)
        rewards = joined([wave.rewards[..., None] for wave in waves])
        times = np.broadcast_to(np.arange(longest)[:, None, None], rewards.shape)
        real = times < np.concatenate([wave.lengths for wave in waves])[:, None]
        parts = (
            part.reshape(longest, rows, -1, part.shape[2]).transpose(1, 3, 0, 2)
            for part in (observations, actions, rewards, real, times)
        )
        return cls(*(torch.from_numpy(np.array(part, np.float32, order="C")).to(device) for part in parts))

    def mean_return(self) -> Tensor:
        return self.rewards.sum(2).mean()

    def advantages(self, inputs: Tensor, gamma: float, gae_lambda: float) -> Tensor:
        """Standardised within each row, against a baseline fitted to that row's `[rows, size, samples]` inputs.

        Nothing is bootstrapped where an episode is cut off: the baseline knows the time, and expects the cut.
        """
        real, returns = self.real.flatten(2), _discounted(self.rewards, gamma).flatten(2)
        features = linear_features(inputs, self.times.flatten(2))
        values = ((fit_linear(features, returns, real) @ features).float() * real).view_as(self.rewards)
        errors = self.rewards - values
        errors[:, :, :-1] += gamma * values[:, :, 1:]
        advantages = _discounted(errors, gamma * gae_lambda).flatten(2)
        centred = (advantages - mean_over(advantages, real)[..., None]) * real
        return centred / (mean_over(centred.square(), real)[..., None].sqrt() + 1e-8)


def mean_over(values: Tensor, real: Tensor) -> Tensor:
    """From `[rows, 1, samples]` to `[rows, 1]`."""
    return (values * real).sum(2) / real.sum(2).clamp(min=1)


def _discounted(terms: Tensor, factor: float) -> Tensor:
    """Each step's discounted sum of what follows, as one product in place of a kernel for every step."""
    steps = torch.arange(terms.shape[2], device=terms.device)
    powers = (factor ** (steps - steps[:, None]).clamp(min=0).float()).triu()
    # Denormal numbers would slow a CPU.
    return torch.where(powers > 1e-20, powers, 0) @ terms
