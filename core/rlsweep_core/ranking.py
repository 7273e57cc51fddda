"""Which variants lead. Seeds are replicates: a variant is judged by all of them, at a step that all have reached."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.scores import mean
from rlsweep_core.training import Goal

ScoreAt = Callable[[Trial, int], float | None]

TROUBLED = (TrialState.FAILED, TrialState.DIVERGED)
# A variant takes the first of these that one of its seeds is in.
PRECEDENCE = (*TROUBLED, TrialState.RUNNING, TrialState.PENDING, TrialState.PAUSED, TrialState.STOPPED)
LEADERS = 5


@dataclass(frozen=True, slots=True)
class Standing:
    """One line of a ranking: a variant over its seeds, or a population over the winner of each seed."""

    task: str
    variant: str
    trials: tuple[str, ...]
    steps: int
    scores: tuple[float | None, ...]
    """Each trial's, at `steps`."""
    score: float | None
    """Their mean; None unless every trial has one."""
    state: TrialState
    confirmed: bool

    def merit(self, goal: Goal) -> tuple[bool, bool, bool, int, float, str]:
        """Sorts the best first."""
        score = (self.score or 0) * (-1 if goal == "maximize" else 1)
        return not self.confirmed, self.state in TROUBLED, self.score is None, -self.steps, score, self.variant

    def best_trial(self, goal: Goal) -> str:
        """Only where there is a score."""
        choose = max if goal == "maximize" else min
        return choose(zip(self.scores, self.trials, strict=True))[1]


def recorded_score(trial: Trial, step: int) -> float | None:
    """The score at a step where the state has it, and otherwise at the last step before that which it has."""
    if step == trial.judged_at:
        return trial.score
    return trial.scores.get(max((mark for mark in trial.scores if mark <= step), default=-1))


def stand(state: State, task: str, trials: Sequence[Trial], score_at: ScoreAt, goal: Goal) -> Standing | None:
    """Judge a variant's trials, or a population's. None if an edit removed them all before they had run."""
    planned = any(not trial.left for trial in trials)
    trials = [t for t in trials if not t.left or t.state == TrialState.SUCCEEDED or (not planned and t.records)]
    fresh = [trial for trial in trials if trial.confirming]
    confirmed = bool(fresh) and all(trial.state.ended for trial in fresh)
    trials = fresh if confirmed else [trial for trial in trials if not trial.confirming]
    if not trials:
        return None
    if state.population and not confirmed:
        trials = _winners(trials, score_at, goal)
    steps = min(trial.judged_at for trial in trials)
    scores = tuple(score_at(trial, steps) for trial in trials)
    known = [score for score in scores if score is not None]
    states = {trial.state for trial in trials}
    overall = next((candidate for candidate in PRECEDENCE if candidate in states), TrialState.SUCCEEDED)
    score = mean(known) if len(known) == len(scores) else None
    # Fresh seeds that failed confirm nothing.
    confirmed = confirmed and overall == TrialState.SUCCEEDED
    return Standing(task, trials[0].variant, tuple(t.id for t in trials), steps, scores, score, overall, confirmed)


def _winners(members: Sequence[Trial], score_at: ScoreAt, goal: Goal) -> list[Trial]:
    by_seed = defaultdict(list)
    for member in members:
        by_seed[member.seed].append(member)
    return [_winner(by_seed[seed], score_at, goal) for seed in sorted(by_seed)]


def _winner(members: list[Trial], score_at: ScoreAt, goal: Goal) -> Trial:
    members = [member for member in members if member.state not in TROUBLED] or members
    steps = min(member.judged_at for member in members)

    def merit(member: Trial) -> tuple[bool, float, str]:
        score = score_at(member, steps)
        return score is None, (score or 0) * (-1 if goal == "maximize" else 1), member.id

    return min(members, key=merit)


def rank(
    state: State,
    score_at: ScoreAt = recorded_score,
    *,
    goal: Goal | None = None,
    task_of: Callable[[str], str] | None = None,
) -> dict[str, list[Standing]]:
    """Every task's standings, the best first. `task_of` maps a variant's id to a task other than its own."""
    entries: defaultdict[tuple[str, str], list[Trial]] = defaultdict(list)
    for name, trials in state.by_variant.items():
        task = task_of(name) if task_of else state.variants[name].task
        entries[task, _entry(state, name)] += trials
    judged_by = goal or state.goal
    ranking = defaultdict(list)
    for (task, _), trials in entries.items():
        if standing := stand(state, task, trials, score_at, judged_by):
            ranking[task].append(standing)
    return {task: sorted(ranking[task], key=lambda s: s.merit(judged_by)) for task in sorted(ranking)}


def _entry(state: State, variant: str) -> str:
    return f"population {state.variants[variant].task}" if state.population else variant


class Leaderboard:
    """Each task's first few standings, kept up to date at a cost that follows the trials that change."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._variants: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._standings: defaultdict[str, dict[str, Standing]] = defaultdict(dict)
        self._top: dict[str, list[str]] = {}

    @property
    def tasks(self) -> Iterable[str]:
        """Those that have a score."""
        return self._top

    def leaders(self, task: str) -> list[Standing]:
        return [self._standings[task][entry] for entry in self._top[task]]

    def update(self, changed: Iterable[str]) -> None:
        state = self._state
        touched: defaultdict[str, set[str]] = defaultdict(set)
        for variant in {state.trials[name].variant for name in changed if state.trials[name].writers}:
            entry = _entry(state, variant)
            self._variants[entry][variant] = None
            touched[state.variants[variant].task].add(entry)
        for task in sorted(touched):
            self._update_task(task, touched[task])

    def _update_task(self, task: str, entries: set[str]) -> None:
        state, standings, top = self._state, self._standings[task], self._top.get(task, [])
        slipped = False
        for entry in entries:
            trials = [trial for variant in self._variants[entry] for trial in state.by_variant[variant]]
            before, after = standings.pop(entry, None), stand(state, task, trials, recorded_score, state.goal)
            if after and after.score is not None:
                standings[entry] = after
            if before and entry in top:
                slipped |= entry not in standings or standings[entry].merit(state.goal) > before.merit(state.goal)
        # Only when a leader slips can one that has not changed move up.
        candidates = standings.keys() if slipped else standings.keys() & {*top, *entries}
        self._top[task] = heapq.nsmallest(LEADERS, candidates, key=lambda entry: standings[entry].merit(state.goal))
        if not self._top[task]:
            del self._top[task]
