"""The variational autoencoder (Kingma and Welling, 2014). An iteration is an epoch, and a step is an image."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from rlsweep_core.training import Files
from rlsweep_trainer import mnist
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.minibatches import shuffle
from rlsweep_trainer.nn.adam import PAPER_EPSILON, Adam, Trainable
from rlsweep_trainer.nn.autoencoder import Autoencoder
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.vae import SIDE, VAESettings
from rlsweep_trainer.trial import Metrics, Trial

GRID = 8
"""A picture has this many rows and columns of images."""


def losses(network: Autoencoder, parameters: Sequence[Tensor], images: Tensor, noise: Tensor) -> Tensor:
    """Both terms of the negative evidence lower bound, in nats: `[2, rows, samples]`."""
    mean, log_variance = network.encode(parameters, images)
    logits = network.decode(parameters, mean + (log_variance / 2).exp() * noise)
    reconstruction = functional.binary_cross_entropy_with_logits(logits, images, reduction="none").sum(2)
    kl = -0.5 * (1 + log_variance - mean * mean - log_variance.exp()).sum(2)
    return torch.stack([reconstruction, kl])


class VAE(Trial[VAESettings]):
    def __init__(self, settings: VAESettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.digits = mnist.load(settings.data, settings.train_size, settings.test_size)
        self.network = Autoencoder(settings)
        self.model = Trainable.starting_at(self.network.initial(self.rng("weights")))

    def learned(self) -> Arrays:
        return self.model.arrays("model")

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        # A GPU takes all at once. One trial's products fill a CPU, where stacking would only change how they round.
        stacks = [[trial] for trial in trials] if device.type == "cpu" else [trials]
        return {trial: metrics for stack in stacks for trial, metrics in cls._epoch(stack, device).items()}

    @classmethod
    def _epoch(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        count, size = len(trials[0].digits.train), trials[0].settings.batch_size
        orders = np.stack([shuffle(trial.rng("order"), count, size, 1) for trial in trials], 1)
        rates = [scheduled(trial.settings.lr, trial.settings.lr_schedule, trial.progress) for trial in trials]
        models = [trial.model for trial in trials]
        adam = Adam(
            models, rates=rates, max_norms=[0] * len(trials), steps=len(orders), device=device, epsilon=PAPER_EPSILON
        )
        with without_denormals():
            training, held_out = cls._train(trials, adam, orders), cls._measure(trials, adam.weights)
        adam.write_back()
        for trial in trials:
            trial.steps += count
        return {
            trial: _named("", *seen) | _named("eval_", *unseen) | {"learning_rate": rate}
            for trial, seen, unseen, rate in zip(trials, training.T.tolist(), held_out.T.tolist(), rates, strict=True)
        }

    @classmethod
    def _train(cls, trials: Sequence[Self], adam: Adam, orders: Array) -> Tensor:
        """Returns the mean of each term of the loss, `[2, trials]`."""
        network, gradient = trials[0].network, torch.zeros_like(adam.weights)
        # With the flat buffer as its leaf, autograd would fill a copy of all of it for each layer.
        parameters = [view.detach().requires_grad_() for view in network.parameters(adam.weights)]
        slots, total = network.parameters(gradient), gradient.new_zeros(2, len(trials))
        for images, noise in cls._batches(trials, trials[0].digits.train, orders, "training", gradient.device):
            terms = losses(network, parameters, images, noise).mean(2)
            for slot, part in zip(slots, torch.autograd.grad(terms.sum(), parameters), strict=True):
                slot.copy_(part)
            adam.step(gradient)
            total += terms.detach()
        return total / len(orders)

    @classmethod
    def _measure(cls, trials: Sequence[Self], weights: Tensor) -> Tensor:
        """The mean of each term over the held-out images, `[2, trials]`."""
        network, test, size = trials[0].network, trials[0].digits.test, trials[0].settings.batch_size
        orders = np.resize(np.arange(len(test)), (-(-len(test) // size), 1, size)).repeat(len(trials), 1)
        parameters = network.parameters(weights)
        batches = cls._batches(trials, test, orders, "evaluation", weights.device)
        terms = torch.cat([losses(network, parameters, images, noise) for images, noise in batches], 2)
        return terms[..., : len(test)].mean(2)

    @classmethod
    def _batches(
        cls, trials: Sequence[Self], images: Array, orders: Array, purpose: str, device: torch.device
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """The images that `[batches, trials, size]` indices name, and noise for their codes."""
        batches, _, size = orders.shape
        shape = batches, size, trials[0].settings.latent_size
        draws = np.stack([trial.rng(purpose).standard_normal(shape, np.float32) for trial in trials], 1)
        pixels, indices, noise = (torch.from_numpy(array).to(device) for array in (images, orders, draws))
        for batch in range(batches):
            yield pixels[indices[batch]] / 255, noise[batch]

    def files(self, scratch: Path) -> Files:
        parameters = self.network.parameters(torch.from_numpy(self.model.weights)[None])
        originals = torch.from_numpy(self.digits.test[np.arange(GRID**2 // 2) % len(self.digits.test)])[None] / 255
        codes, _ = self.network.encode(parameters, originals)
        # The same draws at every epoch, so that a series of snapshots shows the decoder changing.
        draws = np.random.default_rng(0).standard_normal((1, GRID**2, self.settings.latent_size), np.float32)
        copies, samples = (self.network.decode(parameters, z).sigmoid() for z in (codes, torch.from_numpy(draws)))
        pairs = torch.stack([images.view(GRID // 2, -1) for images in (originals, copies)], 1)
        return {"reconstructions.png": _picture(pairs), "samples.png": _picture(samples)}


def _named(prefix: str, reconstruction: float, kl: float) -> Metrics:
    return {f"{prefix}loss": reconstruction + kl, f"{prefix}reconstruction_loss": reconstruction, f"{prefix}kl": kl}


def _picture(images: Tensor) -> bytes:
    grid = images.view(GRID, GRID, SIDE, SIDE).transpose(1, 2).reshape(GRID * SIDE, GRID * SIDE)
    Image.fromarray((255 * grid).round().byte().numpy()).save(png := io.BytesIO(), "PNG")
    return png.getvalue()
