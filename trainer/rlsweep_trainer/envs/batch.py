"""The environments of several trials, stepped side by side."""

from collections.abc import Container, Sequence
from typing import Any

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.episodes import Ending, Episodes


class EnvBatch:
    """An environment that raises is noted in `errors`, by index, and the others finish their step."""

    def __init__(self, envs: Sequence[Episodes]) -> None:
        self._count, self._envs = len(envs), list(enumerate(envs))
        self.errors: dict[int, Exception] = {}

    def __bool__(self) -> bool:
        return bool(self._envs)

    def retire(self, indices: Container[int]) -> None:
        """Step these no more. Their rewards are 0 from now on, and their observations are left alone."""
        self._envs = [(index, env) for index, env in self._envs if index not in indices]

    def step(self, actions: Sequence[Any], observations: Array) -> tuple[list[float], dict[int, Ending]]:
        """Fill in the next observations. Returns the rewards, and by index the episodes that ended."""
        # A simulator pushes the interpreter out of the CPU's caches, so all simulate before any is looked at.
        for index, env in self._envs:
            try:
                env.act(actions[index])
            except Exception as error:
                self.errors[index] = error
        rewards, endings = [0.0] * self._count, {}
        for index, env in self._envs:
            if index in self.errors:
                continue
            try:
                rewards[index], ending = env.outcome()
                observations[index] = env.observation
            except Exception as error:
                self.errors[index] = error
            else:
                if ending:
                    endings[index] = ending
        return rewards, endings
