"""IMPALA (Espeholt et al., 2018). The actors' lag is fixed, which keeps a run reproducible."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch

from rlsweep_trainer.algorithms.vpg import PolicyGradient
from rlsweep_trainer.arrays import Array, Arrays
from rlsweep_trainer.on_policy import Experience
from rlsweep_trainer.rollouts import Rollout, discounted_sums
from rlsweep_trainer.settings.impala import IMPALASettings
from rlsweep_trainer.trial import Metrics


class IMPALA(PolicyGradient[IMPALASettings]):
    """Each copy of the environment is an actor, and its column of a rollout is its segment."""

    def __init__(self, settings: IMPALASettings, seed: int) -> None:
        super().__init__(settings, seed)
        self.published = np.tile(self.policy.weights, (settings.policy_lag + 1, 1))
        """The learner's latest weights, oldest first."""
        self._mismatch = 0.0

    @property
    def acting_weights(self) -> Array:
        oldest: Array = self.published[0]
        return oldest

    def learned(self) -> Arrays:
        return super().learned() | {"published": self.published}

    def estimate(self, rollout: Rollout, rewards: Array, values: Array, table: Arrays) -> tuple[Array, Array]:
        free = self.network.free_parameters(self.acting_weights[None])
        actors = self.distribution(self.outputs(self.acting_weights, table["inputs"]), free)
        taken = actors.log_prob(torch.from_numpy(table["actions"]).mT[None])[0].numpy().T
        log_ratios = (table["old_log_probs"] - taken).reshape(rewards.shape).astype(np.float64)
        self._mismatch = float(np.abs(log_ratios).mean())
        advantages, targets = v_trace(rollout, rewards, values, np.exp(log_ratios), self.settings)
        return advantages.ravel(), targets.ravel()

    @classmethod
    def learn(cls, due: Sequence[Experience[Self]], device: torch.device) -> dict[Self, Metrics]:
        metrics = super().learn(due, device)
        for trial, row in metrics.items():
            # Adam's clock also counts the updates of a donor, whose actors' weights came along.
            lag = min(trial.policy.clock.item() - 1, trial.settings.policy_lag)
            row |= {"policy_lag": lag, "log_ratio": trial._mismatch}
            trial.published[:] = np.vstack([trial.published[1:], trial.policy.weights])
        return metrics


def v_trace(
    rollout: Rollout, rewards: Array, values: Array, ratios: Array, settings: IMPALASettings
) -> tuple[Array, Array]:
    """The advantages of section 4.2 and the targets of equation 1, with the λ of remark 2."""
    errors = rollout.errors(rewards, values, settings.gamma)
    carries = settings.gamma * settings.gae_lambda * ~rollout.ended
    terms, factors = np.minimum(ratios, settings.clip_rho) * errors, carries * np.minimum(ratios, 1)
    corrections = discounted_sums(terms[::-1], factors[::-1])[::-1]
    following = np.vstack([corrections[1:], np.zeros_like(corrections[:1])])
    advantages = np.minimum(ratios, settings.clip_pg_rho) * (errors + carries * following)
    return advantages, corrections + values[: rewards.size].reshape(rewards.shape)
