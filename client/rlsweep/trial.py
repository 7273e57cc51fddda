"""What a training script can ask of its sweep. Outside a sweep, it runs with the defaults that it gives.

This one file is all that a user's image gets, so it needs only the standard library of Python 3.8.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

__all__ = [
    "directory",
    "interrupted",
    "parameters",
    "report",
    "restore",
    "seed",
    "snapshot",
    "start",
    "steps",
    "until",
]

_signals: list[int] = []


def parameters(**defaults: Any) -> dict[str, Any]:
    """The trial's parameters, laid over these defaults."""
    path = os.environ.get("RLSWEEP_PARAMETERS")
    return {**defaults, **json.loads(Path(path).read_bytes())} if path else defaults


def seed(default: int = 0) -> int:
    return int(os.environ.get("RLSWEEP_SEED", default))


def steps(default: int) -> int:
    """The trial's whole budget, which a learning-rate schedule should run over."""
    return int(os.environ.get("RLSWEEP_STEPS", default))


def start() -> int:
    """The step to go on from."""
    return int(os.environ.get("RLSWEEP_START", 0))


def until(default: int) -> int:
    """The step at which to take a snapshot and exit."""
    return int(os.environ.get("RLSWEEP_UNTIL", default))


def directory() -> Path:
    """A folder that is kept with the trial. Outside a sweep it is `./rlsweep-trial`."""
    path = Path(os.environ.get("RLSWEEP_DIR", "rlsweep-trial"))
    path.mkdir(exist_ok=True)
    return path


def report(step: int, metrics: Mapping[str, Any] | None = None, **more: Any) -> None:
    """Add a row to the history: `report(2048, {"return": 31.5}, loss=0.2)`. Outside a sweep it is printed."""
    row = {name: float(value) for name, value in {**(metrics or {}), **more}.items() if value is not None}
    line = json.dumps({**row, "step": int(step)})
    path = os.environ.get("RLSWEEP_METRICS")
    if not path:
        print(line)
        return
    with Path(path).open("ab", buffering=0) as file:  # one write, so that processes do not mix their lines
        file.write(line.encode() + b"\n")


def restore() -> Path | None:
    """The folder of the snapshot to go on from, which may be another trial's. Outside a sweep there is none."""
    path = Path(os.environ.get("RLSWEEP_DIR", ""), "snapshot")
    return path if "RLSWEEP_DIR" in os.environ and path.is_dir() else None


@contextmanager
def snapshot(step: int) -> Iterator[Path]:
    """An empty folder to save into. If the block ends well, that replaces the last snapshot, whole.

    A resumable trial then goes on from it after any interruption, with the rows that it has reported so far.
    """
    current, new, old = (directory() / name for name in ("snapshot", "snapshot.new", "snapshot.old"))
    for leftover in (new, old):
        shutil.rmtree(leftover, ignore_errors=True)
    new.mkdir()
    try:
        yield new
        if current.exists():
            current.rename(old)
        new.rename(current)
    finally:
        shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)
    pipe = os.environ.get("RLSWEEP_SNAPSHOT")
    if pipe:
        sys.stdout.flush()
        Path(pipe).write_text(f"{int(step)}\n")
        with Path(pipe + ".done").open("rb", buffering=0) as reply:
            reply.read(1)


def interrupted() -> bool:
    """Whether to take a snapshot and exit now. From the first call on, SIGTERM no longer ends the script by itself."""
    if "RLSWEEP_DIR" in os.environ and signal.getsignal(signal.SIGTERM) is not _note_signal:
        signal.signal(signal.SIGTERM, _note_signal)
    return bool(_signals)


def _note_signal(number: int, frame: object) -> None:
    _signals.append(number)
