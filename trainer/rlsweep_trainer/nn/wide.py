"""`Backprop` for wide float32 networks on a CPU with AVX-512.

On AMD's, the BLAS behind `bmm` reaches half the speed of oneDNN, which torch offers for one linear layer at a time.
"""

from itertools import pairwise

import torch
from torch import Tensor

from rlsweep_trainer.nn.layers import Backprop, Perceptron, through_activation

_WORTHWHILE = 1 << 22
"""The multiplications in one row's largest product, from which the gain outweighs the many more calls."""


def is_wide(network: Perceptron, samples: int, device: torch.device) -> bool:
    """It never depends on the number of rows, since the two kinds of passes round differently."""
    largest = samples * max((inputs * outputs for inputs, outputs in pairwise(network.sizes[1:-1])), default=0)
    return largest >= _WORTHWHILE and device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"


def backprop(network: Perceptron, flat: Tensor, samples: int) -> Backprop:
    """The faster kind of float32 passes."""
    return (WideBackprop if is_wide(network, samples, flat.device) else Backprop)(network, flat, samples)


class WideBackprop(Backprop):
    """Takes one row at a time through all its layers. Hidden activations are `[samples, features]` here."""

    def __init__(self, network: Perceptron, flat: Tensor, samples: int, sharing: Backprop | None = None) -> None:
        self._activation, rows, sizes = network.activation, len(flat), network.sizes
        if sharing:
            self._buffers = [buffer[:rows] for buffer in sharing._buffers]
        else:
            shapes = (network.size,), (samples, sizes[0]), (sizes[-1], samples), (sizes[-1], samples)
            self._buffers = [flat.new_zeros(rows, *shape) for shape in shapes]
        self.gradient, self.inputs, self.outputs, self.output_gradient = self._buffers
        self._layers, self._layer_gradients = (
            [[(weight[row], bias[row, 0]) for weight, bias in network.layers(each)] for row in range(rows)]
            for each in (flat, self.gradient)
        )
        self._values: list[list[Tensor]] = sharing._values if isinstance(sharing, WideBackprop) else [[]] * rows
        """For each row, each layer's input."""

    def forward(self) -> None:
        for row, (*hidden, (last_weight, last_bias)) in enumerate(self._layers):
            values = self._values[row] = [self.inputs[row]]
            for weight, bias in hidden:
                values.append(_product(values[-1], weight, bias, self._activation))
            torch.addmm(last_bias[:, None], last_weight.T, values[-1].T, out=self.outputs[row])

    def backward(self) -> None:
        for row, gradients in enumerate(self._layer_gradients):
            for x, delta, (weight, bias) in zip(self._values[row], self._deltas(row), gradients, strict=True):
                # The left factor is copied to be transposed, so it had better be the narrower.
                weight.copy_(_product(x.T, delta) if len(weight) <= len(bias) else _product(delta.T, x).T)
                torch.sum(delta, 0, out=bias)

    def input_gradient(self, last: int) -> Tensor:
        return torch.stack([layers[0][0][-last:] @ self._deltas(row)[0].T for row, layers in enumerate(self._layers)])

    def _deltas(self, row: int) -> list[Tensor]:
        """The gradients by each layer's output, before its activation."""
        deltas = [self.output_gradient[row].T]
        for x, (weight, _) in zip(self._values[row][:0:-1], self._layers[row][:0:-1], strict=True):
            deltas.insert(0, _product(deltas[0], weight.T))
            through_activation(deltas[0], x, self._activation)
        return deltas


def _product(left: Tensor, right: Tensor, bias: Tensor | None = None, activation: str = "none") -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(left, right.T, bias, activation, [], "")
    return result
