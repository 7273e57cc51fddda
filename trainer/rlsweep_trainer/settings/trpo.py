"""The settings of TRPO, and of the trust-region step that other algorithms share with it."""

from pydantic import Field

from rlsweep_trainer.settings.common import Model
from rlsweep_trainer.settings.on_policy import WholeBatchSettings


class TrustRegionSettings(Model):
    max_kl: float = Field(0.01, gt=0)
    """The mean KL divergence that a step aims at."""
    cg_iterations: int = Field(10, ge=1, le=1000)
    """Conjugate-gradient steps."""
    cg_damping: float = Field(0.1, ge=0)
    """Added to the diagonal of the Fisher matrix."""
    backtracks: int = Field(15, ge=1, le=1000)
    """Tries of the line search. If none passes, the policy stays as it was."""
    backtrack_ratio: float = Field(0.8, gt=0, lt=1)
    """The factor by which each try shrinks the step."""
    kl_slack: float = Field(1.0, ge=1)
    """The multiple of `max_kl` up to which the line search accepts a step."""


class TRPOSettings(TrustRegionSettings, WholeBatchSettings):
    value_lr: float = Field(1e-3, ge=0)
    """The value network's learning rate."""
    fisher_stride: int = Field(5, ge=1)
    """The Fisher matrix is estimated from every so-many-th step."""

    def batch(self) -> str:
        return f"{super().batch()} {self.cg_iterations} {self.backtracks} {self.fisher_stride}"
