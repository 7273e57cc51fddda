"""Rollouts through a fitted ensemble. Random draws go to the device beforehand, and nothing waits for it."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.rewards import Judge
from rlsweep_trainer.models.ensemble import Ensemble
from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.heads import Head

LIMIT = 1000.0
"""Models diverge over long horizons, so without `confine` observations and rewards are clipped to this size."""
MARGIN = 0.1
"""With `confine`, how far an observation may leave the real ones' range, as a share of its width."""

Prediction = Literal["random", "mean", "fixed"]
"""A random member for each rollout at each step, the members' mean, or a member for each block of rollouts."""
Choose = Callable[[int, Tensor], Tensor]
"""From the time and `[size, rollouts]` observations to `[actions, rollouts]` samples."""


class Imagined(NamedTuple):
    observations: Tensor
    """`[time + 1, size, rollouts]`."""
    rewards: Tensor
    """`[time, rollouts]`, and 0 where `real` is not."""
    real: Tensor
    """False after a rollout has terminated, and from the step at which it stopped being finite."""


class Imagination:
    """The ensemble as it is now, on a device."""

    def __init__(self, ensemble: Ensemble, bias_draws: Array, judge: Judge, head: Head, device: torch.device) -> None:
        """`bias_draws`, from 0 to 1, say where in `model_bias_range` each member's bias lies."""
        self.device, self.members, self.actions = device, len(ensemble.members), head.size
        self._ensemble, self._judge, self._weights = ensemble, judge, ensemble.weights(device)
        self._passes: dict[int, Backprop] = {}
        inputs, mean, scale = ensemble.inputs, ensemble.moments.mean[:, None], ensemble.moments.scale[:, None]
        self._shift, self._scale = self.upload(-mean[:inputs] * scale[:inputs]), self.upload(scale[:inputs])
        self._unit = self.upload(1 / scale[inputs:])
        biases = np.interp(bias_draws, (0, 1), ensemble.settings.model_bias_range)
        self._offsets = self.upload(mean[inputs:] + biases[:, None, None] / scale[inputs:])
        self._lowest, self._highest = self.upload(_bounds(ensemble)[..., None])
        low, high = head.to_env(np.repeat([[-1.0], [1.0]], head.size, 1)).reshape(2, -1, 1)
        self._middle, self._half = self.upload((high + low) / 2), self.upload((high - low) / 2)

    def upload(self, values: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(self.device)

    def rounded(self, rollouts: int) -> int:
        """Up to a number that the members can share equally."""
        return -(-rollouts // self.members) * self.members

    def roll(
        self, starts: Tensor, choose: Choose, steps: int, prediction: Prediction, rng: np.random.Generator
    ) -> Imagined:
        """From `[size, rollouts]` starts, whose number is `rounded`."""
        (size, count), noise_std = starts.shape, self._ensemble.settings.model_noise_std
        path = starts.new_empty(steps + 1, size + self.actions, count)
        observations, actions = path[:, :size], path[:-1, size:]
        observations[0] = starts
        orders = noises = None
        if prediction == "random":
            orders = torch.from_numpy(rng.permuted(np.tile(np.arange(count), (steps, 1)), axis=1)).to(self.device)
        if noise_std:
            noises = self.upload(rng.standard_normal((steps, size, count), np.float32)).mul_(self._unit * noise_std)
        for time in range(steps):
            now = observations[time]
            torch.clamp(choose(time, now), -1, 1, out=actions[time])
            inputs = torch.addcmul(self._shift, path[time], self._scale)
            if orders is not None:
                changes = self._by_shuffled_blocks(inputs, orders[time])
            else:
                changes = self.by_all(inputs).mean(0) if prediction == "mean" else self._by_blocks(inputs)
            if noises is not None:
                changes += noises[time]
            torch.clamp(changes.add_(now), self._lowest, self._highest, out=observations[time + 1])
        return self._judged(observations, actions)

    def by_all(self, inputs: Tensor) -> Tensor:
        """Every member's `[size, rollouts]` changes, from standardised inputs that they share or have their own of."""
        count = inputs.shape[-1]
        if count not in self._passes:
            self._passes[count] = self._ensemble.passes(self._weights, count)
        passes = self._passes[count]
        passes.inputs.copy_(inputs.mT)
        passes.forward()
        return torch.addcmul(self._offsets, passes.outputs, self._unit)

    def _by_blocks(self, inputs: Tensor) -> Tensor:
        blocks = inputs.view(len(inputs), self.members, -1).transpose(0, 1)
        return self.by_all(blocks).transpose(0, 1).flatten(1)

    def _by_shuffled_blocks(self, inputs: Tensor, order: Tensor) -> Tensor:
        """So each rollout costs one member's work, and not that of all."""
        changes = self._by_blocks(inputs.gather(1, order.expand_as(inputs)))
        return torch.empty_like(changes).scatter_(1, order.expand_as(changes), changes)

    def _judged(self, observations: Tensor, actions: Tensor) -> Imagined:
        applied = torch.addcmul(self._middle, actions, self._half)
        rewards, terminated = self._judge(observations[:-1], applied, observations[1:])
        ended = ~(rewards + observations[1:].sum(1)).isfinite()
        if terminated is not None:
            ended[1:] |= terminated[:-1]
        if not self._ensemble.settings.confine:
            rewards = rewards.clamp(-LIMIT, LIMIT)
        real = ended.cumsum(0) == 0
        return Imagined(observations, torch.where(real, rewards, 0), real)


def _bounds(ensemble: Ensemble) -> Array:
    if not ensemble.settings.confine:
        return np.full_like(ensemble.range, LIMIT) * [[-1], [1]]
    bounds: Array = ensemble.range + MARGIN * np.diff(ensemble.range, axis=0) * [[-1], [1]]
    return bounds
