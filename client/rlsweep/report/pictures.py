"""The pictures that trials saved, made small enough to send."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from PIL import Image

from rlsweep import text
from rlsweep.report.canvas import Picture
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import Damaged
from rlsweep_core.programs import files
from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import blobs

PER_TASK, PER_TRIAL, SIDE = 12, 4, 640
MAX_PIXELS = 40_000_000
MAX_FETCHED = 256 << 20
"""Bytes for each task. A program's pictures lie in one archive with its weights."""
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def saved_pictures(stored: StoredSweep, trials: Iterable[tuple[str, Trial]]) -> list[Picture]:
    """From the last snapshots of the first of these trials. Each trial comes with its label."""
    pictures: list[Picture] = []
    fetched = 0
    for label, trial in islice(trials, PER_TASK):
        snapshot = next((record.snapshot for record in stored.snapshots(trial)), None) or {}
        archived = not {files.KEPT, files.WORK}.isdisjoint(snapshot)
        # The rest of the built-in trainer's snapshot, which may hold a replay buffer, stays where it is.
        wanted = snapshot if archived else {name: snapshot[name] for name in _latest(snapshot)}
        fetched += sum(blob.size for blob in wanted.values())
        if len(pictures) >= PER_TASK or fetched > MAX_FETCHED:
            break
        if wanted:
            pictures += _pictures_of(stored, trial, None if archived else wanted, label)
    return pictures[:PER_TASK]


def _pictures_of(stored: StoredSweep, trial: Trial, only: blobs.Snapshot | None, label: str) -> Iterator[Picture]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        try:
            _fetch(stored, trial, only, folder)
        except Damaged:
            yield Picture("", f"{label}: its files are damaged")
            return
        paths = (path for path in folder.rglob("*") if not path.is_symlink() and path.is_file())
        for name in _latest(path.relative_to(folder).as_posix() for path in paths):
            caption = f"{label} · {text.plain(name)}"
            try:
                yield Picture.of(_shrink(folder / name), "webp", caption)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                yield Picture("", f"{caption} is unreadable or too large")


def _fetch(stored: StoredSweep, trial: Trial, only: blobs.Snapshot | None, folder: Path) -> None:
    if only:
        # A running sweep may have deleted them by now. Restoring in full finds the snapshot that stands.
        with suppress(Damaged):
            return blobs.restore(stored.store, only, folder)
    files.restore(stored, trial, folder)
    return None


def _latest(names: Iterable[str]) -> list[str]:
    """The pictures among these files. Of a numbered series, such as `epoch-9.png` and `epoch-10.png`, only the last."""
    pictures = [name for name in names if name.lower().endswith(_SUFFIXES)]
    pictures.sort(key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
    return sorted({re.sub(r"\d+", "", name): name for name in pictures}.values())[:PER_TRIAL]


def _shrink(path: Path) -> bytes:
    with Image.open(path, formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError("too large")
        small = image.convert("RGBA")
    # A small picture, such as a grid of samples, is looked at pixel by pixel.
    lossless = max(small.size) <= SIDE / 2
    small.thumbnail((SIDE, SIDE))
    small.save(shrunk := io.BytesIO(), "WEBP", quality=88, lossless=lossless)
    return shrunk.getvalue()
