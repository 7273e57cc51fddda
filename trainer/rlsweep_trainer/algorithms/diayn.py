"""DIAYN (Eysenbach et al., 2018): skills that are rewarded for being told apart by where they leave the object."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.envs.episodes import summarize
from rlsweep_trainer.goals.actor import GoalActor
from rlsweep_trainer.goals.buffer import Episode, Transitions
from rlsweep_trainer.goals.judges import Judge, Network
from rlsweep_trainer.goals.trial import GoalTrial
from rlsweep_trainer.goals.view import Layout, View
from rlsweep_trainer.normalizers import Moments
from rlsweep_trainer.off_policy.learner import Tuning
from rlsweep_trainer.settings.goals import DIAYNSettings
from rlsweep_trainer.trial import Metrics

D = TypeVar("D", bound=DIAYNSettings)


class DIAYN(GoalTrial[D]):
    def __init__(self, settings: D, seed: int) -> None:
        super().__init__(settings, seed)
        features = settings.object_features
        self.object = self.columns("object_features", features) if features else np.arange(self.layout.goal_size)
        sizes = (len(self.object), *settings.classifier_sizes, settings.num_skills)
        self.classifier = Judge("classifier", sizes, "relu", self.rng("classifier")) if sizes[-1] > 1 else None
        self.achieved_moments = Moments.empty(self.layout.goal_size)

    def columns(self, setting: str, features: tuple[int, ...]) -> Array:
        """Where these entries of the environment's `observation` are."""
        if max(features) >= (size := self.layout.state_size):
            raise SweepError(
                f"{setting} has the index {max(features)}, but {self.settings.env} observes {size} numbers"
            )
        return np.asarray(np.add(features, self.layout.state.start))

    def arrange(self, goal_size: int) -> tuple[Layout, Array]:
        count = self.settings.num_skills
        masks = np.full((count, goal_size), self.settings.task_weight > 0, np.float32)
        return Layout(goal_size, self.observation_size - 2 * goal_size, count), masks

    def learned(self) -> Arrays:
        own = {"achieved_moments": self.achieved_moments.state}
        return super().learned() | own | (self.classifier.arrays() if self.classifier else {})

    def add_to_moments(self, seen: Array) -> None:
        super().add_to_moments(seen)
        self.achieved_moments.add(seen[:, self.layout.achieved])

    def standardized(self, observations: Array) -> Array:
        """For the networks that give rewards. By the desired goals' statistics, the object might always be clipped."""
        view = View(self.settings, self.learned() | {"goal_moments": self.achieved_moments.state})
        return view.standardized(observations)

    def tuning(self) -> Tuning:
        return replace(super().tuning(), temperature=self.settings.temperature)

    def attempt(self, actor: GoalActor, rng: np.random.Generator) -> list[Episode]:
        skills, episodes = rng.integers(self.settings.num_skills, size=len(self.envs)), []
        actor.choose(skills)
        for skill, episode in zip(skills, super().attempt(actor, rng), strict=True):
            actor.choose(skill)
            episodes.append(episode._replace(observations=actor.completed(episode.observations)))
            self.note(self.movement(episode.observations))
        return episodes

    def movement(self, observations: Array) -> Metrics:
        path = observations[:, self.object]
        return {
            "object_travel": float(np.linalg.norm(np.diff(path, axis=0), axis=1).sum()),
            "object_displacement": float(np.linalg.norm(path[-1] - path[0])),
        }

    def study(self, rng: np.random.Generator, device: torch.device) -> None:
        if self.classifier:
            seen = self.draw(rng, (self.settings.updates, self.settings.batch_size)).following
            data = [self.standardized(seen)[..., self.object], seen[..., self.layout.code]]
            self.note({"classifier_loss": self.classifier.fit(_classifier_loss, data, self.settings.judge_lr, device)})

    def log_probabilities(self, observations: Array, device: torch.device) -> Array:
        """`log q(z | s)` for every skill z."""
        assert self.classifier
        logits = self.classifier(self.standardized(observations)[..., self.object], device)
        return torch.from_numpy(logits).log_softmax(-1).numpy()

    def rewards(self, drawn: Transitions, device: torch.device) -> list[Array]:
        settings, total = self.settings, np.zeros(drawn.terminal.shape, np.float32)
        if settings.task_weight:
            total += settings.task_weight * self.task_rewards(drawn.following)
        if self.classifier:
            own = (self.log_probabilities(drawn.following, device) * drawn.following[..., self.layout.code]).sum(-1)
            total += (rewards := np.clip(settings.skill_reward_scale * own, -1, 0))
            self.note({"skill_reward": float(rewards.mean())})
        return [total]

    def evaluate(self) -> Metrics:
        """Every skill meets the same fresh episodes."""
        actor, summaries = self.frozen(), []
        for skill in range(self.settings.num_skills):
            actor.choose(skill)
            for summary, observations in self.fresh_episodes(actor, self.eval_count):
                summaries.append(summary | self.movement(observations))
                if self.classifier:
                    guesses = self.log_probabilities(actor.completed(observations[1:]), torch.device("cpu")).argmax(1)
                    right = guesses == skill
                    summaries[-1] |= {"skill_accuracy": float(right.mean()), "final_skill_accuracy": float(right[-1])}
        return summarize(summaries)


def _classifier_loss(classifier: Network, places: Tensor, skills: Tensor) -> Tensor:
    return cross_entropy(classifier(places), skills)
