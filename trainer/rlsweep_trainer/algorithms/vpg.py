"""The vanilla policy gradient: REINFORCE (Williams, 1992) without a value function, and actor-critic with one."""

from collections.abc import Sequence
from typing import Any, Self, TypeVar

import torch
from torch import Tensor

from rlsweep_trainer.minibatches import WholeBatch
from rlsweep_trainer.nn.adam import Adam, column
from rlsweep_trainer.nn.heads import Spread
from rlsweep_trainer.on_policy import Experience, WholeBatchTrial
from rlsweep_trainer.settings.common import scheduled
from rlsweep_trainer.settings.impala import IMPALASettings
from rlsweep_trainer.settings.vpg import VPGSettings
from rlsweep_trainer.trial import Metrics, Trial

S = TypeVar("S", bound=VPGSettings | IMPALASettings)


class PolicyGradient(WholeBatchTrial[S]):
    """One gradient step on each rollout."""

    @classmethod
    def step_policies(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        trials = [each.trial for each in due]
        first, settings = trials[0], [trial.settings for trial in trials]
        rates = [scheduled(t.settings.lr, t.settings.lr_schedule, t.progress) for t in trials]
        bonuses = [scheduled(t.settings.entropy_coef, t.settings.entropy_schedule, t.progress) for t in trials]
        max_norms = [each.max_grad_norm for each in settings]
        adam = Adam([trial.policy for trial in trials], rates=rates, max_norms=max_norms, steps=1, device=device)
        batch = WholeBatch([each.table for each in due], device)

        weights = adam.weights.detach().requires_grad_()
        outputs, other_loss = cls.forward(trials, weights, batch)
        policy = first.head.distribution(outputs, first.network.free_parameters(weights), Spread(settings, device))
        entropy = batch.mean(policy.entropy())
        objective = batch.mean(policy.log_prob(batch["actions"]) * batch["advantages"])
        loss = other_loss - objective - column(bonuses, device) * entropy
        adam.step(*torch.autograd.grad(loss.sum(), weights))
        adam.write_back()
        return {
            each.trial: {"entropy": spread, **each.value_metrics(), "learning_rate": rate}
            for each, spread, rate in zip(due, entropy.flatten().tolist(), rates, strict=True)
        }

    @classmethod
    def forward(cls, trials: Sequence[Self], weights: Tensor, batch: WholeBatch) -> tuple[Tensor, Tensor | float]:
        """The policy's outputs, and any other loss that falls on its weights."""
        return trials[0].network(weights, batch["inputs"]), 0.0


class VPG(PolicyGradient[VPGSettings]):
    @classmethod
    def form(cls, settings: VPGSettings) -> type[Trial[Any]]:
        from rlsweep_trainer.algorithms.recurrent_vpg import RecurrentVPG

        return RecurrentVPG if settings.lstm_size else cls
