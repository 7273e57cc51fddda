"""The leaders of several sweeps and other libraries' logs, side by side within each task."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
    for log in logs:
        by_task = defaultdict(list)
        for path, curve in log.read().items():
            for name in _tasks_of(path, {task.name for chapter in chapters for task in chapter.tasks}):
                by_task[name].append(curve)
        for name, seeds in by_task.items():
            entrants[name].append(Entrant(text.plain(log.name), text.plain(f"{log.y} in {log.files}"), seeds))
    return [_compare(name, each, chapters[0], gallery) for name, each in entrants.items() if len(each) > 1]


def _check_comparable(chapters: Sequence[Chapter]) -> None:
    started = [chapter for chapter in chapters if chapter.tasks]
    for first, other in zip(started[:1] * len(started), started[1:], strict=False):
        if (first.metric, first.goal) != (other.metric, other.goal):
            raise InvalidInput(
                f"{first.name} is to {first.goal} {first.metric!r}, and {other.name} to {other.goal} {other.metric!r}. "
                "Name one metric and goal for both."
            )
        if first.unit != other.unit:
            raise InvalidInput(f"{first.name} counts {first.unit} and {other.name} {other.unit}: they share no axis.")


def _tasks_of(path: Path, tasks: Collection[str]) -> list[str]:
    """Among several tasks, a log belongs to the one that its path names most fully."""
    if len(tasks) == 1:
        return list(tasks)
    values = {task: [part.partition("=")[2] for part in task.split(", ")] for task in tasks}
    named = {task: sum(len(value) for value in each if value in str(path)) for task, each in values.items()}
    if not any(named.values()):
        known = "; ".join(sorted(tasks))
        raise InvalidInput(f"Cannot tell which task {path} ran. Its path must hold the value of one of: {known}.")
    return [task for task in tasks if named[task] == max(named.values())]


def _compare(task: str, entrants: Sequence[Entrant], first: Chapter, gallery: canvas.Gallery) -> Comparison:
    steps = int(min((seed.end for entrant in entrants for seed in entrant.seeds), default=0))
    by_number: Mapping[str, Entrant] = {str(number): entrant for number, entrant in enumerate(entrants)}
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
    figure = draw_curves(bands, first.metric, first.unit)
    caption = (
        "Each sweep's leader: the mean over seeds, and a band from the lowest seed to the highest. Scores are read at "
        "the furthest step that all have reached, and intervals are worked out among these lines alone. "
        "A leader picked from many variants is partly lucky, unless confirmed."
    )
    picture = gallery.add(figure, "comparison", task, "curves", caption) if figure else None
    return Comparison(text.plain(task), Table(("source", "what"), lines), picture)


def _stand(task: str, name: str, entrant: Entrant, steps: int) -> Standing:
    # A seed whose first value comes far later has nothing to say about this step.
    scores = tuple(seed.score(steps) if seed.steps and seed.steps[0] <= steps else None for seed in entrant.seeds)
    known = [score for score in scores if score is not None]
    score = mean(known) if len(known) == len(scores) else None
    return Standing(task, name, (), steps, scores, score, TrialState.SUCCEEDED, confirmed=False)
