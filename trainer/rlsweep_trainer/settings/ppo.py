"""PPO's settings."""

from typing import Self

from pydantic import Field, model_validator

from rlsweep_trainer.settings.common import Schedule
from rlsweep_trainer.settings.on_policy import GradientSettings


class PPOSettings(GradientSettings):
    minibatch_size: int = Field(64, ge=1)
    """Steps in each gradient update. At most `rollout_steps`."""
    epochs: int = Field(10, ge=1, le=1000)
    """Passes over each rollout."""
    clip_range: float = Field(0.2, gt=0)
    """How far the likelihood ratio may leave 1 before the objective goes flat."""
    clip_schedule: Schedule = "constant"
    """How `clip_range` changes over the budget."""
    kl_coef: float = Field(0.0, ge=0)
    """The starting weight of a KL penalty, added to the clipped loss. 0 leaves it out."""
    kl_target: float = Field(0.01, gt=0)
    """The penalty's weight grows by half after an iteration's KL is above twice this, and halves below half of it."""
    value_coef: float = Field(0.5, ge=0)
    """The weight of the value loss, with `value_function: mlp`."""
    clip_value: bool = False
    """Clip the value's change by `clip_range` too. Needs `normalize_reward`."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.minibatch_size > self.rollout_steps and not self.rollout_episodes:
            message = f"must be at most rollout_steps ({self.rollout_steps}), not {self.minibatch_size}"
            raise self.refuse("minibatch_size", message)
        if self.clip_value and not self.normalize_reward:
            raise self.refuse("clip_value", "needs normalize_reward: on raw returns it all but freezes the values")
        if self.clip_value and self.value_function != "mlp":
            raise self.refuse("clip_value", "needs value_function: mlp")
        return self

    def value_passes(self) -> tuple[int, int]:
        return self.minibatch_size, self.epochs

    def batch(self) -> str:
        return f"{super().batch()} {self.minibatch_size} {self.kl_coef > 0} {self.clip_value}"

    def memory(self) -> int:
        width = sum(self.hidden_sizes)
        weights = 48 * width * max(self.hidden_sizes, default=0)
        samples = (1024 + 24 * self.epochs + 16 * width) * self.rollout_size() + 32 * width * self.minibatch_size
        return super().memory() + weights + samples
