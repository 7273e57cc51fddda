"""A leg inside a lane: what the trainer calls, turned into messages for the supervisor."""

import math
import secrets
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rlsweep_core.control.messages import Briefing, Leg, Outcome
from rlsweep_core.scores import Row
from rlsweep_core.training import Files

RESUME_POINT_SECONDS = 60
DEFAULT_MILESTONES = 10
RESERVED = ("trial", "step", "seconds")


@dataclass(frozen=True)
class Ticket:
    """A leg whose files have been fetched."""

    leg: Leg
    briefing: Briefing
    snapshot: Path | None
    donor: Path | None


@dataclass(frozen=True)
class Save:
    """A request for a record."""

    step: int | None = None
    """None: as far as its rows go."""
    files: Files | None = None
    milestone: bool = False
    outcome: Outcome | None = None
    message: str = ""


class LaneAssignment:
    """Implements `training.Assignment`. Once the leg has ended, everything but its output is ignored."""

    def __init__(
        self, ticket: Ticket, send: Callable[[int, Row | bytes | Save], None], stopped: Callable[[int], bool], out: Path
    ) -> None:
        leg = ticket.leg
        self.trial, self.seed, self.parameters = leg.trial, leg.seed, leg.parameters
        self.unit, self.metric = ticket.briefing.unit, ticket.briefing.metric
        self.budget, self.until = leg.budget, leg.until
        self.start = leg.start
        self.snapshot, self.donor = ticket.snapshot, ticket.donor
        self.ended = False
        self._kept: Files | None = None
        self._id, self._send, self._stopped, self._out = leg.id, send, stopped, out
        self._every = ticket.briefing.snapshot_every or max(1, leg.budget // DEFAULT_MILESTONES)
        self._saved_step, self._saved_at = self.start, time.monotonic()
        self._zero = self._saved_at - (leg.resume.seconds if leg.resume else 0)

    @property
    def interrupted(self) -> bool:
        return self.ended or self._stopped(self._id)

    def report(self, step: int, metrics: Mapping[str, float]) -> None:
        if self.ended:
            return
        row: Row = {"step": step, "seconds": round(time.monotonic() - self._zero, 3)}
        row.update((name, value) for name, value in metrics.items() if name not in RESERVED)
        self._send(self._id, row)
        if not math.isfinite(row.get(self.metric, 0)):
            self.diverge(step, f"{self.metric} became {row[self.metric]} at step {step}.")

    def log(self, output: bytes) -> None:
        self._send(self._id, output)

    def wants_snapshot(self, step: int) -> bool:
        return self._at_milestone(step) or time.monotonic() - self._saved_at >= RESUME_POINT_SECONDS

    def save(self, step: int, files: Files) -> None:
        self._record(Save(step, self._take(files), self._at_milestone(step)))
        self._saved_step, self._saved_at = step, time.monotonic()

    def finish(self, step: int, files: Files) -> None:
        self._record(Save(step, self._take(files), True, "finished"))

    def diverge(self, step: int, reason: str) -> None:
        self._record(Save(step, self._kept, outcome="diverged", message=reason))

    def fail(self, reason: str, files: Files | None = None) -> None:
        self._record(Save(files=self._take(files) if files else None, outcome="failed", message=reason))

    def keep(self, files: Files) -> None:
        self._kept = self._take(files) or None

    def release(self, *, leaving: bool = False) -> None:
        """A worker that is `leaving` has time only for resume points."""
        self._record(Save(files=None if leaving else self._kept, outcome="released"))

    def _at_milestone(self, step: int) -> bool:
        return step // self._every > self._saved_step // self._every

    def _take(self, files: Files) -> Files:
        return {
            name: Path(shutil.move(data, self._out / secrets.token_hex(8))) if isinstance(data, Path) else data
            for name, data in files.items()
        }

    def _record(self, save: Save) -> None:
        if not self.ended:
            self.ended = save.outcome is not None
            self._send(self._id, save)
