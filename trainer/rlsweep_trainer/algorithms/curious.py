"""CURIOUS (Colas et al., 2019): HER on many tasks, which are practised and replayed as competence at them changes."""

from typing import Any

import numpy as np

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.episodes import summarize
from rlsweep_trainer.envs.multitask import DISTRACTOR
from rlsweep_trainer.envs.trajectories import play_out
from rlsweep_trainer.goals.actor import GoalActor
from rlsweep_trainer.goals.buffer import Episode, Hindsight, Transitions
from rlsweep_trainer.goals.progress import Outcomes, progress, shares
from rlsweep_trainer.goals.trial import GoalTrial
from rlsweep_trainer.goals.view import Layout
from rlsweep_trainer.off_policy.agent import Agent
from rlsweep_trainer.settings.goals import CuriousSettings
from rlsweep_trainer.trial import Metrics


class Curious(GoalTrial[CuriousSettings]):
    def __init__(self, settings: CuriousSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.outcomes = Outcomes(self.slices, self.layout.goal_size)
        self.expert = 0
        """Under `task_experts`, the task of this iteration."""
        if settings.structure == "task_experts":
            self.agents += [Agent(self.design, self.rng("weights", task)) for task in range(1, len(self.names))]

    def arrange(self, goal_size: int) -> tuple[Layout, Array]:
        if not self.goals.has_wrapper_attr("goal_slices"):
            raise SweepError(
                f"curious needs an environment with several tasks, and {self.settings.env} has no goal_slices"
            )
        slices: dict[str, slice] = self.goals.get_wrapper_attr("goal_slices")
        self.names, self.slices, count = list(slices), list(slices.values()), len(slices)
        self.task_masks = np.zeros((count, goal_size), np.float32)
        for mask, part in zip(self.task_masks, self.slices, strict=True):
            mask[part] = 1
        masks = np.ones_like(self.task_masks) if self.settings.structure == "flat" else self.task_masks
        return Layout(goal_size, self.observation_size - 2 * goal_size - count, count), masks

    @property
    def agent(self) -> Agent:
        return self.agents[self.expert]

    def private(self) -> Arrays:
        return super().private() | self.outcomes.arrays()

    def progresses(self) -> Array:
        window = self.settings.queue_length
        return np.array([progress(self.outcomes.successes(task), window) for task in range(len(self.names))])

    def shares(self, among: Array | slice = slice(None)) -> Array:
        by_progress = self.settings.task_selection == "progress" and self.settings.structure != "flat"
        return shares(self.progresses()[among], self.settings.uniform_share if by_progress else 1)

    def attempt(self, actor: GoalActor, rng: np.random.Generator) -> list[Episode]:
        tests = rng.random(len(self.envs)) < self.settings.self_test_rate
        tasks = np.where(tests, rng.integers(len(self.names), size=len(tests)), self._practised(rng))
        for env, task, test in zip(self.envs, tasks.tolist(), tests, strict=True):
            env.begin(self.steps, options=self._options(task, test, rng))
            if env.observation[self.layout.code].argmax() != task:
                raise SweepError(f"{self.settings.env} must take the option `task`, and observe its one-hot code last")
            self.note({f"practice_{name}": float(index == task) for index, name in enumerate(self.names)})

        def act(seen: Array) -> Array:
            explored = actor.samples(seen, rng)
            return np.where(tests[:, None], actor.samples(seen), explored) if tests.any() else explored

        episodes = self.episodes_of(play_out(self.envs, act, actor.to_env))
        for index in np.flatnonzero(tests):
            task, last = tasks[index], episodes[index].observations[-1:]
            achieved, desired = (
                last[:, part] * self.task_masks[task] for part in (self.layout.achieved, self.layout.desired)
            )
            self.outcomes.add(task, desired[0, self.slices[task]], self.goals.shortfalls(achieved, desired)[0] <= 0)
        return episodes

    def _practised(self, rng: np.random.Generator) -> Array | int:
        count = len(self.names)
        if self.settings.structure != "task_experts":
            return rng.choice(count, len(self.envs), p=self.shares())
        if self.cycle == 0:
            in_turn = self.settings.task_selection == "random"
            self.expert = self.iterations % count if in_turn else int(rng.choice(count, p=self.shares()))
        return self.expert

    def _options(self, task: int, test: bool, rng: np.random.Generator) -> dict[str, Any]:
        """Self-tests keep the environment's goals, so that competence always means the same."""
        chooses = self.settings.goal_selection == "progress" and not test
        goal = self.outcomes.promising_goal(task, self.settings.queue_length, rng) if chooses else None
        return {"task": self.names[task]} | ({} if goal is None else {"goal": goal})

    def candidates(self, rng: np.random.Generator, shape: tuple[int, ...], hindsight: Hindsight) -> Transitions:
        """A task's buffer is the episodes in which its slice moved, whichever task they attempted."""
        if self.settings.structure == "flat":
            return super().candidates(rng, shape, hindsight)
        weights = self.task_masks @ self.buffer.moved.T > 0
        experts, filled = self.settings.structure == "task_experts", np.flatnonzero(weights.any(1))
        if experts or not len(filled):
            filled = np.array([self.expert])
        tasks, episodes = rng.choice(filled, shape, p=self.shares(filled)), np.empty(shape, np.int64)
        for task in filled:
            episodes[tasks == task] = self.buffer.pick(rng, (int(np.sum(tasks == task)),), weights[task])
        drawn = self.buffer.draw(rng, episodes, hindsight)
        recoded = drawn.relabelled | experts
        drawn.set(self.layout.code, recoded, np.eye(len(self.names))[tasks[recoded]])
        return drawn

    def goal_pairs(self, observations: Array) -> tuple[Array, Array]:
        """Outside its task's slice, a goal counts as reached."""
        achieved, desired = super().goal_pairs(observations)
        masks = observations[..., self.layout.code].reshape(len(achieved), -1) @ self.goal_masks
        return achieved * masks, desired * masks

    def report(self) -> Metrics:
        metrics = super().report()
        for task, (name, change) in enumerate(zip(self.names, self.progresses().tolist(), strict=True)):
            metrics[f"competence_{name}"] = self.outcomes.competence(task, self.settings.queue_length)
            metrics[f"progress_{name}"] = change
        return metrics

    def evaluate(self) -> Metrics:
        actor, metrics, learnable = self.frozen(), {}, []
        for name in self.names:
            summaries = [summary for summary, _ in self.fresh_episodes(actor, self.eval_count, {"task": name})]
            metrics[f"success_rate_{name}"] = summarize(summaries)["success_rate"]
            learnable += [] if name.startswith(DISTRACTOR) else summaries
        return summarize(learnable) | metrics
