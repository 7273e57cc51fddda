"""Networks that give rewards: goalGAIL's discriminator, DIAYN's classifier and MUSIC's scorer."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.nn.adam import PAPER_EPSILON, Adam, Trainable
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.nn.kernels import Activation
from rlsweep_trainer.nn.layers import Perceptron, layer

Network = Callable[[Tensor], Tensor]
"""From `[samples, inputs]` to `[samples, outputs]`."""

AT_ONCE = 4096
"""Samples. More would leave a CPU's caches."""


class Judge:
    """Each trial trains its own alone, so no other trial can change how it rounds."""

    def __init__(self, name: str, sizes: tuple[int, ...], activation: Activation, rng: np.random.Generator) -> None:
        self._name, self._network = name, Perceptron(sizes, activation)
        self._trainable = Trainable.starting_at(self._network.initial(rng, 0.1)[0])

    def arrays(self) -> Arrays:
        return self._trainable.arrays(self._name)

    def _layers(self, flat: Tensor) -> list[Tensor]:
        return [part for pair in self._network.layers(flat) for part in pair]

    def _outputs(self, layers: list[Tensor], x: Tensor) -> Tensor:
        *hidden, (last_weight, last_bias) = zip(layers[::2], layers[1::2], strict=True)
        x = x[None]
        for weight, bias in hidden:
            x = layer(bias, x, weight, self._network.activation)
        return layer(last_bias, x, last_weight, None)[0]

    def __call__(self, inputs: Array, device: torch.device) -> Array:
        """From `[..., inputs]` to `[..., outputs]`."""
        layers = self._layers(torch.tensor(self._trainable.weights[None]).to(device))
        rows = torch.tensor(inputs.reshape(-1, inputs.shape[-1])).to(device)
        outputs = torch.cat([self._outputs(layers, some) for some in torch.split(rows, AT_ONCE)])
        return outputs.cpu().numpy().reshape(*inputs.shape[:-1], -1)

    def fit(self, loss: Callable[..., Tensor], data: list[Array], rate: float, device: torch.device) -> float:
        """One step on `loss(network, *minibatch)` for each entry of the data's first axis. Returns the mean loss."""
        adam = Adam(
            [self._trainable], rates=[rate], max_norms=[0], steps=len(data[0]), device=device, epsilon=PAPER_EPSILON
        )
        gradient, losses = torch.zeros_like(adam.weights), []
        # Views as leaves spare autograd from building a whole flat gradient for each layer.
        layers, places = [part.detach().requires_grad_() for part in self._layers(adam.weights)], self._layers(gradient)
        with without_denormals():
            for minibatch in zip(*(torch.tensor(part).to(device) for part in data), strict=True):
                value = loss(partial(self._outputs, layers), *minibatch)
                for place, part in zip(places, torch.autograd.grad(value, layers), strict=True):
                    place.copy_(part)
                adam.step(gradient)
                losses.append(value.detach())
        adam.write_back()
        return torch.stack(losses).mean().item()
