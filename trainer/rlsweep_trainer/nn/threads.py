"""Shares a large matrix product among the lane's spare CPUs, but only where no bit of it changes."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from time import perf_counter

import numpy as np

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.pool import pool

THREAD_WORK = 5_000_000
"""The fewest multiplications that repay a thread."""
PATIENCE_SECONDS, REST_SECONDS = 0.02, 2
"""How much time threads may lose, and for how long they then rest. On crowded cores they wait for each other."""

Layout = tuple[tuple[int, int], bool]
"""A matrix's shape, and whether it is stored by columns."""


class Crew:
    """The threads that a lane may use."""

    def __init__(self, usable_cpus: Callable[[], int]) -> None:
        self.usable_cpus, self._patience, self._rested_at = usable_cpus, PATIENCE_SECONDS, 0.0

    @property
    def is_resting(self) -> bool:
        return perf_counter() < self._rested_at

    def note(self, seconds_gained: float) -> None:
        self._patience = min(self._patience + seconds_gained, PATIENCE_SECONDS)
        if self._patience < 0:
            self._patience, self._rested_at = PATIENCE_SECONDS, perf_counter() + REST_SECONDS


_crew: ContextVar[Crew | None] = ContextVar("crew", default=None)


@contextmanager
def threading_products(usable_cpus: Callable[[], int]) -> Iterator[None]:
    token = _crew.set(Crew(usable_cpus))
    try:
        yield
    finally:
        _crew.reset(token)


class LargeProduct:
    """`out = left @ right` for each row, at each call."""

    def __init__(self, left: Array, right: Array, out: Array) -> None:
        self._operands, self._crew, self._threads = (left, right, out), _crew.get(), 1
        # In a narrow product so few numbers would differ that a rehearsal could miss them.
        if self._crew and min(out.shape[1:]) >= 16:
            threads = min(self._crew.usable_cpus(), left[0].size * right.shape[2] // THREAD_WORK)
            if threads > 1 and pool.has(threads):
                agrees, seconds = _rehearse(_layout(left[0]), _layout(right[0]), threads)
                self._threads, self._seconds_alone = threads if agrees else 1, seconds * len(left)

    def __call__(self) -> None:
        if self._crew and self._threads > 1 and not self._crew.is_resting and pool.has(self._threads):
            self._crew.note(self._seconds_alone - _multiply(*self._operands, self._threads))
        else:
            _multiply(*self._operands, 1)


def _layout(matrix: Array) -> Layout:
    return (matrix.shape[0], matrix.shape[1]), matrix.strides[0] < matrix.strides[1]


@lru_cache(256)
def _rehearse(left: Layout, right: Layout, threads: int) -> tuple[bool, float]:
    """Whether so many threads give the same bits as one, and that one's seconds.

    BLAS orders its sums by the shapes and the threads, never by the numbers, and another order rounds most differently.
    """
    rng, agrees, seconds = np.random.default_rng(0), True, math.inf
    alone, shared = np.ones((2, left[0][0], right[0][1]), np.float32)
    for _ in range(3):
        one, other = (
            np.asarray(rng.random(shape, np.float32) - 0.5, order="F" if by_columns else "C")
            for shape, by_columns in (left, right)
        )
        seconds = min(seconds, _multiply(one, other, alone, 1))
        _multiply(one, other, shared, threads)
        agrees &= np.array_equal(alone, shared)
    return agrees, seconds


def _multiply(left: Array, right: Array, out: Array, threads: int) -> float:
    """Returns the seconds that it took."""
    began = perf_counter()
    with pool.using(threads):
        np.matmul(left, right, out)
    return perf_counter() - began
