"""PPO's settings."""

from typing import Self

from pydantic import Field, model_validator

from rlsweep_trainer.settings.common import PolicySettings, Schedule


class PPOSettings(PolicySettings):
    rollout_steps: int = Field(2048, ge=2, le=10_000_000)
    """Environment steps in an iteration, over all `num_envs` copies, and rounded up to a multiple of them."""
    minibatch_size: int = Field(64, ge=1)
    """Steps in each gradient update. At most `rollout_steps`."""
    epochs: int = Field(10, ge=1, le=1000)
    """Passes over each rollout."""
    lr: float = Field(3e-4, ge=0)
    """Adam's learning rate."""
    value_lr: float | None = Field(None, ge=0)
    """The value network's learning rate. By default `lr`."""
    lr_schedule: Schedule = "linear"
    """How both learning rates change over the budget."""
    gamma: float = Field(0.99, ge=0, le=1)
    """The discount."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    """The λ of generalised advantage estimation."""
    clip_range: float = Field(0.2, gt=0)
    """How far the likelihood ratio may leave 1 before the objective goes flat."""
    clip_schedule: Schedule = "constant"
    """How `clip_range` changes over the budget."""
    entropy_coef: float = Field(0.0, ge=0)
    """The weight of the entropy bonus."""
    entropy_schedule: Schedule = "constant"
    """How `entropy_coef` changes over the budget."""
    kl_coef: float = Field(0.0, ge=0)
    """The starting weight of a KL penalty, added to the clipped loss. 0 leaves it out."""
    kl_target: float = Field(0.01, gt=0)
    """The penalty's weight grows by half after an iteration's KL is above twice this, and halves below half of it."""
    value_coef: float = Field(0.5, ge=0)
    """The weight of the value loss."""
    clip_value: bool = False
    """Clip the value's change by `clip_range` too. Needs `normalize_reward`."""
    max_grad_norm: float = Field(0.5, ge=0)
    """The limit on the norm of each network's gradient. 0 sets none."""
    normalize_reward: bool = True
    """Learn from rewards divided by the running deviation of the discounted return. `return` stays raw."""
    normalize_advantage: bool = True
    """Standardise the advantages of each rollout."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.minibatch_size > self.rollout_steps:
            message = f"must be at most rollout_steps ({self.rollout_steps}), not {self.minibatch_size}"
            raise self.refuse("minibatch_size", message)
        if self.clip_value and not self.normalize_reward:
            raise self.refuse("clip_value", "needs normalize_reward: on raw returns it all but freezes the values")
        return self

    def batch(self) -> str:
        network = f"{self.hidden_sizes} {self.activation} {self.std_style} {self.normalize_obs}"
        loss = f"{self.minibatch_size} {self.kl_coef > 0} {self.clip_value}"
        return f"ppo {self.env} {self.num_envs} {network} {loss}"

    def memory(self) -> int:
        width = sum(self.hidden_sizes)
        weights = 48 * width * max(self.hidden_sizes, default=0)
        samples = (1024 + 24 * self.epochs) * self.rollout_steps + 32 * width * self.minibatch_size
        return super().memory() + weights + samples
