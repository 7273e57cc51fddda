"""A layer-normalised LSTM (Ba et al., 2016, equations 20 to 22) in front of a perceptron, with a leading axis of rows.

Its width is `aligned`, so no gate has a tail that torch would round differently. States are `[2, rows, envs, width]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.layers import Flat, HostNetwork, Perceptron, aligned, orthogonal

_EPSILON = 1e-5


@dataclass(frozen=True)
class Recurrent:
    """A row holds the perceptron's parameters, and then the LSTM's."""

    inputs: int
    top: Perceptron

    @property
    def width(self) -> int:
        return self.top.sizes[0]

    def parts(self, flat: Flat) -> tuple[Flat, ...]:
        """Views of the weights on the input and on the state, their gains, the bias, and the cell's gain and bias.

        The last weights on the input are those of a constant. Without them, normalising would hide the input's size.
        """
        inputs, width = self.inputs + 1, self.width
        block = flat[:, self.top.size :].reshape(len(flat), inputs + width + 4, 4 * width)
        gains, cell = block[:, inputs + width : -1], block[:, -1:]
        on_input, on_state = block[:, :inputs], block[:, inputs : inputs + width]
        cell_gain, cell_bias = cell[..., :width], cell[..., width : 2 * width]
        return on_input, on_state, gains[:, :1], gains[:, 1:2], gains[:, 2:], cell_gain, cell_bias

    def initial(self, rng: np.random.Generator) -> Array:
        top = self.top.initial(rng, output_gain=0.01)
        flat = np.hstack([top, np.zeros((1, (self.inputs + self.width + 5) * 4 * self.width), np.float32)])
        on_input, on_state, input_gain, state_gain, bias, cell_gain, _ = self.parts(flat)
        on_input[0], on_state[0] = orthogonal(rng, *on_input.shape[1:]), orthogonal(rng, *on_state.shape[1:])
        input_gain[:] = cell_gain[:] = 1
        # With a full gain on the state, gradients grow from step to step.
        state_gain[:] = 0.3
        # The forget gate starts open.
        bias[..., : self.width] = 1
        return flat

    def __call__(self, flat: Tensor, inputs: Tensor, state: Tensor, goes_on: Tensor) -> Tensor:
        """From `[rows, time, envs, inputs]` to `[rows, outputs, time × envs]`, padded to be `aligned`.

        `goes_on` is `[rows, time, envs, 1]`, and 0 where an episode ended with that step.
        """
        on_input, on_state, input_gain, state_gain, bias, cell_gain, cell_bias = self.parts(flat)
        driven = _normed(torch.baddbmm(on_input[:, -1:], inputs.flatten(1, 2), on_input[:, :-1])) * input_gain + bias
        (hidden, cell), outputs = state, []
        for drive, keep in zip(driven.view(*inputs.shape[:3], -1).unbind(1), goes_on.unbind(1), strict=True):
            gates = torch.addcmul(drive, _normed(torch.bmm(hidden, on_state)), state_gain)
            forget, admit, show, fresh = gates.sigmoid().chunk(4, 2)
            cell = torch.addcmul(forget * cell, admit, 2 * fresh - 1)
            hidden = show * torch.addcmul(cell_bias, _normed(cell), cell_gain).tanh()
            outputs.append(hidden)
            hidden, cell = hidden * keep, cell * keep
        features = torch.stack(outputs, 1).flatten(1, 2)
        return self.top(flat, functional.pad(features, (0, 0, 0, aligned(features.shape[1]) - features.shape[1])).mT)


def _normed(values: Tensor) -> Tensor:
    return functional.layer_norm(values, values.shape[-1:], eps=_EPSILON)


class HostRecurrent:
    """The same networks in numpy, a step at a time."""

    def __init__(self, network: Recurrent, rows: Sequence[Array], state: Array) -> None:
        self._parts, self._top, self.state = network.parts(np.stack(rows)), HostNetwork(network.top, rows), state

    def __call__(self, x: Array) -> Array:
        """From `[rows, envs, inputs]` to `[rows, envs, outputs]`. It advances `state` in place."""
        on_input, on_state, input_gain, state_gain, bias, cell_gain, cell_bias = self._parts
        hidden, cell = self.state
        gates = _host_normed(x @ on_input[:, :-1] + on_input[:, -1:]) * input_gain + bias
        gates += _host_normed(hidden @ on_state) * state_gain
        forget, admit, show, fresh = np.split(np.tanh(gates / 2) / 2 + 0.5, 4, 2)
        cell[:] = forget * cell + admit * (2 * fresh - 1)
        hidden[:] = show * np.tanh(_host_normed(cell) * cell_gain + cell_bias)
        return self._top(hidden)


def _host_normed(values: Array) -> Array:
    centred = values - values.mean(2, keepdims=True)
    scaled: Array = centred / np.sqrt(np.mean(centred * centred, 2, keepdims=True) + _EPSILON)
    return scaled
