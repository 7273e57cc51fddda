"""A Sweep's `status`. Its size does not grow with the trials, and it never holds credentials."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from rlsweep_operator.names import ConditionType


class _Part(BaseModel):
    """Unknown fields are ignored, so that a client can read a newer operator's status."""

    model_config = ConfigDict(
        alias_generator=to_camel, validate_by_name=True, frozen=True, use_attribute_docstrings=True, defer_build=True
    )


class Condition(_Part):
    type: str
    """Complete, Failed, Stalled, Suspended or Accepted."""
    status: Literal["True", "False"]
    reason: str
    message: str = ""
    """What happened, and what to do about it."""
    last_transition_time: str
    observed_generation: int


class TrialCounts(_Part):
    """How many trials are in each state."""

    total: int = 0
    done: int = 0
    """Succeeded, stopped, diverged or failed."""
    pending: int = 0
    running: int = 0
    paused: int = 0
    succeeded: int = 0
    stopped: int = 0
    diverged: int = 0
    failed: int = 0


class LeaderStatus(_Part):
    """One of a task's best variants."""

    task: str
    rank: int
    variant: str
    score: float
    """The mean over its seeds."""
    steps: int
    parameters: str
    """As `name=value`, cut short if there are many."""
    curve: str | None = None
    """An outline of its learning curve, as `step:score`."""


class SecretKeys(_Part):
    """The Secret, in the Sweep's namespace, that holds the store's keys."""

    name: str
    access_key: str
    """The name of the entry that holds the access key."""
    secret_key: str
    """The name of the entry that holds the secret key."""


class StoreStatus(_Part):
    """Where the Sweep's data is. It stays there when the Sweep is deleted."""

    address: str
    """`s3://bucket/[prefix/]namespace/name/uid`."""
    endpoint: str
    """As pods reach it."""
    region: str | None = None
    secret: SecretKeys | None = None


class SweepStatus(_Part):
    """How the Sweep is doing. `rlsweep trials` and `rlsweep results` give the details."""

    phase: Literal["Pending", "Running", "Suspended", "Complete", "Failed"] = "Pending"
    conditions: list[Condition] = []
    observed_generation: int | None = None
    """The generation that this status answers."""
    accepted_generation: int | None = None
    """The generation that is running: the last valid one."""
    observed_retry: str | None = None
    """The last value of the annotation `rlsweep.io/retry` that took effect."""
    progress: str | None = None
    """Trials done, out of all."""
    trials: TrialCounts = Field(default_factory=TrialCounts)
    metric: str | None = None
    """The objective."""
    goal: str | None = None
    best_score: float | None = None
    """The leader's score, where there is one task."""
    leaders: list[LeaderStatus] = []
    """The best variant of each of the first 16 tasks, and the best three of the first four."""
    steps_done: int = 0
    steps_planned: int = 0
    steps_per_second: float = 0
    workers: int = 0
    """Jobs, running or waiting."""
    gpus: int = 0
    """GPUs held now."""
    gpu_seconds: float = 0
    retries: int = 0
    disruptions: int = 0
    """Evictions, preemptions and deleted pods. They cost no retry."""
    stored_bytes: int = 0
    """The size of the snapshots and histories that are kept."""
    start_time: str | None = None
    expected_finish_time: str | None = None
    completion_time: str | None = None
    last_snapshot_time: str | None = None
    image: str | None = None
    """The built-in image that this Sweep uses. Once a trial has reported, upgrades leave it as it is."""
    store: StoreStatus | None = None

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((condition for condition in self.conditions if condition.type == kind), None)

    def holds(self, kind: ConditionType) -> bool:
        return any(condition.type == kind and condition.status == "True" for condition in self.conditions)

    def to_dict(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
