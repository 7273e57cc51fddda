"""One module per algorithm. `settings.ALGORITHMS` has the same names."""

import pkgutil
from typing import Any

from rlsweep_trainer.trial import Trial

# By name, so that a worker loads only what it runs.
TRIALS = {
    "ppo": "ppo:PPO",
}


def trial_class(algorithm: str) -> type[Trial[Any]]:
    found: type[Trial[Any]] = pkgutil.resolve_name(f"{__name__}.{TRIALS[algorithm]}")
    return found
