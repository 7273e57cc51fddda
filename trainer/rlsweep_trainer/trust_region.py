"""TRPO's step (Schulman et al., 2015, appendix C), for rows of weights that each find their own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from rlsweep_trainer.nn.adam import column
from rlsweep_trainer.settings.trpo import TrustRegionSettings

Measure = Callable[[Tensor], tuple[Tensor, Tensor]]
"""From `[rows, parameters]` weights to each row's surrogate objective and mean KL divergence, both `[rows, 1]`."""

_SOLVED = 1e-10
"""The squared residual, as a share of the first, at which a row's conjugate gradients stop."""


class Step(NamedTuple):
    weights: Tensor
    kl: Tensor
    gain: Tensor
    """By how much the surrogate rose."""
    length: Tensor
    """The share of the full step that was taken: 0 if no try passed."""


class Slopes(NamedTuple):
    """What is known at the weights that a step starts from."""

    surrogate: Tensor
    gradient: Tensor
    fisher_times: Callable[[Tensor], Tensor]


def slopes_by_autograd(weights: Tensor, measure: Measure, curvature: Callable[[Tensor], Tensor]) -> Slopes:
    """`curvature` is a KL for the Fisher matrix alone, and may be a cheaper one than `measure`'s."""
    start = weights.detach().requires_grad_()
    surrogate, _ = measure(start)
    (gradient,) = torch.autograd.grad(surrogate.sum(), start)
    (kl_gradient,) = torch.autograd.grad(curvature(start).sum(), start, create_graph=True)

    def fisher_times(vector: Tensor) -> Tensor:
        # Given the vector itself, autograd would import sympy to compare shapes, which takes half a second.
        return torch.autograd.grad((kl_gradient * vector).sum(), start, retain_graph=True)[0]

    return Slopes(surrogate.detach(), gradient, fisher_times)


def trust_region_step(
    weights: Tensor, slopes: Slopes, measure: Measure, settings: Sequence[TrustRegionSettings]
) -> Step:
    """Raise the surrogate within the KL bound. `slopes` has had its last use when `measure` is first called.

    The rows share `cg_iterations` and `backtracks`. `measure` may differentiate within itself, as MAML's does.
    """
    max_kl, damping, ratio, slack = (
        column([getattr(each, name) for each in settings], weights.device)
        for name in ("max_kl", "cg_damping", "backtrack_ratio", "kl_slack")
    )

    def damped(vector: Tensor) -> Tensor:
        return slopes.fisher_times(vector) + damping * vector

    direction = conjugate_gradients(damped, slopes.gradient, settings[0].cg_iterations)
    # A zero gradient makes this NaN, which no try passes.
    full_step = direction * (2 * max_kl / _dot(direction, damped(direction))).sqrt()
    weights, before = weights.detach(), slopes.surrogate
    taken, length = Step(weights, *torch.zeros_like(before).expand(3, -1, -1)), torch.ones_like(before)
    for _ in range(settings[0].backtracks):
        tried = weights + length * full_step
        surrogate, kl = (each.detach() for each in measure(tried.detach().requires_grad_()))
        gain = surrogate - before
        passes = (taken.length == 0) & (gain > 0) & gain.isfinite() & (kl <= slack * max_kl)
        taken = Step(*(torch.where(passes, *pair) for pair in zip((tried, kl, gain, length), taken, strict=True)))
        if taken.length.all():
            break
        length = length * ratio
    return taken


def conjugate_gradients(times: Callable[[Tensor], Tensor], target: Tensor, iterations: int) -> Tensor:
    """Solve `times(x) = target` for each row. A row that is solved stands still while the others go on."""
    solution, residual, direction = torch.zeros_like(target), target, target
    error = first_error = _dot(target, target)
    for _ in range(iterations):
        product = times(direction)
        curvature = _dot(direction, product)
        moves = (error > _SOLVED * first_error) & (curvature > 0)
        stride = torch.where(moves, error / curvature, 0)
        solution, residual = solution + stride * direction, residual - stride * product
        error, last_error = _dot(residual, residual), error
        direction = residual + torch.where(moves, error / last_error, 0) * direction
    return solution


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
