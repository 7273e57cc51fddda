"""Learning progress, and choosing by it (Colas et al., 2019; for regions, Baranes and Oudeyer, 2013)."""

from collections.abc import Iterator

import numpy as np

from rlsweep_trainer.arrays import Array, Arrays

KEPT = 2000
"""Of each task's outcomes: twice the longest queue."""
SPLIT_ABOVE, SHARPNESS, UNIFORM_REGIONS = 200, 20, 0.2


def progress(successes: Array, window: int) -> float:
    """Half the change in competence. A fall counts as a rise does, which brings a forgotten task back."""
    if not (window := min(window, len(successes) // 2)):
        return 0.0
    return abs(float(successes[-window:].mean() - successes[-2 * window : -window].mean())) / 2


def shares(progresses: Array, uniform_share: float) -> Array:
    if not progresses.any():
        return np.full(len(progresses), 1 / len(progresses))
    return np.asarray(uniform_share / len(progresses) + (1 - uniform_share) * progresses / progresses.sum())


class Outcomes:
    """The goals of each task's latest self-tests, and whether they were reached."""

    def __init__(self, slices: list[slice], goal_size: int) -> None:
        self._slices = slices
        self._goals, self._successes = np.zeros((KEPT, goal_size), np.float32), np.zeros((len(slices), KEPT), bool)
        self._counts = np.zeros(len(slices), np.int64)

    def arrays(self) -> Arrays:
        return {"tested_goals": self._goals, "test_successes": self._successes, "test_counts": self._counts}

    def add(self, task: int, goal: Array, success: bool) -> None:
        """`goal` is the task's slice."""
        for queue, newest in (self._goals[:, self._slices[task]], goal), (self._successes[task], success):
            queue[:-1], queue[-1] = queue[1:], newest
        self._counts[task] = min(self._counts[task] + 1, KEPT)

    def successes(self, task: int) -> Array:
        return self._successes[task, KEPT - self._counts[task] :]

    def competence(self, task: int, window: int) -> float:
        successes = self.successes(task)
        return float(successes[-min(window, len(successes) // 2) :].mean()) if len(successes) else 0.0

    def promising_goal(self, task: int, window: int, rng: np.random.Generator) -> Array | None:
        """One from a region that is chosen by its progress. None until there is more than one region."""
        successes = self.successes(task)
        if len(successes) <= SPLIT_ABOVE:
            return None
        goals = self._goals[-len(successes) :, self._slices[task]]
        boxes, progresses = zip(*regions(np.array([goals.min(0), goals.max(0)]), goals, successes, window), strict=True)
        weights = np.exp(SHARPNESS * np.array(progresses) * (rng.random() >= UNIFORM_REGIONS))
        return np.asarray(rng.uniform(*boxes[rng.choice(len(boxes), p=weights / weights.sum())]))


def regions(box: Array, goals: Array, successes: Array, window: int) -> Iterator[tuple[Array, float]]:
    """Boxes, `[2, size]`, with their progress. A crowded one is cut where its halves differ most in that."""
    quartiles = np.quantile(goals, (0.25, 0.5, 0.75), axis=0) if len(goals) > SPLIT_ABOVE else ()
    cuts = [(axis, at, goals[:, axis] < at) for row in quartiles for axis, at in enumerate(row)]
    if not (cuts := [cut for cut in cuts if cut[2].any()]):
        yield box, progress(successes, window)
        return
    axis, at, below = max(
        cuts, key=lambda cut: abs(progress(successes[cut[2]], window) - progress(successes[~cut[2]], window))
    )
    for side, inside in (1, below), (0, ~below):
        half = box.copy()
        half[side, axis] = at
        yield from regions(half, goals[inside], successes[inside], window)
