"""What every scheduler is, and the plain one."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from rlsweep_core.control.events import Event, Grant, NewTrial
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.plan import Variant, trial_id
from rlsweep_core.ranking import TROUBLED
from rlsweep_core.scores import mean

Merit = tuple[int, float]
"""How far a variant got, then how well it did there. More is better."""
WORST: Merit = (-1, 0)


class Scheduler:
    """Chooses legs. This one gives every trial its whole budget at once.

    What a scheduler decides may depend on results alone: never on timing, on the order in which results arrive, or on
    memory that `state` cannot rebuild. Every trial that it leaves `Paused` it must one day grant or halt.
    """

    def opening(self, variant: Variant, seed: int) -> Grant:
        """A new trial's first leg."""
        return Grant(until=variant.budget)

    def priority(self, variant: Variant) -> float:
        """Planned trials start in this order, and where it is equal in the plan's."""
        return 0

    def advance(self, state: State, changed: Set[str]) -> Iterator[Event]:
        """Yield what follows now that these trials have changed; after a restart or an edit, that is all of them.

        Each event is applied to `state` before the generator goes on. It is called again until it changes no trial.
        """
        yield from ()

    def evidence(self, state: State, samples: int, wave: int) -> dict[str, Merit] | None:
        """What a sampler that has proposed this many samples may learn from, by variant. None: it must wait."""
        if any(count for status, count in state.counts.items() if not status.ended):
            return None
        return {name: _merit(state, searching(state, name)) for name in state.variants}


def _merit(state: State, trials: Sequence[Trial]) -> Merit:
    scores = [trial.score for trial in trials if trial.score is not None and trial.state not in TROUBLED]
    return (0, sign(state) * mean(scores)) if len(scores) == len(trials) else WORST


def sign(state: State) -> int:
    """The factor that makes more of the objective better."""
    return 1 if state.goal == "maximize" else -1


def searching(state: State, variant: str) -> list[Trial]:
    """A variant's trials, without those that confirm it."""
    return [trial for trial in state.by_variant[variant] if not trial.confirming]


def busy(trial: Trial) -> bool:
    return trial.state in (TrialState.PENDING, TrialState.RUNNING)


def enrol(state: State, variant: Variant, seed: int, opening: Grant) -> NewTrial:
    """A new trial. Under `startFrom` its first leg takes over from its source."""
    if variant.source and state.sources:
        source = state.sources[trial_id(variant.source, seed)]
        opening = replace(opening, donor=source.trial, snapshot=source.snapshot)
    return NewTrial(variant.id, seed, (opening,))
