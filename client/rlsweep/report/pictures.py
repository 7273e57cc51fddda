"""The pictures that trials saved, made small enough to send."""

import io
import re
from collections.abc import Iterable, Iterator
from itertools import islice

from PIL import Image

from rlsweep import text
from rlsweep.report.canvas import Picture
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import Damaged
from rlsweep_core.store import Store, blobs

PER_TASK, PER_TRIAL = 12, 4
MAX_BYTES, MAX_PIXELS, SIDE = 16 << 20, 40_000_000, 640
_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp")


def saved_pictures(store: Store, trials: Iterable[tuple[str, Trial]]) -> list[Picture]:
    """From the last snapshots of the first of these trials that have any. Each trial comes with its label."""
    found = ((label, name, blob) for label, trial in trials for name, blob in _latest(trial))
    pictures = []
    for label, name, blob in islice(found, PER_TASK):
        caption = f"{label} · {text.plain(name)}"
        try:
            pictures.append(Picture.of(_shrink(blobs.read(store, blob)), "webp", caption))
        except (Damaged, OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            pictures.append(Picture("", f"{caption} is unreadable or too large"))
    return pictures


def _latest(trial: Trial) -> Iterator[tuple[str, blobs.Blob]]:
    """Of a numbered series, such as `epoch-9.png` and `epoch-10.png`, only the last."""
    files = next((record.snapshot for record in reversed(trial.records) if record.snapshot), {})
    names = [name for name, blob in files.items() if name.lower().endswith(_SUFFIXES) and blob.size <= MAX_BYTES]
    names.sort(key=lambda name: [int(digits) for digits in re.findall(r"\d+", name)])
    series = {re.sub(r"\d+", "", name): name for name in names}
    return ((name, files[name]) for name in sorted(series.values())[:PER_TRIAL])


def _shrink(data: bytes) -> bytes:
    with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP")) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError("too large")
        small = image.convert("RGBA")
    # A small picture, such as a grid of samples, is looked at pixel by pixel.
    lossless = max(small.size) <= SIDE / 2
    small.thumbnail((SIDE, SIDE))
    small.save(shrunk := io.BytesIO(), "WEBP", quality=88, lossless=lossless)
    return shrunk.getvalue()
