"""Soft actor-critic with a learned temperature (Haarnoja et al., 2018). Its updates are in `off_policy/learner.py`."""

from dataclasses import replace

from rlsweep_trainer.off_policy.learner import Tuning
from rlsweep_trainer.off_policy.trial import OffPolicyTrial
from rlsweep_trainer.settings.off_policy import SACSettings


class SAC(OffPolicyTrial[SACSettings]):
    def tuning(self) -> Tuning:
        settings = self.settings
        return replace(
            super().tuning(),
            temperature=settings.initial_temperature,
            temperature_lr=settings.lr if settings.temperature_lr is None else settings.temperature_lr,
            target_entropy=-self.design.actions if settings.target_entropy is None else settings.target_entropy,
        )
