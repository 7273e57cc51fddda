"""Value functions: what a rollout's returns are measured against."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.minibatches import Minibatches, stretches
from rlsweep_trainer.nn.adam import Adam, Trainable
from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.distributions import Gaussian
from rlsweep_trainer.nn.layers import Perceptron
from rlsweep_trainer.settings.common import VARIANCE_FLOOR

_RIDGES = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1)


def linear_features(observations: Tensor, times: Tensor) -> Tensor:
    """Those of Duan et al. (2016), from `[rows, size, samples]` and each sample's step in its episode."""
    clipped, time = observations.clamp(-10, 10).double(), times.double() / 100
    return torch.cat([clipped, clipped * clipped, time, time * time, time * time * time, torch.ones_like(time)], 1)


def fit_linear(features: Tensor, returns: Tensor, real: Tensor | None = None) -> Tensor:
    """Each row's ridge regression, as `[rows, 1, features]` coefficients: `coefficients @ features` predicts.

    `returns` and `real`, which is 0 for samples to leave out, are `[rows, 1, samples]`. Nothing waits for the device.
    """
    counted = features if real is None else features * real
    gram, moments = counted @ features.mT, counted @ returns.double().mT
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    chosen = torch.zeros_like(moments)
    for ridge in reversed(_RIDGES):
        solution, _ = torch.linalg.solve_ex(gram + ridge * identity, moments)
        chosen = torch.where(solution.isfinite().all(1, keepdim=True), solution, chosen)
    return chosen.mT


class LinearBaseline:
    """It predicts with its fit to the previous rollout, and 0 before the first.

    Predictions stay within the returns that it was fitted to. Fitted to a short stretch of an episode, the cubic in
    time is wild beyond it, and bootstrapping would feed that into the next fit until it overflowed.
    """

    def __init__(self, coefficients: Array) -> None:
        self.coefficients, self.range = coefficients, np.zeros(2)

    @classmethod
    def empty(cls, observation_size: int) -> "LinearBaseline":
        return cls(np.zeros(2 * observation_size + 4))

    def arrays(self) -> Arrays:
        return {"baseline": self.coefficients, "baseline_range": self.range}

    def predict(self, inputs: Array, times: Array) -> Array:
        return (torch.tensor(self.coefficients) @ self._features(inputs, times)[0]).clamp(*self.range).numpy()

    def fit(self, inputs: Array, times: Array, returns: Array) -> None:
        self.coefficients[:] = fit_linear(self._features(inputs, times), torch.tensor(returns)[None, None]).numpy()
        self.range[:] = returns.min(), returns.max()

    @staticmethod
    def _features(inputs: Array, times: Array) -> Tensor:
        return linear_features(torch.from_numpy(inputs).mT[None], torch.from_numpy(times)[None, None])


def value_network(policy: Perceptron, kind: str) -> Perceptron:
    """It has the policy's shape and uses only its first output, so that PPO can train both as rows of one batch."""
    return replace(policy, free=1) if kind == "gaussian" else policy


class ValueLesson(NamedTuple):
    value: Trainable
    table: Arrays
    """With `inputs` and `targets`."""
    order: Array
    lr: float
    max_norm: float


def fit_values(network: Perceptron, lessons: Sequence[ValueLesson], gaussian: bool, device: torch.device) -> None:
    """By the squared error, or the likelihood of a Gaussian whose log variance is the network's free parameter."""
    for active, stretch in stretches([len(lesson.order) for lesson in lessons]):
        _fit(network, [lessons[index] for index in active], stretch, gaussian, device)


@torch.inference_mode()
def _fit(
    network: Perceptron, lessons: Sequence[ValueLesson], stretch: slice, gaussian: bool, device: torch.device
) -> None:
    values, tables, orders, rates, max_norms = zip(*lessons, strict=True)
    tables = tuple({name: table[name] for name in ("inputs", "targets")} for table in tables)
    batch = Minibatches(tables, [order[stretch] for order in orders], device)
    adam = Adam(values, rates=rates, max_norms=max_norms, steps=len(batch), device=device)
    passes = Backprop(network, adam.weights, batch.size, real=batch.real)
    means, mean_gradient, targets = passes.outputs[:, :1], passes.output_gradient[:, :1], batch.columns["targets"]
    free, free_gradient = network.free_parameters(adam.weights), network.free_parameters(passes.gradient)

    def descend() -> None:
        passes.forward()
        if gaussian:
            belief = Gaussian(means, (grown := free.exp()) + VARIANCE_FLOOR, grown)
            belief.log_prob(targets)
            on_means, on_free = belief.gradients(-batch.weights, None, None, None)
            assert on_free is not None
            mean_gradient.copy_(on_means)
            free_gradient.copy_(on_free)
        else:
            torch.mul(means - targets, batch.weights, out=mean_gradient)
        passes.backward()
        adam.step(passes.gradient)

    batch.run(descend, passes.inputs)
    adam.write_back()
