"""The lines of a ranking, each with a small plot of its seeds and its interval."""

from collections.abc import Sequence
from dataclasses import dataclass

from rlsweep.report import canvas
from rlsweep_core.ranking import Standing
from rlsweep_core.statistics import Estimate


@dataclass(frozen=True)
class Line:
    cells: Sequence[str]
    """What it stands for: one for each of the table's columns."""
    standing: Standing
    estimate: Estimate
    colour: str | None
    """Of its curve, if that is drawn."""

    @property
    def trimmed(self) -> bool:
        """Below four seeds, the interquartile mean is the mean."""
        return len(self.standing.scores) >= 4


@dataclass(frozen=True)
class Scale:
    """Places scores across a table's plot column."""

    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float | None]) -> "Scale":
        known = [value for value in values if value is not None]
        return cls(min(known, default=0), max(known, default=0))

    def holds(self, value: float | None) -> bool:
        return value is not None and self.low <= value <= self.high

    def place(self, value: float) -> float:
        """In percent, and at the edge for a value beyond it."""
        span = self.high / 2 - self.low / 2
        return round(100 * min(1, max(0, (value / 2 - self.low / 2) / span)), 1) if span else 50


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    lines: Sequence[Line]

    @property
    def wide(self) -> bool:
        """Whether its own columns would push the scores out of sight."""
        cells = zip(self.columns, *(line.cells for line in self.lines), strict=True)
        return sum(3 + min(30, max(map(len, column))) for column in cells) > 45

    def scale(self, first: int, last: int | None) -> Scale:
        """Over these lines' seeds and the first one's interval. Other intervals may run off its ends."""
        lines = self.lines[first:last]
        seeds = [score for line in lines for score in line.standing.scores]
        return Scale.around([*seeds, lines[0].estimate.low, lines[0].estimate.high])


def colour(place: int, drawn: int) -> str | None:
    return canvas.COLOURS[place % len(canvas.COLOURS)] if place < drawn else None
