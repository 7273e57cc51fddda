"""How an actor's outputs become actions, `[agents, actions, samples]`, and how a gradient by those comes back."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.kernels import tanh
from rlsweep_trainer.off_policy.agent import LOG_STD_RANGE


class Squashed:
    """`tanh(outputs)`."""

    def __init__(self, passes: Backprop, size: int) -> None:
        self._means, self._on_means = passes.outputs[:, :size], passes.output_gradient[:, :size]
        self.actions = self._means.new_zeros(self._means.shape)
        self.act = tanh(self._means, self.actions)

    def backward(self, on_actions: Tensor) -> None:
        torch.ops.aten.tanh_backward.grad_input(on_actions, self.actions, grad_input=self._on_means)


class SquashedGaussian(Squashed):
    """`tanh(mean + std * noise)`, with the density of appendix C of Haarnoja et al. (2018). `act` gives the mode."""

    def __init__(self, passes: Backprop, size: int) -> None:
        super().__init__(passes, size)
        self._log_stds, self._on_log_stds = passes.outputs[:, size:], passes.output_gradient[:, size:]
        self._raw = torch.empty_like(self.actions)
        self._squash = tanh(self._raw, self.actions)
        self._constant = size * (2 * math.log(2) + math.log(2 * math.pi) / 2)

    def draw(self, noise: Tensor) -> Tensor:
        """Set `actions`, and return their log-densities, `[agents, samples]`."""
        self._clamped = self._log_stds.clamp(*LOG_STD_RANGE)
        self._offsets = self._clamped.exp().mul_(noise)
        raw = torch.add(self._means, self._offsets, out=self._raw)
        self._squash()
        # log(1 − tanh²(u)) = 2 log 2 − 2u − 2 softplus(−2u), which stays finite where tanh rounds to 1.
        terms = softplus(raw, beta=-2).mul_(-4).add_(raw, alpha=2).sub_(self._clamped)
        return terms.addcmul_(noise, noise, value=-0.5).sum(1).sub_(self._constant)

    def backward_with(self, on_actions: Tensor, on_log_densities: Tensor) -> None:
        """For the last `draw`. The second gradient is `[agents, 1, samples]`."""
        self.backward(on_actions)
        self._on_means.addcmul_(self.actions, on_log_densities, value=2)
        on_clamped = self._offsets.mul_(self._on_means).sub_(on_log_densities)
        torch.mul(on_clamped, self._clamped.eq_(self._log_stds), out=self._on_log_stds)
