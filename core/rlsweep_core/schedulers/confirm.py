"""The winner of a search is partly lucky, so each task's leaders run again on seeds that did not choose them."""

from collections import defaultdict
from collections.abc import Iterator, Set
from itertools import count, islice

from rlsweep_core.control.events import Added, Event, Grant, NewTrial
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial
from rlsweep_core.plan import trial_id
from rlsweep_core.ranking import TROUBLED, recorded_score, stand
from rlsweep_core.schedulers.base import searching, sign
from rlsweep_core.schedulers.lineage import schedule
from rlsweep_core.spec import model

FIRST_SEED = 1_000_000_001
"""Far from the seeds that people write, so that an edit can add those."""


class Confirmation:
    def __init__(self, settings: model.Confirm) -> None:
        self._settings = settings
        self._variants: defaultdict[str, set[str]] = defaultdict(set)
        self._unfinished: defaultdict[str, set[str]] = defaultdict(set)
        self._due: set[str] = set()

    def advance(self, state: State, changed: Set[str], *, complete: bool) -> Iterator[Event]:
        """`complete`: no more variants will come. Leaders that an edit or a retry brings up are confirmed in turn."""
        for name in changed:
            trial = state.trials[name]
            if not trial.confirming:
                task = state.variants[trial.variant].task
                self._variants[task].add(trial.variant)
                (self._unfinished[task].discard if trial.state.ended else self._unfinished[task].add)(name)
                self._due.add(task)
        if complete:
            due, self._due = self._due, set()
            for task in sorted(task for task in due if not self._unfinished[task]):
                yield from self._confirm(state, task)

    def _confirm(self, state: State, task: str) -> Iterator[Event]:
        entries = [searching(state, variant) for variant in sorted(self._variants[task])]
        entries = [planned for trials in entries if (planned := [trial for trial in trials if not trial.left])]
        used = {trial.seed for variant in self._variants[task] for trial in searching(state, variant)}
        seeds = list(islice((seed for seed in count(FIRST_SEED) if seed not in used), self._settings.seed_count))
        for leader in self._winner(state, task, entries) if state.population else self._leaders(state, task, entries):
            grants = _replay(state, leader) if state.population else (Grant(state.variants[leader.variant].budget),)
            if missing := [seed for seed in seeds if trial_id(leader.variant, seed) not in state.trials]:
                yield Added([], [NewTrial(leader.variant, seed, grants, confirming=True) for seed in missing])

    def _leaders(self, state: State, task: str, entries: list[list[Trial]]) -> list[Trial]:
        """One trial of each."""
        standings = (stand(state, task, trials, recorded_score, state.goal) for trials in entries)
        sound = [each for each in standings if each and each.score is not None and each.state not in TROUBLED]
        sound.sort(key=lambda standing: standing.merit(state.goal))
        return [state.trials[standing.trials[0]] for standing in sound[: self._settings.top]]

    def _winner(self, state: State, task: str, entries: list[list[Trial]]) -> list[Trial]:
        """The best member of any seed, if there is one. A population has one result, so the first choice stays."""
        for variant in self._variants[task]:
            for trial in state.by_variant[variant]:
                if trial.confirming and trial.grants[0].notes:
                    return [state.trials[trial.grants[0].notes["replays"]]]
        sound = [t for trials in entries for t in trials if t.state not in TROUBLED and t.score is not None]
        return sorted(sound, key=lambda member: -sign(state) * (member.score or 0))[:1]


def _replay(state: State, winner: Trial) -> tuple[Grant, ...]:
    return tuple(Grant(part.until, part.parameters, notes={"replays": winner.id}) for part in schedule(state, winner))
