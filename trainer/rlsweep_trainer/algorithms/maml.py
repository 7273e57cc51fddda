"""Model-agnostic meta-learning (Finn et al., 2017) in a family of real tasks. `meta/` has its mathematics."""

import numpy as np
import torch
from torch import Tensor

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.meta.adapting import MetaActor, MetaAgent
from rlsweep_trainer.meta.paths import Paths
from rlsweep_trainer.settings.meta import MAMLSettings, no_tasks
from rlsweep_trainer.solo import SoloTrial
from rlsweep_trainer.trial import Metrics


class MAML(SoloTrial[MAMLSettings]):
    actor = MetaActor

    def __init__(self, settings: MAMLSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self._has_tasks = self.envs[0].has_tasks
        if not (self._has_tasks or settings.adapt_only):
            raise SweepError(no_tasks(settings.env))
        self.agent = MetaAgent(settings, self.observation_size, self.action_space, self.rng("weights"))
        self._only_task = self.rng("task").integers(2**31, size=1)
        """Where `adapt_only` stays, unless the environment fixes a task of its own."""

    def learned(self) -> Arrays:
        return self.agent.arrays()

    def private(self) -> Arrays:
        return {"kl_factors": self.agent.kl_factors}

    def advance(self, device: torch.device) -> Metrics:
        agent, rng, visited = self.agent, self.rng("episodes and tasks"), []
        tasks = self._only_task if self.settings.adapt_only else rng.integers(2**31, size=self.settings.num_tasks)

        def gather(rows: Tensor) -> Paths:
            paths, states = self._gather(rows, tasks, rng)
            if agent.moments.is_empty:
                # An untrained policy all but ignores its input, so the first update can already have the right scale.
                agent.moments.add(states)
            else:
                visited.append(states)
            return paths

        if self.settings.adapt_only:
            return agent.keep(agent.adapt(gather, 1, 1, device))
        metrics = agent.meta_step(gather, self.rng("minibatches"), device)
        agent.moments.add(np.concatenate(visited))
        return metrics

    def _gather(self, rows: Tensor, tasks: Array, rng: np.random.Generator) -> tuple[Paths, Array]:
        """Each row's episodes in its task, and the states in which they acted."""
        owners, waves = np.arange(len(tasks)).repeat(self.settings.episodes_per_task), []
        on_host = rows.cpu()
        for first in range(0, len(owners), len(self.envs)):
            wave = owners[first : first + len(self.envs)].tolist()
            for env, owner in zip(self.envs, wave, strict=False):
                self.begin(env, rng.integers(2**31), tasks[owner] if self._has_tasks else None)
            waves.append(self.play(self.envs[: len(wave)], self.agent.acting(on_host[wave], rng)))
        states = np.concatenate([wave.observations[:-1][wave.within()] for wave in waves])
        return Paths.played(waves, len(tasks), self.head, rows.device), states
