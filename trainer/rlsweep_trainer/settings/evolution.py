"""The settings of the methods that search a policy's weights with a population of candidates."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Goal, Parameters
from rlsweep_trainer.settings.common import (
    EnvSettings,
    PolicySettings,
    Ramp,
    Schedule,
    Widths,
    redefault,
    scheduled,
)
from rlsweep_trainer.settings.sizes import exact_sizes, sizes_of

FULL_BY_DEFAULT, FULL_AT_MOST = 500, 10_000
"""Weights, for CMA-ES's full covariance matrix."""


class EvolutionSettings(EnvSettings):
    num_envs: int = Field(64, ge=1, le=4096)
    """The most candidates that play side by side, each in its own copy of the environment."""
    hidden_sizes: Widths = (32,)
    """The widths of the policy's hidden layers. `[]` gives a linear policy."""
    activation: Literal["tanh", "relu"] = redefault(PolicySettings, "activation", "relu")
    layer_norm: bool = False
    """Standardise each hidden layer after its activation, with no gain or bias."""
    normalize_obs: bool = redefault(PolicySettings, "normalize_obs", True)
    population_size: int = Field(32, ge=4, le=100_000)
    """Candidates in a generation."""
    candidate_episodes: int = Field(1, ge=1, le=10_000)
    """A candidate's fitness is its mean return over this many episodes."""
    sample_actions: bool = False
    """Have candidates draw their actions: from the softmax, or with Gaussian noise of `action_std`."""
    action_std: float = Field(0.6, ge=0)
    """The noise on continuous actions under `sample_actions`. The action bounds are at ±1."""
    initial_mean: float | None = None
    """The value at which every weight starts. By default, hidden layers start orthogonal and the last at 0."""
    sigma: float = Field(0.3, gt=0)
    """The standard deviation of each weight in the first generation."""

    @model_validator(mode="after")
    def _no_idle_noise(self) -> Self:
        if not self.sample_actions:
            self.refuse_idle("action_std", needs="sample_actions: true")
        return self

    def objective(self) -> tuple[str, Goal]:
        return "eval_return", "maximize"

    def shape(self) -> Parameters:
        return self.values_of("algorithm", "hidden_sizes", "activation", "layer_norm", "normalize_obs")

    def batch(self) -> str:
        return self.key_of("env", "hidden_sizes")

    @property
    def copies(self) -> int:
        """Of the environment."""
        return min(self.num_envs, self.population_size)

    def weight_count(self, inputs: int, outputs: int) -> int:
        return sum((before + 1) * after for before, after in pairwise((inputs, *self.hidden_sizes, outputs)))

    def memory(self) -> int:
        environments = EnvSettings.memory(self.model_copy(update={"num_envs": self.copies}))
        return environments + 96 * self.population_size * self.weight_count(*sizes_of(self))


class CEMSettings(EvolutionSettings):
    elite_ratio: float = Field(0.3, gt=0, le=1)
    """The share of the candidates to which the next distribution is fitted. At least one is."""
    extra_variance: float = Field(0.05, ge=0)
    """Added to each weight's variance, so that the search does not collapse early."""
    extra_variance_schedule: Schedule = "linear"
    """How `extra_variance` changes over the budget."""


class ESSettings(EvolutionSettings):
    sigma: float = redefault(EvolutionSettings, "sigma", 0.2)
    sigma_schedule: Schedule = "constant"
    """How `sigma` changes over the budget."""
    antithetic: bool = True
    """Try each perturbation with both signs. Needs an even `population_size`."""
    rank_transform: bool = True
    """Weigh perturbations by the ranks of their returns, and not by the returns."""
    lr: float = Field(0.05, ge=0)
    """Adam's learning rate."""
    lr_schedule: Schedule = "linear"
    """How `lr` changes over the budget."""
    lr_decay: float = Field(1.0, gt=0, le=1)
    """A further factor on the rate for each generation that has passed."""
    min_lr: float = Field(1e-6, ge=0)
    """Neither the schedule nor the decay lowers the rate below this."""

    @model_validator(mode="after")
    def _estimable(self) -> Self:
        if self.antithetic and self.population_size % 2:
            raise self.refuse("population_size", f"must be even for antithetic pairs, not {self.population_size}")
        if isinstance(ramp := self.sigma_schedule, Ramp) and ramp.to == 0 and ramp.end < 1:
            raise self.refuse("sigma_schedule", "needs `to` above 0: without noise there is no gradient")
        return self

    def rate(self, progress: float, generation: int) -> float:
        lowered = scheduled(self.lr, self.lr_schedule, progress) * self.lr_decay**generation
        return max(lowered, min(self.min_lr, self.lr))


class CMAESSettings(EvolutionSettings):
    covariance: Literal["auto", "full", "diagonal"] = "auto"
    """The form of the covariance matrix. `auto` is `full` for up to 500 weights."""

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        if problem := self.too_large(self.weight_count(*exact_sizes(self) or (1, 1))):
            raise self.refuse("covariance", problem)
        return self

    def too_large(self, weights: int) -> str | None:
        if self.covariance == "full" and weights > FULL_AT_MOST:
            return f"cannot be full for more than {FULL_AT_MOST:,} weights; use diagonal, or smaller hidden_sizes"
        return None

    def is_full(self, weights: int) -> bool:
        return self.covariance == "full" or (self.covariance == "auto" and weights <= FULL_BY_DEFAULT)

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("covariance")

    def memory(self) -> int:
        most = FULL_AT_MOST if self.covariance == "full" else FULL_BY_DEFAULT
        weights = min(self.weight_count(*sizes_of(self)), most)
        return super().memory() + 80 * weights**2
