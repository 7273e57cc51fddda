"""A trial's history, and the score that is read from it."""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Mapping

Row = dict[str, float]
"""Metrics by name, with the reserved `step` and `seconds`."""


def encode_rows(rows: Iterable[Row]) -> str:
    # The standard library's JSON, because it keeps NaN and the infinities.
    return json.dumps(list(rows), separators=(",", ":"))


def decode_rows(text: str | bytes) -> list[Row]:
    rows: list[Row] = json.loads(text)
    return rows


def mean(values: list[float]) -> float:
    """Exactly rounded, so that it does not depend on the order of the values."""
    try:
        return math.fsum(values) / len(values)
    except OverflowError:
        return math.fsum(value / len(values) for value in values)


class Curve:
    """The finite values of one metric, by step."""

    def __init__(self, metric: str, rows: Iterable[Mapping[str, float]] = ()) -> None:
        self.metric = metric
        self.steps: list[float] = []
        self.values: list[float] = []
        self.end: float = 0
        """The furthest step of any row."""
        for row in rows:
            self.add(row)

    def add(self, row: Mapping[str, float]) -> None:
        self.end = max(self.end, row["step"])
        if math.isfinite(value := row.get(self.metric, math.nan)):
            place = bisect_right(self.steps, row["step"])
            self.steps.insert(place, row["step"])
            self.values.insert(place, value)

    def score(self, target: float = math.inf, *, since: int = 0) -> float | None:
        """The mean over the last tenth of the steps up to `target`, or the latest value if that stretch holds none.

        Iterations rarely end on a target, so the first values at or past it count as at it. With `since`, values up
        to that step are left out.
        """
        target = min(target, self.end)
        crossing = bisect_left(self.steps, target)
        stop = bisect_right(self.steps, self.steps[crossing]) if crossing < len(self.steps) else crossing
        first = bisect_right(self.steps, since) if since else 0
        if first >= stop:
            return None
        start = max(first, bisect_right(self.steps, target * 9 / 10))
        return mean(self.values[min(start, stop - 1) : stop])
