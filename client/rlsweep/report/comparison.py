"""The leaders of several sweeps and other libraries' logs, side by side within each task."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from rlsweep import text
from rlsweep.report import canvas
from rlsweep.report.curves import band, draw_curves
from rlsweep.report.logs import Log
from rlsweep.report.sections import Chapter
from rlsweep.report.tables import Line, Table, colour
from rlsweep_core.control.trial import TrialState
from rlsweep_core.errors import InvalidInput
from rlsweep_core.ranking import Standing
from rlsweep_core.scores import Curve, mean
from rlsweep_core.statistics import estimate


@dataclass(frozen=True)
class Entrant:
    name: str
    detail: str
    seeds: Sequence[Curve]


@dataclass(frozen=True)
class Comparison:
    title: str
    table: Table
    curves: canvas.Picture | None


def compare(chapters: Sequence[Chapter], logs: Sequence[Log], gallery: canvas.Gallery) -> list[Comparison]:
    if len(chapters) + len(logs) < 2:
        return []
    _check_comparable(chapters)
    entrants = defaultdict(list)
    for chapter in chapters:
        for task in chapter.tasks:
            if task.leader.standing.score is not None:
                entrants[task.name].append(Entrant(chapter.name, task.leading, task.seeds(task.leader.standing)))
    tasks = {task.name: _values(task.name) for chapter in chapters for task in chapter.tasks}
    for log in logs:
        by_task = defaultdict(list)
        for path, curve in log.read().items():
            for name in _tasks_of(path, tasks):
                by_task[name].append(curve)
        for name, seeds in by_task.items():
            entrants[name].append(Entrant(text.plain(log.name), text.plain(f"{log.y} in {log.files}"), seeds))
    shared = [name for name, each in entrants.items() if len(each) > 1]
    drawn = shared[: gallery.tasks]
    return [_compare(name, entrants[name], chapters[0], gallery if name in drawn else None) for name in shared]


def _check_comparable(chapters: Sequence[Chapter]) -> None:
    for first, other in pairwise(chapter for chapter in chapters if chapter.tasks):
        if (first.metric, first.goal) != (other.metric, other.goal):
            raise InvalidInput(
                f"{first.name} is to {first.goal} {first.metric!r}, and {other.name} to {other.goal} {other.metric!r}. "
                "Name one metric and goal for both."
            )
        if first.unit != other.unit:
            raise InvalidInput(f"{first.name} counts {first.unit} and {other.name} {other.unit}: they share no axis.")


def _values(task: str) -> frozenset[tuple[str, str]]:
    """The names and values in a task's label. A log of any length serves every budget."""
    parts = (part.partition("=") for part in task.split(", "))
    return frozenset((name, value.strip('"')) for name, _, value in parts if name != "steps")


def _tasks_of(path: Path, tasks: Mapping[str, frozenset[tuple[str, str]]]) -> list[str]:
    """Those whose own values the path holds. A wrong guess would compare scores of different tasks, so none is made."""
    kinds = set(tasks.values())
    if len(kinds) < 2:
        return list(tasks)
    common = frozenset.intersection(*kinds)
    for form in ("{0}={1}", "{1}"):
        held = [kind for kind in kinds - {common} if all(_holds(path, form.format(*each)) for each in kind - common)]
        fullest = [kind for kind in held if not any(kind < other for other in held)]
        if len(fullest) == 1:
            return [task for task, kind in tasks.items() if kind == fullest[0]]
    raise InvalidInput(
        f"Cannot tell which task {path} ran. Its path must hold the values, or else each NAME=VALUE, of just one of: "
        f"{'; '.join(sorted(tasks))}."
    )


def _holds(path: Path, words: str) -> bool:
    """Not as part of a longer word or number."""
    return re.search(rf"(?<![^\W_])(?<!\d\.){re.escape(words)}(?![^\W_]|\.\d)", path.as_posix()) is not None


def _compare(task: str, entrants: Sequence[Entrant], first: Chapter, gallery: canvas.Gallery | None) -> Comparison:
    steps = int(min((seed.steps[-1] for entrant in entrants for seed in entrant.seeds if seed.steps), default=0))
    by_number = {str(number): entrant for number, entrant in enumerate(entrants)}
    standings = [_stand(task, number, entrant, steps) for number, entrant in by_number.items()]
    standings.sort(key=lambda standing: standing.merit(first.goal))
    ranked = [by_number[standing.variant] for standing in standings]
    lines = [
        Line((entrant.name, entrant.detail), standing, found, colour(place, len(ranked)))
        for place, (entrant, standing, found) in enumerate(
            zip(ranked, standings, estimate(standings, first.goal), strict=True)
        )
    ]
    bands = {f"{rank}. {canvas.label(entrant.name, 34)}": band(entrant.seeds) for rank, entrant in enumerate(ranked, 1)}
    figure = draw_curves(bands, first.metric, first.unit) if gallery else None
    caption = (
        "Each sweep's leader: the mean over seeds, and a band from the lowest seed to the highest. Scores are read at "
        "the furthest step that all have reached, and intervals are worked out among these lines alone. "
        "A leader picked from many variants is partly lucky, unless confirmed."
    )
    picture = gallery.add(figure, "comparison", task, "curves", caption) if gallery and figure else None
    return Comparison(text.plain(task), Table(("source", "what"), lines), picture)


def _stand(task: str, name: str, entrant: Entrant, steps: int) -> Standing:
    scores = tuple(_score(seed, steps) for seed in entrant.seeds)
    known = [score for score in scores if score is not None]
    score = mean(known) if len(known) == len(scores) else None
    return Standing(task, name, (), steps, scores, score, TrialState.SUCCEEDED, confirmed=False)


def _score(seed: Curve, steps: int) -> float | None:
    """As a trial's score, but a log's next row may come far later, so it never stands for this step."""
    stop = bisect_right(seed.steps, steps)
    if recent := seed.values[bisect_right(seed.steps, steps * 9 / 10) : stop]:
        return mean(recent)
    return float(np.interp(steps, seed.steps, seed.values)) if stop else None
