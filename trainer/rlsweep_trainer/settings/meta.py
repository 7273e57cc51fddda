"""The settings of MAML, and what the model-based policy gradients share with it."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rlsweep_core.training import Goal, Parameters
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, TASK_FAMILIES
from rlsweep_trainer.settings.common import EnvSettings, PolicySettings, Widths, redefault
from rlsweep_trainer.settings.sizes import sizes_of
from rlsweep_trainer.settings.trpo import TRPOSettings, TrustRegionSettings

_OF_TRPO = *TrustRegionSettings.model_fields, "fisher_stride"
_OF_PPO = "lr", "epochs", "minibatch_tasks", "clip_range", "entropy_coef", "kl_coef", "kl_target", "adapt_kl_coef"


class PathSettings(TrustRegionSettings, PolicySettings):
    """For a policy that learns from whole episodes, against a linear baseline that is fitted to them."""

    hidden_sizes: Widths = (64, 64)
    """The widths of the policy's hidden layers."""
    gamma: float = redefault(TRPOSettings, "gamma", 0.99)
    gae_lambda: float = Field(1.0, ge=0, le=1)
    """The λ of generalised advantage estimation."""
    fisher_stride: int = redefault(TRPOSettings, "fisher_stride", 5)

    def batch(self) -> str:
        return self.key_of("env")

    def graph_memory(self, samples: int) -> int:
        """Of the derivatives over so many steps."""
        return (2048 + 48 * sum(sizes_of(self)) + 64 * sum(self.hidden_sizes)) * samples


class MetaSettings(PathSettings):
    num_tasks: int = Field(20, ge=1, le=4096)
    """Tasks in each meta-step."""
    episodes_per_task: int = Field(20, ge=1, le=100_000)
    """Episodes in each task, before adapting and after each step of it."""
    inner_lr: float = Field(0.1, ge=0)
    """The size of the plain gradient step that adapts the policy to a task."""
    inner_steps: int = Field(1, ge=1, le=100)
    """Steps of adaptation, each on new episodes."""
    learn_inner_lr: bool = False
    """Give every weight a step size of its own, which starts at `inner_lr` and is learned."""
    bias_transform: bool = False
    """Extend each layer's input by a learned vector of half its width."""
    outer_step: Literal["trpo", "ppo"] = "trpo"
    """How the weights from before adaptation are improved."""
    lr: float = Field(1e-3, ge=0)
    """Adam's learning rate in the `ppo` outer step."""
    epochs: int = Field(8, ge=1, le=1000)
    """Passes of the `ppo` outer step over the tasks."""
    minibatch_tasks: int | None = Field(None, ge=1)
    """Tasks in each update of the `ppo` outer step. By default all."""
    clip_range: float = Field(0.5, gt=0)
    """How far the adapted policy's likelihood ratio may leave 1 before the `ppo` objective goes flat."""
    entropy_coef: float = Field(0.0, ge=0)
    """The weight of the unadapted policy's entropy in the `ppo` objective."""
    kl_coef: float = Field(1e-3, ge=0)
    """The first and lowest weight of each task's KL penalty in the `ppo` objective. 0 leaves it out."""
    kl_target: float = Field(0.01, gt=0)
    """A task's penalty doubles after a meta-step with a KL above 1.5 times this, and halves below two thirds of it."""
    adapt_kl_coef: bool = True
    """Whether the penalties follow `kl_target`."""

    @model_validator(mode="after")
    def _one_outer_step(self) -> Self:
        if self.outer_step == "trpo":
            self.refuse_idle(*_OF_PPO, needs="outer_step: ppo")
        else:
            self.refuse_idle(*_OF_TRPO, needs="outer_step: trpo")
        return self

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("learn_inner_lr", "bias_transform")

    def meta_memory(self, steps: int) -> int:
        """With episodes of so many steps."""
        weights = 128 * sum(self.hidden_sizes) * max(self.hidden_sizes, default=0)
        episodes = (1 + self.inner_steps) * self.episodes_per_task
        return self.num_tasks * (weights + self.graph_memory(episodes * steps))


class MAMLSettings(MetaSettings):
    num_envs: int = redefault(EnvSettings, "num_envs", 20)
    adapt_only: bool = False
    """[Evaluate](#evaluation-in-sampled-environments): stay in one task, and adapt by one step in each iteration."""

    @model_validator(mode="after")
    def _has_tasks(self) -> Self:
        if self.env in ENVIRONMENTS and self.env not in TASK_FAMILIES and not (self.wrappers or self.adapt_only):
            raise self.refuse("env", no_tasks(self.env))
        if self.env in TASK_FAMILIES and self.env_kwargs.get("task_seed") is not None and not self.adapt_only:
            raise self.refuse("adapt_only", "must be true with env_kwargs.task_seed, which leaves only one task")
        return self

    def objective(self) -> tuple[str, Goal]:
        return "return" if self.adapt_only else "return_after", "maximize"

    def memory(self) -> int:
        each = self.meta_memory(longest_episode(self))
        return super().memory() + (each // self.num_tasks if self.adapt_only else each)


def no_tasks(env: str) -> str:
    return f"{env} is no family of tasks: give it a set_task(seed) method, or use one of {', '.join(TASK_FAMILIES)}"


def longest_episode(settings: EnvSettings) -> int:
    """As far as can be told without making the environment."""
    known = ENVIRONMENTS.get(settings.env)
    return settings.max_episode_steps or (known and known.episode_cap) or 1000
