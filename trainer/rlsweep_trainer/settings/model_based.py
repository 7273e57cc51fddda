"""The settings of the algorithms that learn an ensemble of dynamics models."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Parameters, Unit
from rlsweep_trainer.settings.catalogue import BATCHED_REWARDS
from rlsweep_trainer.settings.common import EVAL_COPIES, EnvSettings, Widths, redefault
from rlsweep_trainer.settings.meta import MetaSettings, PathSettings, longest_episode
from rlsweep_trainer.settings.sizes import sizes_of

_MODEL_SHAPE = "algorithm", "ensemble_size", "model_hidden_sizes", "model_activation", "weight_norm"


class EnsembleSettings(EnvSettings):
    continuous_only: ClassVar[bool] = True

    reward_function: str | None = None
    """Your own [batched reward](#rewards), as `my_module:function`. By default rlsweep's for the environment."""
    rollout_steps: int = Field(2000, ge=2, le=10_000_000)
    """Real steps in an iteration, rounded up to whole episodes in all `num_envs` copies."""
    warmup_steps: int = Field(4000, ge=0, le=10_000_000)
    """Steps of uniformly random actions that make up the first iteration, rounded up likewise."""
    buffer_size: int = Field(100_000, ge=2, le=100_000_000)
    """How many of the latest real steps the models learn from."""
    gamma: float = redefault(PathSettings, "gamma", 0.99)
    horizon: int = Field(60, ge=1, le=10_000)
    """Steps in an imagined rollout."""
    ensemble_size: int = Field(5, ge=1, le=1000)
    """The number of models."""
    model_hidden_sizes: Widths = (256, 256)
    """The widths of each model's hidden layers."""
    model_activation: Literal["tanh", "relu"] = "relu"
    """The function after each of them."""
    weight_norm: bool = False
    """Learn each unit's weights as a length and a direction (Salimans and Kingma, 2016)."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """Of the models' matrix products. `bfloat16` is faster on hardware that has it, and slower on any other."""
    model_lr: float = Field(1e-3, ge=0)
    """Adam's learning rate for the models."""
    model_batch_size: int = Field(256, ge=1, le=1_000_000)
    """Steps in each of a model's updates."""
    first_model_epochs: int = Field(40, ge=1, le=100_000)
    """The most passes over the real steps when the models start from fresh weights."""
    model_epochs: int = Field(6, ge=1, le=100_000)
    """The most passes in each later fit."""
    validation_share: float = Field(0.2, gt=0, lt=1)
    """The share of the real steps that each model holds out, drawn anew for each fit."""
    persistence: float = Field(0.9, ge=0, le=1)
    """A model stops once its validation loss exceeds a running average with this weight on the past."""
    reinit_every: int | None = Field(None, ge=1)
    """Start from fresh weights every so many iterations. By default never."""
    confine: bool = True
    """Keep imagined observations near the range of the real ones, where a model that diverges does little harm."""
    model_bias_range: tuple[float, float] = (0.0, 0.0)
    """[Corrupts predictions](#corrupted-models): each model adds one number from this range to all its outputs."""
    model_noise_std: float = Field(0.0, ge=0)
    """Corrupts predictions with Gaussian noise of this standard deviation."""
    redraw_model_bias: bool = True
    """Draw the biases anew after each fit."""

    @model_validator(mode="after")
    def _imaginable(self) -> Self:
        if not self.reward_function and (self.env not in BATCHED_REWARDS or self.wrappers):
            which = f"{self.env} with wrappers" if self.wrappers else self.env
            message = f"is required for {which}, as my_module:function; rlsweep has those of"
            raise self.refuse("reward_function", f"{message} {', '.join(BATCHED_REWARDS)}")
        if self.reward_function and ":" not in self.reward_function:
            raise self.refuse("reward_function", f"must be written my_module:function, not {self.reward_function!r}")
        if self.model_bias_range[0] > self.model_bias_range[1]:
            raise self.refuse("model_bias_range", "must be [lowest, highest]")
        return self

    def shape(self) -> Parameters:
        return self.values_of(*_MODEL_SHAPE)

    def batch(self) -> str:
        return self.key_of("env")

    def warmup(self) -> dict[Unit, int]:
        """The first `return` is from before any fit, whether its actions are random or the untrained policy's."""
        return {"iterations": 1, "steps": self.warmup_steps or self.rollout_steps}

    def model_memory(self, rollouts: int) -> int:
        """With so many imagined side by side."""
        observations, actions = sizes_of(self)
        row = 2 * observations + actions
        width = row + sum(self.model_hidden_sizes)
        weights = 64 * self.ensemble_size * width * max(self.model_hidden_sizes, default=observations)
        passes = 16 * width * self.ensemble_size * (self.model_batch_size + rollouts)
        gathered = max(self.warmup_steps, self.rollout_steps) + self.num_envs * longest_episode(self)
        # A fit holds about five copies of the real steps, and each member's orders of them.
        real = (24 * row + 48 * self.ensemble_size) * (self.buffer_size + gathered)
        return weights + passes + real + (64 + 24 * row) * rollouts * self.horizon


class MPCSettings(EnsembleSettings):
    warmup_steps: int = Field(4000, ge=2, le=10_000_000)
    """Steps of uniformly random actions that make up the first iteration, rounded up likewise."""
    horizon: int = redefault(EnsembleSettings, "horizon", 15)
    candidates: int = Field(500, ge=1, le=1_000_000)
    """Action sequences tried at each real step, rounded up to a multiple of `ensemble_size`."""
    prediction: Literal["random", "mean", "all"] = "random"
    """[Which models](#the-ensemble) predict an imagined step."""

    def memory(self) -> int:
        copies = self.ensemble_size if self.prediction == "all" else 1
        return super().memory() + self.model_memory(max(self.num_envs, EVAL_COPIES) * self.candidates * copies)


class ImaginationSettings(PathSettings, EnsembleSettings):
    """For a policy that learns from imagined rollouts alone."""

    hidden_sizes: Widths = redefault(PathSettings, "hidden_sizes", (32, 32))
    initial_std: float = redefault(PathSettings, "initial_std", 0.4)
    gae_lambda: float = redefault(PathSettings, "gae_lambda", 0.95)
    policy_updates: int = Field(12, ge=1, le=100_000)
    """Steps of the policy, or meta-steps, after each fit. Each has new imagined rollouts."""
    imagined_starts: Literal["visited", "resets"] = "visited"
    """[Where](#imagined-rollouts) imagined rollouts start."""
    stop_when_return_falls: bool = False
    """Leave out the rest of `policy_updates` once a running average of the imagined return falls."""
    reset_std: bool = False
    """Set the policy's standard deviation back to `initial_std` before each iteration's real steps."""

    def shape(self) -> Parameters:
        return super().shape() | self.values_of(*_MODEL_SHAPE)

    def imagined_steps(self) -> int:
        return min(self.horizon, longest_episode(self))


class METRPOSettings(ImaginationSettings):
    imagined_episodes: int = Field(200, ge=1, le=1_000_000)
    """Imagined rollouts for each step of the policy, rounded up to a multiple of `ensemble_size`."""
    prediction: Literal["random", "mean", "fixed"] = "random"
    """[Which models](#the-ensemble) predict an imagined step."""

    def memory(self) -> int:
        graph = self.graph_memory(self.imagined_episodes * self.imagined_steps())
        return super().memory() + self.model_memory(self.imagined_episodes) + graph


class MBMPOSettings(MetaSettings, ImaginationSettings):
    hidden_sizes: Widths = redefault(PathSettings, "hidden_sizes", (32, 32))
    initial_std: float = redefault(PathSettings, "initial_std", 0.4)
    gae_lambda: float = redefault(PathSettings, "gae_lambda", 0.95)
    num_tasks: int = Field(5, ge=1, le=4096)
    """Tasks in each meta-step: a multiple of `ensemble_size`, since each keeps to one model."""
    episodes_per_task: int = redefault(MetaSettings, "episodes_per_task", 32)
    inner_lr: float = redefault(MetaSettings, "inner_lr", 0.001)

    @model_validator(mode="after")
    def _shared_equally(self) -> Self:
        if self.num_tasks % self.ensemble_size:
            message = f"must be a multiple of ensemble_size ({self.ensemble_size}), not {self.num_tasks}"
            raise self.refuse("num_tasks", message)
        return self

    def memory(self) -> int:
        models = self.model_memory(self.num_tasks * self.episodes_per_task)
        return super().memory() + models + self.meta_memory(self.imagined_steps())
