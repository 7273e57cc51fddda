"""IMPALA's settings."""

from pydantic import Field

from rlsweep_core.training import Parameters
from rlsweep_trainer.settings.common import redefault
from rlsweep_trainer.settings.on_policy import GradientSettings, WholeBatchSettings


class IMPALASettings(WholeBatchSettings, GradientSettings):
    num_envs: int = redefault(GradientSettings, "num_envs", 4)
    rollout_steps: int = redefault(GradientSettings, "rollout_steps", 1024)
    lr: float = redefault(GradientSettings, "lr", 1.5e-3)
    policy_lag: int = Field(1, ge=0, le=1000)
    """How many updates the actors' weights are behind the learner's."""
    clip_rho: float = Field(1.0, gt=0)
    """The limit on importance weights in the value target. The larger, the nearer the value is to the learner's own."""
    clip_pg_rho: float = Field(1.0, gt=0)
    """The limit on importance weights in the policy gradient."""

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("policy_lag")

    def memory(self) -> int:
        return super().memory() + 16 * self.policy_lag * (512 + sum(self.hidden_sizes)) * max((1, *self.hidden_sizes))
