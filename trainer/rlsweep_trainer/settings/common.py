"""The settings that algorithms share: one name for one idea."""

from contextvars import ContextVar
from copy import copy
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from rlsweep_core.training import Goal, Parameters, Unit
from rlsweep_trainer.settings.catalogue import ENVIRONMENTS, NO_IMAGES, check_env, check_wrapper

VARIANCE_FLOOR = 1e-4
EVAL_COPIES = 5
"""Evaluation episodes that run side by side."""

Widths = tuple[Annotated[int, Field(ge=1, le=16384)], ...]


stored = ContextVar("stored", default=False)
"""Whether the settings come from a snapshot, which names them all, with the defaults of the version that wrote it."""


class Model(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        ser_json_inf_nan="constants",  # or an infinite value in `env_kwargs` would turn into null
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def refuse(self, name: str, message: str) -> ValidationError:
        """An error about one setting that only shows beside the others."""
        context = {"error": ValueError(message)}
        return ValidationError.from_exception_data(
            type(self).__name__, [{"type": "value_error", "loc": (name,), "input": None, "ctx": context}]
        )

    def refuse_idle(self, *names: str, needs: str) -> None:
        """These would have no effect, and a sweep over one of them would compare equals."""
        for name in names:
            if not stored.get() and getattr(self, name) != type(self).model_fields[name].default:
                raise self.refuse(name, f"needs {needs}")


def redefault(model: type[BaseModel], name: str, default: Any) -> Any:
    """Another model's setting, with its meaning and limits but a default of its own."""
    field = copy(model.model_fields[name])
    field.default = default
    return field


class Ramp(Model):
    """A straight line from a setting's value to a multiple of it."""

    to: float = Field(0.0, ge=0)
    """The multiple of the setting at which the line ends."""
    start: float = Field(0.0, ge=0, le=1)
    """The share of the budget at which the line starts."""
    end: float = Field(1.0, ge=0, le=1)
    """The share of the budget at which the line ends."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.end <= self.start:
            raise self.refuse("end", f"must be above start ({self.start:g})")
        return self


Schedule = Literal["constant", "linear"] | Ramp


def scheduled(value: float, schedule: Schedule, progress: float) -> float:
    """A setting's value once `progress` of the budget, from 0 to 1, is spent."""
    if schedule == "constant":
        return value
    ramp = Ramp() if schedule == "linear" else schedule
    along = min(max((progress - ramp.start) / (ramp.end - ramp.start), 0.0), 1.0)
    return value * (1 + along * (ramp.to - 1))


class Settings(Model):
    """What every algorithm says about itself."""

    algorithm: str
    """The algorithm's name."""

    def objective(self) -> tuple[str, Goal]:
        return "return", "maximize"

    def task(self) -> Parameters:
        """The settings that must be equal for scores to be comparable, without those left at their defaults."""
        raise NotImplementedError

    def shape(self) -> Parameters:
        """The settings that give the weights their meaning."""
        raise NotImplementedError

    def batch(self) -> str:
        """What trials must share to train as one batch."""
        raise NotImplementedError

    def memory(self) -> int:
        """A generous estimate of the bytes that one trial needs."""
        raise NotImplementedError

    def warmup(self) -> dict[Unit, int]:
        """The whole iterations that pass before a new trial learns anything, in each unit."""
        return {}

    def values_of(self, *names: str) -> Parameters:
        """As a snapshot holds them."""
        return {name: list(value) if isinstance(value := getattr(self, name), tuple) else value for name in names}

    def key_of(self, *names: str) -> str:
        return " ".join([str(getattr(self, name)) for name in ("algorithm", *names)])


class EnvSettings(Settings):
    """What every algorithm that acts in an environment takes."""

    continuous_only: ClassVar[bool] = False

    env: Annotated[str, AfterValidator(check_env)]
    """A Gymnasium id, or `my_module:MyEnv-v0` for one that importing `my_module` registers."""
    env_kwargs: dict[str, Any] = Field(default_factory=dict)
    """Arguments of the environment's constructor. `env_kwargs.g` sets one of them."""
    max_episode_steps: int | None = Field(None, ge=1)
    """The episode cap. By default, the one that the environment is registered with."""
    wrappers: tuple[Any, ...] = ()
    """Wrappers, innermost first: a name from `gymnasium.wrappers` or `my_module:MyWrapper`, or `{name: arguments}`."""
    num_envs: int = Field(1, ge=1, le=4096)
    """Copies of the environment that one trial steps side by side."""
    eval_every: int | None = Field(None, ge=1)
    """The interval between evaluations, in the Sweep's unit. By default a twentieth of the budget."""
    eval_episodes: int | None = Field(None, ge=1, le=100_000)
    """Episodes in each evaluation. By default 10."""
    eval_env_kwargs: dict[str, Any] = Field(default_factory=dict)
    """Laid over `env_kwargs` in evaluation."""

    @field_validator("wrappers")
    @classmethod
    def _known_wrappers(cls, wrappers: tuple[Any, ...]) -> tuple[Any, ...]:
        for wrapper in wrappers:
            check_wrapper(name_and_arguments(wrapper)[0])
        return wrappers

    @model_validator(mode="after")
    def _makeable(self) -> Self:
        for name in ("env_kwargs", "eval_env_kwargs"):
            if "max_episode_steps" in getattr(self, name):
                raise self.refuse(name, "cannot hold max_episode_steps, which is a setting of its own")
        lake = {"map_name": "4x4", "desc": None} | self.env_kwargs
        if self.env.startswith("FrozenLake") and lake["map_name"] is None and lake["desc"] is None:
            raise self.refuse("env_kwargs", "with no map_name, each copy draws a map that no seed fixes; give desc")
        if not self.wrappers and (known := ENVIRONMENTS.get(self.env)):
            if known.images:
                raise self.refuse("env", f"{self.env} observes images; {NO_IMAGES}")
            if known.discrete and self.continuous_only:
                raise self.refuse("env", f"{self.algorithm} needs continuous actions, and {self.env}'s are discrete")
        return self

    @property
    def evaluates(self) -> bool:
        """Whether evaluation was asked for. An objective that needs it turns it on too."""
        return bool(self.eval_every or self.eval_episodes or self.eval_env_kwargs)

    def for_evaluation(self) -> Self:
        return self.model_copy(update={"env_kwargs": self.env_kwargs | self.eval_env_kwargs})

    def task(self) -> Parameters:
        task: Parameters = {"env": self.env}
        if self.env_kwargs:
            task["env_kwargs"] = self.env_kwargs
        known = ENVIRONMENTS.get(self.env)
        if self.max_episode_steps not in (None, known and known.episode_cap):
            task["max_episode_steps"] = self.max_episode_steps
        if self.wrappers:
            task["wrappers"] = list(self.wrappers)
        if self.eval_env_kwargs:
            task["eval_env_kwargs"] = self.eval_env_kwargs
        return task

    def memory(self) -> int:
        """That of the environments, to which an algorithm adds its own."""
        known = ENVIRONMENTS.get(self.env)
        return (known.megabytes if known else 2) * (1 + self.num_envs + EVAL_COPIES) << 20


def name_and_arguments(wrapper: Any) -> tuple[str, dict[str, Any]]:
    if isinstance(wrapper, str):
        return wrapper, {}
    if isinstance(wrapper, dict) and len(wrapper) == 1:
        [(name, arguments)] = wrapper.items()
        if isinstance(name, str) and isinstance(arguments, dict | None):
            return name, arguments or {}
    raise ValueError(f"each must be a name, or a mapping such as {{ClipReward: {{max_reward: 1}}}}, not {wrapper!r}")


class PolicySettings(EnvSettings):
    """A network that gives a categorical distribution, or a Gaussian whose spread does not depend on the state."""

    hidden_sizes: Widths = (64, 64)
    """The widths of the hidden layers, of the policy and of the value network."""
    activation: Literal["tanh", "relu"] = "tanh"
    """The function after each hidden layer."""
    normalize_obs: bool = True
    """Standardise observations by their running mean and variance, and clip them to ±10."""
    initial_std: float = Field(0.6, gt=0.01)
    """The standard deviation of continuous actions at the start. The action bounds are at ±1."""
    std_style: Literal["exp", "softplus", "sigmoidal"] = "exp"
    """How a free parameter gives the variance of continuous actions."""
    std_range: tuple[Annotated[float, Field(gt=0)], Annotated[float, Field(gt=0)]] | None = None
    """The lowest and highest standard deviation. Required by `sigmoidal`, and only for it."""
    std_beta: float | None = Field(None, gt=0)
    """The factor on the exponential in `sigmoidal`, and only for it. By default 1."""

    @model_validator(mode="after")
    def _spread(self) -> Self:
        if self.std_style != "sigmoidal":
            if self.std_range or self.std_beta:
                raise self.refuse("std_range" if self.std_range else "std_beta", "needs std_style: sigmoidal")
        elif self.std_range is None:
            raise self.refuse("std_range", "is required with std_style: sigmoidal, as [lowest, highest]")
        elif not self.std_range[0] < self.initial_std < self.std_range[1]:
            raise self.refuse("std_range", f"must have initial_std ({self.initial_std:g}) strictly inside it")
        return self

    def shape(self) -> Parameters:
        return self.values_of("algorithm", "hidden_sizes", "activation", "normalize_obs", "std_style")
