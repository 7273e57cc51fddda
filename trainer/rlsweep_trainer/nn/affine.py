"""A layer's product for autograd. Large ones go through the faster `kernels`, in every order of derivative."""

from typing import Any

import torch
from torch import Tensor

from rlsweep_trainer.nn.kernels import product, suits_numpy

_WORTHWHILE = 2_000_000
"""One row's multiplications, from which the gain outweighs autograd's calls into Python."""


def affine(bias: Tensor, left: Tensor, right: Tensor, scale: float = 1) -> Tensor:
    """`scale * (bias + left @ right)` for each row."""
    if left.shape[1] * left.shape[2] * right.shape[2] < _WORTHWHILE or not suits_numpy(left):
        return torch.baddbmm(bias, left, right, beta=scale, alpha=scale)
    result = _multiply(left, right).add_(bias)
    return result if scale == 1 else result.mul_(scale)


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    result: Tensor = _Product.apply(left, right)  # type: ignore[no-untyped-call]
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Tensor, right: Tensor) -> Tensor:
        context.save_for_backward(left, right)
        out = left.new_empty(*left.shape[:2], right.shape[2])
        product(left.detach(), right.detach(), out)()
        return out

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (by_left, by_right) = context.saved_tensors, context.needs_input_grad
        return _multiply(gradient, right.mT) if by_left else None, _multiply(left.mT, gradient) if by_right else None
