"""One trial in memory, and what the shared loop asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
import torch
from gymnasium import Space, spaces

from rlsweep_core.errors import SweepError
from rlsweep_core.training import Files
from rlsweep_trainer.actors import Actor
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.episodes import Episodes, Summary, summarize
from rlsweep_trainer.envs.trajectories import play_out
from rlsweep_trainer.settings.common import EVAL_COPIES, EnvSettings, Settings

Metrics = dict[str, float]
S = TypeVar("S", bound=Settings)
E = TypeVar("E", bound=EnvSettings)

EVAL_EPISODES = 10


class Trial(ABC, Generic[S]):
    """An algorithm is a subclass. Each trial keeps its own state on the host, and `iterate` stacks what it needs.

    So a batch is nothing but a list, which any trial may leave at an iteration boundary.
    """

    envs: Sequence[Episodes] = ()
    """The loop begins, saves, restores and closes these."""
    eval_envs: Sequence[Episodes] = ()
    observation_size = 0
    action_space: Space[Any] = spaces.Tuple(())
    takes_turns: ClassVar[bool] = False
    """Whether those that `iterate` leaves out are still at an iteration boundary."""

    def __init__(self, settings: S, seed: int) -> None:
        self.settings, self.seed = settings, seed
        self.steps = self.iterations = 0
        self.boundary, self.budget = 0, 1
        """Where this iteration began, and where the trial ends, in the Sweep's unit."""
        self.unsaved = False
        """Whether it has ended an iteration since its last snapshot."""
        self.error: Exception | None = None
        """What its environment, or other code of the user's, raised. The trial goes no further."""

    @classmethod
    def form(cls, settings: S) -> "type[Trial[Any]]":
        """The class that serves these settings, where an algorithm has more than one."""
        return cls

    @property
    def progress(self) -> float:
        """The share of the budget that was spent when this iteration began."""
        return self.boundary / self.budget

    def rng(self, purpose: str, *keys: int) -> np.random.Generator:
        """A stream that depends only on the seed, the iteration and the arguments, and so needs no saving."""
        return np.random.default_rng([int.from_bytes(purpose.encode()), self.iterations, self.seed % 2**64, *keys])

    def episode_metrics(self) -> Metrics:
        """About the training episodes that ended since the last call."""
        return {}

    @abstractmethod
    def learned(self) -> Arrays:
        """The live arrays that another trial may take over: weights, optimiser state and normalisers."""

    def private(self) -> Arrays:
        """The other live arrays that resuming needs."""
        return {}

    def files(self, scratch: Path) -> Files:
        """More files for a snapshot: what grows, and pictures for the report. A `Path` must lie in `scratch`."""
        return {}

    def restore(self, folder: Path) -> None:
        """Read back what `files` wrote, after `private` is restored. A donor's files are never read."""

    @classmethod
    @abstractmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        """Train until some of the trials end an iteration, and return their metrics, or until one has an `error`.

        The trials share their batch key and their spaces. Those that ended an iteration have added to `steps`.
        """


class EnvTrial(Trial[E]):
    """A trial that acts in an environment."""

    actor: ClassVar[type[Actor]]
    """How it acts in evaluation and in `play`, given only what it learned."""

    def __init__(self, settings: E, seed: int, *, whole_episodes: bool = False) -> None:
        """An algorithm that waits for its episodes to end must ask for `whole_episodes`."""
        super().__init__(settings, seed)
        self.envs = [Episodes(settings, first, finite=whole_episodes) for first in self.first_seeds()]
        self.action_space = self.envs[0].env.action_space
        (self.observation_size,) = self.envs[0].env.observation_space.shape or ()
        if settings.continuous_only and not isinstance(self.action_space, spaces.Box):
            raise SweepError(f"{settings.algorithm} needs continuous actions, not {settings.env}'s {self.action_space}")

    def first_seeds(self) -> list[int]:
        """One for each copy of the environment."""
        seeds: list[int] = self.rng("episodes").integers(2**31, size=self.settings.num_envs).tolist()
        return seeds

    def episode_metrics(self) -> Metrics:
        ended = [episode for env in self.envs for episode in env.take_ended()]
        return summarize(ended) | {"episodes": len(ended)}

    def frozen(self) -> Actor:
        return self.actor(self.settings, self.observation_size, self.action_space, self.learned())

    def evaluate(self) -> Metrics:
        """Measure without exploring, and without disturbing training. The loop puts `eval_` before each name."""
        return summarize(self.try_out(self.frozen(), self.eval_count))

    @property
    def eval_count(self) -> int:
        return self.settings.eval_episodes or EVAL_EPISODES

    def try_out(self, actor: Actor, episodes: int) -> list[Summary]:
        """Run fresh episodes in the environment of evaluation. Raises what that raises."""
        return [summary for summary, _ in self.fresh_episodes(actor, episodes)]

    def fresh_episodes(
        self, actor: Actor, episodes: int, options: dict[str, Any] | None = None
    ) -> Iterator[tuple[Summary, Array]]:
        """As `try_out`, with each episode's observations. `options` go to each `reset`."""
        if not self.eval_envs:
            self.eval_envs = [self._eval_env() for _ in range(min(episodes, EVAL_COPIES))]
        seeds = self.rng("evaluation").integers(2**31, size=episodes).tolist()
        while seeds:
            envs = self.eval_envs[: len(seeds)]
            for env in envs:
                env.begin(seeds.pop(), options=options)
            actor.reset()
            played = play_out(envs, actor.samples, actor.to_env)
            for error in played.errors.values():
                raise error
            for index, env in enumerate(envs):
                yield env.take_ended()[-1], played.observations[: played.lengths[index] + 1, index]

    def check_evaluation(self) -> None:
        """Raise now what wrong `eval_env_kwargs` would raise at the first evaluation, which may be hours away."""
        if self.settings.eval_env_kwargs:
            self._eval_env().close()

    def _eval_env(self) -> Episodes:
        try:
            made = Episodes(self.settings.for_evaluation(), 0, finite=True)
        except SweepError as error:
            raise SweepError(f"with eval_env_kwargs {self.settings.eval_env_kwargs}, {error}") from error.__cause__
        spaces_there = made.env.observation_space.shape, made.env.action_space
        if spaces_there != ((self.observation_size,), self.action_space):
            made.close()
            raise SweepError("eval_env_kwargs change the environment's observations or actions")
        return made
