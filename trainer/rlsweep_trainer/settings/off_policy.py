"""What the algorithms that learn from replayed experience share, and the settings of DDPG, TD3 and SAC."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Parameters, Unit
from rlsweep_trainer.settings.common import EnvSettings, Schedule, Widths, name_and_arguments, redefault
from rlsweep_trainer.settings.sizes import sizes_of

CHUNK_STEPS = 1 << 15
"""The steps in each file of a saved replay buffer."""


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
    """The critics' updates for each environment step. An iteration's are rounded up to a whole number."""
    actor_delay: int = Field(2, ge=1, le=1000)
    """The critics' updates for each update of the actor and of the target networks."""

    @model_validator(mode="after")
    def _bounds_show(self) -> Self:
        if "ClipAction" in [name_and_arguments(wrapper)[0] for wrapper in self.wrappers]:
            raise self.refuse("wrappers", f"ClipAction hides the bounds that {self.algorithm} acts within; remove it")
        return self

    @property
    def round_length(self) -> int:
        """The steps of each copy of the environment between two rounds of updates."""
        return -(-self.train_every // self.num_envs)

    @property
    def round_steps(self) -> int:
        return self.round_length * self.num_envs

    @property
    def rounds(self) -> int:
        """In an iteration."""
        return -(-self.rollout_steps // self.round_steps)

    def warmup_rounds(self, steps: int = 0) -> int:
        """Those that are left after so many steps."""
        return -(-max(self.warmup_steps - steps, 0) // self.round_steps)

    def warmup(self) -> dict[Unit, int]:
        iterations = self.warmup_rounds() // self.rounds
        return {"iterations": iterations, "steps": iterations * self.rounds * self.round_steps}

    def batch(self) -> str:
        return f"{super().batch()} {self.rollout_steps} {self.train_every} {self.updates_per_step} {self.actor_delay}"

    def memory(self) -> int:
        steps = self.buffer_size + 2 * CHUNK_STEPS + self.rollout_steps
        observations, actions = sizes_of(self)
        return super().memory() + steps * 4 * (2 * observations + actions + 2)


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
        if self.noise == "gaussian":
            self.refuse_idle("noise_theta", "noise_dt", needs="noise: ornstein-uhlenbeck")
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
