"""The cycle of hindsight experience replay: play episodes, draw minibatches, reward them, and update.

The algorithms differ in what they `attempt`, which goals they `draw`, and the `rewards` that they give.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from rlsweep_core.errors import SweepError
from rlsweep_core.training import Files
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.episodes import UNCAPPED_STEPS
from rlsweep_trainer.envs.goals import GoalVector
from rlsweep_trainer.envs.trajectories import Trajectories, play_out
from rlsweep_trainer.goals.actor import GoalActor, agent_prefix, design_of
from rlsweep_trainer.goals.buffer import ARRIVED, FAILED, GOING, Episode, EpisodeBuffer, Hindsight, Transitions
from rlsweep_trainer.goals.pictures import SuccessMaps
from rlsweep_trainer.goals.view import Layout, View
from rlsweep_trainer.nn.adam import column
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.normalizers import Moments
from rlsweep_trainer.off_policy.agent import Agent
from rlsweep_trainer.off_policy.learner import Batch, Learner, Tuning
from rlsweep_trainer.off_policy.trial import require_bounds
from rlsweep_trainer.settings.goals import GoalSettings
from rlsweep_trainer.trial import EnvTrial, Metrics

G = TypeVar("G", bound=GoalSettings)

REDRAWS = 3


class Lesson(NamedTuple):
    """One trial's minibatches for one cycle: the parts of a `Batch` and one more, each `[updates, ..., size, ...]`."""

    inputs: Array
    actions: Array
    rewards: Array
    next_inputs: Array
    continues: Array
    cloning: Array
    """The weight in the actor's loss of each squared distance from the stored action."""


TRIAL_AXES = 1, 1, 2, 1, 1, 1
"""Where each part is stacked. Rewards have an axis for the critics before it."""


class GoalTrial(EnvTrial[G]):
    actor: ClassVar[type[GoalActor]] = GoalActor

    def __init__(self, settings: G, seed: int) -> None:
        super().__init__(settings, seed, whole_episodes=True)
        require_bounds(settings, self.action_space)
        env = self.envs[0].env
        if not isinstance(env, GoalVector):
            raise SweepError(
                f"{settings.algorithm} needs a goal environment, and {settings.env} is none: it must observe a Dict "
                "with vectors named achieved_goal and desired_goal, and have a compute_reward"
            )
        self.goals, self.action_size = env, spaces.flatdim(self.action_space)
        self.horizon = (env.spec and env.spec.max_episode_steps) or UNCAPPED_STEPS
        self.layout, self.goal_masks = self.arrange(env.goal_size)
        self.goal_moments, self.state_moments = Moments.empty(env.goal_size), Moments.empty(self.layout.state_size)
        self.design = design_of(settings, self.layout.size, self.action_space)
        self.agents = [Agent(self.design, self.rng("weights"))]
        self.buffer = EpisodeBuffer(self.layout, self.action_size, settings.buffer_size)
        self.reward_ranges = np.zeros((1 if settings.stochastic else settings.critics, 2, 2))
        """For each reward its lowest and highest so far: of steps that go on, and of those that end an episode."""
        self.maps = SuccessMaps(env.unwrapped)
        self.hindsight = Hindsight(settings.relabel, settings.relabel_share, settings.goal_first)
        self.cycle = 0
        """Within the iteration."""
        self._notes: dict[str, list[float]] = {}

    def arrange(self, goal_size: int) -> tuple[Layout, Array]:
        """The layout of what is stored, and for each value of its code the part of the goal that counts."""
        return Layout(goal_size, self.observation_size - 2 * goal_size), np.ones((0, goal_size), np.float32)

    @property
    def agent(self) -> Agent:
        """The one that this iteration trains."""
        return self.agents[0]

    def learned(self) -> Arrays:
        arrays = {"goal_moments": self.goal_moments.state, "state_moments": self.state_moments.state}
        arrays |= {"goal_masks": self.goal_masks.copy(), "reward_ranges": self.reward_ranges}
        for index, agent in enumerate(self.agents):
            arrays |= {agent_prefix(index) + name: array for name, array in agent.arrays().items()}
        return arrays

    def private(self) -> Arrays:
        return self.buffer.replay.arrays() | self.maps.arrays()

    def files(self, scratch: Path) -> Files:
        return {**self.buffer.replay.files(scratch), **self.maps.files()}

    def restore(self, folder: Path) -> None:
        self.buffer.restore(folder)

    def frozen(self) -> GoalActor:
        return self.actor(self.settings, self.observation_size, self.action_space, self.learned())

    def evaluate(self) -> Metrics:
        metrics, actor = super().evaluate(), self.frozen()
        return metrics | self.maps.survey(self.eval_envs[0].env, actor, self.rng("survey"), self.horizon, self.steps)

    def note(self, metrics: Metrics) -> None:
        """An iteration reports the mean of what was noted under each name."""
        for name, value in metrics.items():
            self._notes.setdefault(name, []).append(value)

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        for cycle in range(trials[0].settings.cycles):
            lessons = {trial: lesson for trial in trials if (lesson := trial._prepared(cycle, device))}
            if lessons:
                with without_denormals():
                    cls._update(list(lessons), list(lessons.values()), device)
        return {trial: trial.report() for trial in trials if not trial.error}

    def report(self) -> Metrics:
        notes, self._notes = self._notes, {}
        return {name: sum(values) / len(values) for name, values in notes.items()}

    def _prepared(self, cycle: int, device: torch.device) -> Lesson | None:
        """All that calls the environment, which is the user's code."""
        if self.error:
            return None
        self.cycle = cycle
        try:
            return self.prepare(self.rng("cycle", cycle), device)
        except (MemoryError, torch.OutOfMemoryError):
            raise
        except Exception as error:
            self.error = error
            return None

    def prepare(self, rng: np.random.Generator, device: torch.device) -> Lesson | None:
        actor = self.frozen()
        if self.steps < self.settings.warmup_steps:
            actor.random_rate = 1
        episodes = self.attempt(actor, rng)
        for episode in episodes:
            self.buffer.add(episode, self.priority(episode))
            self.steps += len(episode.actions)
        self.observe(self.buffer, min(len(episodes), len(self.buffer)), rng)
        if self.steps < self.settings.warmup_steps:
            return None
        self.view = View(self.settings, self.learned())
        self.study(rng, device)
        drawn = self.draw(rng, (self.settings.updates, self.settings.batch_size))
        rewards = np.stack(self.rewards(drawn, device), axis=1, dtype=np.float32)
        self._widen_ranges(rewards, drawn.terminal)
        continues = (~drawn.terminal).astype(np.float32)
        inputs, next_inputs = self.view(drawn.observations), self.view(drawn.following)
        cloning = self.cloning(drawn).astype(np.float32) if self.settings.clones else 0 * continues
        return Lesson(inputs, drawn.actions, rewards, next_inputs, continues, cloning)

    def attempt(self, actor: GoalActor, rng: np.random.Generator) -> list[Episode]:
        """One episode in each copy of the environment."""
        return self.episodes_of(play_out(self.envs, lambda seen: actor.samples(seen, rng), actor.to_env))

    def episodes_of(self, played: Trajectories) -> list[Episode]:
        for error in played.errors.values():
            raise error
        return [
            self.episode(played.observations[: length + 1, index], played.samples[:length, index], terminated)
            for index, (length, terminated) in enumerate(zip(played.lengths, played.terminated, strict=True))
        ]

    def episode(self, observations: Array, actions: Array, terminated: bool) -> Episode:
        if not terminated:
            return Episode(observations, actions, GOING)
        return Episode(observations, actions, FAILED if self.shortfalls(observations[-1]) > 0 else ARRIVED)

    def priority(self, episode: Episode) -> float:
        return 1.0

    def observe(self, buffer: EpisodeBuffer, newest: int, rng: np.random.Generator) -> None:
        """Add the newest episodes to the statistics, with goals as the networks will meet them."""
        episodes = np.arange(len(buffer) - newest, len(buffer))
        self.add_to_moments(buffer.draw(rng, episodes.repeat(buffer.lengths(episodes)), self.hindsight).observations)

    def add_to_moments(self, seen: Array) -> None:
        self.goal_moments.add(seen[:, self.layout.desired])
        self.state_moments.add(seen[:, self.layout.state])

    def study(self, rng: np.random.Generator, device: torch.device) -> None:
        """Train any networks that give rewards."""

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Transitions:
        """Until an agent moves its object, nearly every goal of hindsight is reached before the step is taken.

        Such steps teach only to keep away from the object, so most of them give way to others.
        """
        drawn = self.candidates(rng, shape, self.hindsight)
        fresh, places = drawn, np.ones(shape, bool)
        for _ in range(REDRAWS if drawn.relabelled.any() else 0):
            idle = fresh.relabelled & (self.shortfalls(fresh.observations) <= 0)
            places[places.copy()] = (idle & (rng.random(idle.shape) >= self.settings.still_weight)).ravel()
            if not places.any():
                break
            fresh = self.candidates(rng, (int(places.sum()),), self.hindsight._replace(share=1))
            drawn.put(places, fresh)
        return drawn

    def candidates(self, rng: np.random.Generator, shape: tuple[int, ...], hindsight: Hindsight) -> Transitions:
        return self.buffer.draw(rng, self.buffer.pick(rng, shape, self.episode_weights()), hindsight)

    def episode_weights(self) -> Array:
        return np.where(self.buffer.moved.any(1), 1, self.settings.still_weight) * self.buffer.priorities

    def rewards(self, drawn: Transitions, device: torch.device) -> list[Array]:
        """One array for each critic, or for twins together. It may mark more of the transitions as terminal."""
        return [self.task_rewards(drawn.following)]

    def cloning(self, drawn: Transitions) -> Array:
        """A step towards a goal that was reached later is a demonstration of sorts (Ghosh et al., 2021)."""
        led_there = drawn.relabelled & (self.shortfalls(drawn.observations) > 0)
        return self.settings.hindsight_cloning * led_there

    def task_rewards(self, observations: Array) -> Array:
        """The environment's, for arriving at these observations."""
        return self.goals.rewards(*self.goal_pairs(observations)).reshape(observations.shape[:-1])

    def shortfalls(self, observations: Array) -> Array:
        return self.goals.shortfalls(*self.goal_pairs(observations)).reshape(observations.shape[:-1])

    def goal_pairs(self, observations: Array) -> tuple[Array, Array]:
        rows = observations.reshape(-1, observations.shape[-1])
        return rows[:, self.layout.achieved], rows[:, self.layout.desired]

    def _widen_ranges(self, rewards: Array, terminal: Array) -> None:
        for ranges, paid in zip(self.reward_ranges, rewards.swapaxes(0, 1), strict=True):
            for known, some in zip(ranges, (paid[~terminal], paid[terminal]), strict=True):
                known[:] = some.min(initial=known[0]), some.max(initial=known[1])

    def tuning(self) -> Tuning:
        """No return lies beyond that of the worst or best reward for ever, or of the worst or best last reward."""
        settings = self.settings
        gamma = 1 - 1 / self.horizon if settings.gamma is None else settings.gamma
        returns = self.reward_ranges / [[1 - gamma], [1]]
        ranges = tuple((each[:, 0].min(), each[:, 1].max()) for each in returns)
        return Tuning(
            actor_lr=settings.lr,
            critic_lr=settings.lr if settings.value_lr is None else settings.value_lr,
            gamma=gamma,
            tau=settings.tau,
            max_grad_norm=settings.max_grad_norm,
            target_ranges=ranges if settings.clip_return and not settings.stochastic else (),
            action_l2=settings.action_l2,
        )

    @classmethod
    @torch.inference_mode()
    def _update(cls, trials: Sequence[Self], lessons: Sequence[Lesson], device: torch.device) -> None:
        updates, size = lessons[0].continues.shape
        rngs = [trial.rng("updates", trial.cycle) for trial in trials]
        agents, tunings = [trial.agent for trial in trials], [trial.tuning() for trial in trials]
        learner = Learner(agents, tunings, rngs, batch_size=size, updates=updates, device=device)
        parts = [np.stack(part, axis=axis) for axis, *part in zip(TRIAL_AXES, *lessons, strict=True)]
        filters = [trial.settings.filters_cloning for trial in trials]
        unfiltered = column(filters, device) == 0 if any(filters) else None
        for *tensors, weights in zip(*(torch.from_numpy(part).to(device) for part in parts), strict=True):
            batch = Batch(*tensors)
            learner.update_critics(batch)
            cloning = partial(cloning_gradient, learner, batch, weights, unfiltered)
            learner.update_actor(batch.inputs, cloning if trials[0].settings.clones else None)
        learner.update_targets()
        for trial, metrics in zip(trials, learner.write_back(), strict=True):
            trial.note(metrics)


def cloning_gradient(
    learner: Learner, batch: Batch, weights: Tensor, unfiltered: Tensor | None, actions: Tensor
) -> Tensor:
    """Of the mean over the whole minibatch. A filter passes only the actions that the critic prefers to the actor's."""
    if unfiltered is not None:
        own, shown = (learner.target_values(batch.inputs, each)[0] for each in (actions, batch.actions))
        weights = weights * ((shown > own) | unfiltered)
    return (actions - batch.actions).mul_(weights[..., None]).mul_(2 / weights.shape[1])
