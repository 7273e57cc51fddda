"""What a shell sees of the world, and the room it has: the inputs of a decision, besides the spec and the state."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from rlsweep_core.control.messages import Offer, Report
from rlsweep_core.exits import Exit
from rlsweep_core.spec.model import SweepSpec

DEFAULT_PARALLELISM = 4
DEFAULT_BATCHED_PACK = 16
WORKER_MEMORY = 768 << 20
"""What the built-in trainer needs before it holds a trial."""

Cause = Literal["exited", "disrupted", "crashed", "memory", "blocked"]


@dataclass(frozen=True)
class Trouble:
    """Why nothing is moving: a stable CamelCase reason, and a message that says what to do."""

    reason: str
    message: str


@dataclass(frozen=True)
class Sighting:
    """A worker's Job or process."""

    ended: Cause | None = None
    """Set only once nothing of it can write any more, or it has been given up for lost."""
    message: str = ""
    """How it ended, and its last output."""
    image: str | None = None
    """The digest of the image that it runs."""


def cause_of(exit_code: int) -> Cause:
    causes: dict[int, Cause] = {
        Exit.IDLE: "exited",
        Exit.INTERRUPTED: "disrupted",
        Exit.MEMORY: "memory",
        Exit.BLOCKED: "blocked",
    }
    return causes.get(exit_code, "crashed")


@dataclass(frozen=True)
class Mail:
    """A report as found in the inbox."""

    worker: int
    writer: str
    number: int
    report: Report | None
    """None if it is unreadable."""


@dataclass(frozen=True)
class Observation:
    """`workers` must be looked at before `mail`, so that all reports of a worker that has ended are there."""

    now: float
    workers: Mapping[int, Sighting]
    mail: Sequence[Mail] = ()
    retry: str = ""
    """The token of the latest request to rerun failed trials."""
    hold: bool = False
    """Stop every worker, as `suspend` does."""
    offers: Mapping[int, Offer] = field(default_factory=dict)
    """By worker. They may be out of date."""


@dataclass(frozen=True)
class Placement:
    """How many workers there may be, and what each can hold."""

    workers: int
    cpus: int
    gpus: int
    lanes: int
    """Processes in each worker."""
    pack: int
    """Legs that a worker runs at once."""
    memory: int | None
    """Bytes for trials, where the pack size is to follow from it."""
    batched: bool
    spread: bool
    """Share few trials among many workers, instead of filling each. That is faster, but would waste GPUs."""

    @classmethod
    def of(cls, spec: SweepSpec) -> Self:
        cpus = max(1, math.floor(spec.cpus))
        lanes = (spec.program.concurrency or cpus) if spec.program else cpus
        pack = spec.trials_per_job or (lanes if spec.program else DEFAULT_BATCHED_PACK)
        return cls(
            workers=spec.parallelism or DEFAULT_PARALLELISM,
            cpus=cpus,
            gpus=spec.gpus,
            lanes=min(lanes, pack),
            pack=pack,
            memory=None if spec.trials_per_job else spec.memory - WORKER_MEMORY,
            batched=not spec.program,
            spread=not spec.trials_per_job and not spec.gpus,
        )

    def arguments(self, store: str, worker: int, gpus: Sequence[int]) -> list[str]:
        """The command-line arguments of a worker that is to use these visible GPUs."""
        sizes = [f"--cpus={self.cpus}", f"--lanes={self.lanes}"]
        return [f"--store={store}", f"--worker={worker}", *sizes, *(f"--gpu={gpu}" for gpu in gpus)]
