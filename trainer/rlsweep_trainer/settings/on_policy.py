"""What the algorithms that learn from their latest rollout share."""

from typing import Literal

from pydantic import Field

from rlsweep_core.training import Parameters
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS
from rlsweep_trainer.settings.common import PolicySettings, Schedule, scheduled


class OnPolicySettings(PolicySettings):
    rollout_steps: int = Field(2048, ge=2, le=10_000_000)
    """Environment steps in an iteration, over all `num_envs` copies, and rounded up to a multiple of them."""
    rollout_episodes: int | None = Field(None, ge=1, le=100_000)
    """Whole episodes in an iteration, in place of `rollout_steps`, and rounded up likewise."""
    gamma: float = Field(0.99, ge=0, le=1)
    """The discount."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    """The λ of generalised advantage estimation, or of V-trace."""
    value_function: Literal["mlp", "gaussian", "linear", "none"] = "mlp"
    """The [baseline](#value-functions)."""
    value_lr: float | None = Field(None, ge=0)
    """The value network's learning rate. By default `lr`."""
    normalize_reward: bool = True
    """Learn from rewards divided by the running deviation of the discounted return. `return` stays raw."""
    normalize_advantage: bool = True
    """Standardise the advantages of each rollout."""

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("value_function")

    def batch(self) -> str:
        shared = self.key_of("env", "num_envs", "hidden_sizes", "activation", "std_style", "normalize_obs")
        return f"{shared} {self.value_function} {self.rollout_episodes is None}"

    def value_passes(self) -> tuple[int, int]:
        """The minibatch size and the epochs with which a value network learns by itself."""
        raise NotImplementedError

    def value_rate(self, progress: float) -> float:
        return self.value_lr or 0.0

    def value_max_norm(self) -> float:
        return 0

    def rollout_size(self) -> int:
        """The most steps that a rollout is expected to hold."""
        known = ENVIRONMENTS.get(self.env)
        cap = self.max_episode_steps or (known and known.episode_cap) or 1000
        each = -(-(self.rollout_episodes or self.rollout_steps) // self.num_envs)
        return each * self.num_envs * (cap if self.rollout_episodes else 1)


class GradientSettings(OnPolicySettings):
    """For a policy that Adam trains."""

    lr: float = Field(3e-4, ge=0)
    """Adam's learning rate."""
    lr_schedule: Schedule = "linear"
    """How both learning rates change over the budget."""
    entropy_coef: float = Field(0.0, ge=0)
    """The weight of the entropy bonus."""
    entropy_schedule: Schedule = "constant"
    """How `entropy_coef` changes over the budget."""
    max_grad_norm: float = Field(0.5, ge=0)
    """The limit on the norm of each network's gradient. 0 sets none."""

    def value_rate(self, progress: float) -> float:
        return scheduled(self.lr if self.value_lr is None else self.value_lr, self.lr_schedule, progress)

    def value_max_norm(self) -> float:
        return self.max_grad_norm


class WholeBatchSettings(OnPolicySettings):
    """For a policy that takes one step on the whole rollout, while its value network takes several."""

    value_epochs: int = Field(4, ge=1, le=1000)
    """The value network's passes over each rollout."""
    value_minibatch_size: int = Field(256, ge=1, le=10_000_000)
    """Steps in each of the value network's updates."""

    def value_passes(self) -> tuple[int, int]:
        return self.value_minibatch_size, self.value_epochs

    def batch(self) -> str:
        return f"{super().batch()} {self.value_minibatch_size}"

    def memory(self) -> int:
        width = sum(self.hidden_sizes)
        weights = 64 * width * max(self.hidden_sizes, default=0)
        samples = (1024 + 24 * self.value_epochs + 64 * width) * self.rollout_size()
        return super().memory() + weights + samples + 32 * width * self.value_minibatch_size
