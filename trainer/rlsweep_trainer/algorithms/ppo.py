"""Proximal policy optimisation (Schulman et al., 2017). Equation numbers are the paper's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.minibatches import Minibatches, shuffle, stretches
from rlsweep_trainer.nn.adam import Adam, Trainable, column, without_denormals
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.nn.layers import Backprop
from rlsweep_trainer.normalizers import Moments, standardize
from rlsweep_trainer.rollouts import OnPolicyTrial, Rollout, collect
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.ppo import PPOSettings
from rlsweep_trainer.trial import Metrics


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
    """The value network has the policy's shape and uses only its first output, so that both are rows of one batch."""

    def __init__(self, settings: PPOSettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.policy = Trainable.starting_at(self.policy_weights)
        self.value = Trainable.starting_at(self.network.initial(self.rng("value"), output_gain=1, outputs=1)[0])
        self.return_moments = Moments.empty(1)
        self.running_return = np.zeros(settings.num_envs)
        self.kl_factor = np.ones(1)

    def learned(self) -> Arrays:
        return {
            **self.policy.arrays("policy"),
            **self.value.arrays("value"),
            "observation_moments": self.observation_moments.state,
            "return_moments": self.return_moments.state,
            "kl_factor": self.kl_factor,
        }

    def private(self) -> Arrays:
        return {"running_return": self.running_return}

    @classmethod
    def iterate(cls, trials: Sequence[Self], device: torch.device) -> dict[Self, Metrics]:
        """Algorithm 1. Trials with longer rollouts go on collecting in the next call."""
        rollouts = [trial.rollout or trial.new_rollout(trial.settings.rollout_steps) for trial in trials]
        collect(trials, rollouts)
        lessons = {}
        for trial, rollout in zip(trials, rollouts, strict=True):
            trial.rollout = rollout if rollout.missing else None
            if not rollout.missing and not trial.error:
                trial.steps += rollout.rewards.size
                lessons[trial] = trial.prepare(rollout)
        due = list(lessons.values())
        for active, stretch in stretches([len(lesson.order) for lesson in due]):
            optimize([due[index] for index in active], stretch, device)
        return {trial: trial.review(lesson) for trial, lesson in lessons.items()}

    def prepare(self, rollout: Rollout) -> Lesson:
        settings, count = self.settings, rollout.rewards.size
        inputs = self._observe(rollout.states(), count)
        outputs = self._outputs(inputs, self.policy, self.value)
        old_outputs, values = outputs[:1, :, :count], outputs[1, 0].numpy()
        old_free = self.network.free_parameters(self.policy.weights[None]).copy()
        actions = self.head.actions(rollout.samples.reshape(count, -1))
        old_log_probs = self._distribution(old_outputs, old_free).log_prob(torch.from_numpy(actions).mT[None])

        # Equations 11 and 12.
        advantages = rollout.advantages(self._rewards(rollout), values, settings.gamma, settings.gae_lambda).ravel()
        targets = advantages + values[:count]
        if settings.normalize_advantage:
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)

        table = {
            "inputs": inputs[:count],
            "actions": actions,
            "old_outputs": old_outputs[0].numpy().T,
            "old_log_probs": old_log_probs[0].numpy().T,
            "old_values": values[:count, None],
            "advantages": advantages[:, None],
            "targets": targets[:, None],
        }
        value_lr = settings.lr if settings.value_lr is None else settings.value_lr
        return Lesson(
            trial=self,
            table=table,
            order=shuffle(self.rng("minibatches"), count, settings.minibatch_size, settings.epochs),
            old_free=old_free,
            lr=scheduled(settings.lr, settings.lr_schedule, self.progress),
            value_lr=scheduled(value_lr, settings.lr_schedule, self.progress),
            clip_range=scheduled(settings.clip_range, settings.clip_schedule, self.progress),
            entropy_coef=scheduled(settings.entropy_coef, settings.entropy_schedule, self.progress),
            kl_coef=settings.kl_coef * self.kl_factor.item(),
        )

    def _observe(self, states: Array, count: int) -> Array:
        """The states as the policy saw them. Their statistics count from the next rollout on."""
        if self.observation_moments.is_empty:
            # An untrained policy all but ignores its input, so the first update can already have the right scale.
            self.observation_moments.add(states[:count])
            return self.as_seen(states)
        inputs = self.as_seen(states)
        self.observation_moments.add(states[:count])
        return inputs

    def _rewards(self, rollout: Rollout) -> Array:
        self.return_moments.add(rollout.running_returns(self.settings.gamma, self.running_return).reshape(-1, 1))
        if not self.settings.normalize_reward:
            return rollout.rewards
        return standardize(rollout.rewards, 0.0, self.return_moments.scale)

    def _outputs(self, inputs: Array, *networks: Trainable) -> Tensor:
        weights = torch.from_numpy(np.stack([network.weights for network in networks]))
        return self.network(weights, torch.from_numpy(inputs).mT.expand(len(networks), -1, -1))

    def _distribution(self, outputs: Tensor, free: Array) -> Any:
        return self.head.distribution(outputs, torch.from_numpy(free), self.spread)

    def review(self, lesson: Lesson) -> Metrics:
        """Measure how far the update moved the policy, and adapt the KL penalty (section 4)."""
        table = {name: torch.from_numpy(array).mT[None] for name, array in lesson.table.items()}
        free = self.network.free_parameters(self.policy.weights[None])
        policy = self._distribution(self._outputs(lesson.table["inputs"], self.policy), free)
        ratio = (policy.log_prob(table["actions"]) - table["old_log_probs"]).exp()
        kl = policy.kl_from(self._distribution(table["old_outputs"], lesson.old_free)).mean().item()
        errors, variance = lesson.table["targets"] - lesson.table["old_values"], lesson.table["targets"].var()
        metrics = {
            "kl": kl,
            "clip_fraction": ((ratio - 1).abs() > lesson.clip_range).float().mean().item(),
            "entropy": policy.entropy().mean().item(),
            "value_loss": float(np.mean(errors**2)),
            "explained_variance": float(1 - errors.var() / variance) if variance else 0.0,
            "learning_rate": lesson.lr,
        }
        if self.settings.kl_coef:
            metrics["kl_penalty"] = lesson.kl_coef
            change = 1.5 if kl > 2 * self.settings.kl_target else 0.5 if kl < self.settings.kl_target / 2 else 1
            self.kl_factor[:] = np.clip(self.kl_factor * change, 1e-8, 1e8)
        return metrics


class Loss:
    """The gradient of equation 9 with the penalty of equation 8, negated and averaged over a minibatch.

    The network's rows are all the policies, and then all the value functions.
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
    trials = [lesson.trial for lesson in lessons]
    batch = Minibatches([lesson.table for lesson in lessons], [lesson.order[stretch] for lesson in lessons], device)
    adam = Adam(
        [trial.policy for trial in trials] + [trial.value for trial in trials],
        rates=[lesson.lr for lesson in lessons] + [lesson.value_lr for lesson in lessons],
        max_norms=[trial.settings.max_grad_norm for trial in trials] * 2,
        steps=len(batch),
        device=device,
    )
    passes = Backprop(trials[0].network, adam.weights, batch.size)
    loss = Loss(lessons, batch, adam.weights, passes)
    policy_inputs, value_inputs = passes.inputs.chunk(2)
    with without_denormals():
        for _ in batch.fill(policy_inputs):
            value_inputs.copy_(policy_inputs)
            passes.forward()
            loss.policy_gradient()
            loss.value_gradient()
            passes.backward()
            adam.step(passes.gradient)
    adam.write_back()
