"""The journal's vocabulary: every change to a sweep's state is one of these."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from rlsweep_core.control.messages import Record
from rlsweep_core.plan import Variant
from rlsweep_core.store.blobs import Snapshot
from rlsweep_core.training import Goal, Parameters


@dataclass(frozen=True, slots=True)
class Grant:
    """Leave for a trial to run on to a step. A trial's grants are its schedule and its lineage."""

    until: int
    parameters: Parameters | None = None
    """None: the variant's."""
    since: int = 0
    """Rows up to this step do not count towards this leg's score."""
    marks: tuple[int, ...] = ()
    """Steps before `until` at which the score is to be recorded without a pause."""
    donor: str | None = None
    """The trial whose learning it takes over first."""
    snapshot: Snapshot | None = None
    """The donor's files, kept from retention while this leg may still have to run."""
    notes: dict[str, Any] | None = None
    """The scheduler's own."""


@dataclass(frozen=True, slots=True)
class NewTrial:
    variant: str
    seed: int
    grants: tuple[Grant, ...]
    confirming: bool = False
    """It reruns a leader on a fresh seed."""


@dataclass(frozen=True, slots=True)
class Source:
    """A trial of the Sweep that `startFrom` names, with this sweep's own copy of its snapshot."""

    trial: str
    seed: int
    parameters: Parameters
    snapshot: Snapshot


@dataclass(frozen=True)
class Configured:
    """A valid spec took effect. The values of its `pod` variables are left out."""

    spec: dict[str, Any]
    metric: str
    goal: Goal
    at: float
    type: Literal["configured"] = "configured"


@dataclass(frozen=True)
class Sourced:
    sources: list[Source]
    type: Literal["sourced"] = "sourced"


@dataclass(frozen=True)
class Added:
    variants: list[Variant]
    trials: list[NewTrial]
    type: Literal["added"] = "added"


@dataclass(frozen=True)
class Edited:
    """An edit took trials out of the plan, or brought them back."""

    left: list[str]
    returned: list[str]
    type: Literal["edited"] = "edited"


@dataclass(frozen=True)
class Granted:
    """A trial may go on, even if halted. A diverged one starts again at its last target, from the grant's donor."""

    trial: str
    grant: Grant
    type: Literal["granted"] = "granted"


@dataclass(frozen=True)
class Halted:
    """A scheduler stopped a trial. It is judged at `step`, however far it ran before it heard."""

    trial: str
    step: int
    message: str
    type: Literal["halted"] = "halted"


@dataclass(frozen=True)
class Noted:
    """A scheduler's memory, as JSON values: `State.notes[key]` becomes `value`."""

    key: str
    value: Any
    type: Literal["noted"] = "noted"


@dataclass(frozen=True)
class Ordered:
    """A worker, new or not, gets its next order: the legs it holds, and the next legs of these trials."""

    worker: int
    trials: list[str]
    at: float
    recalled: dict[str, int] = field(default_factory=dict)
    """Trials that it is to save and release, each with the worker that is to go on with it."""
    type: Literal["ordered"] = "ordered"


@dataclass(frozen=True)
class Sighted:
    """A worker's Job or process exists. If it is missing from now on, it has ended."""

    worker: int
    type: Literal["sighted"] = "sighted"


@dataclass(frozen=True)
class Joined:
    """A worker's first report arrived."""

    worker: int
    writer: str
    host: dict[str, Any]
    gpus: int
    at: float
    type: Literal["joined"] = "joined"


@dataclass(frozen=True)
class Accepted:
    """One record of a worker's report became its trial's head."""

    record: Record
    at: float
    type: Literal["accepted"] = "accepted"


@dataclass(frozen=True)
class Read:
    """A worker's reports up to this number have been dealt with."""

    worker: int
    report: int
    type: Literal["read"] = "read"


@dataclass(frozen=True)
class Pulled:
    """A worker runs an image that none has run before."""

    image: str
    type: Literal["pulled"] = "pulled"


@dataclass(frozen=True)
class Dismissed:
    worker: int
    type: Literal["dismissed"] = "dismissed"


@dataclass(frozen=True)
class Ended:
    """A worker is gone, and its unfinished legs are pending again."""

    worker: int
    at: float
    disrupted: bool = False
    blocked: str | None = None
    """Why it could not run anything."""
    pack_limit: int | None = None
    """Its trials next run in packs no larger than this."""
    out_of_memory: bool = False
    """So do all others."""
    type: Literal["ended"] = "ended"


@dataclass(frozen=True)
class Charged:
    """A trial spent an attempt on an error of its own. If `final`, it has failed."""

    trial: str
    message: str
    final: bool
    type: Literal["charged"] = "charged"


@dataclass(frozen=True)
class Retried:
    """A user asked for the failed trials to run again. The token tells one request from the next."""

    token: str
    type: Literal["retried"] = "retried"


Event = Annotated[
    Configured
    | Sourced
    | Added
    | Edited
    | Granted
    | Halted
    | Noted
    | Ordered
    | Sighted
    | Joined
    | Accepted
    | Read
    | Pulled
    | Dismissed
    | Ended
    | Charged
    | Retried,
    Field(discriminator="type"),
]
