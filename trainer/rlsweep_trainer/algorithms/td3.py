"""Twin delayed DDPG (Fujimoto et al., 2018). Its updates are in `off_policy/learner.py`."""

from dataclasses import replace

from rlsweep_trainer.off_policy.learner import Tuning
from rlsweep_trainer.off_policy.trial import OffPolicyTrial
from rlsweep_trainer.settings.off_policy import TD3Settings


class TD3(OffPolicyTrial[TD3Settings]):
    def tuning(self) -> Tuning:
        noise, clip = self.settings.target_noise, self.settings.target_noise_clip
        return replace(super().tuning(), target_noise=noise, target_noise_clip=clip)
