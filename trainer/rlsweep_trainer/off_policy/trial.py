"""The loop of DDPG, TD3 and SAC: act, remember, and learn from what is remembered."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from gymnasium import Space

from rlsweep_core.errors import SweepError
from rlsweep_core.training import Files
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.batch import EnvBatch
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.nn.heads import ContinuousHead, head_for
from rlsweep_trainer.off_policy.acting import Noise, OffPolicyActor, design_of
from rlsweep_trainer.off_policy.agent import Agent, Design, HostPolicy
from rlsweep_trainer.off_policy.learner import Batch, Learner, Tuning
from rlsweep_trainer.off_policy.replay import Replay
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.off_policy import CHUNK_STEPS, LearnerSettings, OffPolicySettings
from rlsweep_trainer.trial import EnvTrial, Metrics

S = TypeVar("S", bound=OffPolicySettings)
Rows = TypeVar("Rows", torch.Tensor, Array)


def row_width(design: Design) -> int:
    return 2 * design.inputs + design.actions + 2


def parts(rows: Rows, design: Design) -> tuple[Rows, Rows, Rows, Rows, Rows]:
    """Views of a replay's rows, in the order of `Batch`."""
    action, reward = design.inputs, design.inputs + design.actions
    return rows[..., :action], rows[..., action:reward], rows[..., reward], rows[..., reward + 1 : -1], rows[..., -1]


def require_bounds(settings: LearnerSettings, space: Space[Any]) -> None:
    if isinstance(head := head_for(space), ContinuousHead) and not head.is_bounded:
        raise SweepError(
            f"{settings.algorithm} squashes actions into their bounds, and {settings.env}'s {space} "
            "lacks some; give it a wrapper whose action space has them"
        )


class OffPolicyTrial(EnvTrial[S]):
    """An iteration is a number of rounds. In each, the environments take some steps, and then the agent learns."""

    actor = OffPolicyActor

    def __init__(self, settings: S, seed: int) -> None:
        super().__init__(settings, seed)
        require_bounds(settings, self.action_space)
        self.design = design_of(settings, self.observation_size, self.action_space)
        self.agent = Agent(self.design, self.rng("weights"))
        self.replay = Replay(row_width(self.design), settings.buffer_size, CHUNK_STEPS)
        self.noise = np.zeros((settings.num_envs, self.design.actions), np.float32)
        self.round_length, self.round_steps, self.rounds = settings.round_length, settings.round_steps, settings.rounds

    def learned(self) -> Arrays:
        return self.agent.arrays()

    def private(self) -> Arrays:
        return self.replay.arrays() | {"noise": self.noise}

    def files(self, scratch: Path) -> Files:
        return self.replay.files(scratch)

    def restore(self, folder: Path) -> None:
        self.replay.restore(folder)

    def tuning(self) -> Tuning:
        settings = self.settings
        rates = settings.lr, settings.lr if settings.value_lr is None else settings.value_lr
        actor_lr, critic_lr = (scheduled(rate, settings.lr_schedule, self.progress) for rate in rates)
        return Tuning(actor_lr, critic_lr, settings.gamma, settings.tau, settings.max_grad_norm)

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        """Trials go together if their warm-ups end, and their actors are due, at the same moments."""
        groups: dict[tuple[int, int], list[Self]] = {}
        for trial in trials:
            warmup = min(trial.settings.warmup_rounds(trial.replay.added), trial.rounds)
            groups.setdefault((warmup, trial.agent.updates % trial.settings.actor_delay), []).append(trial)
        ended = {}
        for (warmup, _), group in groups.items():
            for trial, metrics in zip(group, _train(group, warmup, device), strict=True):
                if not trial.error:
                    trial.steps += trial.rounds * trial.round_steps
                    ended[trial] = metrics | {"updates": trial.agent.updates}
        return ended


@torch.inference_mode()
def _train(trials: Sequence[OffPolicyTrial[Any]], warmup: int, device: torch.device) -> list[Metrics]:
    """One iteration, of which so many rounds are warm-up."""
    first, explorers = trials[0], Explorers(trials)
    settings, rounds = first.settings, first.rounds - warmup
    explorers.warm_up(warmup * first.round_length)
    if not rounds:
        return [{} for _ in trials]
    updates, done = math.ceil(round(rounds * first.round_steps * settings.updates_per_step, 6)), 0
    learner = Learner(
        [trial.agent for trial in trials],
        [trial.tuning() for trial in trials],
        [trial.rng("updates") for trial in trials],
        batch_size=settings.batch_size,
        updates=updates,
        device=device,
    )
    minibatches, earlier = Minibatches(trials, device), first.agent.updates
    for number in range(1, rounds + 1):
        explorers.explore(learner.policy(), first.round_length)
        if not explorers.envs:
            break
        with without_denormals():
            while done < updates * number // rounds:
                batch, done = minibatches.draw(), done + 1
                learner.update_critics(batch)
                if (earlier + done) % settings.actor_delay == 0:
                    learner.update_actor(batch.inputs)
                    learner.update_targets()
    return learner.write_back()


class Explorers:
    """Steps several trials' environments into their replays. A trial whose environment raises just stands still."""

    def __init__(self, trials: Sequence[OffPolicyTrial[Any]]) -> None:
        first = trials[0]
        self._trials, self._head, self._copies = trials, head_for(first.action_space), len(first.envs)
        self.envs = EnvBatch([env for trial in trials for env in trial.envs])
        self._noise = Noise([trial.settings for trial in trials], np.stack([trial.noise for trial in trials]))
        self._shape = first.rounds * first.round_length, *first.noise.shape
        self._draws = iter(np.stack([t.rng("noise").standard_normal(self._shape, np.float32) for t in trials], 1))
        self._seen = np.array([[env.observation for env in trial.envs] for trial in trials], np.float32)
        self._rows = np.zeros((len(trials), self._copies, row_width(first.design)), np.float32)
        self._env_seen = self._seen.reshape(-1, first.design.inputs)
        self._parts = parts(self._rows.reshape(len(self._env_seen), -1), first.design)

    def warm_up(self, length: int) -> None:
        """An agent that was taught by another fills its replay by acting as it has learned to."""
        if not length:
            return
        policy = HostPolicy(self._trials[0].design, [trial.agent.actor.weights for trial in self._trials])
        taught = np.array([trial.agent.updates > 0 for trial in self._trials])[:, None, None]
        uniform = [trial.rng("warmup").uniform(-1, 1, (length, *self._shape[1:])) for trial in self._trials]
        for actions in np.stack(uniform, 1, dtype=np.float32):
            self._step(np.where(taught, self._choose(policy), actions))
        self._keep_noise()

    def explore(self, policy: HostPolicy, length: int) -> None:
        for _ in range(length):
            self._step(self._choose(policy))
        self._keep_noise()

    def _choose(self, policy: HostPolicy) -> Array:
        return policy(self._seen, self._noise(next(self._draws)))

    def _keep_noise(self) -> None:
        for trial, state in zip(self._trials, self._noise.state, strict=True):
            trial.noise[:] = state

    def _step(self, chosen: Array) -> None:
        observations, actions, rewards, following, continues = self._parts
        chosen = chosen.reshape(actions.shape)
        observations[:], actions[:] = self._env_seen, chosen
        rewards[:], endings = self.envs.step(self._head.to_env(chosen), self._env_seen)
        following[:], continues[:] = self._env_seen, 1
        for index, ending in endings.items():
            following[index], continues[index] = ending.observation, not ending.terminated
            self._noise.state[divmod(index, self._copies)] = 0
        for trial, rows in zip(self._trials, self._rows, strict=True):
            trial.replay.add(rows)
        while self.envs.errors:
            index, error = self.envs.errors.popitem()
            row = index // self._copies
            self._trials[row].error = error
            self.envs.retire(range(row * self._copies, (row + 1) * self._copies))


class Minibatches:
    def __init__(self, trials: Sequence[OffPolicyTrial[Any]], device: torch.device) -> None:
        design, self._size = trials[0].design, trials[0].settings.batch_size
        self._host = torch.zeros(len(trials), self._size, row_width(design))
        self._device = self._host.to(device)
        self._batch = Batch(*parts(self._device, design))
        self._sources = [(t.replay, t.rng("replay"), rows) for t, rows in zip(trials, self._host.numpy(), strict=True)]

    def draw(self) -> Batch:
        """It holds until the next."""
        for replay, rng, rows in self._sources:
            # In its default mode, `take` copies twice.
            replay.rows.take(replay.places(rng, self._size), axis=0, out=rows, mode="clip")
        self._device.copy_(self._host, non_blocking=True)
        return self._batch
