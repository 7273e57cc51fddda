"""goalGAIL (Ding et al., 2019): HER with a reward for moving as an expert would, and the methods that it extends."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.goals.buffer import Hindsight, Transitions
from rlsweep_trainer.goals.imitation import ImitatingTrial
from rlsweep_trainer.goals.judges import Judge, Network
from rlsweep_trainer.goals.pictures import Maze
from rlsweep_trainer.goals.view import CLIP
from rlsweep_trainer.normalizers import Moments
from rlsweep_trainer.off_policy.learner import Tuning
from rlsweep_trainer.settings.goal_gail import GoalGAILSettings

REWARDS: dict[str, Callable[[Array], Array]] = {
    "negative": lambda logits: -np.logaddexp(0, -logits),
    "gail": lambda logits: np.logaddexp(0, logits),
    "airl": lambda logits: logits,
    "normalized": lambda logits: np.exp(-np.logaddexp(0, -logits)),
}
LEAST_CHANGE = 1e-3


class GoalGAIL(ImitatingTrial):
    def __init__(self, settings: GoalGAILSettings, seed: int) -> None:
        """Every mode has a discriminator, so that one mode may start from another."""
        super().__init__(settings, seed)
        extra = {"next_state": self.layout.state_size, "action": self.action_size, "state": 0}
        sizes = (self.layout.size + extra[settings.discriminator_input], *settings.discriminator_sizes, 1)
        self.discriminator = Judge("discriminator", sizes, "tanh", self.rng("discriminator"))
        self.change_moments = Moments.empty(self.layout.state_size)

    def learned(self) -> Arrays:
        return super().learned() | self.discriminator.arrays() | {"change_moments": self.change_moments.state}

    def gather(self, rng: np.random.Generator) -> None:
        super().gather(rng)
        self.change_moments.add(
            np.vstack([np.diff(path[:, self.layout.state], axis=0) for path in self.demonstrations.paths()])
        )

    @property
    def decays(self) -> int:
        return (self.iterations * self.settings.cycles + self.cycle) // self.settings.decay_cycles

    def _evidence(self, steps: Transitions) -> Array:
        """The next state comes as a change, on the scale of the expert's: with a slope of 1, a step would not show."""
        parts = [self.view(steps.observations)]
        if self.settings.discriminator_input == "next_state":
            change = (steps.following - steps.observations)[..., self.layout.state]
            parts.append(np.clip(change * np.minimum(self.change_moments.scale, 1 / LEAST_CHANGE), -CLIP, CLIP))
        elif self.settings.discriminator_input == "action":
            parts.append(steps.actions)
        return np.concatenate(parts, axis=-1)

    def study(self, rng: np.random.Generator, device: torch.device) -> None:
        settings = self.settings
        cycles = 1 if settings.discriminator_every == "cycle" else settings.cycles
        if not settings.discriminates or self.cycle % cycles:
            return
        shape = (settings.discriminator_updates, settings.batch_size)
        expert = (
            self.queried(True, rng, shape)
            if settings.discriminator_expert == "queried"
            else self.demonstrated(rng, shape)
        )
        if settings.discriminator_agent == "queried":
            agent = self.queried(False, rng, shape)
        else:
            recent = np.arange(len(self.buffer))[::-1] < cycles * settings.num_envs
            episodes = self.buffer.pick(rng, shape, recent if settings.discriminator_agent == "recent" else None)
            agent = self.buffer.draw(rng, episodes, Hindsight())
        if settings.discriminator_input == "action":
            expert.actions += rng.normal(0, settings.discriminator_expert_noise, expert.actions.shape)
            agent.actions += rng.normal(0, settings.discriminator_agent_noise, agent.actions.shape)
        data = [self._evidence(expert), self._evidence(agent), rng.random((*shape, 1), np.float32)]
        loss = partial(discriminator_loss, penalty=settings.gradient_penalty)
        self.note({"discriminator_loss": self.discriminator.fit(loss, data, settings.judge_lr, device)})

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> Transitions:
        if self.settings.mode == "bc":
            return self.demonstrated(rng, shape)
        own = super().draw(rng, shape)
        if self.settings.goal_jitter:
            self._jitter(own, rng)
        rows = self.settings.expert_rows
        return own.beside(self.demonstrated(rng, (shape[0], rows))) if rows else own

    def _jitter(self, drawn: Transitions, rng: np.random.Generator) -> None:
        settings, goals = self.settings, drawn.observations[..., self.layout.desired]
        goals = goals + rng.uniform(-settings.goal_jitter, settings.goal_jitter, goals.shape)
        moved = rng.random(drawn.terminal.shape) < settings.goal_jitter_rate
        if self.hindsight.strategy != "none" and self.hindsight.share:
            moved &= drawn.relabelled
        if settings.feasible_jitter and isinstance(maze := self.goals.unwrapped, Maze):
            moved &= maze.is_free(goals)
        drawn.terminal &= ~(moved & (self.shortfalls(drawn.following) <= 0))
        drawn.set(self.layout.desired, moved, goals[moved])

    def rewards(self, drawn: Transitions, device: torch.device) -> list[Array]:
        settings, for_goal = self.settings, self._goal_rewards(drawn)
        if not settings.discriminates:
            return [for_goal]
        imitation = REWARDS[settings.gail_reward](self.discriminator(self._evidence(drawn), device)[..., 0])
        if settings.gail_clip:
            imitation = imitation.clip(-settings.gail_clip, settings.gail_clip)
        self.note({"imitation_reward": float(imitation[:, : settings.batch_size].mean())})
        if settings.two_critics:
            return [for_goal, settings.gail_weight * imitation]
        return [for_goal + settings.gail_decay**self.decays * settings.gail_weight * imitation]

    def _goal_rewards(self, drawn: Transitions) -> Array:
        settings, shortfalls = self.settings, self.shortfalls(drawn.following)
        if len(np.unique(shortfalls[0])) > 2:
            raise SweepError(
                f"goal-gail needs a sparse reward, with one value at the goal and one away, unlike {settings.env}'s"
            )
        if settings.terminal_goals:
            drawn.terminal |= shortfalls <= 0
        rewards: Array = settings.goal_weight * (shortfalls <= 0)
        if settings.distance_weight:
            rewards -= settings.distance_weight * self._distances(drawn.following)
        if settings.far_goal_penalty:
            seen = drawn.observations.reshape(-1, self.layout.size)
            apart = np.linalg.norm(self.frozen().samples(seen).reshape(drawn.actions.shape) - drawn.actions, axis=-1)
            rewards -= (
                settings.far_goal_penalty * apart * (self._distances(drawn.observations) > settings.far_goal_distance)
            )
        return rewards

    def _distances(self, observations: Array) -> Array:
        ways = observations[..., self.layout.desired] - observations[..., self.layout.achieved]
        return np.asarray(np.linalg.norm(ways, axis=-1))

    def tuning(self) -> Tuning:
        shares: tuple[float, ...] = (0.0 if self.settings.mode == "bc" else 1.0,)
        if self.settings.critics == 2:
            shares = (1 - (imitating := self.settings.gail_decay**self.decays), imitating)
        return replace(super().tuning(), critic_shares=shares)

    def cloning(self, drawn: Transitions) -> Array:
        settings, weights = self.settings, super().cloning(drawn)
        if settings.mode in ("her-bc", "bc"):
            decay = settings.bc_decay ** (self.decays + 1) if settings.mode == "her-bc" else 1
            weights[:, -settings.expert_rows :] = settings.bc_weight * decay
        return weights


def discriminator_loss(network: Network, expert: Tensor, agent: Tensor, shares: Tensor, penalty: float) -> Tensor:
    """Cross-entropy with the expert as 1, and the gradient penalty of Gulrajani et al. (2017)."""
    of_expert, of_agent = network(torch.cat([expert, agent])).chunk(2)
    loss = softplus(torch.cat([-of_expert, of_agent])).mean()
    if not penalty:
        return loss
    between = torch.lerp(expert, agent, shares).requires_grad_()
    (slopes,) = torch.autograd.grad(network(between).sum(), between, create_graph=True)
    steepness: Tensor = slopes.norm(dim=1)
    return loss + penalty * (steepness - 1).square().mean()
