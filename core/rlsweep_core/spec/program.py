"""The `trainer` section: a user's own image, code or program."""

from pydantic import Field

from rlsweep_core.spec.base import Section


class TrainerSpec(Section):
    """What runs the trials. Without `command` it is the built-in trainer."""

    image: str | None = Field(None, min_length=1)
    """The container image. By default, the built-in trainer's."""
    command: list[str] | None = Field(None, min_length=1)
    """The program and its arguments, run with no shell. `{{name}}` stands for a parameter."""
    resumable: bool = False
    """Whether the program resumes at `RLSWEEP_START`, and saves and exits at `RLSWEEP_UNTIL`."""
    setup: list[str] = []
    """Commands to run before the first trial of each worker."""
    code: str | None = None
    """The digest of a shipped source folder. `rlsweep submit --code` sets it."""
    concurrency: int | None = Field(None, ge=1, le=1000)
    """Programs that run at a time in one Job. By default, one for each of its CPUs."""
