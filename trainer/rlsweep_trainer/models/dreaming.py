"""What ME-TRPO and MB-MPO share: a policy that gathers real steps, and learns from imagined ones alone."""

import itertools
from abc import abstractmethod
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.episodes import UNCAPPED_STEPS, summarize
from rlsweep_trainer.meta.agent import Agent
from rlsweep_trainer.meta.paths import Paths
from rlsweep_trainer.models.imagination import Prediction
from rlsweep_trainer.models.trial import ModelTrial
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.settings.model_based import ImaginationSettings
from rlsweep_trainer.trial import Metrics

S = TypeVar("S", bound=ImaginationSettings)

RESETS = 128
"""First states that are drawn from the real environment in each iteration. They cost no steps."""
RECENT_STEPS, RESET_SHARE = 10_000, 0.1
"""Of `imagined_starts: visited`."""
FORECAST_EPISODES = 4
"""For each member, behind `imagined_return`."""


class Dreamer:
    """Runs rows of a policy's weights in imagination."""

    def __init__(self, trial: "DreamingTrial[Any]", resets: Array, purpose: str, device: torch.device) -> None:
        self.imagination, self.rng, self.device = trial.imagination(device), trial.rng(purpose), device
        self._agent, self._see, self._resets = trial.agent, trial.agent.seeing(device), resets
        self._cap, self._horizon = trial.cap, min(trial.settings.horizon, trial.cap)
        self._visited = trial.latest(RECENT_STEPS if trial.settings.imagined_starts == "visited" else 0)

    def paths(self, rows: Tensor, episodes: int, prediction: Prediction) -> Paths:
        """So many rollouts of each row, to learn from."""
        count = len(rows) * episodes
        starts, times = self.rng.choice(self._resets, count), np.zeros(count)
        if len(self._visited):
            visited, chosen = self.rng.choice(self._visited, count), self.rng.random(count) >= RESET_SHARE
            starts[chosen], times[chosen] = visited[chosen, : starts.shape[1]], visited[chosen, -1]
        return self._run(rows, starts, np.minimum(self._cap - times, self._horizon), self._horizon, prediction)

    def forecast(self, rows: Tensor, prediction: Prediction) -> float:
        """The return of whole episodes."""
        count = np.lcm(len(rows), FORECAST_EPISODES * self.imagination.members)
        starts = self.rng.choice(self._resets, count)
        return self._run(rows, starts, np.full(count, self._cap), self._cap, prediction).mean_return().item()

    def _run(self, rows: Tensor, starts: Array, lengths: Array, steps: int, prediction: Prediction) -> Paths:
        agent, upload, tasks = self._agent, self.imagination.upload, len(rows)
        plain, blocks = agent.plain(rows), (tasks, len(starts) // tasks)
        variances, _ = Spread([agent.settings], self.device)(agent.network.free_parameters(plain))
        samples = upload(self.rng.standard_normal((steps, agent.head.size, *blocks), np.float32))
        by_task = samples.transpose(1, 2).mul_(variances.sqrt())
        # A rollout that will be cut off sooner starts later on the baseline's clock.
        times = upload(np.arange(steps)[:, None] + (steps - lengths))

        def choose(time: int, observations: Tensor) -> Tensor:
            by_task[time] += agent.network(plain, self._see(observations.view(-1, *blocks).transpose(0, 1)))
            return samples[time].flatten(1)

        imagined = self.imagination.roll(upload(starts.T), choose, steps, prediction, self.rng)
        real = imagined.real & (times < steps)
        parts = imagined.observations[:-1], samples.flatten(2), imagined.rewards * real, real.float(), times
        arranged = (part.reshape(steps, -1, *blocks).permute(2, 1, 0, 3) for part in parts)
        return Paths(*(part.contiguous().nan_to_num_(0, 0, 0) for part in arranged))


class DreamingTrial(ModelTrial[S]):
    agent: Agent[Any]

    @cached_property
    def cap(self) -> int:
        spec = self.envs[0].env.spec
        return (spec and spec.max_episode_steps) or UNCAPPED_STEPS

    def learned(self) -> Arrays:
        return super().learned() | self.agent.arrays()

    @abstractmethod
    def explorers(self, dreamer: Dreamer) -> tuple[Tensor, float]:
        """The rows of weights that take turns to gather real episodes, and the return that the models expect."""

    @abstractmethod
    def update(self, dreamer: Dreamer) -> Metrics:
        """One step of the policy. The metrics hold `rollout_return`."""

    def advance(self, device: torch.device) -> Metrics:
        resets, metrics = self._resets(), {}
        if self.settings.reset_std:
            self.agent.reset_std()
        if self.warming_up:
            rows = self.warm_up()
        elif self.ensemble.is_fitted:
            explorers, metrics["imagined_return"] = self.explorers(Dreamer(self, resets, "exploring", device))
            rows = self._explore(explorers.cpu())
        else:
            rows = self._explore(self.agent.weights(torch.device("cpu")))
        self.agent.moments.add(rows[:, : self.observation_size])
        metrics |= self.fit(rows, device)
        return metrics | self._improve(Dreamer(self, resets, "learning", device))

    def _resets(self) -> Array:
        """This leaves the first environment at the start of an episode that nothing has seen."""
        env, states = self.envs[0], []
        for number in self.rng("resets").integers(2**31, size=RESETS + 1):
            self.begin(env, number)
            states.append(np.array(env.observation, np.float32))
        return np.array(states[:-1])

    def _explore(self, explorers: Tensor) -> Array:
        rng = self.rng("actions")
        turns = itertools.cycle(rng.permutation(len(explorers)).tolist())
        return self.gather(
            lambda: self.agent.acting(explorers[[next(turns) for _ in self.envs]], rng), self.settings.rollout_steps
        )

    def _improve(self, dreamer: Dreamer) -> Metrics:
        updates, average = [self.update(dreamer)], 0.0
        while len(updates) < self.settings.policy_updates:
            latest = updates[-1]["rollout_return"]
            if self.settings.stop_when_return_falls and len(updates) > 1 and latest < average:
                break
            average = 0.8 * average + 0.2 * latest if len(updates) > 1 else latest
            updates.append(self.update(dreamer))
        return summarize(updates) | {"policy_updates": len(updates)}
