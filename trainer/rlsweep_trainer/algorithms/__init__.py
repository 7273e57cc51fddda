"""One module per algorithm. `settings.ALGORITHMS` has the same names."""

from typing import Any

from rlsweep_trainer.algorithms.ppo import PPO
from rlsweep_trainer.trial import Trial

TRIALS: dict[str, type[Trial[Any]]] = {"ppo": PPO}
