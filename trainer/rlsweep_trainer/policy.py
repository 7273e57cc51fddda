"""A trained policy, rebuilt from a snapshot's files alone."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rlsweep_core.errors import InvalidInput
from rlsweep_trainer.algorithms import trial_class
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.making import Env, make_env
from rlsweep_trainer.goals.actor import GoalActor
from rlsweep_trainer.settings.common import EnvSettings
from rlsweep_trainer.snapshots import Snapshot
from rlsweep_trainer.trial import EnvTrial


@dataclass(frozen=True)
class Manner:
    """How a policy departs from plain acting."""

    target: bool = False
    """Act with the target actor."""
    zero_goal: bool = False
    """Show the networks a desired goal of zeros."""
    skill: int = 0


class Policy:
    """Call it with an observation to get the most likely action. The normaliser stays as it was saved."""

    def __init__(
        self, snapshot: Snapshot, rng: np.random.Generator | None = None, manner: Manner | None = None
    ) -> None:
        settings = snapshot.resolved()
        kind = trial_class(settings)
        if not (isinstance(settings, EnvSettings) and issubclass(kind, EnvTrial)):
            raise InvalidInput(f"{settings.algorithm} acts in no environment, so it has no policy")
        self.settings, self.steps = settings, snapshot.steps
        self.observation_size, self.action_space = snapshot.observation_size, snapshot.action_space
        self.skills: int = getattr(settings, "num_skills", 0)
        """How many it has."""
        self._snapshot, self._rng, self._manner = snapshot, rng, manner or Manner()
        learned = snapshot.parts["learned"] | (self._target_actors() if self._manner.target else {})
        self._actor = kind.actor(settings, self.observation_size, self.action_space, learned)
        self._instruct()

    def _target_actors(self) -> Arrays:
        """Under the names of the actors that they follow."""
        learned = self._snapshot.parts["learned"]
        names = [name for name in learned if name.endswith("target_actor")]
        if not names:
            raise InvalidInput(f"this {self.settings.algorithm} policy has no target actor")
        return {name.replace("target_actor", "actor.weights"): learned[name] for name in names}

    def _instruct(self) -> None:
        manner, algorithm = self._manner, self.settings.algorithm
        if manner.skill and manner.skill not in range(self.skills):
            has = f"the skills 0 to {self.skills - 1}" if self.skills else "no skills"
            raise InvalidInput(f"this {algorithm} policy has {has}, so it cannot play skill {manner.skill}")
        if isinstance(self._actor, GoalActor):
            self._actor.zero_goal = manner.zero_goal
            if self.skills:
                self._actor.choose(manner.skill)
        elif manner.zero_goal:
            raise InvalidInput(f"{algorithm} knows of no goal, so it cannot be shown a zero one")

    def __call__(self, observation: ArrayLike) -> Any:
        return self._actor.to_env(self._actor.samples(self._checked(observation)[None], self._rng))[0]

    def reset(self) -> None:
        """Call this when an episode begins: some policies remember."""
        self._actor.reset()

    def value(self, observation: ArrayLike, action: Any = None) -> float | None:
        """The discounted raw return that the critic expects, if there is one. Only a Q-function looks at the action."""
        return self._actor.value(self._checked(observation), action)

    def _checked(self, observation: ArrayLike) -> Array:
        inputs, shape = np.asarray(observation, np.float32), (self.observation_size,)
        if inputs.shape != shape:
            raise InvalidInput(f"the policy takes one observation of shape {shape}, not {inputs.shape}")
        return inputs

    def exploring(self, seed: int) -> "Policy":
        """The same policy, drawing its actions as it did in training."""
        return Policy(self._snapshot, np.random.default_rng(seed), self._manner)

    def varied(self, **manner: Any) -> "Policy":
        """The same policy with `target=True`, `zero_goal=True` or another `skill`."""
        return Policy(self._snapshot, self._rng, replace(self._manner, **manner))

    def make_env(self, render_mode: str | None = None) -> Env:
        """The environment that it was trained in. For a `my_module:MyEnv-v0`, this imports `my_module`."""
        return make_env(self.settings, render_mode)


def load_policy(folder: Path) -> Policy:
    """Raises `Damaged` if the folder holds no snapshot of the built-in trainer. Loading runs none of its contents."""
    return Policy(Snapshot.read(Path(folder)))
