"""The cross-entropy method with a diagonal Gaussian, and the extra noise of Szita and Lőrincz (2006)."""

import numpy as np

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.evolution import EvolutionTrial
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.evolution import CEMSettings
from rlsweep_trainer.trial import Metrics


class CEM(EvolutionTrial[CEMSettings]):
    def __init__(self, settings: CEMSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.std = np.full_like(self.mean, settings.sigma)

    def learned(self) -> Arrays:
        return super().learned() | {"std": self.std}

    def ask(self) -> Array:
        settings = self.settings
        extra = scheduled(settings.extra_variance, settings.extra_variance_schedule, self.progress)
        noise = self.rng("candidates").standard_normal((settings.population_size, len(self.mean)), np.float32)
        candidates: Array = self.mean + np.sqrt(self.std**2 + extra) * noise
        return candidates

    def tell(self, candidates: Array, costs: Array) -> Metrics:
        # In floats, 0.29 × 100 is just below 29.
        count = max(1, int(self.settings.elite_ratio * len(costs) + 1e-9))
        elite = candidates[costs.argsort(kind="stable")[:count]]
        self.mean[:], self.std[:] = elite.mean(0), elite.std(0)
        return {}
