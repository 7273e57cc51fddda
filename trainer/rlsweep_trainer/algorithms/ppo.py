"""Proximal policy optimisation (Schulman et al., 2017). Equation numbers are the paper's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.minibatches import Minibatches, in_turns, shuffle, stretches
from rlsweep_trainer.nn.adam import Adam, column
from rlsweep_trainer.nn.backprop import Backprop
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.on_policy import Experience, OnPolicyTrial
from rlsweep_trainer.rollouts import Rollout
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.ppo import PPOSettings
from rlsweep_trainer.trial import Metrics

CACHED_WEIGHTS = 100_000
"""Of the policies that a CPU updates at once: sixteen of the default size."""


@dataclass
class Lesson:
    """What one trial learns from in one iteration, and with which coefficients."""

    trial: "PPO"
    table: Arrays
    order: Array
    old_free: Array
    lr: float
    value_lr: float
    clip_range: float
    entropy_coef: float
    kl_coef: float


class PPO(OnPolicyTrial[PPOSettings]):
    def __init__(self, settings: PPOSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.kl_factor = np.ones(1)

    def learned(self) -> Arrays:
        return super().learned() | {"kl_factor": self.kl_factor}

    def appraise(self, rollout: Rollout, inputs: Array) -> tuple[Tensor, Array]:
        """Both networks in one pass, where they are rows of one batch."""
        if not self.value or self.settings.value_function != "mlp":
            return super().appraise(rollout, inputs)
        weights = torch.from_numpy(np.stack([self.policy.weights, self.value.weights]))
        outputs = self.network(weights, torch.from_numpy(inputs).mT.expand(2, -1, -1))
        return outputs[:1, :, : rollout.rewards.size], outputs[1, 0].numpy()

    @classmethod
    def learn(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        """Algorithm 1."""
        lessons = [each.trial.prepare(each) for each in due]
        for active, stretch in stretches([len(lesson.order) for lesson in lessons]):
            for indices in in_turns(active, CACHED_WEIGHTS // due[0].trial.network.size, device):
                optimize([lessons[index] for index in indices], stretch, device)
        if due[0].trial.settings.value_function == "gaussian":
            cls.fit_values(due, device)
        return {
            each.trial: each.trial.review(lesson) | each.value_metrics()
            for each, lesson in zip(due, lessons, strict=True)
        }

    def prepare(self, experience: Experience[Self]) -> Lesson:
        settings = self.settings
        return Lesson(
            trial=self,
            table=experience.table,
            order=shuffle(self.rng("minibatches"), experience.count, settings.minibatch_size, settings.epochs),
            old_free=experience.old_free,
            lr=scheduled(settings.lr, settings.lr_schedule, self.progress),
            value_lr=settings.value_rate(self.progress),
            clip_range=scheduled(settings.clip_range, settings.clip_schedule, self.progress),
            entropy_coef=scheduled(settings.entropy_coef, settings.entropy_schedule, self.progress),
            kl_coef=settings.kl_coef * self.kl_factor.item(),
        )

    def review(self, lesson: Lesson) -> Metrics:
        """Measure how far the update moved the policy, and adapt the KL penalty (section 4)."""
        table = {name: torch.from_numpy(array).mT[None] for name, array in lesson.table.items()}
        free = self.network.free_parameters(self.policy.weights[None])
        policy = self.distribution(self.outputs(self.policy.weights, lesson.table["inputs"]), free)
        ratio = (policy.log_prob(table["actions"]) - table["old_log_probs"]).exp()
        kl = policy.kl_from(self.distribution(table["old_outputs"], lesson.old_free)).mean().item()
        metrics = {
            "kl": kl,
            "clip_fraction": ((ratio - 1).abs() > lesson.clip_range).float().mean().item(),
            "entropy": policy.entropy().mean().item(),
            "learning_rate": lesson.lr,
        }
        if self.settings.kl_coef:
            metrics["kl_penalty"] = lesson.kl_coef
            change = 1.5 if kl > 2 * self.settings.kl_target else 0.5 if kl < self.settings.kl_target / 2 else 1
            self.kl_factor[:] = np.clip(self.kl_factor * change, 1e-8, 1e8)
        return metrics


class Loss:
    """The gradient of equation 9 with the penalty of equation 8, negated and averaged over a minibatch.

    The network's rows are all the policies, and then all the value networks, unless they are fitted in another way.
    """

    def __init__(self, lessons: Sequence[Lesson], batch: Minibatches, weights: Tensor, passes: Backprop) -> None:
        trial, count, device = lessons[0].trial, len(lessons), weights.device
        settings = [lesson.trial.settings for lesson in lessons]
        self._head, self._spread, self._batch = trial.head, Spread(settings, device), batch.columns
        self._clip_value = trial.settings.clip_value

        def per_sample(coefficients: Sequence[float]) -> Tensor:
            return torch.mul(column(coefficients, device)[..., None], batch.weights)

        self._on_surrogate = -batch.weights
        self._on_value = per_sample([2 * each.value_coef for each in settings])
        entropy_coefs = [-lesson.entropy_coef for lesson in lessons]
        self._on_entropy = per_sample(entropy_coefs) if any(entropy_coefs) else None
        self._on_kl = per_sample([lesson.kl_coef for lesson in lessons]) if trial.settings.kl_coef else None
        self._clip = column([lesson.clip_range for lesson in lessons], device)[..., None]
        self._old_free = torch.from_numpy(np.concatenate([lesson.old_free for lesson in lessons])).to(device)

        self._outputs, self._values = passes.outputs[:count], passes.outputs[count:, :1]
        self._output_gradient, self._value_gradient = passes.output_gradient[:count], passes.output_gradient[count:, :1]
        self._free, self._free_gradient = (
            trial.network.free_parameters(flat[:count]) for flat in (weights, passes.gradient)
        )

    def policy_gradient(self) -> None:
        batch = self._batch
        policy = self._head.distribution(self._outputs, self._free, self._spread)
        # The bound keeps an overflow from making a NaN of a sample that the clip leaves out anyway.
        ratio = policy.log_prob(batch["actions"]).sub_(batch["old_log_probs"]).clamp_(max=20).exp_()
        # Equation 7 is flat where the ratio has passed the clip in the direction that the advantage favours.
        sloped = (ratio - 1).mul_(batch["advantages"].sign()).le_(self._clip)
        on_log_prob = ratio.mul_(batch["advantages"]).mul_(sloped).mul_(self._on_surrogate)
        old = None
        if self._on_kl is not None:
            old = self._head.distribution(batch["old_outputs"], self._old_free, self._spread)
        outputs, free = policy.gradients(on_log_prob, self._on_entropy, self._on_kl, old)
        self._output_gradient.copy_(outputs)
        if free is not None:
            self._free_gradient.copy_(free)

    def value_gradient(self) -> None:
        error = self._values - self._batch["targets"]
        if self._clip_value:
            # The loss is the larger of two squared errors, and the clipped one is flat.
            change = self._values - self._batch["old_values"]
            clipped_error = error - (change - change.clamp(-self._clip, self._clip))
            error *= error.abs() >= clipped_error.abs()
        torch.mul(error, self._on_value, out=self._value_gradient)


@torch.inference_mode()
def optimize(lessons: Sequence[Lesson], stretch: slice, device: torch.device) -> None:
    """Take these minibatches' gradient steps for all the trials at once. Nothing in the loop waits for the device."""
    joint = lessons[0].trial.settings.value_function == "mlp"
    trials = [lesson.trial for lesson in lessons]
    values = [(lesson.trial.value, lesson) for lesson in lessons if joint and lesson.trial.value]
    batch = Minibatches([lesson.table for lesson in lessons], [lesson.order[stretch] for lesson in lessons], device)
    adam = Adam(
        [trial.policy for trial in trials] + [value for value, _ in values],
        rates=[lesson.lr for lesson in lessons] + [lesson.value_lr for _, lesson in values],
        max_norms=[trial.settings.max_grad_norm for trial in trials] * (1 + joint),
        steps=len(batch),
        device=device,
    )
    passes = Backprop(trials[0].network, adam.weights, batch.size, real=batch.real)
    loss = Loss(lessons, batch, adam.weights, passes)
    policy_inputs, value_inputs = passes.inputs[: len(trials)], passes.inputs[len(trials) :]

    def descend() -> None:
        if joint:
            value_inputs.copy_(policy_inputs)
        passes.forward()
        loss.policy_gradient()
        if joint:
            loss.value_gradient()
        passes.backward()
        adam.step(passes.gradient)

    batch.run(descend, policy_inputs)
    adam.write_back()
