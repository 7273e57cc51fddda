"""The winner of a search is partly lucky, so each task's leaders run again on seeds that had no part in choosing them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from itertools import count, cycle, islice

from rlsweep_core.control.events import Added, Event, Grant
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial
from rlsweep_core.plan import trial_id
from rlsweep_core.ranking import TROUBLED, recorded_score, stand
from rlsweep_core.schedulers.base import enrol, searching, sign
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
        for trials in self._winner(state, task, entries) if state.population else self._leaders(state, task, entries):
            variant = state.variants[trials[0].variant]
            grants = _replay(state, trials[0]) if state.population else [Grant(variant.budget)]
            new = [
                enrol(state, variant, seed, grants, like=like.seed)
                for seed, like in zip(seeds, cycle(trials))
                if trial_id(variant.id, seed) not in state.trials
            ]
            if new:
                yield Added([], new)

    def _leaders(self, state: State, task: str, entries: list[list[Trial]]) -> Sequence[list[Trial]]:
        judged = [
            (standing.merit(state.goal), trials)
            for trials in entries
            if (standing := stand(state, task, trials, recorded_score, state.goal))
            and standing.score is not None
            and standing.state not in TROUBLED
        ]
        return [trials for _, trials in sorted(judged, key=lambda pair: pair[0])[: self._settings.top]]

    def _winner(self, state: State, task: str, entries: list[list[Trial]]) -> Sequence[list[Trial]]:
        """The member that founded the best schedule of all seeds. A population has one result, so the choice stays."""
        members = [trial for trials in entries for trial in trials if trial.state not in TROUBLED]
        members = [member for member in members if member.score is not None]
        earlier = [trial for variant in self._variants[task] for trial in state.by_variant[variant] if trial.confirming]
        if earlier:
            return [[state.trials[(earlier[0].grants[0].notes or {})["replays"]]]]
        return [[max(members, key=lambda member: sign(state) * (member.score or 0))]] if members else []


def _replay(state: State, winner: Trial) -> list[Grant]:
    return [Grant(part.until, part.parameters, notes={"replays": winner.id}) for part in schedule(state, winner)]
