"""Many small perceptrons as one. Each is a row of a flat `[rows, parameters]` buffer.

Activations are `[rows, features, samples]`: with samples last, narrow output layers multiply several times faster.

A row's results never depend on the other rows, to the bit, provided that `samples` is `aligned` (torch rounds the
tail of a tensor differently). Under autograd, the network must also be `is_even`, and its rows `abreast`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.affine import affine
from rlsweep_trainer.nn.kernels import Activation

T = TypeVar("T")
Flat = TypeVar("Flat", Tensor, Array)

CPU = torch.device("cpu")


def aligned(size: int) -> int:
    """The next multiple of what torch's widest CPU loop takes at once."""
    return -(-size // 32) * 32


@dataclass(frozen=True)
class Perceptron:
    """The shape of a network, and so the meaning of a row: `free` parameters, then each layer's weights and biases."""

    sizes: tuple[int, ...]
    """The widths, from the input to the output."""
    activation: Activation
    free: int = 0
    """Parameters outside the layers, such as a Gaussian's spread."""

    @cached_property
    def _offsets(self) -> list[int]:
        offsets = [aligned(self.free)]
        for inputs, outputs in pairwise(self.sizes):
            offsets.append(offsets[-1] + aligned((inputs + 1) * outputs))
        return offsets

    @property
    def size(self) -> int:
        return self._offsets[-1]

    @property
    def is_even(self) -> bool:
        """Whether autograd gives all rows the same weight gradients. BLAS rounds by where a product lies in memory."""
        return all(inputs * outputs % 16 == 0 for inputs, outputs in pairwise(self.sizes))

    def abreast(self, rows: Sequence[T]) -> list[T]:
        """What to stack for these rows. Where a layer of width 1 would be alone, the row runs beside its own copy."""
        return [*rows, *rows] if len(rows) == 1 and 1 in self.sizes else list(rows)

    def blocks(self, flat: Flat) -> list[Flat]:
        """Views of each layer's weights with its biases beneath them, `[rows, in + 1, out]`."""
        return [
            flat[:, offset : offset + (inputs + 1) * outputs].reshape(len(flat), inputs + 1, outputs)
            for offset, (inputs, outputs) in zip(self._offsets, pairwise(self.sizes), strict=False)
        ]

    def layers(self, flat: Flat) -> list[tuple[Flat, Flat]]:
        """Views of each layer's weights `[rows, in, out]` and biases `[rows, 1, out]`."""
        return [(block[:, :-1], block[:, -1:]) for block in self.blocks(flat)]

    def free_parameters(self, flat: Flat) -> Flat:
        """A view, `[rows, free, 1]`."""
        return flat[:, : self.free, None]

    def initial(self, rng: np.random.Generator, output_gain: float, outputs: int | None = None) -> Array:
        """One row, with orthogonal weights and zero biases. Outputs beyond the first `outputs` stay zero."""
        flat = np.zeros((1, self.size), np.float32)
        *hidden, last = (weight[0] for weight, _ in self.layers(flat))
        for weight in hidden:
            weight[:] = 2**0.5 * orthogonal(rng, *weight.shape)
        last[:, :outputs] = output_gain * orthogonal(rng, *last[:, :outputs].shape)
        return flat

    def __call__(self, flat: Tensor, inputs: Tensor) -> Tensor:
        """The outputs, differentiable to any order."""
        *hidden, (last_weight, last_bias) = self.layers(flat)
        for weight, bias in hidden:
            inputs = layer(bias.mT, weight.mT, inputs, self.activation)
        return layer(last_bias.mT, last_weight.mT, inputs, None)


def orthogonal(rng: np.random.Generator, *shape: int) -> Array:
    q, r = np.linalg.qr(rng.standard_normal((max(shape), min(shape))))
    q *= np.sign(r.diagonal())
    return q if q.shape == shape else q.T


@cache
def _minus_one(device: torch.device) -> Tensor:
    return torch.full((), -1.0, device=device)


def layer(bias: Tensor, left: Tensor, right: Tensor, activation: Activation | None) -> Tensor:
    if activation == "tanh":
        # tanh(x) = 2 sigmoid(2x) − 1, which takes a third of the time on a CPU.
        squashed = affine(bias, left, right, scale=2).sigmoid_()
        return torch.add(_minus_one(left.device), squashed, alpha=2)
    y = affine(bias, left, right)
    return y.relu_() if activation else y


class HostNetwork:
    """The same networks in numpy, for acting: on a few samples, its calls cost half of torch's."""

    def __init__(self, network: Perceptron, rows: Sequence[Array] | Array) -> None:
        """A list of rows is copied. One `[rows, parameters]` array is not, so that changes to it show."""
        *self._hidden, self._last = network.layers(np.asarray(rows))
        self._tanh = network.activation == "tanh"

    def __call__(self, x: Array) -> Array:
        """From `[rows, samples, inputs]` to `[rows, samples, outputs]`."""
        for weight, bias in self._hidden:
            x = x @ weight
            x += bias
            x = np.tanh(x, out=x) if self._tanh else np.maximum(x, 0, out=x)
        weight, bias = self._last
        x = x @ weight
        x += bias
        return x
