"""One trial's place in the state: its grants, its kept records and what follows from them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from rlsweep_core.control.events import Grant
from rlsweep_core.control.messages import Leg, Record
from rlsweep_core.plan import Variant
from rlsweep_core.store.blobs import Blob
from rlsweep_core.training import Goal, Parameters


class TrialState(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    PAUSED = "Paused"
    SUCCEEDED = "Succeeded"
    STOPPED = "Stopped"
    DIVERGED = "Diverged"
    FAILED = "Failed"

    @property
    def ended(self) -> bool:
        return self not in (TrialState.PENDING, TrialState.RUNNING, TrialState.PAUSED)


@dataclass(slots=True)
class Trial:
    id: str
    variant: str
    seed: int
    grants: list[Grant]
    confirming: bool = False
    state: TrialState = TrialState.PENDING
    records: list[Record] = field(default_factory=list)
    """Those that retention keeps, oldest first."""
    scores: dict[int, float] = field(default_factory=dict)
    """The score at every leg's target and mark, and at up to 20 even steps that outline the learning curve."""
    worker: int | None = None
    """The worker that holds its leg."""
    writers: list[str] = field(default_factory=list)
    """Every process that was given it, in order: where its output is."""
    failures: int = 0
    forgiven: int = 0
    """The failures from before the last `retry`."""
    failed: bool = False
    left: bool = False
    """An edit took it out of the plan."""
    halted: int | None = None
    """The step at which a scheduler stopped it."""
    pack_limit: int | None = None
    message: str = ""

    @property
    def head(self) -> Record | None:
        return self.records[-1] if self.records else None

    @property
    def resume_point(self) -> Record | None:
        return next((record for record in reversed(self.records) if record.resumable), None)

    @property
    def step(self) -> int:
        return self.records[-1].step if self.records else 0

    @property
    def reached(self) -> int:
        """The target of its last finished leg."""
        return self.records[-1].reached if self.records else 0

    @property
    def judged_at(self) -> int:
        """The step that `score` belongs to: a finished leg counts as ending on its target."""
        if self.halted is not None and self.halted in self.scores:
            return self.halted
        head = self.head
        if head is None:
            return 0
        return head.reached if head.outcome == "finished" else min(head.step, self.grants[-1].until)

    @property
    def score(self) -> float | None:
        if self.halted is not None and self.halted in self.scores:
            return self.scores[self.halted]
        return self.records[-1].score if self.records else None

    @property
    def attempts(self) -> int:
        """The first start and every retry. A disruption is neither."""
        return self.failures + (bool(self.writers) and not self.failed)

    @property
    def wanted(self) -> bool:
        return not self.left and self.halted is None

    @property
    def lost_its_donor(self) -> bool:
        """Damage set it back to before a copy whose files are gone, so it cannot be run again as it was."""
        return any(grant.donor and grant.snapshot is None for grant in self.grants if grant.until > self.reached)

    def parameters(self, variant: Variant) -> Parameters:
        """Those of its current or last leg. Only a population's differ from the variant's."""
        grant = next((grant for grant in self.grants if grant.until > self.reached), self.grants[-1])
        return variant.parameters if grant.parameters is None else grant.parameters

    def best(self, goal: Goal) -> Record | None:
        """The best of the milestones. Resume points are left out, as the clock decides where they fall."""
        sign = 1 if goal == "maximize" else -1
        scored = [record for record in self.records if record.milestone and record.score is not None]
        return max(scored, key=lambda record: sign * (record.score or 0), default=None)

    def blobs(self) -> Iterator[Blob]:
        for record in self.records:
            yield from record.blobs()
        for grant in self.grants:
            yield from (grant.snapshot or {}).values()

    def next_leg(self, number: int, variant: Variant) -> Leg:
        resume = self.resume_point
        grant = next(grant for grant in self.grants if grant.until > self.reached)
        begun = resume is not None and resume.outcome != "finished"
        return Leg(
            id=number,
            trial=self.id,
            seed=self.seed,
            parameters=self.parameters(variant),
            budget=variant.budget,
            after=self.reached,
            until=grant.until,
            since=grant.since,
            marks=grant.marks,
            resume=resume,
            donor=None if begun else grant.snapshot,
        )

    def roll_back(self) -> None:
        """Forget whatever came after the last resume point."""
        while self.records and not self.records[-1].resumable:
            self.records.pop()
        furthest = max(self.step, self.reached)
        self.scores = {step: score for step, score in self.scores.items() if step <= furthest}

    def retain(self, keep: int | None, goal: Goal, *, complete: bool) -> None:
        """Drop the records that neither the user nor a leg can need. `keep` milestones stay, or with None all."""
        milestones = [record for record in self.records if record.milestone]
        resume_points = [record for record in self.records if record.resumable]
        kept = [
            self.records[-1],
            self.best(goal),
            *(milestones if keep is None else milestones[max(0, len(milestones) - keep) :]),
            # The spare is for when the last one turns out damaged.
            *(() if complete else resume_points[-2:]),
        ]
        ids = {record.id for record in kept if record}
        self.records = [record for record in self.records if record.id in ids]
