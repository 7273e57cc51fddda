"""The operations of `Backprop`, each bound once to its buffers. Making a view costs as much as a small kernel.

On a CPU, float32 goes through numpy. Its BLAS uses AVX-512 on AMD's too, where torch's does not, and so multiplies two
to three times as fast. It also takes each row's matrices by themselves.
"""

from collections.abc import Iterable
from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.nn.crew import Kernel
from rlsweep_trainer.nn.threads import LARGE_WORK, LargeProduct

Activation = Literal["tanh", "relu"]

_SMALL_PRODUCT = 16**3
"""Up to so many multiplications in bfloat16, counted over all the rows, torch takes a path that rounds differently."""


def run(kernels: Iterable[Kernel]) -> None:
    for kernel in kernels:
        kernel()


def suits_numpy(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and tensor.dtype == torch.float32


def product(left: Tensor, right: Tensor, out: Tensor) -> Kernel:
    depth = left.shape[2]
    work = left.shape[1] * depth * right.shape[2]
    if depth == 1:
        return partial(torch.mul, left, right, out=out)
    if out.device.type == "cpu" and out.dtype == torch.bfloat16 and (work <= _SMALL_PRODUCT or not has_bfloat16()):
        return partial(_widened_product, left, right, out)
    if not suits_numpy(out):
        return partial(torch.bmm, left, right, out=out)
    if work < LARGE_WORK:
        return partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    return LargeProduct(left.numpy(), right.numpy(), out.numpy())


def has_bfloat16() -> bool:
    """Whether the CPU multiplies them itself. Where it does not, torch's stand-in is up to 60 times slower."""
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))


def _widened_product(left: Tensor, right: Tensor, out: Tensor) -> None:
    """What bfloat16 instructions do: exact products, summed in float32 and rounded once."""
    product(left.float(), right.float(), sums := out.new_empty(out.shape, dtype=torch.float32))()
    out.copy_(sums)


def copy(source: Tensor, out: Tensor) -> Kernel:
    return partial(out.copy_, source)


def activate(values: Tensor, activation: Activation) -> Kernel:
    if activation == "tanh":
        return tanh(values, values)
    return partial(_signed(values).clamp_min_, 0)


def tanh(values: Tensor, out: Tensor) -> Kernel:
    """On AMD's CPUs torch's takes ten times as long."""
    return partial(np.tanh, values.numpy(), out.numpy()) if suits_numpy(out) else partial(torch.tanh, values, out=out)


def slope(changes: Tensor, outputs: Tensor, activation: Activation) -> Kernel:
    """Multiply by the activation's derivative, given its outputs."""
    if activation == "tanh":
        return partial(torch.ops.aten.tanh_backward.grad_input, changes, outputs, grad_input=changes)
    changes = _signed(changes)
    return partial(torch.ops.aten.threshold_backward.grad_input, changes, _signed(outputs), 0, grad_input=changes)


def _signed(values: Tensor) -> Tensor:
    """For what looks only at signs. As whole numbers, bfloat16's bits keep theirs, and a CPU need not convert them."""
    return values.view(torch.int16) if values.dtype == torch.bfloat16 else values
