"""Successive halving over variants, each judged by the mean of its seeds.

Each task has a ladder of rungs. A rung reads its results in the order in which variants entered it, however they
arrive, so its verdicts depend on the results alone. Meanwhile free slots start new variants.
"""

import heapq
import math
from abc import ABC, abstractmethod
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import Literal

from rlsweep_core.control.events import Event, Grant, Granted, Halted, Noted
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial
from rlsweep_core.plan import Variant
from rlsweep_core.schedulers.base import WORST, Merit, Scheduler, searching, sign
from rlsweep_core.scores import mean
from rlsweep_core.spec import model
from rlsweep_core.spec.domains import unit_draw

Result = float | Literal["unscored", "diverged", "failed"]


def rungs(settings: model.Asha, budget: int) -> list[int]:
    """The steps at which variants are compared."""
    steps, step = [], settings.min_steps
    while step < budget:
        steps.append(step)
        step *= settings.reduction
    return steps


@dataclass(slots=True)
class Entry:
    variant: str
    cause: int
    """The sample whose first result brought this entry about. It never falls along a rung."""
    result: Result | None = None


@dataclass
class Rung:
    step: int
    entries: list[Entry] = field(default_factory=list)
    entered: set[str] = field(default_factory=set)
    read: int = 0
    ranked: list[tuple[float, int]] = field(default_factory=list)
    """The loss and the place of each judged entry, the best first."""
    waiting: list[tuple[float, int]] = field(default_factory=list)
    """The same as a heap, of those that await a verdict."""
    closed: bool = False

    def enter(self, variant: str, cause: int) -> None:
        self.entries.append(Entry(variant, cause))
        self.entered.add(variant)


class Ladder(ABC):
    """One task's rungs, and above them the budget. It is a cache: reading again what was decided changes nothing."""

    def __init__(self, state: State, settings: model.Asha, variants: list[Variant]) -> None:
        self.state, self.reduction = state, settings.reduction
        budget = variants[0].budget
        self.rungs = [Rung(step) for step in (*rungs(settings, budget), budget)]
        self.failed: set[str] = set()
        """The trials that had failed when they were read. Should one be retried, the ladder is out of date."""
        for variant in variants:
            self.add(variant)

    def add(self, variant: Variant) -> None:
        self.rungs[0].enter(variant.id, variant.sample or 0)

    def climb(self, complete: bool) -> Iterator[Event]:
        """`complete`: no more variants will come."""
        for rung, above in pairwise(self.rungs):
            while rung.read < len(rung.entries):
                entry = rung.entries[rung.read]
                entry.result = self._result(entry.variant, rung.step)
                if entry.result is None:
                    break
                yield from self._read(rung, above, entry, entry.result)
                rung.read += 1
            complete = complete and rung.read == len(rung.entries)
            if complete and not rung.closed:
                yield from self._close(rung, above)
                rung.closed = True

    def _result(self, variant: str, step: int) -> Result | None:
        """None until every seed has got to the step, or never will."""
        noted: Result | None = self.state.notes.get(_key(variant, step))
        if noted is not None:
            return noted
        trials = searching(self.state, variant)
        short = [trial for trial in trials if not _got_to(trial, step)]
        if not all(map(_fell, short)):
            return None
        if short:
            self.failed.update(trial.id for trial in short if trial.failed)
            return "failed" if all(trial.failed for trial in short) else "diverged"
        scores = [trial.scores[step] for trial in trials if step in trial.scores]
        return mean(scores) if len(scores) == len(trials) else "unscored"

    def _read(self, rung: Rung, above: Rung, entry: Entry, result: Result) -> Iterator[Event]:
        if result in ("diverged", "failed"):
            if result == "diverged":
                insort(rung.ranked, (math.inf, rung.read))
            yield from self._halt(entry.variant, rung.step, f"Another seed {result} before step {rung.step:,}.")
            return
        # A trial that is run again forgets its scores, which later verdicts rest on.
        if (key := _key(entry.variant, rung.step)) not in self.state.notes:
            yield Noted(key, result)
        if isinstance(result, str):
            # Nothing speaks against a variant that has not yet ended an episode.
            yield from self._promote(entry.variant, rung, above, entry.cause)
            return
        loss = -sign(self.state) * result
        insort(rung.ranked, (loss, rung.read))
        yield from self._judge(rung, above, entry, loss)

    def _quota(self, rung: Rung) -> int:
        return max(1, len(rung.ranked) // self.reduction)

    def _lose(self, variant: str, rung: Rung) -> Iterator[Event]:
        return self._halt(variant, rung.step, f"Not in the best 1/{self.reduction} at step {rung.step:,}.")

    def _halt(self, variant: str, step: int, message: str) -> Iterator[Event]:
        for trial in searching(self.state, variant):
            if (trial.halted, trial.message) != (step, message) and (_got_to(trial, step) or not _fell(trial)):
                yield Halted(trial.id, step, message)

    @abstractmethod
    def _judge(self, rung: Rung, above: Rung, entry: Entry, loss: float) -> Iterator[Event]:
        """What follows from the score that was just ranked."""

    @abstractmethod
    def _promote(self, variant: str, rung: Rung, above: Rung, cause: int) -> Iterator[Event]: ...

    def _close(self, rung: Rung, above: Rung) -> Iterator[Event]:
        """What follows once a rung has read all that it ever will."""
        yield from ()


class PausingLadder(Ladder):
    """Trials wait at each rung. In the end the best 1/reduction of all that came to it are promoted.

    Half as many are promoted while results still come in, always the best that waits. Few of those turn out to be
    mistakes, and however the scores are ordered, they cannot be more than that half.
    """

    def __init__(self, state: State, settings: model.Asha, variants: list[Variant]) -> None:
        super().__init__(state, settings, variants)
        promotions = [
            (grant.notes["place"], level, variant.id, grant.notes["cause"])
            for variant in variants
            for level, grant in enumerate(searching(state, variant.id)[0].grants)
            if grant.notes
        ]
        for _, level, name, cause in sorted(promotions):
            self.rungs[level].enter(name, cause)

    def _judge(self, rung: Rung, above: Rung, entry: Entry, loss: float) -> Iterator[Event]:
        if entry.variant not in above.entered:
            heapq.heappush(rung.waiting, (loss, rung.read))
        # Diverged entries can leave several promotions due. One that was put off would be made by a restart.
        while rung.waiting and len(above.entries) < len(rung.ranked) // (2 * self.reduction):
            _, place = heapq.heappop(rung.waiting)
            yield from self._promote(rung.entries[place].variant, rung, above, entry.cause)

    def _close(self, rung: Rung, above: Rung) -> Iterator[Event]:
        for standing in sorted(rung.waiting):
            variant = rung.entries[standing[1]].variant
            if bisect_left(rung.ranked, standing) < self._quota(rung):
                yield from self._promote(variant, rung, above, rung.entries[-1].cause)
            else:
                yield from self._lose(variant, rung)

    def _promote(self, variant: str, rung: Rung, above: Rung, cause: int) -> Iterator[Event]:
        if variant not in above.entered:
            grant = Grant(above.step, notes={"place": len(above.entries), "cause": cause})
            above.enter(variant, cause)
            for trial in searching(self.state, variant):
                yield Granted(trial.id, grant)


class StoppingLadder(Ladder):
    """For programs that cannot pause: a variant runs on only if it is in the best 1/reduction of those before it."""

    def _judge(self, rung: Rung, above: Rung, entry: Entry, loss: float) -> Iterator[Event]:
        quota = self._quota(rung)
        better, no_worse = (bisect_left(rung.ranked, (loss, place)) for place in (-1, rung.read))
        if no_worse < quota or (better < quota and len(above.entries) < quota):
            return self._promote(entry.variant, rung, above, entry.cause)
        return self._lose(entry.variant, rung)

    def _promote(self, variant: str, rung: Rung, above: Rung, cause: int) -> Iterator[Event]:
        above.enter(variant, cause)
        for trial in searching(self.state, variant):
            if trial.halted == rung.step:  # a retry has changed the verdict
                yield Granted(trial.id, trial.grants[0])


def _key(variant: str, step: int) -> str:
    return f"asha/{variant}/{step}"


def _got_to(trial: Trial, step: int) -> bool:
    return step in trial.scores or trial.reached >= step


def _fell(trial: Trial) -> bool:
    return trial.failed or (trial.head is not None and trial.head.outcome == "diverged")


class Asha(Scheduler):
    def __init__(self, settings: model.Asha, *, pauses: bool, complete: Callable[[State], bool]) -> None:
        """`complete` says whether the sampler has proposed all its variants."""
        self._settings, self._pauses, self._complete = settings, pauses, complete
        self._variants: defaultdict[str, list[Variant]] = defaultdict(list)
        self._known = 0
        self._ladders: dict[str, Ladder] = {}

    def opening(self, variant: Variant, seed: int) -> Grant:
        steps = rungs(self._settings, variant.budget)
        return Grant(steps[0]) if steps and self._pauses else Grant(variant.budget, marks=tuple(steps))

    def priority(self, variant: Variant) -> float:
        # Along a grid the scores often rise, and then each variant would be the best so far and none be stopped.
        return 0 if self._pauses else unit_draw("order", variant.id)

    def advance(self, state: State, changed: Set[str]) -> Iterator[Event]:
        self._admit(state)
        tasks = set()
        for name in changed:
            trial = state.trials[name]
            tasks.add(task := state.variants[trial.variant].task)
            if task in self._ladders and name in self._ladders[task].failed and not trial.failed:
                del self._ladders[task]
        for task in sorted(tasks):
            if task not in self._ladders:
                kind = PausingLadder if self._pauses else StoppingLadder
                self._ladders[task] = kind(state, self._settings, self._variants[task])
            yield from self._ladders[task].climb(self._complete(state))

    def _admit(self, state: State) -> None:
        for variant in reversed(list(islice(reversed(state.variants.values()), len(state.variants) - self._known))):
            self._variants[variant.task].append(variant)
            if ladder := self._ladders.get(variant.task):
                ladder.add(variant)
        self._known = len(state.variants)

    def evidence(self, state: State, samples: int, wave: int) -> dict[str, Merit] | None:
        """Each rung is heard one wave later than the one below, so that proposals seldom wait for a long leg."""
        heard = [
            (level, rung, samples - level * wave)
            for ladder in self._ladders.values()
            for level, rung in enumerate(ladder.rungs[:-1])
        ]
        if any(rung.read < len(rung.entries) and rung.entries[rung.read].cause < end for _, rung, end in heard):
            return None
        merits: dict[str, Merit] = {}
        for level, rung, end in heard:
            for entry in rung.entries[: rung.read]:
                if entry.cause < end and entry.result != "unscored":
                    scored = isinstance(entry.result, int | float)
                    merits[entry.variant] = (level, sign(state) * float(entry.result or 0)) if scored else WORST
        return merits
