"""The settings of the variational autoencoder."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rlsweep_core.training import Goal, Parameters
from rlsweep_trainer.settings.common import Schedule, Settings, Widths

SIDE = 28
PIXELS = SIDE * SIDE
_MNIST_IMAGES = 70_000


class VAESettings(Settings):
    data: str | None = Field(None, min_length=1)
    """The file or folder that holds the [images](#data). By default, MNIST is downloaded."""
    train_size: int | None = Field(None, ge=1)
    """How many images to train on. By default, all that are not held out."""
    test_size: int | None = Field(None, ge=1)
    """How many images to measure on. By default the data's own test set, or else a fifth of the images."""
    architecture: Literal["dense", "conv"] = "dense"
    """The kind of [encoder and decoder](#networks)."""
    latent_size: int = Field(8, ge=1, le=PIXELS)
    """The dimensions of the latent code."""
    hidden_sizes: Widths = (400,)
    """The widths of the encoder's hidden layers, which the decoder has in reverse. Only for `dense`."""
    channels: int = Field(64, ge=1, le=512)
    """The channels of every convolution. Only for `conv`."""
    batch_size: int = Field(128, ge=1, le=16384)
    """Images in each gradient update."""
    lr: float = Field(1e-3, ge=0)
    """Adam's learning rate."""
    lr_schedule: Schedule = "constant"
    """How `lr` changes over the budget."""

    @field_validator("data")
    @classmethod
    def _a_path(cls, data: str | None) -> str | None:
        if data and "://" in data:
            raise ValueError("must be a path, not an address; leave it out to download MNIST")
        return data

    @model_validator(mode="after")
    def _no_idle_size(self) -> Self:
        name, other = ("channels", "conv") if self.architecture == "dense" else ("hidden_sizes", "dense")
        self.refuse_idle(name, needs=f"architecture: {other}")
        return self

    def objective(self) -> tuple[str, Goal]:
        return "eval_loss", "minimize"

    def task(self) -> Parameters:
        given = self.values_of("data", "train_size", "test_size")
        return {"data": "MNIST"} | {name: value for name, value in given.items() if value is not None}

    def shape(self) -> Parameters:
        return self.values_of("algorithm", "architecture", "latent_size", "hidden_sizes", "channels")

    def batch(self) -> str:
        return self.key_of(*self.shape(), "data", "train_size", "test_size", "batch_size")

    def memory(self) -> int:
        if self.architecture == "conv":
            weights = self.channels * (144 * PIXELS + 80 * self.channels + 12 * self.latent_size)
            units = 500 * self.channels
        else:
            units = 2 * sum(self.hidden_sizes) + 3 * self.latent_size
            weights = units * max((PIXELS, *self.hidden_sizes))
        draws = 8 * (self.latent_size + 3) * (self.train_size or _MNIST_IMAGES)
        return 56 * weights + 16 * (units + 3 * PIXELS) * self.batch_size + draws + PIXELS * _MNIST_IMAGES
