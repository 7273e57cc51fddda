"""A Gaussian-process bandit on the unit box, whose evidence fades with age.

Its settings are fitted on a grid and its choice is the best of random candidates. No optimiser runs, so the cost is
fixed, nothing can fail to converge, and rounding that differs between machines hardly ever changes a choice.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

MAX_ROWS = 192
MAX_TAKEN = 32
CANDIDATES = 64
LENGTHS = (0.2, 0.3)
"""Longer ones, fitted to a few rows, extrapolate into the corners of the box."""
FADINGS = (0.7, 0.85)
"""The paper's ε: evidence that is n rounds old counts (1 − ε)^(n/2). Lower ones follow a drift too late."""
NOISES = (0.02, 0.1, 0.5, 2.0)
"""The variance of the noise, as a multiple of the signal's."""
LEAD_VARIANCE = 0.25
ADDITIVE = 0.9
"""The share of the signal that each parameter explains by itself. A few rows can teach that, but not interactions."""
REACH = 0.2
"""The spread of the candidates around the donor. Far from all rows the bound is high, and the gain seldom is."""


@dataclass(frozen=True)
class Rows:
    positions: np.ndarray
    """`[rows, parameters]`, in the unit box."""
    ages: np.ndarray
    """In rounds; the round that has just ended is 0."""
    leads: np.ndarray
    """How far the member was ahead beforehand. A lead is partly luck, whose passing is no fault of the parameters."""
    gains: np.ndarray
    """Standardised."""


class Bandit:
    def __init__(self, rows: Rows) -> None:
        self._positions, self._ages = rows.positions, rows.ages
        self._leads = np.outer(rows.leads, rows.leads) * LEAD_VARIANCE
        self._similarities = {length: _similarity(rows.positions, rows.positions, length) for length in LENGTHS}
        fits = ((self._fit(rows.gains, *settings), settings) for settings in product(LENGTHS, FADINGS, NOISES))
        (_, self._signal), (self._length, self._fading, self._noise) = min(fits, key=lambda fit: round(fit[0][0], 6))
        self._inverse = np.linalg.inv(self._covariance(self._length, self._fading, self._noise))
        self._weights = self._inverse @ rows.gains
        # Four times the paper's: a poor choice costs little, as the worst member is replaced again.
        self._kappa = 4 * math.sqrt(0.2 * math.log(max(0.4 * len(rows.gains), 2)))
        self._taken = np.empty((0, rows.positions.shape[1]))

    def _covariance(self, length: float, fading: float, noise: float) -> np.ndarray:
        time = (1 - fading) ** (np.abs(self._ages[:, None] - self._ages) / 2)
        covariance: np.ndarray = self._similarities[length] * time + self._leads + noise * np.eye(len(time))
        return covariance

    def _fit(self, gains: np.ndarray, length: float, fading: float, noise: float) -> tuple[float, float]:
        """Twice the negative log likelihood, at the signal variance that is best, and that variance."""
        factor = np.linalg.cholesky(self._covariance(length, fading, noise))
        whitened = np.linalg.solve(factor, gains)
        # One imagined row keeps the variance above 0 where all gains are equal, so that the bandit still explores.
        signal = (whitened @ whitened + 1 / (1 + noise)) / (len(gains) + 1)
        return (len(gains) + 1) * math.log(signal) + math.log1p(noise) + 2 * np.log(factor.diagonal()).sum(), signal

    def choose(self, donor: np.ndarray, generator: np.random.Generator) -> Iterator[np.ndarray]:
        """Positions for the coming round, the best first.

        The last one that is asked for counts as taken, which pushes the next choice of this round away from it.
        """
        candidates = np.clip(donor + REACH * generator.standard_normal((CANDIDATES, len(donor))), 0, 1)
        mean, deviation = self.predict(candidates)
        order = np.argsort(-(mean + self._kappa * deviation).round(9), kind="stable")
        earlier = self._taken[-MAX_TAKEN:]
        for candidate in candidates[order]:
            self._taken = np.vstack([earlier, candidate])
            yield candidate

    def predict(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the coming round's gain. Taken positions lower only the second."""
        cross, taken = self._to_rows(positions), self._to_rows(self._taken)
        weighted = cross @ self._inverse
        variance = 1 - (weighted * cross).sum(axis=1)
        shared = _similarity(positions, self._taken, self._length) - weighted @ taken.T
        among = _similarity(self._taken, self._taken, self._length) - taken @ self._inverse @ taken.T
        variance -= (shared @ np.linalg.inv(among + self._noise * np.eye(len(among))) * shared).sum(axis=1)
        return cross @ self._weights, np.sqrt(self._signal * np.maximum(variance, 0))

    def _to_rows(self, positions: np.ndarray) -> np.ndarray:
        time = (1 - self._fading) ** ((self._ages + 1) / 2)
        covariance: np.ndarray = _similarity(positions, self._positions, self._length) * time
        return covariance


def _similarity(first: np.ndarray, second: np.ndarray, length: float) -> np.ndarray:
    each = np.exp(-((first.T[:, :, None] - second.T[:, None, :]) ** 2) / (2 * length**2))
    similarity: np.ndarray = ADDITIVE * each.mean(axis=0) + (1 - ADDITIVE) * each.prod(axis=0)
    return similarity
