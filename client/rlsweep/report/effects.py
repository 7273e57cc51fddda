"""Each parameter's effect on the score, among variants at one and the same step."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from rlsweep import text
from rlsweep.report import canvas
from rlsweep.report.curves import Outline
from rlsweep_core.scores import mean
from rlsweep_core.statistics import Floats
from rlsweep_core.training import Parameters

LEVELS = 10
FEW = 100
"""Below this many variants, there is room to draw the range of each one's seeds."""


@dataclass(frozen=True)
class Effect:
    name: str
    places: Floats
    """Of each variant on the axis."""
    seeds: Floats
    """For each variant, the mean, the lowest and the highest of its seeds."""
    groups: NDArray[np.intp]
    """Each variant's level, or its range of a continuous parameter."""
    levels: list[str] | None
    leader: int | None

    @property
    def scores(self) -> Floats:
        return self.seeds[:, 0]

    def medians(self, values: Floats) -> list[float]:
        """Of each group. One wild score would carry a mean away."""
        return [float(np.median(values[self.groups == group])) for group in range(self.groups.max() + 1)]

    @property
    def share(self) -> float | None:
        """Of the variance, that which it explains alone."""
        means = np.bincount(self.groups, self.scores) / np.bincount(self.groups)
        count, groups, total = len(self.scores), len(means), float(self.scores.var())
        if count < 2 * groups or not total:
            return None
        left = float(np.mean((self.scores - means[self.groups]) ** 2))
        # On a grid the other parameters cancel out. Among random draws, any grouping explains something by chance.
        on_grid = self.levels is not None and np.ptp(np.bincount(self.groups)) == 0
        return max(0, 1 - left / total * (1 if on_grid else (count - 1) / (count - groups)))


def common_step(outlines: Sequence[Outline]) -> int | None:
    """The furthest step at which most variants have a score. Later ones hold only those that a scheduler liked."""
    counts = Counter(step for each in outlines for step in each)
    most = max(counts.values(), default=0)
    return max((step for step, count in counts.items() if count >= 0.75 * most), default=None)


def effects(variants: Sequence[tuple[Parameters, Sequence[float]]]) -> list[Effect]:
    """The strongest first. The first variant is the leader."""
    found = [_effect(name, variants) for name in text.varying(parameters for parameters, _ in variants)]
    return sorted(found, key=lambda effect: -(effect.share or 0))


def _effect(name: str, variants: Sequence[tuple[Parameters, Sequence[float]]]) -> Effect:
    values = [parameters.get(name) for parameters, _ in variants]
    scores = canvas.drawable([(mean(list(seeds)), min(seeds), max(seeds)) for _, seeds in variants])
    given = [value for value in values if value is not None]
    if all(map(is_number, given)) and len(set(given)) > LEVELS - 4:
        places = np.array(given, float)
        ranges = min(LEVELS, max(2, len(given) // 8))
        edges = np.quantile(places, np.arange(1, ranges) / ranges)
        groups = np.unique(np.searchsorted(edges, places), return_inverse=True)[1]
        present = np.array([value is not None for value in values])
        return Effect(name, places, scores[present], groups, None, 0 if present[0] else None)
    levels, groups = categories(values)
    return Effect(name, groups.astype(float), scores, groups, levels, 0)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def categories(values: Sequence[Any]) -> tuple[list[str], NDArray[np.intp]]:
    """The labels of the distinct values in order, and each value's place among them."""
    distinct = {repr(value): value for value in values}
    order = sorted(distinct, key=lambda key: (0, distinct[key]) if is_number(distinct[key]) else (1, len(key), key))
    places = {key: place for place, key in enumerate(order)}
    labels = ["not set" if distinct[key] is None else text.parameter(distinct[key]) for key in order]
    return labels, np.array([places[repr(value)] for value in values])


def draw_effects(found: Sequence[Effect], metric: str) -> Figure:
    columns = 2 if len(found) in (1, 2, 4) else 3
    rows = math.ceil(len(found) / columns)
    figure = canvas.blank(0.3 + 2.3 * rows)
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, effect in zip(grid.flat, found, strict=False):
        _panel(axes, effect)
    canvas.score_axis(grid[0, 0], np.concatenate([effect.scores for effect in found]))
    for axes in grid[:, 0]:
        axes.set_ylabel(canvas.label(metric, 24))
    for axes in grid.flat[len(found) :]:
        axes.set_visible(False)
    return figure


def _panel(axes: Axes, effect: Effect) -> None:
    count, places = len(effect.scores), effect.places
    if effect.levels is None:
        centres = effect.medians(places)
    else:
        centres = [*range(len(effect.levels))]
        if count > len(centres):
            places = places + np.random.default_rng(0).uniform(-0.18, 0.18, count)
    size, alpha = (22, 0.6) if count < FEW else (9, 0.45) if count < 1000 else (4, 0.3)
    axes.scatter(places, effect.scores, size, "#7d8898", alpha=alpha, linewidths=0, rasterized=count > 300)
    if count < FEW:
        axes.vlines(places, effect.seeds[:, 1], effect.seeds[:, 2], color=canvas.GREY, lw=1, zorder=0.9)
    if effect.levels is None:
        axes.plot(centres, effect.medians(effect.scores), color=canvas.INK, lw=1.6)
        if canvas.looks_logarithmic(places):
            axes.set_xscale("log")
        canvas.number_ticks(axes.xaxis)
        if axes.get_xscale() == "linear":
            axes.locator_params(axis="x", nbins=5)
    else:
        axes.hlines(
            effect.medians(effect.scores), np.subtract(centres, 0.3), np.add(centres, 0.3), color=canvas.INK, lw=1.6
        )
        _level_ticks(axes, effect.levels)
    if effect.leader is not None:
        axes.scatter(places[effect.leader], effect.scores[effect.leader], 52, canvas.COLOURS[0], ec="white", zorder=4)
    axes.set_title(canvas.label(effect.name, 22), fontweight="bold")
    if effect.share is not None:
        axes.set_title(f"explains {effect.share:.0%}", loc="right", fontsize=9, color="#667085")


def _level_ticks(axes: Axes, levels: Sequence[str]) -> None:
    shown = range(0, len(levels), math.ceil(len(levels) / LEVELS))
    labels = [canvas.label(levels[place], 16) for place in shown]
    crowded = max(map(len, labels)) * len(labels) > 36
    axes.set_xticks(shown, labels, rotation=35 if crowded else 0, ha="right" if crowded else "center")
    axes.set_xlim(-0.6, len(levels) - 0.4)
    axes.grid(False, axis="x")
