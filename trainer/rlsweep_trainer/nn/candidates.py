"""Perceptrons as a search sees them: each is a row of weights in which every entry matters."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.layers import CPU, orthogonal
from rlsweep_trainer.settings.evolution import EvolutionSettings

_EPSILON = 1e-5


def _layers(rows: Any, sizes: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Views of each layer's weights `[rows, in, out]` and biases `[rows, 1, out]`."""
    end = 0
    for inputs, outputs in pairwise(sizes):
        start, end = end, end + (inputs + 1) * outputs
        block = rows[:, start:end].reshape(len(rows), inputs + 1, outputs)
        yield block[:, :-1], block[:, -1:]


def initial_weights(settings: EvolutionSettings, inputs: int, outputs: int, rng: np.random.Generator) -> Array:
    row = np.full(settings.weight_count(inputs, outputs), settings.initial_mean or 0.0)
    if settings.initial_mean is None:
        for (weight,), _ in _layers(row[None], (inputs, *settings.hidden_sizes)):
            weight[:] = orthogonal(rng, *weight.shape)
    return row


class Candidates:
    """One forward pass for all the rows. On the CPU it is numpy's, whose calls cost half of torch's."""

    def __init__(
        self, settings: EvolutionSettings, inputs: int, outputs: int, rows: Array, device: torch.device = CPU
    ) -> None:
        self._settings, self._sizes = settings, (inputs, *settings.hidden_sizes, outputs)
        self._device = None if device.type == "cpu" else device
        self._tanh: Any = torch.tanh if self._device else np.tanh
        self._hold(self._placed(np.array(rows, np.float32)))

    def keep(self, rows: list[int]) -> None:
        """Drop all the others."""
        self._hold(self._rows[rows])

    def __call__(self, inputs: Array) -> Array:
        """From `[rows, samples, inputs]` to `[rows, samples, outputs]`."""
        x = self._placed(inputs)
        for weight, bias in self._hidden:
            x = x @ weight + bias
            x = self._tanh(x) if self._settings.activation == "tanh" else x.clip(min=0)
            if self._settings.layer_norm:
                x -= x.sum(2, keepdims=True) / x.shape[2]
                x /= ((x * x).sum(2, keepdims=True) / x.shape[2] + _EPSILON) ** 0.5
        weight, bias = self._last
        x = x @ weight + bias
        outputs: Array = x.cpu().numpy() if self._device else x
        return outputs

    def _hold(self, rows: Any) -> None:
        self._rows = rows
        *self._hidden, self._last = _layers(rows, self._sizes)

    def _placed(self, array: Array) -> Any:
        return torch.from_numpy(array).to(self._device) if self._device else array
