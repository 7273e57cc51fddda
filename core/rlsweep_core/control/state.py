"""A sweep's state: what its journal folds into. `fold.apply` is the only thing that changes it."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from rlsweep_core.control.events import Source
from rlsweep_core.control.messages import Leg
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.plan import Variant
from rlsweep_core.store.blobs import Blob
from rlsweep_core.training import Goal


@dataclass(slots=True)
class Worker:
    number: int
    order: int = 0
    """The number of its latest order."""
    ordered_at: float = 0
    legs: dict[str, Leg] = field(default_factory=dict)
    """By trial."""
    parked: list[str] = field(default_factory=list)
    """The trials that paused here, and that it may take again at any age."""
    promised: list[str] = field(default_factory=list)
    """The trials that were recalled for it."""
    sighted: bool = False
    dismissed: bool = False
    writer: str | None = None
    """The process that reported first."""
    joined_at: float | None = None
    report: int = 0
    """The last report read."""
    gpus: int = 0
    progressed: bool = False
    finished: int = 0
    """How many legs it has finished."""


@dataclass
class State:
    spec: dict[str, Any] = field(default_factory=dict)
    """The last valid spec, without the values of `pod` variables. Empty if there never was one."""
    metric: str = ""
    goal: Goal = "maximize"
    started_at: float | None = None
    ended_at: float | None = None
    """When a worker last ended."""
    variants: dict[str, Variant] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)
    """In the order in which they were planned."""
    sources: dict[str, Source] | None = None
    notes: dict[str, Any] = field(default_factory=dict)
    workers: dict[int, Worker] = field(default_factory=dict)
    recalled_at: float | None = None
    last_worker: int = 0
    last_leg: int = 0
    pack_limit: int | None = None
    """Set by running out of memory."""
    blocked: str | None = None
    """Why a worker could run nothing. It stands until a newer one has recorded something."""
    blocked_after: int = 0
    """The last worker to be ordered before then."""
    retry_token: str = ""
    hosts: list[dict[str, Any]] = field(default_factory=list)
    """Each kind of machine and set of packages that ran a worker."""
    images: list[str] = field(default_factory=list)
    reported: bool = False
    """Whether any trial has results that a change of trainer would make incomparable."""
    retries: int = 0
    disruptions: int = 0
    gpu_seconds: float = 0
    """Of the workers that have ended."""
    last_snapshot_at: float | None = None

    def __post_init__(self) -> None:
        # Derived from the fields and never stored. They keep a pass's work apart from the number of trials.
        self.counts: Counter[TrialState] = Counter()
        self.waiting: OrderedDict[str, None] = OrderedDict()
        """The trials that need a worker, those that have run before first."""
        self.by_variant: defaultdict[str, list[Trial]] = defaultdict(list)
        self.tasks = {variant.task for variant in self.variants.values()}
        self.steps_done = 0
        self.steps_planned = 0
        self.references: Counter[str] = Counter()
        self.stored_bytes = 0
        self.garbage: list[str] = []
        """Keys that nothing names any more, for the controller to delete."""
        self.cut_short: list[str] = []
        """Writers that ended in the middle of a leg, and may have left data that no report names."""
        self.changed: set[str] = set()
        """The trials touched since the controller last looked."""
        self.hold([blob for source in (self.sources or {}).values() for blob in source.snapshot.values()], 1)
        for trial in self.trials.values():
            self.admit(trial)

    @property
    def population(self) -> bool:
        return any((self.spec.get("scheduler") or {}).get(name) is not None for name in ("pbt", "pb2"))

    @property
    def tries(self) -> list[Worker]:
        """The workers that were ordered since one was blocked."""
        return [worker for number, worker in self.workers.items() if number > self.blocked_after]

    def is_leaving(self, name: str) -> bool:
        """Whether a worker has been told to release this trial, and has not yet."""
        holder = self.trials[name].worker
        return holder is not None and self.workers[holder].legs[name].cancelled

    def expects_legs(self, worker: Worker) -> bool:
        return any(map(self.is_leaving, worker.promised))

    def admit(self, trial: Trial) -> None:
        self.by_variant[trial.variant].append(trial)
        self._enter(trial)

    @contextmanager
    def editing(self, name: str) -> Iterator[Trial]:
        """Change a trial, then bring all that derives from it up to date."""
        trial = self.trials[name]
        before = list(trial.blobs())
        self._tally(trial, -1)
        yield trial
        self._enter(trial)
        self.hold(before, -1)

    def hold(self, blobs: list[Blob], change: int) -> None:
        for blob in blobs:
            count = self.references[blob.key] = self.references[blob.key] + change
            if count == 0:
                del self.references[blob.key]
                self.garbage.append(blob.key)
                self.stored_bytes -= blob.size
            elif count == change:
                self.stored_bytes += blob.size

    def _enter(self, trial: Trial) -> None:
        trial.state = self._state_of(trial)
        self._tally(trial, 1)
        self.hold(list(trial.blobs()), 1)
        self.changed.add(trial.id)
        if trial.state != TrialState.PENDING or trial.worker is not None:
            self.waiting.pop(trial.id, None)
        elif trial.id not in self.waiting:
            self.waiting[trial.id] = None
            self.waiting.move_to_end(trial.id, last=not trial.writers)

    def _state_of(self, trial: Trial) -> TrialState:
        if trial.halted is not None:
            return TrialState.STOPPED
        if trial.records and trial.records[-1].outcome == "diverged":
            return TrialState.DIVERGED
        if trial.reached >= self.variants[trial.variant].budget:
            return TrialState.SUCCEEDED
        if trial.left:
            return TrialState.STOPPED
        if trial.failed:
            return TrialState.FAILED
        if trial.worker is not None:
            return TrialState.RUNNING if self.workers[trial.worker].writer else TrialState.PENDING
        return TrialState.PAUSED if trial.reached >= trial.grants[-1].until else TrialState.PENDING

    def _tally(self, trial: Trial, sign: int) -> None:
        self.counts[trial.state] += sign
        done = trial.judged_at
        self.steps_done += sign * done
        if trial.state.ended:
            self.steps_planned += sign * done
        else:
            # Few of ASHA's trials get their whole budget, so only what has been granted counts.
            whole = self.population or trial.confirming
            self.steps_planned += sign * (self.variants[trial.variant].budget if whole else trial.grants[-1].until)
