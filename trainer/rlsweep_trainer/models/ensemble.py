"""Deterministic models of the change in the observation, which are fitted side by side as rows of one batch."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.nn.adam import PAPER_EPSILON, Adam, Trainable
from rlsweep_trainer.nn.backprop import PASSES, Backprop
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.nn.layers import Perceptron
from rlsweep_trainer.normalizers import Moments
from rlsweep_trainer.settings.model_based import EnsembleSettings
from rlsweep_trainer.trial import Metrics


class Ensemble:
    """As a trial keeps it on the host. A *table* has a row for each step: its observation, action and change.

    With `weight_norm`, a member's weights are directions, and are followed by each unit's length.
    """

    def __init__(self, settings: EnsembleSettings, observations: int, actions: int) -> None:
        self.settings, self.inputs = settings, observations + actions
        self.network = Perceptron((self.inputs, *settings.model_hidden_sizes, observations), settings.model_activation)
        size = self.network.size + settings.weight_norm * sum(self.network.sizes[1:])
        self.members = [Trainable.starting_at(np.zeros(size, np.float32)) for _ in range(settings.ensemble_size)]
        self.moments = Moments.empty(self.inputs + observations)
        self.range = np.zeros((2, observations), np.float32)
        """The lowest and highest real value of each coordinate of the observation."""

    def arrays(self) -> Arrays:
        """For `Trial.learned`."""
        arrays = {"model_moments": self.moments.state, "model_range": self.range}
        for index, member in enumerate(self.members):
            arrays |= member.arrays(f"model{index}")
        return arrays

    @property
    def is_fitted(self) -> bool:
        return bool(self.members[0].clock[0])

    def initialize(self, rng: np.random.Generator) -> None:
        for member in self.members:
            weights = self.network.initial(rng, output_gain=1)
            lengths = [np.linalg.norm(weight, axis=1) for weight, _ in self.network.layers(weights)]
            member.weights[:] = np.hstack([weights, *lengths] if self.settings.weight_norm else [weights])
            member.moments[:] = member.clock[:] = 0

    def weights(self, device: torch.device) -> Tensor:
        """As `network` takes them."""
        stacked = torch.from_numpy(np.stack([member.weights for member in self.members])).to(device)
        return WeightNorm(self.network, stacked).refresh() if self.settings.weight_norm else stacked

    def passes(self, weights: Tensor, samples: int) -> Backprop:
        return PASSES[self.settings.precision](self.network, weights, samples)

    @torch.inference_mode()
    def error(self, table: Array, device: torch.device) -> float:
        """The members' mean squared error, with each coordinate's change in units of its standard deviation."""
        order = np.tile(np.arange(len(table)), (len(self.members), 1))
        passes = self.passes(self.weights(device), min(self.settings.model_batch_size, len(table)))
        return float(_errors(passes, self._standardized(table, device), order).mean())

    @torch.inference_mode()
    def fit(self, table: Array, rng: np.random.Generator, device: torch.device) -> Metrics:
        """Each member has its own split and its own order, and leaves the batch when it stops."""
        settings, count = self.settings, len(self.members)
        self._measure(table)
        columns = self._standardized(table, device)
        splits = rng.permuted(np.tile(np.arange(len(table)), (count, 1)), axis=1)
        held = min(max(round(settings.validation_share * len(table)), 1), len(table) - 1)
        stopping = EarlyStopping(count, settings.persistence)
        for _ in range(settings.model_epochs if self.is_fitted else settings.first_model_epochs):
            if not len(active := stopping.active):
                break
            order = rng.permuted(splits[active, held:], axis=1)
            passes = self._epoch([self.members[index] for index in active], columns, order)
            stopping.note(_errors(passes, columns, splits[active, :held]))
        return {"validation_loss": float(stopping.losses.mean()), "model_epochs": float(stopping.epochs.mean())}

    def _measure(self, table: Array) -> None:
        """Another trial's models keep their units until the table has as many steps as those came from.

        New units change what the weights mean, and a few steps are too few to learn it all again.
        """
        before = table[:, : self.range.shape[1]]
        seen = [before, before + table[:, self.inputs :]]
        if self.is_fitted and len(table) < min(self.moments.state[0, 0], self.settings.buffer_size):
            seen.append(self.range)
        else:
            self.moments.state[:] = Moments.empty(table.shape[1]).state
            self.moments.add(table)
        self.range[:] = np.min([each.min(0) for each in seen], 0), np.max([each.max(0) for each in seen], 0)

    def _standardized(self, table: Array, device: torch.device) -> tuple[Tensor, Tensor]:
        """The inputs and the targets."""
        scaled = torch.from_numpy((table - self.moments.mean) * self.moments.scale).to(device)
        return scaled[:, : self.inputs].contiguous(), scaled[:, self.inputs :].contiguous()

    def _epoch(self, members: Sequence[Trainable], columns: tuple[Tensor, Tensor], order: Array) -> Backprop:
        """Returns the passes, which hold the weights that it ended with."""
        device, size = columns[0].device, min(self.settings.model_batch_size, order.shape[1])
        minibatches = _minibatches(order, size, device)
        rates, limits = [self.settings.model_lr] * len(members), [0.0] * len(members)
        adam = Adam(
            members, rates=rates, max_norms=limits, steps=len(minibatches), device=device, epsilon=PAPER_EPSILON
        )
        norm = WeightNorm(self.network, adam.weights) if self.settings.weight_norm else None
        passes = self.passes(norm.refresh() if norm else adam.weights, size)
        with without_denormals():
            for minibatch in minibatches:
                _residuals(passes, columns, minibatch).mul_(2 / (size * self.network.sizes[-1]))
                passes.backward()
                adam.step(norm.gradient(passes.gradient) if norm else passes.gradient)
                if norm:
                    norm.refresh()
        adam.write_back()
        return passes


class EarlyStopping:
    """A member stops the first time that its loss exceeds its own running average, which starts half as high again."""

    def __init__(self, count: int, persistence: float) -> None:
        self._persistence, self._averages = persistence, np.zeros(count)
        self.active, self.losses, self.epochs = np.arange(count), np.zeros(count), np.zeros(count, np.int64)

    def note(self, losses: Array) -> None:
        """Those of the `active` members, after an epoch."""
        active = self.active
        averages = np.where(self.epochs[active], self._averages[active], 1.5 * losses)
        self._averages[active] = self._persistence * averages + (1 - self._persistence) * losses
        self.losses[active] = losses
        self.epochs[active] += 1
        self.active = active[losses <= averages]


class WeightNorm:
    """Between rows of directions and lengths, and the plain weights that they stand for (Salimans and Kingma, 2016)."""

    def __init__(self, network: Perceptron, rows: Tensor) -> None:
        self._network, self._rows = network, rows
        self._plain, self._gradient = rows[:, : network.size].clone(), torch.zeros_like(rows)
        self._layers = [
            (direction, bias, length, *plain)
            for (direction, bias, length), plain in zip(self._parts(rows), network.layers(self._plain), strict=True)
        ]
        self._gradients = self._parts(self._gradient)

    def _parts(self, rows: Tensor) -> list[tuple[Tensor, Tensor, Tensor]]:
        lengths = rows[:, None, self._network.size :].split_with_sizes(list(self._network.sizes[1:]), 2)
        return [(*layer, length) for layer, length in zip(self._network.layers(rows), lengths, strict=True)]

    def refresh(self) -> Tensor:
        """The plain weights, always in the same buffer."""
        self._inverse_norms = []
        for direction, bias, length, plain_weight, plain_bias in self._layers:
            inverse = torch.mul(direction, direction, out=plain_weight).sum(1, keepdim=True).rsqrt_()
            torch.mul(direction, length * inverse, out=plain_weight)
            plain_bias.copy_(bias)
            self._inverse_norms.append(inverse)
        return self._plain

    def gradient(self, by_plain: Tensor) -> Tensor:
        """Equation 3 of the paper."""
        parts = zip(self._layers, self._inverse_norms, self._network.layers(by_plain), self._gradients, strict=True)
        for (direction, _, length, _, _), inverse, (on_weight, on_bias), (by_direction, by_bias, by_length) in parts:
            along = torch.mul(on_weight, direction, out=by_direction).sum(1, keepdim=True).mul_(inverse)
            torch.addcmul(on_weight, direction, along * inverse, value=-1, out=by_direction).mul_(length * inverse)
            by_length.copy_(along)
            by_bias.copy_(on_bias)
        return self._gradient


def _minibatches(order: Array, size: int, device: torch.device) -> Tensor:
    """From `[members, steps]` indices to `[minibatches, members × size]`. The last is filled up from the first."""
    count = -(-order.shape[1] // size)
    filled = order.take(np.arange(count * size), axis=1, mode="wrap").reshape(len(order), count, size)
    return torch.from_numpy(filled.swapaxes(0, 1).reshape(count, -1)).to(device)


def _residuals(passes: Backprop, columns: tuple[Tensor, Tensor], minibatch: Tensor) -> Tensor:
    """They are left in `output_gradient`."""
    inputs, targets = columns
    torch.index_select(inputs, 0, minibatch, out=passes.inputs.flatten(0, 1))
    passes.forward()
    wanted = targets.index_select(0, minibatch).view(*passes.inputs.shape[:2], -1)
    return torch.sub(passes.outputs, wanted.mT, out=passes.output_gradient)


def _errors(passes: Backprop, columns: tuple[Tensor, Tensor], order: Array) -> Array:
    """Each member's mean squared error on its own steps. This is the one time in an epoch that a GPU is waited for."""
    minibatches = _minibatches(order, passes.inputs.shape[1], passes.inputs.device)
    errors = torch.cat([_residuals(passes, columns, each).square_().mean(1) for each in minibatches], 1)
    return errors[:, : order.shape[1]].mean(1).cpu().numpy()
