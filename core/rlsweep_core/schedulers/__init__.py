"""Schedulers and samplers: pure functions that choose which legs run."""

from collections.abc import Iterator, Set
from functools import partial

from rlsweep_core.control.events import Event, Grant
from rlsweep_core.control.state import State
from rlsweep_core.plan import Variant
from rlsweep_core.schedulers import sources, tpe
from rlsweep_core.schedulers.asha import Asha
from rlsweep_core.schedulers.base import Scheduler
from rlsweep_core.schedulers.confirm import Confirmation
from rlsweep_core.schedulers.pbt import Perturbation
from rlsweep_core.schedulers.population import Explorer, Population, Round
from rlsweep_core.spec import model
from rlsweep_core.spec.space import Space
from rlsweep_core.training import Checker

__all__ = ["Scheduler", "build"]


def build(spec: model.SweepSpec, checker: Checker, starts: sources.Sources = None) -> Scheduler:
    """`starts` is `State.sources`."""
    space = None
    if spec.population or spec.sampler.tpe:
        space = Space(spec, checker, sources.described(starts, checker))
    scheduler = Scheduler()
    if spec.scheduler and spec.scheduler.asha:
        pauses = not spec.program or spec.program.resumable
        scheduler = Asha(spec.scheduler.asha, pauses=pauses, complete=partial(tpe.complete, spec))
    elif spec.population and space:
        scheduler = Population(spec.population, space, spec.sampler.seed, partial(_explorer, spec.population))
    return _Search(spec, space, scheduler) if spec.sampler.tpe or spec.confirm else scheduler


def _explorer(settings: model.Pbt | model.Pb2, ended: Round) -> Explorer:
    if isinstance(settings, model.Pbt):
        return Perturbation(settings.resample_probability)
    from rlsweep_core.schedulers.pb2 import Bandits  # numpy

    return Bandits(ended)


class _Search(Scheduler):
    """A scheduler with TPE before it, or confirmation after it."""

    def __init__(self, spec: model.SweepSpec, space: Space | None, scheduler: Scheduler) -> None:
        self._spec, self._space, self._scheduler = spec, space, scheduler
        self._confirmation = Confirmation(spec.confirm) if spec.confirm else None

    def opening(self, variant: Variant, seed: int) -> Grant:
        return self._scheduler.opening(variant, seed)

    def priority(self, variant: Variant) -> float:
        return self._scheduler.priority(variant)

    def advance(self, state: State, changed: Set[str]) -> Iterator[Event]:
        yield from self._scheduler.advance(state, changed)
        if self._space and not tpe.complete(self._spec, state):
            yield from tpe.propose(self._spec, self._space, self._scheduler, state)
            if tpe.complete(self._spec, state):
                # Rungs can close now, even in tasks to which the last wave added nothing.
                yield from self._scheduler.advance(state, state.trials.keys())
        if self._confirmation:
            # While trials still change, the next call is sure to come and will know more.
            settled = tpe.complete(self._spec, state) and not state.changed
            yield from self._confirmation.advance(state, changed, complete=settled)
