"""Running statistics of observations and returns. They change between rollouts, never during one."""

import numpy as np

from rlsweep_trainer.arrays import Array

CLIP = np.float32(10)


class Moments:
    """The mean and variance of all that it was shown: 0 and 1 before the first."""

    def __init__(self, state: Array) -> None:
        self.state = state
        self._count, self._mean, self._variance = state

    @classmethod
    def empty(cls, size: int) -> "Moments":
        return cls(np.repeat([[0.0], [0.0], [1.0]], size, axis=1))

    @property
    def is_empty(self) -> bool:
        return not self._count[0]

    def add(self, samples: Array) -> None:
        """Merge in `[count, size]` samples, by the pairwise formula of Chan, Golub and LeVeque."""
        self._count += len(samples)
        share = len(samples) / self._count
        shift = samples.mean(0, np.float64) - self._mean
        self._mean += share * shift
        self._variance[:] = (1 - share) * (self._variance + share * shift**2) + share * samples.var(0, np.float64)

    @property
    def mean(self) -> Array:
        return np.asarray(self._mean, np.float32)

    @property
    def scale(self) -> Array:
        return np.asarray(1 / np.sqrt(self._variance + 1e-8), np.float32)


def standardize(values: Array, mean: Array | float, scale: Array) -> Array:
    result: Array = values - mean
    result *= scale
    np.minimum(result, CLIP, out=result)
    np.maximum(result, -CLIP, out=result)
    return result
