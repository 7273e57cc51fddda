"""`Backprop` with its products in bfloat16, for hardware that multiplies those several times faster."""

from itertools import pairwise

import torch
from torch import Tensor

from rlsweep_trainer.nn.layers import Backprop, Perceptron, through_activation

_SMALL_PRODUCT = 16**3
"""Up to so many multiplications, counted over all the rows, torch takes a path that rounds differently."""


class Bfloat16Backprop(Backprop):
    """All that the caller sees is float32. The weights are rounded anew by each `forward`.

    The last layer's forward product stays in float32: a value near 500 would otherwise move in steps of 2.
    Each layer's input ends in a row of ones, so that biases and their gradients need no passes of their own.
    """

    def __init__(self, network: Perceptron, flat: Tensor, samples: int, sharing: Backprop | None = None) -> None:
        self._activation, rows = network.activation, len(flat)
        self._buffers = [buffer[:rows] for buffer in sharing._buffers] if sharing else _buffers(network, flat, samples)
        self.gradient, self.inputs, self._features, self.outputs, self.output_gradient, *rounded = self._buffers
        self._values, self._deltas = [rounded[0].mT, *rounded[4::4]], rounded[1::4]
        self._blocks, self._block_gradients = rounded[2::4], rounded[3::4]
        self._masters, self._master_gradients = network.blocks(flat), network.blocks(self.gradient)
        self._rounded_inputs = rounded[0][..., :-1]
        self._units = [value[:, :-1] for value in self._values]
        self._weights = [block[:, :-1] for block in self._blocks]

    def forward(self) -> None:
        self._rounded_inputs.copy_(self.inputs)
        for block, master in zip(self._blocks, self._masters, strict=True):
            block.copy_(master)
        for block, x, y in zip(self._blocks, self._values, self._units[1:], strict=False):
            _product(block.mT, x, y)
            if self._activation == "tanh":
                y.tanh_()
            else:
                # As whole numbers the bits keep their sign, and a CPU need not convert them.
                y.view(torch.int16).clamp_min_(0)
        torch.bmm(self._masters[-1].mT, self._features.copy_(self._values[-1]), out=self.outputs)

    def backward(self) -> None:
        self._spread_deltas()
        layers = zip(self._values, self._deltas, self._block_gradients, self._master_gradients, strict=True)
        for x, delta, rounded, gradient in layers:
            gradient.copy_(_product(x, delta.mT, rounded))

    def input_gradient(self, last: int) -> Tensor:
        self._spread_deltas()
        weight, delta = self._weights[0][:, -max(last, 2) :], self._deltas[0]
        return _product(weight, delta, delta.new_empty(*weight.shape[:2], delta.shape[2]))[:, -last:].float()

    def _spread_deltas(self) -> None:
        self._deltas[-1].copy_(self.output_gradient)
        for layer in range(len(self._deltas) - 1, 0, -1):
            below = _product(self._weights[layer], self._deltas[layer], self._deltas[layer - 1])
            through_activation(below, self._units[layer], self._activation)


def _buffers(network: Perceptron, flat: Tensor, samples: int) -> list[Tensor]:
    """Five in float32. Then for each layer its input, its output's gradient, its weights and their gradient."""
    rows, sizes = len(flat), network.sizes
    shapes = [(samples, sizes[0]), (sizes[-2] + 1, samples), (sizes[-1], samples), (sizes[-1], samples)]
    buffers = [torch.zeros_like(flat), *(flat.new_zeros(rows, *shape) for shape in shapes)]
    for layer, (inputs, outputs) in enumerate(pairwise(sizes)):
        block = inputs + 1, outputs
        shapes = [(inputs + 1, samples) if layer else (samples, inputs + 1), (outputs, samples), block, block]
        buffers += [flat.new_ones(rows, *shape, dtype=torch.bfloat16) for shape in shapes]
    return buffers


def _product(left: Tensor, right: Tensor, out: Tensor) -> Tensor:
    if left.shape[1] * left.shape[2] * right.shape[2] > _SMALL_PRODUCT:
        return torch.bmm(left, right, out=out)
    for row, one, other in zip(out, left, right, strict=True):
        row.copy_(one.float() @ other.float())
    return out
