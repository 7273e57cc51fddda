"""The pictures that trials saved, made small enough to send."""

import io
import re
import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from PIL import Image

from rlsweep import text
from rlsweep.report.canvas import Picture
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import Damaged
from rlsweep_core.programs import files
from rlsweep_core.reading import StoredSweep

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
        if not any(name in (files.KEPT, files.WORK) or name.lower().endswith(_SUFFIXES) for name in snapshot):
            continue
        fetched += sum(blob.size for blob in snapshot.values())
        if len(pictures) >= PER_TASK or fetched > MAX_FETCHED:
            break
        pictures += _pictures_of(stored, trial, label)
    return pictures[:PER_TASK]


def _pictures_of(stored: StoredSweep, trial: Trial, label: str) -> Iterator[Picture]:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            files.restore(stored, trial, folder := Path(scratch))
        except Damaged:
            yield Picture("", f"{label}: its files are damaged")
            return
        for name in _latest(folder):
            caption = f"{label} · {text.plain(name)}"
            try:
                yield Picture.of(_shrink(folder / name), "webp", caption)
            except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
                yield Picture("", f"{caption} is unreadable or too large")


def _latest(folder: Path) -> list[str]:
    """Of a numbered series, such as `epoch-9.png` and `epoch-10.png`, only the last."""
    paths = (path for path in folder.rglob("*") if path.suffix.lower() in _SUFFIXES and not path.is_symlink())
    names = [path.relative_to(folder).as_posix() for path in paths if path.is_file()]
    names.sort(key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
    return sorted({re.sub(r"\d+", "", name): name for name in names}.values())[:PER_TRIAL]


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
