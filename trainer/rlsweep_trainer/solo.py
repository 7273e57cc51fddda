"""Trials that are a large batch by themselves, of models or of tasks, and so take turns."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self, TypeVar

import torch

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.making import describe
from rlsweep_trainer.envs.trajectories import Trajectories, play_out
from rlsweep_trainer.nn.heads import head_for
from rlsweep_trainer.settings.common import EnvSettings
from rlsweep_trainer.trial import EnvTrial, Metrics

E = TypeVar("E", bound=EnvSettings)
Act = Callable[[Array], Array]
"""From `[envs, size]` observations to samples."""


class SoloTrial(EnvTrial[E]):
    """It plays whole episodes only."""

    takes_turns = True

    def __init__(self, settings: E, seed: int) -> None:
        super().__init__(settings, seed, whole_episodes=True)
        self.head = head_for(self.action_space)

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        trial = min(trials, key=lambda each: each.progress)
        try:
            return {trial: trial.advance(device)}
        except SweepError as error:
            trial.error = error
            return {}

    @abstractmethod
    def advance(self, device: torch.device) -> Metrics:
        """One iteration. Raises `SweepError` where the user's code fails."""

    def begin(self, env: Episodes, number: Any, task: Any = None) -> None:
        with self._blaming_the_environment():
            env.begin(int(number), task)

    def play(self, envs: Sequence[Episodes], act: Act) -> Trajectories:
        """One real episode in each, counted in `steps`."""
        played = play_out(envs, act, self.head.to_env)
        with self._blaming_the_environment():
            for error in played.errors.values():
                raise error
        self.steps += int(played.lengths.sum())
        return played

    @contextmanager
    def _blaming_the_environment(self) -> Iterator[None]:
        try:
            yield
        except SweepError:
            raise
        except Exception as error:
            raise SweepError(f"{self.settings.env} raised {describe(error)}") from error
