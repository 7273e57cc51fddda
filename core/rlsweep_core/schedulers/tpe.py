"""The tree-structured Parzen estimator, through Optuna, in waves.

Each wave is proposed by a new study that is told the same things in the same order, whenever that happens. Every grid
point has a study of its own.
"""

import json
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from rlsweep_core.control.events import Added, Event, Noted
from rlsweep_core.control.state import State
from rlsweep_core.errors import InvalidInput
from rlsweep_core.plan import Variant
from rlsweep_core.schedulers.base import WORST, Merit, Scheduler, enrol
from rlsweep_core.spec.domains import Domain, unit_draw
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.space import Point, Space

if TYPE_CHECKING:
    import optuna

PROPOSED = "tpe"
"""The note that counts the samples so far."""
RANDOM_SAMPLES = 8
"""The first ones are drawn at random, as there is nothing to learn from."""
ATTEMPTS = 24
"""How often a sample is proposed again because it is excluded, refused or a repeat. The later half are random."""

Positions = dict[str, float]
"""Where each random parameter lies in its domain, from 0 to 1."""


def complete(spec: SweepSpec, state: State) -> bool:
    """Whether every variant has been proposed."""
    return spec.sampler.tpe is None or state.notes.get(PROPOSED, 0) >= spec.samples


def propose(spec: SweepSpec, space: Space, scheduler: Scheduler, state: State) -> Iterator[Event]:
    """Add the next wave, if its time has come. A wave that adds nothing is followed by the next at once."""
    assert spec.sampler.tpe
    wave, before = spec.sampler.tpe.wave, len(state.trials)
    while not complete(spec, state) and len(state.trials) == before:
        start = state.notes.get(PROPOSED, 0)
        merits = scheduler.evidence(state, start, wave) if start >= RANDOM_SAMPLES else {}
        if merits is None:
            return
        end = min(spec.samples, max(start + wave, RANDOM_SAMPLES))
        searches = [_Search(spec, space, state, number, start, merits) for number in range(len(space.points))]
        for sample in range(start, end):
            for search in searches:
                if (found := search.next(sample)) and found[0].id not in state.variants:
                    variant, positions = found
                    seeds = search.point.seeds
                    yield Noted(_key(search.number, sample), {"variant": variant.id, "positions": positions})
                    yield Added([variant], [enrol(state, variant, s, scheduler.opening(variant, s)) for s in seeds])
        yield Noted(PROPOSED, end)


def _key(point: int, sample: int) -> str:
    return f"tpe/{point}/{sample}"


class _Search:
    """One grid point's part of one wave."""

    def __init__(
        self, spec: SweepSpec, space: Space, state: State, number: int, start: int, merits: dict[str, Merit]
    ) -> None:
        self.number, self._space = number, space
        self.point: Point = space.points[number]
        self._domains = {name: space.domains(self.point)[name] for name in space.random(self.point)}
        notes = [note for sample in range(start) if (note := state.notes.get(_key(number, sample)))]
        self._tried = {_identity(state.variants[note["variant"]]) for note in notes}
        self._study = None
        if start >= RANDOM_SAMPLES and self._domains:
            told = [(state.variants[note["variant"]], note["positions"]) for note in notes if note["variant"] in merits]
            seed = int(unit_draw("tpe", spec.sampler.seed, number, start) * 2**32)
            self._study = _study(self._domains, _ranked(told, merits), seed)

    def next(self, sample: int) -> tuple[Variant, Positions] | None:
        if not self._domains and sample:
            return None
        if self._study is None:
            return self._accept(None, sample)
        for attempt in range(ATTEMPTS):
            asked = self._study.ask() if attempt < ATTEMPTS // 2 else None

            def choose(name: str, domain: Domain, asked: Any = asked, attempt: int = attempt) -> Any:
                if asked is None:
                    return domain.from_unit(unit_draw("tpe", self.number, sample, attempt, name))
                if domain.choices:
                    return domain.choices[asked.suggest_categorical(name, range(len(domain.choices)))]
                return domain.from_unit(asked.suggest_float(name, 0, 1))

            # An asked trial that is never told counts as a bad one, which keeps later proposals away from it.
            if found := self._accept(choose, sample):
                return found
        return None

    def _accept(self, choose: Callable[[str, Domain], Any] | None, sample: int) -> tuple[Variant, Positions] | None:
        try:
            values = self._space.values(self.point, choose, sample)
            variant = self._space.variant(self.point, values, sample)
        except InvalidInput:
            return None
        if variant is None or _identity(variant) in self._tried:
            return None
        self._tried.add(_identity(variant))
        return variant, {name: domain.to_unit(values[name]) for name, domain in self._domains.items() if name in values}


def _identity(variant: Variant) -> str:
    return json.dumps(variant.parameters, sort_keys=True)


def _ranked(told: list[tuple[Variant, Positions]], merits: dict[str, Merit]) -> list[tuple[Positions, float]]:
    """TPE heeds only the order of values. Ranks within a task make one order of rungs, tasks and failures."""
    by_task = defaultdict(list)
    for variant, _ in told:
        by_task[variant.task].append(merits[variant.id])
    ladders = {task: sorted(found) for task, found in by_task.items()}

    def rank(variant: Variant) -> float:
        merit, ladder = merits[variant.id], ladders[variant.task]
        return 0 if merit == WORST else (bisect_left(ladder, merit) + 0.5) / len(ladder)

    return [(positions, rank(variant)) for variant, positions in told]


def _study(domains: dict[str, Domain], told: list[tuple[Positions, float]], seed: int) -> "optuna.Study":
    import optuna
    from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=2, seed=seed, multivariate=True, group=True, constant_liar=True
        )
    study = optuna.create_study(sampler=sampler, direction="maximize")
    for positions, value in told:
        sizes = {name: len(domains[name].choices) for name in positions}
        distributions: dict[str, BaseDistribution] = {
            name: CategoricalDistribution(range(size)) if size else FloatDistribution(0, 1)
            for name, size in sizes.items()
        }
        params = {name: int(at * sizes[name]) if sizes[name] else at for name, at in positions.items()}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=value))
    return study
