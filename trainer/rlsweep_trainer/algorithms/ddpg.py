"""Deep deterministic policy gradient (Lillicrap et al., 2016): the off-policy loop and learner, with nothing added."""

from rlsweep_trainer.off_policy.trial import OffPolicyTrial
from rlsweep_trainer.settings.off_policy import DDPGSettings


class DDPG(OffPolicyTrial[DDPGSettings]):
    pass
