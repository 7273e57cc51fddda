"""What a policy network's outputs mean for an action space.

For every kind, a *sample* is the outputs plus `noise`, and `to_env` turns it into the environment's action.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from torch import Tensor

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.adam import column
from rlsweep_trainer.nn.distributions import Categorical, Gaussian, MultiCategorical
from rlsweep_trainer.nn.layers import Perceptron
from rlsweep_trainer.settings.common import VARIANCE_FLOOR, PolicySettings

# Environments write "no bound" as the largest float too.
_UNBOUNDED = 1e6


class Spread:
    """How free parameters `[rows, actions, 1]` give variances, for trials of one `std_style`.

    Written with `exp` and `log1p`, which round alike throughout a tensor; `sigmoid` and `softplus` do not.
    """

    def __init__(self, settings: Sequence[PolicySettings], device: torch.device) -> None:
        self._style = settings[0].std_style
        if self._style == "sigmoidal":
            self._low, self._span, self._beta = (
                column(values, device)[..., None] for values in zip(*map(_sigmoid_shape, settings), strict=True)
            )

    def __call__(self, free: Tensor) -> tuple[Tensor, Tensor]:
        """The variances and their derivatives."""
        grown = free.exp()
        if self._style == "exp":
            return grown + VARIANCE_FLOOR, grown
        if self._style == "softplus":
            return (-free.abs()).exp().log1p() + (free + free.abs()) / 2 + VARIANCE_FLOOR, 1 - 1 / (1 + grown)
        share = 1 - self._beta / (self._beta + grown)
        return self._low + self._span * share, self._span * share * (1 - share)

    @staticmethod
    def initial(settings: PolicySettings) -> float:
        """The free parameter that gives `initial_std`."""
        variance = settings.initial_std**2
        if settings.std_style == "sigmoidal":
            low, span, beta = _sigmoid_shape(settings)
            return math.log(beta / (span / (variance - low) - 1))
        above = variance - VARIANCE_FLOOR
        return math.log(above) if settings.std_style == "exp" else above + math.log(-math.expm1(-above))


def _sigmoid_shape(settings: PolicySettings) -> tuple[float, float, float]:
    assert settings.std_range
    low, high = settings.std_range
    return low**2, high**2 - low**2, settings.std_beta or 1.0


class _ChoosingHead:
    size: int
    free = 0

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...], free: Array, spread: Spread) -> Array:
        # The largest of the logits plus Gumbel noise is a draw from their softmax.
        return rng.gumbel(size=(*shape, self.size)).astype(np.float32)


class DiscreteHead(_ChoosingHead):
    def __init__(self, space: spaces.Discrete[Any]) -> None:
        self.size, self._start = int(space.n), int(space.start)

    def to_env(self, samples: Array) -> Any:
        """From `[count, size]` to a sequence of `count` actions."""
        return (samples.argmax(1) + self._start).tolist()

    def actions(self, samples: Array) -> Array:
        """The samples as the distribution takes them."""
        return np.asarray(samples.argmax(1)[:, None] == np.arange(self.size), np.float32)

    def distribution(self, outputs: Tensor, free: Tensor, spread: Spread) -> Any:
        return Categorical(outputs)


class MultiDiscreteHead(_ChoosingHead):
    def __init__(self, space: spaces.MultiDiscrete) -> None:
        self._space, self._sizes = space, space.nvec.ravel().tolist()
        self._offsets, self.size = np.cumsum([0, *self._sizes[:-1]]), sum(self._sizes)

    def _choices(self, samples: Array) -> Array:
        return np.stack([part.argmax(1) for part in np.split(samples, self._offsets[1:], 1)], 1)

    def to_env(self, samples: Array) -> Any:
        return (self._choices(samples).reshape(-1, *self._space.shape) + self._space.start).astype(self._space.dtype)

    def actions(self, samples: Array) -> Array:
        chosen = np.zeros_like(samples)
        np.put_along_axis(chosen, self._choices(samples) + self._offsets, 1, 1)
        return chosen

    def distribution(self, outputs: Tensor, free: Tensor, spread: Spread) -> Any:
        return MultiCategorical(outputs, self._sizes)


class ContinuousHead:
    """The policy sees bounded actions as running from −1 to 1. Only the environment gets them clipped."""

    def __init__(self, space: spaces.Box) -> None:
        self.size = self.free = space.low.size
        self._space = space
        low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        bounded = (low > -_UNBOUNDED) & (high < _UNBOUNDED)
        self.is_bounded = bool(bounded.all())
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._middle, self._half = ((high + low) / 2).astype(space.dtype), ((high - low) / 2).astype(space.dtype)
        self._rescales = bool(self._middle.any() or (self._half != 1).any())

    def noise(self, rng: np.random.Generator, shape: tuple[int, ...], free: Array, spread: Spread) -> Array:
        variance, _ = spread(torch.from_numpy(free))
        noise = rng.standard_normal((*shape, self.size), np.float32)
        noise *= variance.sqrt().numpy().ravel()
        return noise

    def to_env(self, samples: Array) -> Any:
        actions = samples.reshape(-1, *self._space.shape)
        if self._rescales:
            actions = actions * self._half + self._middle
        # Unlike `clip`, these let no NaN through to a simulator.
        return np.fmin(np.fmax(actions, self._space.low), self._space.high, dtype=self._space.dtype)

    def from_env(self, action: Any) -> Array:
        """The sample, `[size]`, that stands for one of the environment's actions."""
        offsets = np.reshape(action, self._space.shape) - self._middle
        return np.asarray(offsets / np.where(self._half, self._half, 1), np.float32).ravel()

    def actions(self, samples: Array) -> Array:
        return samples

    def distribution(self, outputs: Tensor, free: Tensor, spread: Spread) -> Any:
        return Gaussian(outputs, *spread(free))


Head = DiscreteHead | MultiDiscreteHead | ContinuousHead


def head_for(space: Space[Any]) -> Head:
    if isinstance(space, spaces.Discrete):
        return DiscreteHead(space)
    if isinstance(space, spaces.MultiDiscrete):
        return MultiDiscreteHead(space)
    assert isinstance(space, spaces.Box)
    return ContinuousHead(space)


def policy_parts(settings: PolicySettings, observation_size: int, space: Space[Any]) -> tuple[Perceptron, Head]:
    head = head_for(space)
    return Perceptron((observation_size, *settings.hidden_sizes, head.size), settings.activation, head.free), head
