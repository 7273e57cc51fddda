"""Adam over a flat `[rows, parameters]` buffer. Each row has its own rate, clock and gradient clipping."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.nn.graphs import fresh
from rlsweep_trainer.nn.layers import aligned

BETA1, BETA2 = 0.9, 0.999
POLICY_EPSILON, PAPER_EPSILON = 1e-5, 1e-8
"""The first is usual in policy gradients."""
_LONG_ROW = 32_000
"""Parameters, from which a call for each row costs less than a second pass over all."""
# A clock so late that torch's kernel corrects no bias: the step sizes already do.
_LATE = [torch.tensor(1e9)]


@dataclass
class Trainable:
    """One network's weights and optimiser state, as its trial keeps them on the host between updates."""

    weights: Array
    moments: Array
    clock: Array

    @classmethod
    def starting_at(cls, weights: Array) -> "Trainable":
        return cls(weights, np.zeros((2, len(weights)), np.float32), np.zeros(1, np.int64))

    def arrays(self, name: str) -> Arrays:
        return {f"{name}.{part}": array for part, array in vars(self).items()}


def column(values: Sequence[float], device: torch.device) -> Tensor:
    """One number per row, `[rows, 1]`."""
    return torch.tensor(values, dtype=torch.float32).to(device)[:, None]


class Adam:
    """Stacks networks on a device for a known number of steps. `write_back` returns the result to them.

    The rate is not part of the saved state, so a trial that takes over another's optimiser never inherits it.
    """

    def __init__(
        self,
        rows: Sequence[Trainable],
        *,
        rates: Sequence[float],
        max_norms: Sequence[float],
        steps: int,
        device: torch.device,
        epsilon: float = POLICY_EPSILON,
    ) -> None:
        self._rows, self._epsilon = rows, epsilon
        self._clocks, self._taken = [int(row.clock[0]) for row in rows], 0
        self.weights = torch.from_numpy(np.stack([row.weights for row in rows])).to(device)
        self._mean, self._square = torch.from_numpy(np.stack([row.moments for row in rows], axis=1)).to(device)
        self._max_norm = column([limit or torch.inf for limit in max_norms], device) if any(max_norms) else None
        corrections = {clock: _correction(clock, steps) for clock in set(self._clocks)}
        sizes = [rate * corrections[clock] for clock, rate in zip(self._clocks, rates, strict=True)]
        self._step_sizes = torch.from_numpy(np.stack(sizes, axis=1, dtype=np.float32)).to(device)[..., None]

    def step(self, gradient: Tensor) -> None:
        if self._max_norm is not None:
            norm = torch.linalg.vector_norm(gradient, dim=1, keepdim=True)
            gradient.mul_(self._max_norm.div(norm).clamp_(max=1))
        size = gradient.shape[1]
        if gradient.device.type != "cpu":
            self._mean.lerp_(gradient, 1 - BETA1)
            self._square.mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
            root = torch.sqrt(self._square, out=self._scratch).add_(self._epsilon)
            self.weights.addcmul_(torch.div(self._mean, root, out=root), fresh(self._next_sizes), value=-1)
        elif size < _LONG_ROW and size == aligned(size):
            # The kernel knows only one rate. At a rate and a decay of 1 it overwrites the scratch with the direction.
            self._fused(self._scratch, self._mean, self._square, gradient, rate=1, decay=1)
            self.weights.addcmul_(self._scratch, self._next_sizes())
        else:
            for parts, row, rate in zip(self._by_row, gradient.unbind(), self._next_sizes().tolist(), strict=True):
                self._fused(*parts, row, rate=rate[0], decay=0)

    def _next_sizes(self) -> Tensor:
        self._taken += 1
        return self._step_sizes[self._taken - 1]

    @cached_property
    def _scratch(self) -> Tensor:
        return torch.zeros_like(self.weights)

    @cached_property
    def _by_row(self) -> list[tuple[Tensor, Tensor, Tensor]]:
        return list(zip(self.weights, self._mean, self._square, strict=True))

    def _fused(self, out: Tensor, mean: Tensor, square: Tensor, gradient: Tensor, *, rate: float, decay: float) -> None:
        """One pass over the memory, which a CPU takes two or three times as fast as one for each operation."""
        torch._fused_adamw_(
            [out],
            [gradient],
            [mean],
            [square],
            [],
            _LATE,
            lr=rate,
            beta1=BETA1,
            beta2=BETA2,
            weight_decay=decay,
            eps=self._epsilon,
            amsgrad=False,
            maximize=False,
        )

    def write_back(self) -> None:
        weights, moments = self.weights.cpu().numpy(), torch.stack([self._mean, self._square], 1).cpu().numpy()
        for index, row in enumerate(self._rows):
            row.weights[:], row.moments[:] = weights[index], moments[index]
            row.clock[:] = self._clocks[index] + self._taken


def _correction(clock: int, steps: int) -> Array:
    """Both bias corrections, folded into the step size as at the end of section 2 of Kingma and Ba (2015)."""
    # Python's own power, since numpy's may round differently according to where in an array a number stands.
    return np.array([(1 - BETA2**t) ** 0.5 / (1 - BETA1**t) for t in range(clock + 1, clock + steps + 1)])
