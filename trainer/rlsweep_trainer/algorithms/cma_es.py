"""CMA-ES (Hansen, 2016), by the `cma` package.

The package can save a strategy only by pickling it. So the trial owns the arrays that the method's equations carry
from one generation to the next, and each generation lends them to a new strategy: it has nothing else to remember.
"""

import sys
import warnings
from functools import cache, reduce
from types import ModuleType
from typing import Any

import numpy as np

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.evolution import EvolutionTrial
from rlsweep_trainer.settings.evolution import CMAESSettings
from rlsweep_trainer.trial import Metrics

# By their names in the package.
_STATE = ("mean", "sigma", "countiter", "pc", "adapt_sigma.ps")
_DIAGONAL = ("sigma_vec.scaling",)
_FULL = ("sm.C", "sm.B", "sm.D", "sm.count_tell", "sm.last_update")


@cache
def _package() -> ModuleType:
    """Left alone, it imports pyplot, which takes seconds in a new pod and writes a font cache."""
    hidden = {"matplotlib"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        with warnings.catch_warnings(action="ignore"):
            import cma
    finally:
        for name in hidden:
            del sys.modules[name]
    package: ModuleType = cma
    return package


class CMAES(EvolutionTrial[CMAESSettings]):
    def __init__(self, settings: CMAESSettings, seed: int) -> None:
        super().__init__(settings, seed)
        if problem := settings.too_large(len(self.mean)):
            raise SweepError(f"covariance {problem}; in {settings.env} this policy has {len(self.mean):,}")
        self._full = settings.is_full(len(self.mean))
        strategy = self._new_strategy(settings.sigma)
        names = _STATE + (_FULL if self._full else _DIAGONAL)
        self.state = {name: np.array(getattr(*_place(strategy, name)), order="C") for name in names}
        self.mean = self.state["mean"]

    def learned(self) -> Arrays:
        return super().learned() | self.state

    def options(self) -> dict[str, Any]:
        rng = self.rng("candidates")
        return {
            "popsize": self.settings.population_size,
            "CMA_diagonal": not self._full,
            "CMA_stds": None if self._full else np.ones(len(self.mean)),
            # No seeding of numpy's global generator, no draws from it, no output and no files.
            "seed": np.nan,
            "randn": lambda *shape: rng.standard_normal(shape),
            "verbose": -9,
            # These would carry more state: injected samples, and a change of coordinates.
            "AdaptSigma": _package().sigma_adaptation.CMAAdaptSigmaCSA,
            "CMA_mirrors": 0,
            "conditioncov_alleviate": False,
        }

    def ask(self) -> Array:
        self._strategy = self._new_strategy(self.state["sigma"].item())
        for name, array in self.state.items():
            setattr(*_place(self._strategy, name), array.copy() if array.ndim else array.item())
        # The package sets these only in its first generation. Neither affects the search.
        self._strategy.mean_old = self._strategy.mean
        self._strategy.timer = _package().utilities.utils.ElapsedWCTime()
        if not self._full:
            self._strategy.sigma_vec.is_identity = False
        with warnings.catch_warnings(action="ignore"):
            return np.array(self._strategy.ask())

    def tell(self, candidates: Array, costs: Array) -> Metrics:
        with warnings.catch_warnings(action="ignore"):
            self._strategy.tell(list(candidates), costs.tolist())
        for name, array in self.state.items():
            array[...] = getattr(*_place(self._strategy, name))
        del self._strategy
        return {"step_size": self.state["sigma"].item()}

    def _new_strategy(self, sigma: float) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return _package().CMAEvolutionStrategy(self.mean, sigma, self.options())


def _place(strategy: Any, name: str) -> tuple[Any, str]:
    *parents, attribute = name.split(".")
    return reduce(getattr, parents, strategy), attribute
