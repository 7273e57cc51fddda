"""What the controller and its workers say to each other, through the store."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat

from rlsweep_core.store.blobs import Blob, Snapshot
from rlsweep_core.training import Parameters, Unit

MAX_MESSAGE = 2000

Step = Annotated[int, Field(ge=0, lt=2**63)]

Outcome = Literal["finished", "diverged", "failed", "released", "damaged"]
"""How a leg ended. `released`: it was told to stop. `damaged`: its resume point could not be read."""


@dataclass(frozen=True, slots=True)
class Record:
    """A trial as it stood at one step. It names all its data, so it stays whole when earlier records are dropped."""

    id: str
    parent: str | None
    trial: str
    leg: int
    step: Step
    seconds: FiniteFloat = 0
    history: tuple[Blob, ...] = ()
    rows: Annotated[str, Field(max_length=1000)] = ""
    """The end of the history, where it is too short to be worth an object."""
    score: FiniteFloat | None = None
    scores: dict[int, FiniteFloat] = field(default_factory=dict)
    """The score at each mark passed since the parent."""
    snapshot: Snapshot | None = None
    milestone: bool = False
    """Whether it lies at a leg's end or a multiple of `snapshots.every`, and not just where the clock put it."""
    outcome: Outcome | None = None
    message: Annotated[str, Field(max_length=MAX_MESSAGE)] = ""
    reached: int = 0
    """The target of the last finished leg. The controller fills it in."""

    @property
    def resumable(self) -> bool:
        return self.snapshot is not None and self.outcome in (None, "finished")

    def blobs(self) -> Iterator[Blob]:
        yield from self.history
        yield from (self.snapshot or {}).values()


@dataclass(frozen=True, slots=True)
class Leg:
    id: int
    trial: str
    seed: int
    parameters: Parameters
    budget: int
    after: int
    """The previous leg's target."""
    until: int
    since: int = 0
    """Rows up to this step do not count towards the score."""
    marks: tuple[int, ...] = ()
    """Steps before `until` whose scores a scheduler waits for."""
    resume: Record | None = None
    donor: Snapshot | None = None
    cancelled: bool = False
    """It stays in the order until the worker has saved and released it."""

    @property
    def start(self) -> int:
        return self.resume.step if self.resume else 0


@dataclass(frozen=True)
class Briefing:
    """What a worker needs to know of its Sweep."""

    metric: str
    unit: Unit
    snapshot_every: int | None
    trainer: dict[str, Any] | None
    """`spec.trainer`."""


@dataclass(frozen=True)
class Order:
    """All the legs that a worker should hold now. A worker that finds no order is dismissed."""

    briefing: Briefing
    legs: list[Leg]
    number: int = 0


@dataclass(frozen=True)
class Report:
    """Records that a writer proposes. Its first report has none, and says what it runs on."""

    records: list[Record] = field(default_factory=list)
    host: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Progress:
    """A running leg beyond its last record."""

    parent: str | None
    step: Step
    score: FiniteFloat | None
    rows: str


@dataclass(frozen=True)
class Offer:
    """Legs that would end sooner with another CPU."""

    order: int
    """The number of the last one that the worker has followed."""
    legs: tuple[int, ...]
    started: bool
    """Whether they are a batch that shares one lane. Otherwise they wait for a lane."""
    idle_lanes: int


@dataclass(frozen=True)
class Live:
    """What a worker is doing right now. It is overwritten every few seconds, and never journalled."""

    at: FiniteFloat
    rate: FiniteFloat
    """Steps a second, over all its legs."""
    ending_in: FiniteFloat | None
    """Seconds until a leg is expected to end."""
    trials: dict[str, Progress]
    offer: Offer | None = None


def shorten(message: str) -> str:
    """Cut the middle out of a long message: its start gives the reason, and its end the last output."""
    if len(message) <= MAX_MESSAGE:
        return message
    return f"{message[: MAX_MESSAGE // 4]}\n…\n{message[MAX_MESSAGE // 4 + 3 - MAX_MESSAGE :]}"
