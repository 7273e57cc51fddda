"""What MPC, ME-TRPO and MB-MPO share: real steps are gathered, kept, and fitted."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from rlsweep_core.errors import SweepError
from rlsweep_core.training import Files
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.rewards import batched_reward
from rlsweep_trainer.envs.trajectories import Trajectories
from rlsweep_trainer.models.ensemble import Ensemble
from rlsweep_trainer.models.imagination import Imagination
from rlsweep_trainer.nn.heads import ContinuousHead
from rlsweep_trainer.off_policy.replay import Replay
from rlsweep_trainer.settings.model_based import EnsembleSettings
from rlsweep_trainer.solo import Act, SoloTrial
from rlsweep_trainer.trial import Metrics

S = TypeVar("S", bound=EnsembleSettings)

CHUNK_ROWS = 8192


class ModelTrial(SoloTrial[S]):
    """A row of the replay is one of the ensemble's table, followed by the step's number in its episode."""

    def __init__(self, settings: S, seed: int) -> None:
        super().__init__(settings, seed)
        size, actions = self.observation_size, self.head.size
        if not (isinstance(self.head, ContinuousHead) and self.head.is_bounded):
            raise SweepError(f"{settings.algorithm} needs bounded actions, not {settings.env}'s {self.action_space}")
        self.judge = batched_reward(settings, self.envs[0].env, settings.reward_function)
        self.ensemble = Ensemble(settings, size, actions)
        self.ensemble.initialize(self.rng("models"))
        self.bias_draws = self.rng("biases").random(settings.ensemble_size)
        """Where in `model_bias_range` each member's bias lies."""
        self.replay = Replay(2 * size + actions + 1, settings.buffer_size, CHUNK_ROWS)

    def learned(self) -> Arrays:
        return self.ensemble.arrays() | {"bias_draws": self.bias_draws}

    def private(self) -> Arrays:
        return self.replay.arrays()

    def files(self, scratch: Path) -> Files:
        return self.replay.files(scratch)

    def restore(self, folder: Path) -> None:
        self.replay.restore(folder)

    def imagination(self, device: torch.device) -> Imagination:
        return Imagination(self.ensemble, self.bias_draws, self.judge, self.head, device)

    def latest(self, count: int) -> Array:
        """At most so many rows of the replay, oldest first."""
        added = self.replay.added
        return self.replay.rows.take(np.arange(added - min(count, len(self.replay)), added), axis=0, mode="wrap")

    @property
    def warming_up(self) -> bool:
        """A trial that has taken over fitted models has no need to."""
        return bool(self.settings.warmup_steps) and not self.ensemble.is_fitted

    def warm_up(self) -> Array:
        rng = self.rng("actions")

        def act(observations: Array) -> Array:
            return rng.uniform(-1, 1, (len(observations), self.head.size)).astype(np.float32)

        return self.gather(lambda: act, max(self.settings.warmup_steps, 2))

    def gather(self, acting: Callable[[], Act], steps: int) -> Array:
        """Add whole episodes to the replay, and return their rows. `acting` is called before each wave of them."""
        until, waves = self.steps + steps, []
        while self.steps < until:
            waves.append(_rows(self.play(self.envs, acting())))
        self.replay.add(rows := np.concatenate(waves))
        return rows

    def fit(self, new_rows: Array, device: torch.device) -> Metrics:
        settings, ensemble = self.settings, self.ensemble
        metrics = {"model_error": ensemble.error(new_rows[:, :-1], device)} if ensemble.is_fitted else {}
        if settings.reinit_every and self.iterations and self.iterations % settings.reinit_every == 0:
            ensemble.initialize(self.rng("models"))
        if settings.redraw_model_bias:
            self.rng("biases").random(out=self.bias_draws)
        return metrics | ensemble.fit(self.latest(settings.buffer_size)[:, :-1], self.rng("fit"), device)


def _rows(played: Trajectories) -> Array:
    """Actions are clipped as the environment had them clipped. No row reaches across a reset."""
    within = played.within()
    now, following = played.observations[:-1][within], played.observations[1:][within]
    times = within.nonzero()[0][:, None]
    return np.hstack([now, played.samples[within].clip(-1, 1), following - now, times], dtype=np.float32)
