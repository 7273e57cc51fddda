"""What the algorithms that learn from replayed experience share, and the settings of DDPG, TD3 and SAC."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Parameters
from rlsweep_trainer.settings.common import EnvSettings, Schedule, Widths, redefault

CHUNK_STEPS = 1 << 15
"""The steps in each file of a saved replay buffer."""

# The numbers in one stored step, for an estimate of memory. A test keeps it true.
STEP_SIZES = {
    "Pendulum-v1": 9,
    "MountainCarContinuous-v0": 7,
    "LunarLanderContinuous-v3": 20,
    "Ant-v5": 220,
    "HalfCheetah-v5": 42,
    "Hopper-v5": 27,
    "Humanoid-v4": 771,
    "Humanoid-v5": 715,
    "HumanoidStandup-v4": 771,
    "HumanoidStandup-v5": 715,
    "Swimmer-v5": 20,
    "Walker2d-v5": 42,
}


class LearnerSettings(EnvSettings):
    """An actor and its critics, trained on minibatches from a replay buffer."""

    continuous_only = True

    hidden_sizes: Widths = (256, 256)
    """The widths of the hidden layers, of the actor and of each critic."""
    activation: Literal["tanh", "relu"] = "relu"
    """The function after each hidden layer."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """The [precision](off-policy.md#precision) of the matrix products in an update."""
    batch_size: int = Field(256, ge=1, le=1_000_000)
    """Replayed steps in each update."""
    buffer_size: int = Field(1_000_000, ge=1, le=100_000_000)
    """How many of the latest steps the replay buffer holds."""
    warmup_steps: int = Field(10_000, ge=0)
    """Steps with uniformly random actions before the first update."""
    lr: float = Field(3e-4, ge=0)
    """Adam's learning rate."""
    value_lr: float | None = Field(None, ge=0)
    """The critics' learning rate. By default `lr`."""
    gamma: float = Field(0.99, ge=0, le=1)
    """The discount."""
    tau: float = Field(0.005, gt=0, le=1)
    """The share of the way that a target network moves towards its network. It is 1 − `polyak`."""
    max_grad_norm: float = Field(0.0, ge=0)
    """The limit on the norm of each network's gradient. 0 sets none."""

    def shape(self) -> Parameters:
        return self.values_of("algorithm", "hidden_sizes", "activation")

    def batch(self) -> str:
        return self.key_of("env", "num_envs", "hidden_sizes", "activation", "precision", "batch_size")

    def memory(self) -> int:
        """To which an algorithm adds its replay buffer."""
        width = sum(self.hidden_sizes) + 64
        return super().memory() + 128 * width * max((64, *self.hidden_sizes)) + 32 * width * self.batch_size


class OffPolicySettings(LearnerSettings):
    twins: ClassVar[bool] = True
    stochastic: ClassVar[bool] = False

    lr_schedule: Schedule = "constant"
    """How both learning rates change over the budget."""
    rollout_steps: int = Field(1000, ge=1, le=1_000_000)
    """Environment steps in an iteration, rounded up to a multiple of `train_every`. Each gives a row of metrics."""
    train_every: int = Field(1, ge=1, le=1_000_000)
    """Environment steps between rounds of updates, over all `num_envs` copies, and rounded up to a multiple of them."""
    updates_per_step: float = Field(1.0, gt=0, le=1000)
    """The critics' updates for each environment step."""
    actor_delay: int = Field(2, ge=1, le=1000)
    """The critics' updates for each update of the actor and of the target networks."""

    def batch(self) -> str:
        return f"{super().batch()} {self.rollout_steps} {self.train_every} {self.updates_per_step} {self.actor_delay}"

    def memory(self) -> int:
        steps = self.buffer_size + 2 * CHUNK_STEPS + self.rollout_steps
        return super().memory() + steps * 4 * STEP_SIZES.get(self.env, 64)


class DDPGSettings(OffPolicySettings):
    twins = False

    noise: Literal["gaussian", "ornstein-uhlenbeck"] = "gaussian"
    """The [noise](#exploration) that is added to actions in training."""
    noise_std: float = Field(0.1, ge=0)
    """Its σ. The action bounds are at ±1."""
    noise_theta: float = Field(0.15, ge=0)
    """How strongly Ornstein-Uhlenbeck noise is drawn back to 0."""
    noise_dt: float = Field(0.01, gt=0)
    """The time that passes for Ornstein-Uhlenbeck noise in one step."""

    @model_validator(mode="after")
    def _noise_settles(self) -> Self:
        if self.noise_theta * self.noise_dt > 1:
            raise self.refuse("noise_theta", f"must be at most 1 / noise_dt ({1 / self.noise_dt:g})")
        return self


class TD3Settings(DDPGSettings):
    twins = True

    target_noise: float = Field(0.2, ge=0)
    """The standard deviation of the noise on the target actor's actions."""
    target_noise_clip: float = Field(0.5, ge=0)
    """The limit on that noise."""


class SACSettings(OffPolicySettings):
    stochastic = True

    actor_delay: int = redefault(OffPolicySettings, "actor_delay", 1)
    initial_temperature: float = Field(1.0, gt=0)
    """The weight α of the entropy in the reward, at the start."""
    temperature_lr: float | None = Field(None, ge=0)
    """The learning rate of log α. By default `lr`, without its schedule. At 0, α stays fixed."""
    target_entropy: float | None = None
    """The entropy towards which α steers the policy. By default −1 for each dimension of the actions."""
