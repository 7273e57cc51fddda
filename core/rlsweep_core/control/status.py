"""A summary of bounded size: the same for the operator, a local run and whoever reads the store."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from rlsweep_core.control import breaker
from rlsweep_core.control.forecast import expected_steps
from rlsweep_core.control.messages import Live, Progress
from rlsweep_core.control.observation import Trouble
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.errors import Damaged, NotFound
from rlsweep_core.ranking import Leaderboard, Standing
from rlsweep_core.scores import mean
from rlsweep_core.store import Store, layout
from rlsweep_core.store.codec import decode
from rlsweep_core.training import Goal, Parameters

MAX_TASKS = 16
MAX_LIVE = 16 << 20
STALE_SECONDS = 60


class Phase(StrEnum):
    PENDING = "Pending"
    RUNNING = "Running"
    SUSPENDED = "Suspended"
    COMPLETE = "Complete"
    FAILED = "Failed"

    @property
    def final(self) -> bool:
        return self in (Phase.COMPLETE, Phase.FAILED)


@dataclass(frozen=True)
class Leader:
    standing: Standing
    parameters: Parameters
    curve: dict[int, float]
    """The mean score over its seeds, at the recorded steps that all of them have."""


@dataclass(frozen=True)
class Status:
    phase: Phase
    trouble: Trouble | None
    """Why nothing is moving; in the phase `Failed`, why it failed."""
    metric: str
    goal: Goal
    trials: dict[TrialState, int]
    steps_done: int
    steps_planned: int
    """Under ASHA, TPE or `confirm`, an estimate until it ends."""
    steps_per_second: float
    seconds_left: float | None
    leaders: dict[str, list[Leader]]
    """For the first `MAX_TASKS` tasks that have a score."""
    tasks: int
    workers: int
    gpus: int
    gpu_seconds: float
    retries: int
    disruptions: int
    stored_bytes: int
    started_at: float | None
    ended_at: float | None
    last_snapshot_at: float | None

    @property
    def total(self) -> int:
        return sum(self.trials.values())

    @property
    def done(self) -> int:
        return sum(count for state, count in self.trials.items() if state.ended)

    @property
    def best_score(self) -> float | None:
        """The leader's, where there is one task. Scores of different tasks cannot be compared."""
        return next(iter(self.leaders.values()))[0].standing.score if self.leaders and self.tasks == 1 else None


def read_live(store: Store, state: State) -> dict[int, Live]:
    """What each running worker last said of itself."""

    def read(writer: str) -> Live | None:
        try:
            return decode(Live, store.get(layout.live(writer), limit=MAX_LIVE))
        except (NotFound, Damaged):
            return None

    writers = {number: worker.writer for number, worker in state.workers.items() if worker.writer and worker.legs}
    found = store.each(read, list(writers.values()))
    return {number: live for number, live in zip(writers, found, strict=True) if live}


def in_flight(state: State, lives: Mapping[int, Live]) -> Iterator[tuple[Trial, Progress]]:
    """The running trials that are known to be beyond their last record."""
    for number, live in lives.items():
        for name in state.workers[number].legs if number in state.workers else ():
            trial, progress = state.trials[name], live.trials.get(name)
            if progress and progress.parent == (trial.head.id if trial.head else None):
                yield trial, progress


def summarize(
    state: State, board: Leaderboard, lives: Mapping[int, Live], now: float, trouble: Trouble | None = None
) -> Status:
    """`trouble` is what only the caller can know, such as a pod that cannot start."""
    ahead = sum(max(0, min(p.step, t.grants[-1].until) - t.judged_at) for t, p in in_flight(state, lives) if t.wanted)
    rate = sum(live.rate for number, live in lives.items() if number in state.workers and now - live.at < STALE_SECONDS)
    done = state.steps_done + ahead
    joined = [worker for worker in state.workers.values() if worker.joined_at is not None]
    phase = _phase(state)
    planned = state.steps_planned if phase.final else expected_steps(state)
    return Status(
        phase=phase,
        trouble=_failure(state) if phase == Phase.FAILED else trouble or _blockage(state, phase),
        metric=state.metric,
        goal=state.goal,
        trials={trial_state: state.counts[trial_state] for trial_state in TrialState},
        steps_done=done,
        steps_planned=planned,
        steps_per_second=rate,
        seconds_left=max(0, planned - done) / rate if rate > 0 else None,
        leaders={
            task: [_leader(state, standing) for standing in board.leaders(task)]
            for task in sorted(islice(board.tasks, MAX_TASKS))
        },
        tasks=len(state.tasks),
        workers=len(state.workers),
        gpus=sum(worker.gpus for worker in joined),
        gpu_seconds=state.gpu_seconds + sum(w.gpus * max(0, now - (w.joined_at or now)) for w in joined),
        retries=state.retries,
        disruptions=state.disruptions,
        stored_bytes=state.stored_bytes,
        started_at=state.started_at,
        ended_at=state.ended_at if phase.final else None,
        last_snapshot_at=state.last_snapshot_at,
    )


def _phase(state: State) -> Phase:
    unfinished = any(count for trial_state, count in state.counts.items() if not trial_state.ended)
    if not state.trials:
        return Phase.PENDING
    if state.workers:
        started = state.steps_done or any(worker.writer for worker in state.workers.values())
        return Phase.RUNNING if started else Phase.PENDING
    if breaker.tripped(state):
        return Phase.FAILED
    if not unfinished:
        return Phase.FAILED if state.counts[TrialState.FAILED] else Phase.COMPLETE
    return Phase.SUSPENDED if state.spec.get("suspend") else Phase.PENDING


def _failure(state: State) -> Trouble:
    first = next(trial for trial in state.trials.values() if trial.state == TrialState.FAILED)
    count, example = state.counts[TrialState.FAILED], f"Trial {first.id}: {first.message}"
    advice = "Mend the cause, then run `rlsweep retry`."
    if state.waiting:
        stopped = f"All {count} trials tried have failed, so the other {len(state.waiting)} were not started."
        return Trouble("EveryTrialFailing", f"{stopped} {advice} {example}")
    return Trouble("TrialsFailed", f"{count} of {len(state.trials)} trials failed. {advice} {example}")


def _blockage(state: State, phase: Phase) -> Trouble | None:
    if not state.blocked or phase not in (Phase.PENDING, Phase.RUNNING):
        return None
    held_up = bool(state.waiting or state.tries) and not any(worker.writer for worker in state.tries)
    return Trouble("WorkerCannotStart", state.blocked) if held_up else None


def _leader(state: State, standing: Standing) -> Leader:
    scores = [state.trials[name].scores for name in standing.trials]
    steps = sorted(step for step in set(scores[0]).intersection(*scores) if step <= standing.steps)
    curve = {step: mean([each[step] for each in scores]) for step in steps}
    return Leader(standing, state.trials[standing.trials[0]].parameters(state.variants[standing.variant]), curve)
