"""Stops a sweep whose every trial fails, before it has spent a pod on each.

The first trials of a plan are alike, so their failure proves little. After a few, only probes from across the whole
plan are started. One that works lifts the suspicion; if all fail too, nothing more starts.
"""

from collections.abc import Iterable

from rlsweep_core.control.state import State
from rlsweep_core.control.trial import TrialState

SUSPICIOUS_FAILURES = 5
PROBES = 7


def startable(state: State) -> Iterable[str]:
    """The waiting trials that may start, in order."""
    if not _suspicious(state):
        return state.waiting
    planned = [trial for trial in state.trials.values() if not trial.left]
    probes = {planned[(len(planned) - 1) * probe // (PROBES - 1)].id for probe in range(PROBES)}
    # One that had begun to work goes on, or a disruption could turn it into a trial that was never tried.
    waiting = (state.trials[name] for name in state.waiting)
    return [trial.id for trial in waiting if trial.id in probes or trial.failures or trial.records]


def tripped(state: State) -> bool:
    return bool(state.waiting) and not state.workers and not startable(state)


def _suspicious(state: State) -> bool:
    counts = state.counts
    if counts[TrialState.FAILED] < SUSPICIOUS_FAILURES:
        return False
    if any(counts[outcome] for outcome in (TrialState.SUCCEEDED, TrialState.PAUSED, TrialState.DIVERGED)):
        return False
    running = (state.trials[name] for worker in state.workers.values() for name in worker.legs)
    return not any(trial.records and not trial.failures for trial in running)
