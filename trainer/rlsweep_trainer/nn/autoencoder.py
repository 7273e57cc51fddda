"""Encoders and decoders of 28 × 28 images. Each pair is a row of a flat `[rows, parameters]` buffer.

Activations are `[rows, samples, features]`, and the features of a picture run over height, width and then channels.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.affine import affine
from rlsweep_trainer.nn.layers import Flat, aligned, orthogonal
from rlsweep_trainer.settings.vae import PIXELS, VAESettings

KERNEL = 4
_HEAD_GAIN = 0.01


@dataclass(frozen=True)
class Dense:
    inputs: int
    outputs: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.inputs, self.outputs

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return affine(bias[:, None], x, weight)


@dataclass(frozen=True)
class Convolution:
    inputs: int
    outputs: int
    stride: int
    transposed: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        first, last = (self.inputs, self.outputs) if self.transposed else (self.outputs, self.inputs)
        return first, KERNEL, KERNEL, last

    def __call__(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """Each row is one group of a grouped convolution."""
        convolve = functional.conv_transpose2d if self.transposed else functional.conv2d
        rows, side = len(x), math.isqrt(x.shape[2] // self.inputs)
        pictures = torch.unflatten(x, 2, (side, side, self.inputs)).movedim(0, 3).flatten(3).movedim(3, 1)
        result = convolve(pictures, weight.flatten(0, 1).movedim(3, 1), bias.flatten(), self.stride, groups=rows)
        return torch.unflatten(result.movedim(1, 3), 3, (rows, self.outputs)).movedim(3, 0).flatten(2)


Layer = Dense | Convolution


class Autoencoder:
    """The shape of both networks. Their `parameters` are each layer's weights and biases, the encoder's first."""

    def __init__(self, settings: VAESettings) -> None:
        latents, width = settings.latent_size, settings.channels
        self._encoder: list[Layer]
        self._decoder: list[Layer]
        if settings.architecture == "dense":
            self._encoder = [Dense(*pair) for pair in pairwise((PIXELS, *settings.hidden_sizes, 2 * latents))]
            self._decoder = [Dense(*pair) for pair in pairwise((latents, *settings.hidden_sizes[::-1], PIXELS))]
        else:
            # The sides are 28, 13, 5 and 2 on the way down, and 2, 6, 9 and 12 on the way up.
            down = [Convolution(1, width, 2), Convolution(width, width, 2), Convolution(width, width, 1)]
            up = [Convolution(width, width, stride, transposed=True) for stride in (2, 1, 1)]
            self._encoder = [*down, Dense(2 * 2 * width, 2 * latents)]
            self._decoder = [Dense(latents, 2 * 2 * width), *up, Dense(12 * 12 * width, PIXELS)]
        self._shapes = [shape for layer in self._encoder + self._decoder for shape in (layer.shape, (layer.outputs,))]
        *self._offsets, self.size = accumulate((aligned(math.prod(shape)) for shape in self._shapes), initial=0)

    def parameters(self, flat: Flat) -> list[Flat]:
        """Views, each with the rows first."""
        return [
            flat[:, offset : offset + math.prod(shape)].reshape(len(flat), *shape)
            for offset, shape in zip(self._offsets, self._shapes, strict=True)
        ]

    def initial(self, rng: np.random.Generator) -> Array:
        """One row, with orthogonal weights and zero biases."""
        flat = np.zeros((1, self.size), np.float32)
        gains = [*[2**0.5] * (len(self._encoder) - 1), _HEAD_GAIN, *[2**0.5] * (len(self._decoder) - 1), 1]
        for (weight,), gain in zip(self.parameters(flat)[::2], gains, strict=True):
            weight[:] = gain * orthogonal(rng, len(weight), weight[0].size).reshape(weight.shape)
        row: Array = flat[0]
        return row

    def encode(self, parameters: Sequence[Tensor], images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance of each image's code."""
        mean, log_variance = _through(self._encoder, parameters[: 2 * len(self._encoder)], images).chunk(2, 2)
        return mean, log_variance

    def decode(self, parameters: Sequence[Tensor], codes: Tensor) -> Tensor:
        """Each pixel's logit."""
        return _through(self._decoder, parameters[2 * len(self._encoder) :], codes)


def _through(layers: Sequence[Layer], parameters: Sequence[Tensor], x: Tensor) -> Tensor:
    for index, (layer, weight, bias) in enumerate(zip(layers, parameters[::2], parameters[1::2], strict=True)):
        x = layer(x.relu() if index else x, weight, bias)
    return x
