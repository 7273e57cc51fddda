"""One trial in memory, and what the shared loop asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Generic, Literal, Self, TypeVar

import numpy as np
import torch

from rlsweep_trainer.arrays import Arrays
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.settings.common import Settings

Metrics = dict[str, float]
S = TypeVar("S", bound=Settings)


class Trial(ABC, Generic[S]):
    """An algorithm is a subclass. Each trial keeps its own state on the host, and `iterate` stacks what it needs.

    So a batch is nothing but a list, which any trial may leave at an iteration boundary.
    """

    def __init__(self, settings: S, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.steps = self.iterations = 0
        self.progress = 0.0
        """The share of the budget that was spent when this iteration began."""
        self.error: Exception | None = None
        """What its environment raised. The trial goes no further."""
        seeds = self.rng("episodes").integers(2**31, size=settings.num_envs).tolist()
        self.envs = [Episodes(settings, first_seed) for first_seed in seeds]
        self.action_space = self.envs[0].env.action_space
        (self.observation_size,) = self.envs[0].env.observation_space.shape or ()

    def rng(self, purpose: Literal["episodes", "weights", "value", "actions", "minibatches"]) -> np.random.Generator:
        """A stream that depends only on the seed, the iteration and its purpose, and so needs no saving."""
        return np.random.default_rng([int.from_bytes(purpose.encode()), self.iterations, self.seed % 2**64])

    def episode_metrics(self) -> Metrics:
        """About the episodes that ended since the last call."""
        ended = [episode for env in self.envs for episode in env.take_ended()]
        if not ended:
            return {"episodes": 0}
        mean_return, mean_length = np.mean(ended, axis=0).tolist()
        return {"return": mean_return, "episode_length": mean_length, "episodes": len(ended)}

    @abstractmethod
    def learned(self) -> Arrays:
        """The live arrays that another trial may take over: weights, optimiser state and normalisers."""

    @abstractmethod
    def private(self) -> Arrays:
        """The other live arrays that resuming needs."""

    @classmethod
    @abstractmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        """Train until some of the trials end an iteration, and return their metrics, or until one has an `error`.

        The trials share their batch key and their spaces. Those that ended an iteration have added to `steps`.
        """
