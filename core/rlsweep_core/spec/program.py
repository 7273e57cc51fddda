"""The `trainer` section: a user's own image, code or program."""

from pathlib import PurePosixPath
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator
from pydantic.alias_generators import to_camel

from rlsweep_core.spec.base import Section

FlagStyle = Literal["argparse", "tyro", "hydra"]


class MetricSources(Section):
    """Where else to read metrics. `RLSWEEP_METRICS` and TensorBoard event files are always read."""

    csv: str | None = Field(None, min_length=1)
    """A CSV file with a header, in the working folder or `RLSWEEP_DIR`. It may hold `*`, and lie at any depth."""
    stdout: bool = False
    """Whether to read `name=value` pairs from the program's output."""
    step: str | None = Field(None, min_length=1)
    """The name of the column or pair that holds the step. By default, `step`."""

    @field_validator("csv")
    @classmethod
    def _check_inside(cls, pattern: str | None) -> str | None:
        path = PurePosixPath(pattern or "any")
        if path.is_absolute() or not path.parts or ".." in path.parts or "{{" in str(path):
            raise ValueError("give a path within the working folder or RLSWEEP_DIR, such as logs/*/progress.csv")
        return pattern


class TrainerSpec(Section):
    """What runs the trials. Without `command` it is the built-in trainer."""

    image: str | None = Field(None, min_length=1)
    """The container image. By default, the built-in trainer's."""
    command: list[str] | None = Field(None, min_length=1)
    """The program and its arguments, run with no shell. `{{name}}` stands for a parameter."""
    flags: FlagStyle | None = None
    """Add every parameter that `command` does not name to its end, in this style."""
    metrics: MetricSources | None = None
    resumable: bool = False
    """Whether the program resumes at `RLSWEEP_START`, and saves and exits at `RLSWEEP_UNTIL`."""
    time_limit_seconds: int | None = Field(None, ge=1, le=10**9)
    """A program that runs for longer than this is ended with all its children, and has failed."""
    setup: list[str] = Field([], max_length=100)
    """Shell commands to run in the source folder before the first trial of each worker."""
    code: str | None = Field(None, pattern="^[0-9a-f]{1,64}$")
    """The digest of a shipped source folder. `rlsweep submit --code` sets it."""
    concurrency: int | None = Field(None, ge=1, le=1000)
    """Programs that run at a time in one Job. By default, one for each of its CPUs."""

    @field_validator("command", "setup")
    @classmethod
    def _check_passable(cls, words: list[str] | None) -> list[str] | None:
        if any("\0" in word for word in words or ()):
            raise ValueError("a command cannot hold a NUL character")
        return words

    @model_validator(mode="after")
    def _check_command_given(self) -> Self:
        needy = ("flags", "metrics", "resumable", "time_limit_seconds", "concurrency")
        if not self.command and (given := [to_camel(name) for name in needy if getattr(self, name)]):
            raise ValueError(f"command is missing, and the built-in trainer has no use for {', '.join(given)}")
        return self
