"""What a scheduler did: ASHA's rungs, and a population's lineage and schedule."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from rlsweep import text
from rlsweep.report import canvas
from rlsweep.report.curves import Outline, backdrop, outline
from rlsweep.report.effects import categories, is_number
from rlsweep_core.control.trial import Trial
from rlsweep_core.schedulers.lineage import Stretch

_LEADING, _COPY = canvas.COLOURS[:2]


def draw_rungs(rungs: Sequence[int], outlines: Sequence[Outline], metric: str, unit: str) -> Figure | None:
    """The first outline is the leader's."""
    paths = [{place: each[step] for place, step in enumerate(rungs) if step in each} for each in outlines]
    if not any(paths):
        return None
    figure = canvas.blank(3.6)
    axes = figure.subplots()
    climbers = [path for path in paths if len(path) > 1]
    if climbers:
        axes.add_collection(backdrop(climbers, "#7d8898"))
    rng = np.random.default_rng(0)
    for promoted, colour, name in ((False, canvas.GREY, "not promoted"), (True, canvas.INK, "promoted, or last rung")):
        dots = [
            (at, y) for path in paths for at, y in path.items() if promoted == (at + 1 in path or at + 1 == len(rungs))
        ]
        if dots:
            places, scores = np.array(dots).T
            # Only dots that no line touches are spread out.
            places = places + (0 if promoted else rng.uniform(-0.12, 0.12, len(dots)) * (places == 0))
            many = len(paths) > 300
            axes.scatter(places, scores, 7 if many else 20, colour, linewidths=0, label=name, zorder=2, rasterized=many)
    axes.plot(list(paths[0]), list(paths[0].values()), "o-", color=_LEADING, lw=2.2, label="leader", zorder=3)
    counts = [text.counted(sum(place in path for path in paths), "variant") for place in range(len(rungs))]
    axes.set_xticks(range(len(rungs)), [f"{text.brief(step)}\n{n}" for step, n in zip(rungs, counts, strict=True)])
    axes.set(xlabel=f"rung ({unit})", ylabel=canvas.label(metric, 36), xlim=(-0.3, len(rungs) - 0.7))
    canvas.score_axis(axes, [score for path in paths for score in path.values()])
    figure.legend(loc="outside right upper", labelspacing=0.9)
    return figure


def draw_lineage(members: Sequence[Trial], winner: Sequence[Stretch], metric: str, unit: str) -> Figure | None:
    """Each round of each member is a line from the score of the weights that it started with."""
    rounds = sorted({grant.until for member in members for grant in member.grants})
    scored = {member.id: outline([member]) for member in members}
    own: list[list[tuple[int, float]]] = []
    copied: list[list[tuple[int, float]]] = []
    for member in members:
        for before, grant in pairwise(member.grants):
            origin, after = scored.get(grant.donor or member.id, {}), scored[member.id]
            if before.until in origin and grant.until in after:
                line = [(before.until, origin[before.until]), (grant.until, after[grant.until])]
                (copied if grant.donor else own).append(line)
    ends = [(step, each[step]) for each in scored.values() for step in rounds if step in each]
    if not ends:
        return None
    figure = canvas.blank(3.8)
    axes = figure.subplots()
    alpha, many = min(0.9, 4 / math.sqrt(len(members))), len(ends) > 1000
    for lines, colour, name in ((own, canvas.GREY, "a member's round"), (copied, _COPY, "round after a copy")):
        axes.add_collection(LineCollection(lines, colors=colour, lw=1, alpha=alpha, label=name, rasterized=many))
    steps, scores = np.array(ends).T
    axes.scatter(steps, scores, 9, "#7d8898", alpha=alpha, linewidths=0, zorder=2, rasterized=many)
    held = ((step, each.trial) for each in winner for step in rounds if each.start < step <= each.until)
    path = [(step, scored[name].get(step, math.nan)) for step, name in held]
    axes.plot(*zip(*path, strict=True), "o-", color=_LEADING, lw=2.2, ms=4, label="winner's ancestry", zorder=3)
    canvas.step_axis(axes, unit)
    canvas.score_axis(axes, scores)
    axes.set(ylabel=canvas.label(metric, 36), title=f"seed {members[0].seed}")
    axes.set_xlim(left=0)
    figure.legend(loc="outside right upper", labelspacing=0.9)
    return figure


def draw_schedules(winners: Mapping[int, Sequence[Stretch]], names: Sequence[str], unit: str) -> Figure:
    """`winners` are by seed, the best first."""
    columns = 2 if len(names) in (2, 4) else min(3, len(names))
    rows = math.ceil(len(names) / columns)
    figure = canvas.blank(0.4 + 2.1 * rows)
    grid = figure.subplots(rows, columns, squeeze=False)
    for axes, name in zip(grid.flat, names, strict=False):
        _schedule(axes, winners, name)
        canvas.step_axis(axes, unit)
    for axes in grid.flat[len(names) :]:
        axes.set_visible(False)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside right upper", labelspacing=0.9)
    return figure


def _schedule(axes: Axes, winners: Mapping[int, Sequence[Stretch]], name: str) -> None:
    values = [stretch.parameters.get(name) for stretches in winners.values() for stretch in stretches]
    numeric = all(map(is_number, values))
    levels, places = categories(values)
    heights = iter(values if numeric else places)
    for place, (seed, stretches) in enumerate(winners.items()):
        axes.stairs(
            np.array([next(heights) for _ in stretches], float),
            [0, *(stretch.until for stretch in stretches)],
            baseline=None,
            color=canvas.COLOURS[place],
            lw=1.3 if place else 2.3,
            zorder=2 + len(winners) - place,
            label=f"seed {seed}",
        )
    if numeric:
        axes.set_yscale("log" if canvas.looks_logarithmic(np.array(values, float)) else "linear")
        canvas.number_ticks(axes.yaxis)
    else:
        axes.set_yticks(range(len(levels)), [canvas.label(level, 16) for level in levels])
    axes.set_title(canvas.label(name, 30), fontweight="bold")
