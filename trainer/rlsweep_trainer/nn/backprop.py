"""Forward and backward passes over fixed buffers, without autograd, whose bookkeeping would cost more than they do."""

from functools import partial
from typing import ClassVar

import torch
from torch import Tensor

from rlsweep_trainer.nn.crew import Kernel
from rlsweep_trainer.nn.kernels import activate, copy, product, run, slope
from rlsweep_trainer.nn.layers import Perceptron


class Backprop:
    """Fill `inputs` and call `forward`; then fill `output_gradient` and call `backward`, which sets `gradient`.

    Each layer's input ends in a row of ones, so that biases and their gradients need no passes of their own.
    """

    dtype: ClassVar[torch.dtype] = torch.float32
    """Of the products. All that the caller sees is float32."""

    def __init__(
        self, network: Perceptron, flat: Tensor, samples: int, sharing: "Backprop | None" = None, *, real: int = 0
    ) -> None:
        """Passes that never overlap stay in the CPU's caches by `sharing` another's buffers, or their first rows.

        If only the first `real` samples count, the others are left out, and their outputs are 0.
        """
        self._buffers: list[Tensor] = []
        self._network, self._shared = network, iter(sharing._buffers if sharing else ())
        self._flat, sizes = flat, network.sizes
        self.gradient = self._buffer(network.size)
        self.inputs = self._buffer(samples, sizes[0])
        """Samples first, as they are gathered."""
        self.outputs, self.output_gradient = self._buffer(sizes[-1], samples), self._buffer(sizes[-1], samples)
        self._real = real = real or samples
        self._values = [self._buffer(real, sizes[0] + 1, dtype=self.dtype, fill=1).mT]
        self._values += [self._buffer(width + 1, real, dtype=self.dtype, fill=1) for width in sizes[1:-1]]
        self._units = [value[:, :-1] for value in self._values]
        self._forward: list[Kernel] = [copy(self.inputs[:, :real], self._units[0].mT)]
        self._descents: list[Kernel] = []
        self._gradients: list[Kernel] = []
        self._to_inputs: dict[int, tuple[list[Kernel], Tensor]] = {}
        self._plan_forward()
        self._plan_backward()

    def _buffer(self, *shape: int, dtype: torch.dtype = torch.float32, fill: float = 0) -> Tensor:
        shared, rows = next(self._shared, None), len(self._flat)
        buffer = self._flat.new_full((rows, *shape), fill, dtype=dtype) if shared is None else shared[:rows]
        self._buffers.append(buffer)
        return buffer

    def _factor(self, tensor: Tensor, plan: list[Kernel], dtype: torch.dtype) -> Tensor:
        """What stands for it in a product of that type, once the plan has run this far."""
        if tensor.dtype == dtype:
            return tensor
        plan.append(copy(tensor, converted := self._buffer(*tensor.shape[1:], dtype=dtype)))
        return converted

    def _plan_forward(self) -> None:
        plan, masters = self._forward, self._network.blocks(self._flat)
        self._blocks = [self._factor(master, plan, self.dtype) for master in masters]
        for block, x, y in zip(self._blocks, self._values, self._units[1:], strict=False):
            plan += product(block.mT, x, y), activate(y, self._network.activation)
        # In bfloat16, a value near 500 would move in steps of 2.
        features = self._factor(self._values[-1], plan, torch.float32)
        plan.append(product(masters[-1].mT, features, self.outputs[..., : self._real]))

    def _plan_backward(self) -> None:
        self._deltas = deltas = [self._factor(self.output_gradient[..., : self._real], self._descents, self.dtype)]
        """The gradients by each layer's output, before its activation."""
        for block, y in zip(self._blocks[:0:-1], self._units[:0:-1], strict=True):
            below = self._buffer(*y.shape[1:], dtype=self.dtype)
            self._descents += product(block[:, :-1], deltas[0], below), slope(below, y, self._network.activation)
            deltas.insert(0, below)
        for x, delta, gradient in zip(self._values, deltas, self._network.blocks(self.gradient), strict=True):
            if gradient.dtype == self.dtype:
                self._gradients.append(product(x, delta.mT, gradient))
            else:
                rounded = self._buffer(*gradient.shape[1:], dtype=self.dtype)
                self._gradients += product(x, delta.mT, rounded), copy(rounded, gradient)

    def forward(self) -> None:
        run(self._forward)

    def backward(self) -> None:
        run(self._descents)
        run(self._gradients)

    def input_gradient(self, last: int) -> Tensor:
        """In place of `backward`, at half its cost: the gradient by the `last` inputs, `[rows, last, samples]`.

        The next call overwrites it.
        """
        if last not in self._to_inputs:
            # In torch, a width of 1 would round differently in a row that is alone.
            weight, delta = self._blocks[0][:, :-1][:, -max(last, 2) :], self._deltas[0]
            out = delta.new_empty(*weight.shape[:2], delta.shape[2])
            result = self.outputs.new_zeros(len(out), last, self.outputs.shape[2])
            plan = [*self._descents, product(weight, delta, out), copy(out[:, -last:], result[..., : self._real])]
            self._to_inputs[last] = plan, result
        plan, result = self._to_inputs[last]
        run(plan)
        return result

    def tangent(self, direction: Tensor) -> Kernel:
        """After `forward`, this puts into `output_gradient` the outputs' derivative as the weights move that way."""
        plan: list[Kernel] = []
        layers = zip(self._network.blocks(direction), self._blocks, self._values, self._deltas, strict=True)
        for layer, (moved, block, x, change) in enumerate(layers):
            plan.append(product(moved.mT, x, change))
            if layer:
                inherited = torch.empty_like(change)
                plan += product(block[:, :-1].mT, self._deltas[layer - 1], inherited), partial(change.add_, inherited)
            if layer + 1 < len(self._units):
                plan.append(slope(change, self._units[layer + 1], self._network.activation))
        return partial(run, plan)


class Bfloat16Backprop(Backprop):
    """For hardware that multiplies those several times faster. The weights are rounded anew by each `forward`."""

    dtype = torch.bfloat16


PASSES = {"float32": Backprop, "bfloat16": Bfloat16Backprop}
"""By the setting `precision`."""
