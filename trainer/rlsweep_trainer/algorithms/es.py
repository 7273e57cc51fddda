"""Evolution strategies as in Salimans et al. (2017): Adam on a gradient that perturbed weights estimate."""

import numpy as np
import torch

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.evolution import EvolutionTrial
from rlsweep_trainer.nn.adam import Adam, Trainable
from rlsweep_trainer.nn.layers import CPU
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.evolution import ESSettings
from rlsweep_trainer.trial import Metrics


def centered_ranks(costs: Array) -> Array:
    """Spread evenly over [−0.5, 0.5]. Equal costs share their mean rank, or their order would pass for a gradient."""
    ordered = np.sort(costs)
    ranks: Array = (ordered.searchsorted(costs, "left") + ordered.searchsorted(costs, "right") - 1) / 2
    return ranks / (len(costs) - 1) - 0.5


class ES(EvolutionTrial[ESSettings]):
    def __init__(self, settings: ESSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.mean = self.mean.astype(np.float32)
        self.optimizer = Trainable.starting_at(self.mean)

    def learned(self) -> Arrays:
        return super().learned() | {"adam.moments": self.optimizer.moments, "adam.clock": self.optimizer.clock}

    @property
    def sigma(self) -> float:
        return scheduled(self.settings.sigma, self.settings.sigma_schedule, self.progress)

    def ask(self) -> Array:
        settings = self.settings
        count = settings.population_size // 2 if settings.antithetic else settings.population_size
        noise = self.rng("candidates").standard_normal((count, len(self.mean)), np.float32)
        self._noise = np.concatenate([noise, -noise]) if settings.antithetic else noise
        candidates: Array = self.mean + self.sigma * self._noise
        return candidates

    def gradient(self, costs: Array) -> Array:
        shaped = centered_ranks(costs) if self.settings.rank_transform else costs
        # Equal floats may differ from their own mean, so their deviation need not be 0.
        standard = (shaped - shaped.mean()) / shaped.std() if np.ptp(shaped) else np.zeros_like(shaped)
        gradient: Array = standard.astype(np.float32) @ self._noise / (len(costs) * self.sigma)
        return gradient

    def tell(self, candidates: Array, costs: Array) -> Metrics:
        rate = self.settings.rate(self.progress, self.iterations)
        adam = Adam([self.optimizer], rates=[rate], max_norms=[0], steps=1, device=CPU)
        adam.step(torch.from_numpy(self.gradient(costs))[None])
        adam.write_back()
        return {"learning_rate": rate}
