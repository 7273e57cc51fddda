"""Shares a large matrix product among the lane's spare CPUs, but only where no bit of it changes.

BLAS's own threads cut a product where its AVX2 kernels then round differently, so the cuts are made here.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import pairwise
from time import perf_counter

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.crew import Crew, Kernel
from rlsweep_trainer.nn.denormals import without_denormals

HANDOVER_WORK = 1_000_000
"""The multiplications that take as long as waking a thread."""
LARGE_WORK = 4 * HANDOVER_WORK
"""The fewest that repay a second thread."""
TILE = 12
"""BLAS takes so many rows at a time, and sums those that are left over in another order."""

Layout = tuple[tuple[int, int], bool]
"""A matrix's shape, and whether it is stored by columns."""

_crew: ContextVar[Crew | None] = ContextVar("crew", default=None)


@contextmanager
def threading_products(usable_cpus: Callable[[], int]) -> Iterator[None]:
    with closing(Crew(usable_cpus)) as crew:
        token = _crew.set(crew)
        try:
            yield
        finally:
            _crew.reset(token)


class LargeProduct:
    """`out = left @ right` for each trial, at each call. Denormal numbers count as 0, as they do for the crew."""

    def __init__(self, left: Array, right: Array, out: Array) -> None:
        self._whole, self._pieces, self._crew = partial(np.matmul, left, right, out), list[Kernel](), _crew.get()
        # In a narrow product so few numbers would differ that a rehearsal could miss them.
        if self._crew and out.shape[2] >= 16:
            best = math.isqrt(left.size * out.shape[2] // HANDOVER_WORK)
            if (count := self._crew.hire(min(best, out.shape[1] // (2 * TILE)))) > 1:
                agrees, seconds = _rehearse(_layout(left[0]), _layout(right[0]), count)
                if agrees:
                    self._pieces, self._seconds_alone = _cut(left, right, out, count), seconds * len(left)

    def __call__(self) -> None:
        with without_denormals():
            if self._pieces and self._crew and not self._crew.is_resting:
                self._crew.note(self._seconds_alone - _seconds(partial(self._crew.share, self._pieces)))
            else:
                self._whole()


def _cut(left: Array, right: Array, out: Array, count: int) -> list[Kernel]:
    rows = out.shape[-2]
    cuts = [round(rows * part / count / TILE) * TILE for part in range(count)]
    return [partial(np.matmul, left[..., a:b, :], right, out[..., a:b, :]) for a, b in pairwise([*cuts, rows])]


def _layout(matrix: Array) -> Layout:
    return (matrix.shape[0], matrix.shape[1]), matrix.strides[0] < matrix.strides[1]


@lru_cache(256)
def _rehearse(left: Layout, right: Layout, count: int) -> tuple[bool, float]:
    """Whether so many pieces give the same bits as the whole, and the whole's seconds.

    BLAS orders its sums by the shapes, never by the numbers, and another order rounds most of them differently.
    """
    rng, agrees, seconds = np.random.default_rng(0), True, math.inf
    whole, pieced = np.ones((2, left[0][0], right[0][1]), np.float32)
    for _ in range(3):
        one, other = (
            np.asarray(rng.random(shape, np.float32) - 0.5, order="F" if by_columns else "C")
            for shape, by_columns in (left, right)
        )
        seconds = min(seconds, _seconds(partial(np.matmul, one, other, whole)))
        for piece in _cut(one, other, pieced, count):
            piece()
        agrees &= np.array_equal(whole, pieced)
    return agrees, seconds


def _seconds(job: Kernel) -> float:
    began = perf_counter()
    job()
    return perf_counter() - began
