"""One leg's history, scores and output, and the records made from them."""

import shutil
import time
from pathlib import Path

from rlsweep_core.control.messages import Briefing, Leg, Progress, Record, shorten
from rlsweep_core.errors import Blocked, Damaged
from rlsweep_core.reading import read_history
from rlsweep_core.scores import Curve, Row, decode_rows, encode_rows
from rlsweep_core.store import blobs, layout
from rlsweep_core.store.blobs import Blob, Snapshot
from rlsweep_core.training import Files
from rlsweep_core.worker.assignment import RESUME_POINT_SECONDS, Save, Ticket
from rlsweep_core.worker.outbox import Outbox, Parcel

CURVE_POINTS = 20
CHUNK_BYTES = 256 << 10
"""The end of a history is written again with each record until it is this long, so a history has few objects."""
INLINE_BYTES = 256
MAX_LIVE_ROWS = 5000
MAX_OUTPUT_BYTES = 4 << 20


class Recorder:
    def __init__(self, leg: Leg, briefing: Briefing, outbox: Outbox, scratch: Path) -> None:
        self.leg, self._briefing, self._outbox = leg, briefing, outbox
        self.folder = scratch / f"leg-{leg.id}"
        self.ended = False
        self.start = self.step = leg.start
        self.started_at = self._recorded_at = self._flushed_at = time.monotonic()
        self._parent = leg.resume.id if leg.resume else None
        self._seconds = leg.resume.seconds if leg.resume else 0
        self._saved: Snapshot = (leg.resume.snapshot if leg.resume else None) or {}
        self._linked: dict[tuple[str, int, int, int], Blob] = {}
        self._sealed: tuple[Blob, ...] = ()
        self._tail: list[Row] = []
        self._unrecorded = 0
        """How many rows at the end of the tail no record covers."""
        self._curve = Curve(briefing.metric)
        outline = {leg.budget * point // CURVE_POINTS for point in range(1, CURVE_POINTS)}
        self._marks = sorted(mark for mark in {*outline, *leg.marks} if leg.after < mark < leg.until)
        self._scores: dict[int, float] = {}
        self._output = bytearray()
        self._serial = 0

    def fetch(self) -> Ticket | None:
        """Get what the leg starts from. If that is damaged, end the leg. After a `StoreError`, call it again."""
        store, leg = self._outbox.store, self.leg
        try:
            snapshot = self._restore(self._saved, "snapshot")
            self._adopt(read_history(store, leg.resume))
        except Damaged as error:
            self.record(Save(outcome="damaged", message=f"The snapshot at step {self.step} was passed over: {error}."))
            return None
        try:
            donor = self._restore(blobs.without_experience(leg.donor), "donor")
        except Damaged as error:
            self.record(Save(outcome="failed", message=f"The snapshot to start from is damaged: {error}."))
            return None
        self.started_at = self._recorded_at = time.monotonic()
        return Ticket(leg, self._briefing, snapshot, donor)

    def _restore(self, snapshot: Snapshot | None, name: str) -> Path | None:
        if not snapshot:
            return None
        try:
            blobs.restore(self._outbox.store, snapshot, self.folder / name)
        except OSError as error:
            advice = "Give workers more disk space, or lower trialsPerJob."
            raise Blocked(f"A snapshot cannot be written to {self.folder}: {error.strerror}. {advice}") from None
        return self.folder / name

    def _adopt(self, rows: list[Row]) -> None:
        if resume := self.leg.resume:
            self._sealed = tuple(blob for blob in resume.history if blob.size >= CHUNK_BYTES)
            open_end = [blobs.read(self._outbox.store, blob) for blob in resume.history[len(self._sealed) :]]
            self._tail = decode_rows(open_end[0] if open_end else resume.rows or "[]")
        self._curve = Curve(self._briefing.metric, rows)
        self._marks = [mark for mark in self._marks if not self._curve.steps or mark > self._curve.steps[-1]]

    def add(self, row: Row) -> None:
        self._tail.append(row)
        self._unrecorded += 1
        self._curve.add(row)
        self.step, self._seconds = max(self.step, int(row["step"])), row["seconds"]
        passed = [mark for mark in self._marks if self._curve.steps and mark <= self._curve.steps[-1]]
        del self._marks[: len(passed)]
        awaited = [mark for mark in passed if mark in self.leg.marks]
        self._score_at(*awaited, *passed[-1:])
        if awaited or self._unrecorded >= MAX_LIVE_ROWS:
            self.record(Save())

    def _score_at(self, *marks: int) -> None:
        for mark in marks:
            if (score := self._curve.score(mark, since=self.leg.since)) is not None:
                self._scores[mark] = score

    def log(self, output: bytes) -> None:
        self._output += output
        if len(self._output) >= MAX_OUTPUT_BYTES:
            self.flush_output()

    def flush_output(self) -> None:
        self._flushed_at = time.monotonic()
        if self._output:
            key = f"{layout.logs(self._outbox.writer, self.leg.trial)}/{self._name()}.log"
            self._outbox.post(Parcel({key: bytes(self._output)}))
            self._output.clear()

    def tick(self, now: float) -> None:
        """Write what has waited long enough. Output waits longer as a leg ages, so that days of it make few objects."""
        if now - self._flushed_at >= min(15, 1 + (now - self.started_at) / 60):
            self.flush_output()
        # A trainer that saves makes its own records, just before this would.
        if self._unrecorded and not self.ended and now - self._recorded_at >= 1.5 * RESUME_POINT_SECONDS:
            self.record(Save())

    def seconds_left(self, now: float) -> float | None:
        """At its pace so far. None before its first step."""
        if self.step <= self.start:
            return None
        return (self.leg.until - self.step) * (now - self.started_at) / (self.step - self.start)

    def progress(self) -> Progress:
        rows = encode_rows(self._tail[len(self._tail) - self._unrecorded :])
        return Progress(self._parent, self.step, self._score(), rows)

    def _score(self) -> float | None:
        return self._curve.score(self.leg.until, since=self.leg.since)

    def record(self, save: Save) -> None:
        if self.ended:
            return
        self.ended = save.outcome is not None
        if self.ended:
            self.flush_output()
        if save.outcome == "finished":
            self._score_at(*(mark for mark in self._marks if mark in self.leg.marks), self.leg.until)
        name, parcel = self._name(), Parcel()
        folder = f"{layout.data(self._outbox.writer, self.leg.trial)}/{name}"
        # These two say only that the leg is over: the trial goes on from an earlier record.
        empty = save.outcome in ("released", "damaged") and not save.files
        history, rows = ((), "") if empty else self._history(f"{folder}-history.json", parcel)
        parcel.record = Record(
            id=f"{self._outbox.writer}/{name}",
            parent=self._parent,
            trial=self.leg.trial,
            leg=self.leg.id,
            step=self.step if save.step is None else save.step,
            seconds=self._seconds,
            history=history,
            rows=rows,
            score=self._score(),
            scores=self._scores,
            snapshot=None if save.files is None else self._snapshot(save.files, folder, parcel),
            milestone=save.milestone,
            outcome=save.outcome,
            message=shorten(save.message.encode(errors="replace").decode()),
        )
        self._outbox.post(parcel)
        self._parent, self._scores, self._unrecorded, self._recorded_at = parcel.record.id, {}, 0, time.monotonic()

    def _name(self) -> str:
        self._serial += 1
        return f"{self.leg.id:08d}-{self._serial:06d}"

    def _history(self, key: str, parcel: Parcel) -> tuple[tuple[Blob, ...], str]:
        text = encode_rows(self._tail)
        if len(text) <= INLINE_BYTES:
            return self._sealed, text
        parcel.objects[key] = text.encode()
        history = (*self._sealed, blobs.describe(key, text.encode()))
        if len(text) >= CHUNK_BYTES:
            self._sealed, self._tail = history, []
        return history, ""

    def _snapshot(self, files: Files, folder: str, parcel: Parcel) -> Snapshot:
        snapshot, linked, self._linked = {}, self._linked, {}
        for number, (name, data) in enumerate(files.items()):
            identity = _link_identity(name, data)
            blob = (identity and linked.get(identity)) or blobs.describe(f"{folder}-{number}-{_plain(name)}", data)
            if identity:
                self._linked[identity] = blob
            if (before := self._saved.get(name)) and before.digest == blob.digest:
                snapshot[name] = before
                if isinstance(data, Path):
                    data.unlink()
            else:
                snapshot[name], parcel.objects[blob.key] = blob, data
        self._saved = snapshot
        return snapshot

    def close(self) -> None:
        self.flush_output()
        shutil.rmtree(self.folder, ignore_errors=True)


def _link_identity(name: str, data: bytes | Path) -> tuple[str, int, int, int] | None:
    """A link to a file that the trainer keeps is read only once: a replay buffer can run to gigabytes."""
    if isinstance(data, bytes) or (status := data.stat()).st_nlink < 2:
        return None
    return name, status.st_ino, status.st_size, status.st_mtime_ns


def _plain(name: str) -> str:
    """The end of a file's name, fit for a key, so that someone who browses the store can tell what it holds."""
    return "".join(letter if (letter.isascii() and letter.isalnum()) or letter == "." else "_" for letter in name)[-60:]
