"""The settings of the vanilla policy gradient."""

from typing import Self

from pydantic import Field, model_validator

from rlsweep_core.training import Parameters
from rlsweep_trainer.settings.common import redefault
from rlsweep_trainer.settings.on_policy import GradientSettings, WholeBatchSettings


class VPGSettings(WholeBatchSettings, GradientSettings):
    rollout_steps: int = redefault(GradientSettings, "rollout_steps", 1024)
    lr: float = redefault(GradientSettings, "lr", 2e-3)
    lstm_size: int | None = Field(None, ge=32, le=4096, multiple_of=32)
    """The width of an LSTM before the hidden layers, a multiple of 32. By default there is none."""
    value_coef: float = Field(0.5, ge=0)
    """The weight of the value loss where the policy and the value share an LSTM."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.lstm_size and self.value_function == "gaussian":
            raise self.refuse("value_function", "must be mlp, linear or none with an LSTM")
        return self

    def shape(self) -> Parameters:
        return super().shape() | self.values_of("lstm_size")

    def batch(self) -> str:
        return f"{super().batch()} {self.lstm_size}"

    def memory(self) -> int:
        width = self.lstm_size or 0
        return super().memory() + 256 * width * (width + self.rollout_size())
