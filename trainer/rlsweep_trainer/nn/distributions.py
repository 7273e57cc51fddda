"""Action distributions over `[rows, actions, samples]`. Per-sample results are `[rows, 1, samples]`.

Each works under autograd. For use with `Backprop`, `gradients` gives by hand the derivatives of

    sum over samples of (on_log_prob * log_prob(actions) + on_entropy * entropy() + on_kl * kl_from(old))

with respect to the network's outputs and its free parameters, for the actions last given to `log_prob`.
`curvature` multiplies a change of those two by each sample's Fisher matrix, which is the Hessian of `kl_from`.
"""

import math
from functools import reduce
from typing import Self

import torch
from torch import Tensor

_LOG_2PI = math.log(2 * math.pi)


class Categorical:
    """Actions are one-hot."""

    def __init__(self, logits: Tensor) -> None:
        shifted = logits - logits.detach().amax(1, keepdim=True)
        odds = shifted.exp()
        total = odds.sum(1, keepdim=True)
        self.probs, self.log_probs = odds / total, shifted - total.log()

    def log_prob(self, actions: Tensor) -> Tensor:
        self._actions = actions
        return (self.log_probs * actions).sum(1, keepdim=True)

    def entropy(self) -> Tensor:
        return -(self.probs * self.log_probs).sum(1, keepdim=True)

    def kl_from(self, old: Self) -> Tensor:
        return (old.probs * (old.log_probs - self.log_probs)).sum(1, keepdim=True)

    def gradients(
        self, on_log_prob: Tensor, on_entropy: Tensor | None, on_kl: Tensor | None, old: Self | None
    ) -> tuple[Tensor, Tensor | None]:
        outputs = (self._actions - self.probs).mul_(on_log_prob)
        if on_entropy is not None:
            outputs -= (self.log_probs + self.entropy()).mul_(self.probs).mul_(on_entropy)
        if on_kl is not None and old is not None:
            outputs += (self.probs - old.probs).mul_(on_kl)
        return outputs, None

    def curvature(self, outputs: Tensor, free: Tensor) -> tuple[Tensor, Tensor | None]:
        return (outputs - (self.probs * outputs).sum(1, keepdim=True)).mul_(self.probs), None


class MultiCategorical:
    """Independent choices, with their logits and their one-hot actions end to end."""

    def __init__(self, logits: Tensor, sizes: list[int]) -> None:
        self._sizes, self._parts = sizes, [Categorical(part) for part in logits.split_with_sizes(sizes, 1)]

    def log_prob(self, actions: Tensor) -> Tensor:
        return reduce(torch.add, map(Categorical.log_prob, self._parts, actions.split_with_sizes(self._sizes, 1)))

    def entropy(self) -> Tensor:
        return reduce(torch.add, map(Categorical.entropy, self._parts))

    def kl_from(self, old: Self) -> Tensor:
        return reduce(torch.add, map(Categorical.kl_from, self._parts, old._parts))

    def gradients(
        self, on_log_prob: Tensor, on_entropy: Tensor | None, on_kl: Tensor | None, old: Self | None
    ) -> tuple[Tensor, Tensor | None]:
        outputs = [
            part.gradients(on_log_prob, on_entropy, on_kl, old._parts[index] if old else None)[0]
            for index, part in enumerate(self._parts)
        ]
        return torch.cat(outputs, 1), None

    def curvature(self, outputs: Tensor, free: Tensor) -> tuple[Tensor, Tensor | None]:
        changes = zip(self._parts, outputs.split_with_sizes(self._sizes, 1), strict=True)
        return torch.cat([part.curvature(change, free)[0] for part, change in changes], 1), None


class Gaussian:
    """Diagonal, with `variance` `[rows, actions, 1]`, whose derivative by the free parameters is `slope`."""

    def __init__(self, mean: Tensor, variance: Tensor, slope: Tensor) -> None:
        self.mean, self.variance, self._slope = mean, variance, slope

    def log_prob(self, actions: Tensor) -> Tensor:
        offset = actions - self.mean
        self._score = offset / self.variance
        self._distance = offset * self._score
        total = (self._distance + self.variance.log()).sum(1, keepdim=True)
        return total.add_(_LOG_2PI * actions.shape[1]).mul_(-0.5)

    def entropy(self) -> Tensor:
        return 0.5 * (self.variance.log() + (_LOG_2PI + 1)).sum(1, keepdim=True)

    def kl_from(self, old: Self) -> Tensor:
        spread = (old.variance + (self.mean - old.mean).square()) / self.variance
        return 0.5 * (spread - 1 + (self.variance / old.variance).log()).sum(1, keepdim=True)

    def gradients(
        self, on_log_prob: Tensor, on_entropy: Tensor | None, on_kl: Tensor | None, old: Self | None
    ) -> tuple[Tensor, Tensor | None]:
        outputs = self._score * on_log_prob
        # Twice the derivative by the log of the variance.
        spread = (self._distance - 1).mul_(on_log_prob)
        if on_entropy is not None:
            spread += on_entropy
        if on_kl is not None and old is not None:
            shift = self.mean - old.mean
            weight = on_kl / self.variance
            outputs.addcmul_(shift, weight)
            spread.addcmul_(torch.addcmul(old.variance - self.variance, shift, shift), weight, value=-1)
        return outputs, spread.sum(2, keepdim=True).mul_(self._slope).div_(self.variance).mul_(0.5)

    def curvature(self, outputs: Tensor, free: Tensor) -> tuple[Tensor, Tensor | None]:
        relative = self._slope / self.variance
        return outputs / self.variance, (relative * relative).mul_(free).mul_(0.5)
