"""A stored sweep, as its users read it. Reading never writes, and works while the sweep runs."""

import difflib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from rlsweep_core.control.journal import Reader
from rlsweep_core.control.messages import Live, Progress, Record
from rlsweep_core.control.state import State
from rlsweep_core.control.status import Status, in_flight, read_live, summarize
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import Damaged, InvalidInput, SweepError
from rlsweep_core.ranking import Leaderboard, Standing, rank, recorded_score
from rlsweep_core.scores import Curve, Row, decode_rows
from rlsweep_core.store import Store, blobs, layout
from rlsweep_core.training import Goal

T = TypeVar("T")


def read_history(store: Store, record: Record | None) -> list[Row]:
    if record is None:
        return []
    chunks = [*(blobs.read(store, blob) for blob in record.history), record.rows.encode() or b"[]"]
    try:
        return [row for chunk in chunks for row in decode_rows(chunk)]
    except (ValueError, TypeError):
        raise Damaged(f"the history of trial {record.trial} is unreadable") from None


class StoredSweep:
    """The sweep as it stood at the last `refresh`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._reader = Reader(store)
        self.refresh()

    def refresh(self) -> None:
        self._reader.refresh()
        for name in ("_lives", "_progress"):
            self.__dict__.pop(name, None)

    @property
    def state(self) -> State:
        return self._reader.state

    @cached_property
    def _lives(self) -> dict[int, Live]:
        return read_live(self.store, self.state)

    @cached_property
    def _progress(self) -> dict[str, Progress]:
        return {trial.id: progress for trial, progress in in_flight(self.state, self._lives)}

    def status(self) -> Status:
        board = Leaderboard(self.state)
        board.update(self.state.trials)
        return summarize(self.state, board, self._lives, time.time())

    def trial(self, name: str) -> Trial:
        """By its id, or by the start of it."""
        trials = self.state.trials
        matches = [name] if name in trials else [other for other in trials if other.startswith(name)]
        if len(matches) == 1:
            return trials[matches[0]]
        if matches:
            raise InvalidInput(f"{name!r} could be {len(matches)} trials, such as {matches[0]} or {matches[1]}.")
        hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, trials, 1, 0.8))
        raise InvalidInput(f"There is no trial {name!r}.{hint}")

    def position(self, trial: Trial) -> tuple[int, float | None]:
        """Its step and score, up to the second where it is running."""
        progress = self._progress.get(trial.id) if trial.wanted else None
        if progress:
            return progress.step, progress.score
        return trial.judged_at if trial.halted is not None else trial.step, trial.score

    def history(self, trial: Trial) -> list[Row]:
        """Every row, including those since the last record."""

        def read(trial: Trial) -> list[Row]:
            progress = self._progress.get(trial.id)
            return read_history(self.store, trial.head) + (decode_rows(progress.rows) if progress else [])

        return self._current(trial, read)

    def histories(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, list[Row]]]:
        """Several at once where that is faster, without holding them all in memory."""
        for start in range(0, len(trials), 256):
            batch = trials[start : start + 256]
            try:
                found = self.store.each(lambda trial: read_history(self.store, trial.head), batch)
            except Damaged:
                found = [self.history(trial) for trial in batch]
            for trial, rows in zip(batch, found, strict=True):
                yield trial, self.history(trial) if trial.id in self._progress else rows

    def ranking(
        self, metric: str | None = None, goal: Goal | None = None, task_of: Callable[[str], str] | None = None
    ) -> dict[str, list[Standing]]:
        """Exact standings by task, by the objective or afresh by another metric."""
        afresh = metric not in (None, self.state.metric)
        everyone = list(self.state.trials.values()) if afresh else []
        curves = {trial.id: Curve(str(metric), rows) for trial, rows in self.histories(everyone)}

        def score_at(trial: Trial, step: int) -> float | None:
            if not afresh and (step == trial.judged_at or step in trial.scores):
                return recorded_score(trial, step)
            if not step and trial.judged_at:
                return None
            curve = curves.get(trial.id) or Curve(self.state.metric, self.history(trial))
            return curve.score(step, since=next((grant.since for grant in trial.grants if grant.until >= step), 0))

        return rank(self.state, score_at, goal=goal, task_of=task_of)

    def snapshots(self, trial: Trial, which: Literal["final", "best"] = "final") -> list[Record]:
        """The chosen snapshot's record, then the earlier ones to fall back on. A failed trial's files count."""
        chosen = trial.best(self.state.goal) if which == "best" else None
        last = chosen.step if chosen else math.inf
        return [record for record in reversed(trial.records) if record.snapshot and record.step <= last]

    def restore(
        self, trial: Trial, folder: Path, which: Literal["final", "best"] = "final", *, experience: bool = True
    ) -> Record:
        """Write a snapshot's files into a folder, and say which it was: a damaged one gives way to the one before."""

        def write(trial: Trial) -> Record:
            damage: SweepError = SweepError(f"Trial {trial.id} has saved no files.")
            for record in self.snapshots(trial, which):
                wanted = record.snapshot if experience else blobs.without_experience(record.snapshot)
                try:
                    blobs.restore(self.store, wanted or {}, folder)
                except Damaged as error:
                    damage = Damaged(f"Every snapshot of trial {trial.id} is damaged: {error}.")
                else:
                    return record
            raise damage

        return self._current(trial, write)

    def log_keys(self, trial: Trial) -> list[str]:
        """The pieces of a trial's output over all its attempts, in order. Read each with `store.get`."""
        writers = dict.fromkeys(trial.writers)
        keys = [key for writer in writers for key in self.store.keys(layout.logs(writer, trial.id))]
        return sorted(keys, key=lambda key: key.rpartition("/")[2])

    def _current(self, trial: Trial, read: Callable[[Trial], T]) -> T:
        """Retention may have deleted what an old view of a trial names, which looks like damage."""
        try:
            return read(trial)
        except Damaged:
            self.refresh()
            return read(self.state.trials[trial.id])
