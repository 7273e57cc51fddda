"""How far a ranking can be trusted. Seeds are the only replicates, and scores are compared only at equal steps."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from rlsweep_core.plan import Variant
from rlsweep_core.ranking import TROUBLED, Standing
from rlsweep_core.scores import mean
from rlsweep_core.training import Goal, Parameters

Floats = NDArray[np.float64]

RISK = 0.05
RESAMPLES = 2000
CONTENDERS = 20
# Enough seeds to tell how far those of a task scatter; more would only cost time.
_WITNESSES = 512
# In standard errors. Scatter that is borrowed rests on more seeds than a variant's own, but has heavy tails.
_BORROWED_REACH = 2.6


@dataclass(frozen=True, slots=True)
class Estimate:
    """What a standing's seeds say beyond their mean."""

    iqm: float | None = None
    low: float | None = None
    high: float | None = None
    """The 95% interval of the mean. None for one seed."""
    tied: bool | None = None
    """Whether it cannot be told apart from the leader. None for the leader, and where there is no fair test."""


@dataclass(frozen=True, slots=True)
class Aggregate:
    """One choice of parameters, over every task."""

    parameters: Parameters
    """Without those that follow from the task."""
    case: str | None
    variants: tuple[str, ...]
    """One for each task."""
    iqm: float
    """Of all its seeds' scores, each scaled so that its task's worst is 0 and its best is 1."""
    low: float | None
    high: float | None
    improvement: float | None
    """The probability that a run of the first aggregate beats a run of this one on a random task."""


def iqm(scores: Sequence[float]) -> float:
    """The mean without the lowest and the highest quarter, each rounded down."""
    cut = len(scores) // 4
    return mean(sorted(scores)[cut : len(scores) - cut])


def _margin(deviation: Floats, count: Floats) -> Floats:
    """Half the width of Student's interval of a mean. NaN for one value."""
    counts, where = np.unique(count, return_inverse=True)
    half: Floats = stdtrit(counts - 1, 1 - RISK / 2)[where] * deviation / np.sqrt(count)
    return half


def estimate(standings: Sequence[Standing], goal: Goal) -> list[Estimate]:
    """One for each of a task's standings, whose first is the leader."""
    estimates = [Estimate() if each.score is None else Estimate(iqm(_scores(each))) for each in standings]
    by_steps = defaultdict(list)
    for place, standing in enumerate(standings):
        if standing.score is not None and len(standing.scores) > 1:
            by_steps[standing.steps].append(place)
    for places in by_steps.values():
        with np.errstate(all="ignore"):
            seeds = _Seeds([standings[place] for place in places])
            low, high = seeds.intervals()
            tied = seeds.tied_with_first(low, high, goal)
        for index, place in enumerate(places):
            if math.isfinite(low[index]) and math.isfinite(high[index]):
                fair = places[0] == 0 and place > 0 and standings[place].state not in TROUBLED
                verdict = bool(tied[index]) if fair else None
                estimates[place] = Estimate(estimates[place].iqm, float(low[index]), float(high[index]), verdict)
    return estimates


class _Seeds:
    """The scores of several variants of one task, at one step."""

    def __init__(self, standings: Sequence[Standing]) -> None:
        counts = np.array([len(standing.scores) for standing in standings])
        self.count: Floats = counts.astype(float)
        self.mean: Floats = np.array([standing.score for standing in standings], float)
        self._scores: Floats = np.array([score for standing in standings for score in standing.scores], float)
        self._owner = np.repeat(np.arange(len(standings)), counts)
        self._starts = np.cumsum(counts) - counts
        squares = np.add.reduceat((self._scores - self.mean[self._owner]) ** 2, self._starts)
        self.variance: Floats = squares / (self.count - 1)

    def intervals(self) -> tuple[Floats, Floats]:
        """Student's intervals, widened where a variant's seeds agree more than those of variants like it.

        Three seeds often miss a rare collapse or a long tail altogether, and then nothing in them shows it. But another
        variant with one seed that scored like these, and one far off, does. So each interval is at least as wide as the
        scatter of such variants makes it, though never past the scores that they reached.
        """
        half = _margin(np.sqrt(self.variance), self.count)
        low, high = self.mean - half, self.mean + half
        chosen = np.flatnonzero(np.isfinite(self.variance[self._owner]))
        chosen = chosen[np.argsort(self._scores[chosen], kind="stable")][:: len(chosen) // _WITNESSES + 1]
        scores, owner = self._scores[chosen], self._owner[chosen]
        variance = self.variance[owner]
        least = np.minimum.reduceat(self._scores, self._starts)[owner]
        most = np.maximum.reduceat(self._scores, self._starts)[owner]
        firsts, lasts = np.searchsorted(scores, low, "left"), np.searchsorted(scores, high, "right")
        reach = np.minimum(_margin(np.ones_like(half), self.count), _BORROWED_REACH / np.sqrt(self.count))
        for index in np.flatnonzero(firsts < lasts):
            alike = slice(firsts[index], lasts[index])
            borrowed = reach[index] * math.sqrt(variance[alike].mean())
            low[index] = min(low[index], max(self.mean[index] - borrowed, least[alike].min()))
            high[index] = max(high[index], min(self.mean[index] + borrowed, most[alike].max()))
        return low, high

    def tied_with_first(self, low: Floats, high: Floats, goal: Goal) -> NDArray[np.bool_]:
        """Welch's test, one-sided. Any of the variants might have come first by luck, so the risk is split among them.

        Then the truly best one is called worse than the leader in at most one sweep of twenty.
        """
        lead = (self.mean[0] - self.mean) * (1 if goal == "maximize" else -1)
        # Each variance is that of its interval's side towards the other, so the verdict agrees with what is shown.
        worse, better = (low, high) if goal == "maximize" else (high, low)
        ends = np.concatenate([worse[:1], better[1:]])
        own = ((ends - self.mean) / _margin(np.sqrt(self.count), self.count)) ** 2
        both = own + own[0]
        freedom = 1 / ((own / both) ** 2 / (self.count - 1) + (own[0] / both) ** 2 / (self.count[0] - 1))
        # Borrowed scatter rules out the tiny variances behind Student's far tail, so the normal's is used out there.
        stretch = ndtri(RISK / max(1, len(lead) - 1)) / ndtri(RISK)
        needed = np.where(both > 0, stdtrit(freedom, 1 - RISK) * stretch * np.sqrt(both), 0)
        tied: NDArray[np.bool_] = ~(lead > needed)
        return tied


def aggregate(
    ranking: Mapping[str, Sequence[Standing]], variants: Mapping[str, Variant], goal: Goal
) -> list[Aggregate]:
    """The best choices of parameters over all tasks (Agarwal et al. 2021), the best first.

    A choice takes part if it has come as far as any other in every task. Empty unless two tasks share two choices.
    """
    choice_of = _choices([[variants[standing.variant] for standing in task] for task in ranking.values()])
    tasks = [
        {json.dumps(choice_of(variants[standing.variant]), sort_keys=True): standing for standing in _furthest(task)}
        for task in ranking.values()
    ]
    shared = [key for key in tasks[0] if all(key in task for task in tasks)] if len(tasks) > 1 else []
    if len(shared) < 2:
        return []
    scaled = [_scale({key: _scores(task[key]) for key in shared}, goal) for task in tasks]
    points = {key: iqm([score for task in scaled for score in task[key]]) for key in shared}
    best = sorted(shared, key=lambda key: -points[key])[:CONTENDERS]
    runs = {key: [np.array(task[key]) for task in scaled] for key in best}
    aggregates = []
    for key in best:
        ids = tuple(task[key].variant for task in tasks)
        improvement = None if key == best[0] else probability_of_improvement(runs[best[0]], runs[key])
        low, high = stratified_interval(runs[key]) or (None, None)
        aggregates.append(Aggregate(*choice_of(variants[ids[0]]), ids, points[key], low, high, improvement))
    return aggregates


def stratified_interval(tasks: Sequence[Floats]) -> tuple[float, float] | None:
    """The 95% interval of the interquartile mean of all scores, resampling seeds within each task."""
    fewest = min(map(len, tasks))
    if fewest < 2:
        return None
    rng = np.random.default_rng(0)
    resamples = np.sort(np.hstack([rng.choice(scores, (RESAMPLES, len(scores))) for scores in tasks]))
    count = resamples.shape[1]
    means = resamples[:, count // 4 : count - count // 4].mean(axis=1)
    # The resamples' percentiles are far too narrow for a few seeds, so their spread gets Student's corrections.
    half = float(stdtrit(count - len(tasks), 1 - RISK / 2) * means.std() * math.sqrt(fewest / (fewest - 1)))
    middle = iqm(np.hstack(tasks).tolist())
    return middle - half, middle + half


def probability_of_improvement(ours: Sequence[Floats], theirs: Sequence[Floats]) -> float:
    """Over tasks, the mean share of pairs of runs in which ours scored more. A draw counts half."""
    return mean([float(np.sign(a[:, None] - b).mean() + 1) / 2 for a, b in zip(ours, theirs, strict=True)])


def _scores(standing: Standing) -> list[float]:
    return [score for score in standing.scores if score is not None]


def _furthest(standings: Sequence[Standing]) -> list[Standing]:
    sound = [standing for standing in standings if standing.score is not None and standing.state not in TROUBLED]
    steps = max((standing.steps for standing in sound), default=0)
    return [standing for standing in sound if standing.steps == steps]


def _scale(scores: Mapping[str, list[float]], goal: Goal) -> dict[str, list[float]]:
    worst, best = min(map(min, scores.values())), max(map(max, scores.values()))
    if goal == "minimize":
        worst, best = best, worst
    # Halved, so that the difference of two finite scores is finite.
    span = best / 2 - worst / 2
    return {key: [(x / 2 - worst / 2) / span if span else 0.5 for x in each] for key, each in scores.items()}


def _choices(tasks: Sequence[Sequence[Variant]]) -> Callable[[Variant], tuple[Parameters, str | None]]:
    """What identifies a variant across tasks: all but what has one value in each task, and differs between them."""

    def follows_task(values: list[set[str]]) -> bool:
        return all(len(each) <= 1 for each in values) and any(each != values[0] for each in values)

    names = {name for task in tasks for variant in task for name in variant.parameters}
    given = {
        name
        for name in names
        if follows_task([{repr(v.parameters[name]) for v in task if name in v.parameters} for task in tasks])
    }
    cases = [{variant.case for variant in task} for task in tasks]
    shared_cases = cases[0].intersection(*cases) if cases else set()
    return lambda variant: (
        {name: value for name, value in variant.parameters.items() if name not in given},
        variant.case if variant.case in shared_cases else None,
    )
