"""The figures' common look, and their way into the page and into files."""

import base64
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from numpy.typing import ArrayLike

from rlsweep import text
from rlsweep_core.statistics import Floats

# Told apart by those with the common kinds of colour blindness too.
COLOURS = ("#1f6fd0", "#e8710a", "#12966f", "#c2469b", "#7a5bd6", "#b59400", "#45b0d8", "#8a5a3c")
INK, GREY = "#1c2430", "#aab2bd"
WIDTH = 10.4
LISTED_TASKS = 500

_STYLE: dict[Any, Any] = {
    # A `$` in a user's text starts no formula.
    "text.parse_math": False,
    "font.size": 9.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Helvetica", "Arial"],
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.labelcolor": "#4a5565",
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "figure.constrained_layout.wspace": 0.05,
    "figure.constrained_layout.hspace": 0.06,
    "grid.color": "#eceff3",
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": "#4a5565",
    "ytick.labelcolor": "#4a5565",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "savefig.dpi": 200,
    # The browser sets the text, in any script. Publishers refuse the Type 3 fonts that a PDF would get by default.
    "svg.fonttype": "none",
    "svg.hashsalt": "rlsweep",
    "pdf.fonttype": 42,
}


@dataclass(frozen=True)
class Picture:
    source: str
    """A `data:` address."""
    caption: str

    @classmethod
    def of(cls, data: bytes, kind: str, caption: str) -> "Picture":
        return cls(f"data:image/{kind};base64,{base64.b64encode(data).decode()}", caption)


class Gallery:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._taken: set[str] = set()
        self.tasks = LISTED_TASKS if folder else 12
        """How many tasks get figures. Drawing is most of a report's time, but whoever exports figures wants all."""

    def add(self, figure: Figure, source: str, task: str, kind: str, caption: str) -> Picture:
        drawn = io.BytesIO()
        figure.savefig(drawn, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
            # On the page, a heading says this.
            figure.suptitle(label(task, 60))
            stem = self._stem((source, task, kind))
            figure.savefig(self._folder / f"{stem}.png")
            figure.set_layout_engine("none")
            figure.savefig(self._folder / f"{stem}.pdf")
        return Picture.of(drawn.getvalue(), "svg+xml", caption)

    def _stem(self, names: Sequence[str]) -> str:
        words = (re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60] for name in names)
        stem = "_".join(filter(None, words))
        if stem.lower() in self._taken:
            stem = f"{stem}_{len(self._taken)}"
        self._taken.add(stem.lower())
        return stem


@contextmanager
def drawing(folder: Path | None) -> Iterator[Gallery]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield Gallery(folder)


def blank(height: float) -> Figure:
    return Figure((WIDTH, height), layout="constrained")


def label(words: str, width: int = 60) -> str:
    words = text.plain(words)
    return words if len(words) <= width else f"{words[: width // 2]}…{words[-((width - 1) // 2) :]}"


def drawable(values: ArrayLike) -> Floats:
    """An axis overflows long before a float does."""
    return np.asarray(values, np.float64).clip(-1e100, 1e100)


def tick(value: float, _: object = None) -> str:
    if 1e4 <= abs(value) < 1e15:
        return ("-" if value < 0 else "") + text.brief(abs(value))
    return re.sub(r"e(-?)\+?0*", r"e\1", f"{value:.6g}")


def step_axis(axes: Axes, unit: str) -> None:
    axes.set_xlabel(unit)
    axes.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: text.brief(value)))


def score_axis(axes: Axes, values: ArrayLike) -> None:
    """Linear, unless a few wild values would flatten all the rest."""
    found = np.ravel(values)
    sizes = np.abs(found[found != 0])
    if sizes.size and sizes.max() > 1000 * (usual := float(np.quantile(sizes, 0.5, method="lower"))):
        if found.min() > 0:
            axes.set_yscale("log")
        else:
            axes.set_yscale("symlog", linthresh=10 ** np.ceil(np.log10(usual)))
        number_ticks(axes.yaxis)
    elif sizes.size and not 1e-4 < sizes.max() < 1e6:
        number_ticks(axes.yaxis)


def looks_logarithmic(values: ArrayLike) -> bool:
    """Whether the values lie more evenly on a logarithmic axis."""
    ordered = np.unique(values)
    if len(ordered) < 3 or ordered[0] <= 0 or ordered[-1] < 4 * ordered[0]:
        return False
    even = np.linspace(0, 1, len(ordered))
    linear, logarithmic = (np.abs((x - x[0]) / (x[-1] - x[0]) - even).mean() for x in (ordered, np.log(ordered)))
    return bool(logarithmic < linear)


def number_ticks(axis: Axis) -> None:
    """In plain text, as matplotlib's own logarithmic labels are formulas."""
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 30 * low else (1,), numticks=6))
    axis.set_major_formatter(FuncFormatter(tick))
    axis.set_minor_formatter(NullFormatter())
