"""Learning curves: several seeds' rows as one line with a band."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from rlsweep.report import canvas
from rlsweep_core.control.trial import Trial
from rlsweep_core.scores import Curve, mean
from rlsweep_core.statistics import Floats

POINTS = 120
BACKDROP = 300

Outline = Mapping[int, float]
"""A variant's score by step."""


@dataclass(frozen=True)
class Band:
    steps: Floats
    mean: Floats
    low: Floats
    high: Floats


def band(seeds: Iterable[Curve]) -> Band | None:
    """Only over the steps that all seeds cover, or the mean would jump wherever one of them ends."""
    curves = [(np.array(seed.steps, float), canvas.drawable(seed.values)) for seed in seeds if seed.steps]
    if not curves:
        return None
    end = min(steps[-1] for steps, _ in curves)
    start = min(end, max(steps[0] for steps, _ in curves))
    grid = np.unique(np.concatenate([steps[(start <= steps) & (steps <= end)] for steps, _ in curves]))
    if len(grid) > POINTS:
        grid = np.linspace(start, end, POINTS)
    values = np.array([_resample(steps, values, grid) for steps, values in curves])
    return Band(grid, values.mean(axis=0), values.min(axis=0), values.max(axis=0))


def _resample(steps: Floats, values: Floats, grid: Floats) -> Floats:
    """Every row counts: those nearest to one point of the grid are averaged."""
    kept = slice(np.searchsorted(steps, steps[np.searchsorted(steps, grid[-1])], "right"))
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, steps[kept])
    counts = np.bincount(nearest)
    at, means = (np.bincount(nearest, each[kept])[counts > 0] / counts[counts > 0] for each in (steps, values))
    return np.interp(grid, at, means)


def outline(trials: Sequence[Trial]) -> dict[int, float]:
    """The objective's mean over seeds, from what the state holds, so that no history has to be read."""
    scores = [trial.scores for trial in trials]
    end = min(trial.judged_at for trial in trials)
    steps = sorted(step for step in set(scores[0]).intersection(*scores) if step <= end)
    means = canvas.drawable([mean([each[step] for each in scores]) for step in steps])
    return dict(zip(steps, means.tolist(), strict=True))


def backdrop(outlines: Sequence[Outline], colour: str = canvas.GREY) -> LineCollection:
    """Faint lines for an even sample of many."""
    lines = [sorted(each.items()) for each in outlines[:: len(outlines) // BACKDROP + 1]]
    alpha = min(0.6, 2.5 / len(lines) ** 0.5)
    return LineCollection([line for line in lines if line], colors=colour, linewidths=0.7, alpha=alpha, zorder=1)


def draw_curves(
    bands: Mapping[str, Band | None], metric: str, unit: str, others: Sequence[Outline] = ()
) -> Figure | None:
    """The bands take `canvas.COLOURS` in order."""
    drawn = [(name, each, place) for place, (name, each) in enumerate(bands.items()) if each]
    # A program that reports once, at its end, has no curve.
    if not any(len(each.steps) > 1 for _, each, _ in drawn):
        return None
    figure = canvas.blank(4.1)
    axes = figure.subplots()
    for name, each, place in drawn:
        colour, order = canvas.COLOURS[place % len(canvas.COLOURS)], 3 + len(bands) - place
        axes.fill_between(each.steps, each.low, each.high, color=colour, alpha=0.13, linewidth=0, zorder=2)
        marker = "o" if len(each.steps) < 8 else ""
        width = 1.5 if place else 2.3
        axes.plot(each.steps, each.mean, color=colour, lw=width, marker=marker, ms=4, label=name, zorder=order)
    canvas.score_axis(axes, np.concatenate([each.mean for _, each, _ in drawn]))
    if any(others):
        # The leaders alone set the scale.
        name = f"{'some of ' * (len(others) >= BACKDROP)}{len(others):,} others"
        axes.add_collection(backdrop(others), autolim=False).set_label(name)
    canvas.step_axis(axes, unit)
    axes.set_xlim(left=0)
    axes.set_ylabel(canvas.label(metric, 40))
    legend = figure.legend(loc="outside right upper", labelspacing=0.9, handlelength=1.4)
    for line in legend.get_lines():
        line.set(alpha=1, linewidth=2.5)
    return figure
