"""Checks of a whole plan: that its ranking would mean something, and that its scheduler can do its work."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.plan import PlannedTrial
from rlsweep_core.spec import probing
from rlsweep_core.spec.grids import Point
from rlsweep_core.spec.messages import shown, suggestion
from rlsweep_core.training import Parameters, Profile

if TYPE_CHECKING:
    from rlsweep_core.spec.space import Space


def check(space: "Space", trials: Sequence[PlannedTrial]) -> None:
    if not trials:
        raise InvalidInput([Problem(("spec", "exclude"), "leaves no trial")])
    problems = [*_grouping(space, trials), *(_population(space, trials) if space.spec.population else ())]
    if space.spec.population or space.spec.sampler.tpe:
        problems += probing.refused_ends(space)
    if problems:
        raise InvalidInput(problems)


def check_shape(point: Point, before: Parameters | None, after: Parameters | None) -> None:
    if changed := _differing(before, after):
        message = "must stay as it is in the Sweep that startFrom names, whose weights would not fit otherwise"
        raise InvalidInput(Problem(point.layer.path((name,)), message) for name in changed)


def check_warmup(space: "Space", point: Point, profile: Profile) -> None:
    """A score from before any learning says nothing about the parameters."""
    spec, warmup = space.spec, profile.warmup.get(space.spec.unit, 0)
    message = f"must be above the warm-up's {warmup:,} {spec.unit}, in which nothing is learned; or shorten the warm-up"
    if point.budget <= warmup:
        own = point.layer.index is not None and spec.cases[point.layer.index].steps
        raise InvalidInput([Problem(("spec", *(("cases", point.layer.index or 0) if own else ()), "steps"), message)])
    if spec.scheduler and spec.scheduler.asha and spec.scheduler.asha.min_steps <= warmup:
        raise InvalidInput([Problem(("spec", "scheduler", "asha", "minSteps"), message)])


def _differing(one: Parameters | None, other: Parameters | None) -> list[str]:
    if one is None or other is None or one == other:
        return []
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))


def _grouping(space: "Space", trials: Sequence[PlannedTrial]) -> Iterator[Problem]:
    group_by, at = space.spec.objective.group_by, ("spec", "objective", "groupBy")
    names = {*space.layers.names, *space.inherited_names}
    names |= {name.partition(".")[0] for name in names if not space.spec.program}
    for index, name in enumerate(group_by or ()):
        if name not in names:
            yield Problem((*at, index), f"no parameter is called {name}{suggestion(name, names)}")
    if group_by is None and space.spec.program and (varied := _varied_text(space, trials)):
        message = (
            f"is required, because {', '.join(varied[:5])} may name different environments, whose scores cannot be "
            f"compared. Write groupBy: [{varied[0]}] if so, and groupBy: [] to rank all variants together"
        )
        yield Problem(at, message)


def _varied_text(space: "Space", trials: Sequence[PlannedTrial]) -> list[str]:
    pairs = {pair for trial in trials for pair in trial.variant.parameters.items() if isinstance(pair[1], str)}
    # Those that may yet be drawn, so that raising `samples` never brings this up.
    drawn = [each for layer in space.layers.layers for each in layer.variables if each.random and each.domain]
    pairs |= {(p.name, value) for p in drawn if p.domain for value in p.domain.choices if isinstance(value, str)}
    counts = Counter(name for name, _ in pairs if name != "env" and name[0] != "_")
    return sorted(name for name, count in counts.items() if count > 1)


def _population(space: "Space", trials: Sequence[PlannedTrial]) -> Iterator[Problem]:
    assert space.spec.population and space.spec.scheduler
    at = ("spec", "scheduler", "pbt" if space.spec.scheduler.pbt else "pb2", "mutate")
    free = {each.name for layer in space.layers.layers for each in layer.variables if each.domain}
    for index, name in enumerate(space.spec.population.mutate or ()):
        if name not in space.layers.names:
            yield Problem((*at, index), f"no parameter is called {name}{suggestion(name, free)}")
        elif name not in free:
            yield Problem((*at, index), f"{name} has no range to move in; give it a distribution or a grid")
    if not (space.spec.population.mutate or any(layer.random for layer in space.layers.layers)):
        yield Problem(at, "there is nothing to mutate; give a parameter a distribution, or name a grid here")
    if min(Counter((trial.variant.task, trial.seed) for trial in trials).values()) < 2:
        yield Problem(("spec", "samples"), "a population needs at least 2 members for each task and seed")
    shapes: dict[str, Parameters | None] = {}
    probed = set()
    for trial in trials:
        point, values = space.origin(trial.variant, trial.seed)
        shape = space.profile(point, values).shape
        for name in _differing(shapes.setdefault(trial.variant.task, shape), shape):
            message = "differs between members, which then cannot copy each other; fix it, or add it to groupBy"
            yield Problem(point.layer.path((name,)), message)
        if (trial.variant.task, point.layer) not in probed:
            probed.add((trial.variant.task, point.layer))
            yield from _mutations(space, point, values)


def _mutations(space: "Space", point: Point, values: Parameters) -> Iterator[Problem]:
    assert space.spec.scheduler
    domains, profile = space.domains(point), space.profile(point, values)
    for name in space.mutable(point):
        path = point.layer.path((name,))
        if space.spec.scheduler.pb2 and not domains[name].numeric:
            yield Problem(path, "pb2 can mutate only numbers; leave this out of mutate, or use pbt")
        for value in domains[name].extremes[:20]:
            if effect := _effect(space, point, values | {name: value}, values, profile):
                yield Problem(path, f"cannot be mutated, because a value of {shown(value)} changes {effect}")
                break


def _effect(space: "Space", point: Point, chosen: Parameters, before: Parameters, profile: Profile) -> str | None:
    with suppress(InvalidInput):  # the scheduler passes over values that the trainer refuses
        values = space.values(point, chosen)
        mutated = space.profile(point, values)
        if _differing(profile.shape, mutated.shape):
            return "the network's shape"
        if space.task(point, values, mutated) != space.task(point, before, profile):
            return "the task"
    return None
