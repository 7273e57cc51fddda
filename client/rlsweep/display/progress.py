"""A sweep's status: live on a terminal, and as occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from rlsweep import text
from rlsweep.display.table import INDENT, Column, lines, parameter_columns, room, wrapped
from rlsweep.display.tables import scores
from rlsweep_core.control.status import Status
from rlsweep_core.control.trial import TrialState

FRAME_SECONDS = 0.2
LINE_SECONDS = 10
MAX_LINE_SECONDS = 300
BAR_WIDTH = 30
MAX_LEADERS = 8


def view(name: str, status: Status, width: int) -> Iterator[str]:
    yield f"{text.plain(name)}: {status.phase}{_elapsed(status)}"
    if status.total:
        yield _bar("Trials", status.done, status.total, f"{status.done:,} of {status.total:,}", width)
        yield _bar("Steps", status.steps_done, status.steps_planned, _steps(status), width)
        yield from wrapped([*_states(status), *_effort(status)], width, " " * 8)
    if status.trouble:
        yield ""
        yield from text.plain_lines(f"{status.trouble.reason}: {status.trouble.message}")
    if status.leaders:
        yield ""
        yield from _leaders(status, width)


def _elapsed(status: Status) -> str:
    if status.started_at is None:
        return ""
    if status.phase.final:
        return f" after {text.duration(status.ended_at - status.started_at)}" if status.ended_at else ""
    return f", started {text.duration(time.time() - status.started_at)} ago"


def _bar(title: str, done: int, total: int, note: str, width: int) -> str:
    length = max(5, min(BAR_WIDTH, width - 54))
    filled = min(length, length * done // max(1, total))
    return f"{title:<8}{'█' * filled}{'░' * (length - filled)}  {note}"


def _steps(status: Status) -> str:
    parts = [f"{text.brief(status.steps_done)} of {text.brief(status.steps_planned)}"]
    if status.steps_per_second and not status.phase.final:
        parts.append(f"{text.brief(status.steps_per_second)}/s")
        if status.seconds_left is not None:
            parts.append(f"{text.duration(status.seconds_left)} left")
    return ", ".join(parts)


def _states(status: Status) -> list[str]:
    return [f"{count:,} {state.lower()}" for state, count in status.trials.items() if count]


def _effort(status: Status) -> list[str]:
    counts = {"worker": status.workers, "GPU": status.gpus, "disruption": status.disruptions}
    retried = [f"{status.retries:,} retried"] if status.retries else []
    return [*retried, *(text.counted(count, noun) for noun, count in counts.items() if count)]


def _leaders(status: Status, width: int) -> Iterator[str]:
    each = max(1, MAX_LEADERS // len(status.leaders))
    leaders = [leader for task in status.leaders.values() for leader in task[:each]]
    standings = [leader.standing for leader in leaders]
    tasks = [Column("TASK", [text.plain(standing.task) for standing in standings])] if status.tasks > 1 else []
    # What sets the tasks apart is in their labels already.
    names = {name for task in status.leaders.values() for name in text.varying(each.parameters for each in task)}
    columns = [
        *tasks,
        Column("LEADING", [standing.variant for standing in standings]),
        scores(text.plain(status.metric), [standing.score for standing in standings]),
        Column("STEPS", [f"{standing.steps:,}" for standing in standings], right=True),
        *parameter_columns([leader.parameters for leader in leaders], sorted(names)),
    ]
    yield from lines(columns, width)
    if (rest := status.tasks - len(status.leaders)) > 0:
        yield f"and {text.counted(rest, 'more task')}"


def line(name: str, status: Status) -> str:
    parts = [f"{text.plain(name)}: {status.phase}"]
    if status.total:
        parts += [f"{status.done:,} of {text.counted(status.total, 'trial')} ({', '.join(_states(status))})"]
        parts += [f"steps {_steps(status)}"]
    if status.best_score is not None:
        parts.append(f"best {text.plain(status.metric)} {text.number(status.best_score)}")
    return "; ".join(parts)


def verdict(status: Status) -> str:
    """Of a sweep that has failed."""
    failed, unstarted = status.trials[TrialState.FAILED], status.total - status.done
    rest = f", so the other {unstarted:,} were not started" if unstarted else ""
    return (
        f"{failed:,} of {text.counted(status.total, 'trial')} failed{rest}. Mend the cause, then run `rlsweep retry`."
    )


@contextmanager
def showing(name: str, wanted: bool = True, file: TextIO | None = None) -> Iterator[Callable[[Status], None]]:
    """A function to call with each new status, as often as there is one. It leaves the last as one line."""
    file = file or sys.stderr
    if not wanted:
        yield lambda _: None
    elif file.isatty():
        with _live(name, file) as show:
            yield show
    else:
        yield _Log(name, file).show


@contextmanager
def _live(name: str, file: TextIO) -> Iterator[Callable[[Status], None]]:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    console = Console(file=file, force_jupyter=False)
    last, drawn_at = None, -FRAME_SECONDS

    def show(status: Status) -> None:
        nonlocal last, drawn_at
        last = status
        if time.monotonic() - drawn_at >= FRAME_SECONDS:
            drawn_at = time.monotonic()
            live.update(Text("\n".join(view(name, status, room(file)))), refresh=True)

    try:
        with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            yield show
    finally:
        if last:
            console.print(Text(f"{text.plain(name)}: {last.phase}{_elapsed(last)} ({', '.join(_states(last))})"))


class _Log:
    """A line at each change of phase or trouble, and ever more rarely in between."""

    def __init__(self, name: str, file: TextIO) -> None:
        self._name, self._file = name, file
        self._started = self._written_at = time.monotonic()
        self._said: object = None
        self._position = (0, 0)

    def show(self, status: Status) -> None:
        now = time.monotonic()
        trouble = None if status.phase.final else status.trouble
        news = (status.phase, trouble and trouble.reason)
        pause = min(MAX_LINE_SECONDS, max(LINE_SECONDS, (now - self._started) / 10))
        moved = (status.done, status.steps_done) != self._position
        if news == self._said and now - self._written_at < (pause if moved else MAX_LINE_SECONDS):
            return
        details = text.plain_lines(trouble.message) if trouble and news != self._said else []
        self._said, self._written_at, self._position = news, now, (status.done, status.steps_done)
        with suppress(BrokenPipeError):  # the sweep matters more than its log
            print(line(self._name, status), *details, sep=f"\n{INDENT}", file=self._file, flush=True)
