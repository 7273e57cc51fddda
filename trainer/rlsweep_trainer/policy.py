"""A trained policy, rebuilt from a snapshot's files alone."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.making import Env, make_env
from rlsweep_trainer.settings import resolve
from rlsweep_trainer.settings.common import EnvSettings
from rlsweep_trainer.snapshots import Snapshot
from rlsweep_trainer.trial import EnvTrial


class Policy:
    """Call it with an observation to get the most likely action. The normaliser stays as it was saved."""

    def __init__(self, snapshot: Snapshot, rng: np.random.Generator | None = None) -> None:
        settings = resolve(snapshot.settings)
        kind = trial_class(settings)
        if not (isinstance(settings, EnvSettings) and issubclass(kind, EnvTrial)):
            raise InvalidInput(f"{settings.algorithm} acts in no environment, so it has no policy")
        self.settings, self.steps = settings, snapshot.steps
        self._snapshot, self._rng = snapshot, rng
        self._actor = kind.actor(settings, snapshot.observation_size, snapshot.action_space, snapshot.parts["learned"])

    def __call__(self, observation: ArrayLike) -> Any:
        return self._actor.to_env(self._actor.samples(self._checked(observation)[None], self._rng))[0]

    def reset(self) -> None:
        """Call this when an episode begins: some policies remember."""
        self._actor.reset()

    def value(self, observation: ArrayLike, action: Any = None) -> float | None:
        """The discounted raw return that the critic expects, if there is one. Only a Q-function looks at the action."""
        return self._actor.value(self._checked(observation), action)

    def _checked(self, observation: ArrayLike) -> Array:
        inputs, shape = np.asarray(observation, np.float32), (self._snapshot.observation_size,)
        if inputs.shape != shape:
            raise InvalidInput(f"the policy takes one observation of shape {shape}, not {inputs.shape}")
        return inputs

    def exploring(self, seed: int) -> "Policy":
        """The same policy, drawing its actions as it did in training."""
        return Policy(self._snapshot, np.random.default_rng(seed))

    def make_env(self, render_mode: str | None = None) -> Env:
        """The environment that it was trained in. For a `my_module:MyEnv-v0`, this imports `my_module`."""
        return make_env(self.settings, render_mode)


def load_policy(folder: Path) -> Policy:
    """Raises `Damaged` if the folder holds no snapshot of the built-in trainer. Loading runs none of its contents."""
    return Policy(Snapshot.read(Path(folder)))
