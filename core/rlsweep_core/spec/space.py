"""A spec's parameter space, and its expansion into trials."""

import hashlib
import itertools
import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.plan import MAX_TRIALS, Plan, PlannedTrial, Variant
from rlsweep_core.spec import grids, probing, soundness
from rlsweep_core.spec.base import canonical
from rlsweep_core.spec.domains import Domain, unit_draw
from rlsweep_core.spec.expressions import Evaluator, Expression
from rlsweep_core.spec.grids import Point
from rlsweep_core.spec.layers import PARAMETERS, Layer, read_layers
from rlsweep_core.spec.limits import MAX_COST, MAX_PROBLEMS
from rlsweep_core.spec.messages import Where
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.parameters import Parameter
from rlsweep_core.training import Checker, Goal, Parameters, Profile

__all__ = ["Point", "Source", "Space", "expand"]

Chosen = Mapping[str, Any] | Callable[[str, Domain], Any] | None
TPE_PROBES = 8
"""Samples that are resolved at each point to check a space whose real samples TPE has yet to propose."""

_JSON = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, check_circular=False)
_BARE = re.compile(r"(?!(true|false|null)$)[^\W\d][\w:./-]*")


@dataclass(frozen=True)
class Source:
    """A trial to start from."""

    trial: str
    seed: int
    parameters: Parameters
    shape: Parameters | None


class Space:
    def __init__(self, spec: SweepSpec, checker: Checker, sources: Sequence[Source] = ()) -> None:
        self.spec, self._checker, self._evaluator = spec, checker, Evaluator()
        self.layers = read_layers(canonical(spec.to_dict()))
        self._sources: dict[str, list[Source]] = {}
        for source in _with_seeds(sources, spec):
            self._sources.setdefault(source.trial.rpartition("-")[0], []).append(source)
        self.inherited_names = {name for source in sources for name in source.parameters}
        if sources and (unknown := list(self.layers.unknown_names(self.inherited_names))):
            raise InvalidInput(unknown)
        self.objectives: dict[tuple[str, Goal] | None, None] = {}
        """The default objectives of the variants resolved so far."""
        self._blocks = self._count()
        if not spec.program and probing.round_whole_ranges(self):
            self._blocks = self._count()

    @cached_property
    def points(self) -> list[Point]:
        return [point for origin, axes in self._blocks for point in grids.points(origin, axes)]

    @property
    def corners(self) -> Iterator[Point]:
        """A few points that, between them, meet every `when` that the grid can meet."""
        return (next(grids.points(origin, axes)) for origin, axes in self._blocks)

    def _count(self) -> list[tuple[Point, grids.Axes]]:
        """The grid as products, refused before any point is made if it is too large."""
        blocks, total, cost = [], 0, 0
        exclusion = sum(expression.cost for expression in self.layers.exclude)
        for origin in self._origins():
            samples = self.spec.samples if self._sampled(origin.layer) else 1

            def decided(grid: Mapping[str, Any], origin: Point = origin) -> Mapping[str, Any]:
                return self._resolved(replace(origin, grid=grid), origin.layer.conditions, None, 0, None)

            for axes in grids.blocks(origin.layer, self.spec.sampler.seed, decided):
                variants = math.prod(map(len, axes.values())) * samples
                total += variants * len(origin.seeds)
                cost += variants * (origin.layer.cost + exclusion)
                if total > MAX_TRIALS:
                    raise grids.too_many(total)
                self.charge(len(axes) + len(origin.layer.parameters))
                blocks.append((origin, axes))
        if cost > MAX_COST:
            raise _too_costly()
        return blocks

    def _origins(self) -> Iterator[Point]:
        starts: list[tuple[str | None, Sequence[int], Parameters]] = []
        for variant, sources in self._sources.items():
            # The seeds of a variant stay its replicates, unless a population led them to different parameters.
            for _, alike in itertools.groupby(sources, key=lambda source: source.parameters):
                group = list(alike)
                starts.append((variant, [source.seed for source in group], canonical(group[0].parameters)))
        for source, seeds, inherited in starts or [(None, self.spec.seeds, {})]:
            for layer in self.layers.layers:
                case = None if layer.index is None else self.spec.cases[layer.index]
                budget = case.steps if case and case.steps else self.spec.steps
                yield Point(layer, case.name if case else None, budget, seeds, source, inherited, {})

    def _sampled(self, layer: Layer) -> bool:
        return bool(layer.random or self.spec.population)

    def charge(self, cost: int) -> None:
        """Count work towards the limit on an expansion. A scheduler's later calls are not held to it."""
        self._evaluator.cost += cost
        if self._evaluator.cost > MAX_COST:
            raise _too_costly()

    def domains(self, point: Point) -> dict[str, Domain]:
        """Of the random parameters and the axes."""
        return {each.name: each.domain for each in point.layer.variables if each.domain}

    def random(self, point: Point) -> list[str]:
        return point.layer.random

    def mutable(self, point: Point) -> list[str]:
        """The parameters that a population may change."""
        named = self.spec.population.mutate if self.spec.population else None
        return [name for name in named if name in self.domains(point)] if named else self.random(point)

    def values(self, point: Point, chosen: Chosen = None, sample: int = 0, seed: int | None = None) -> Parameters:
        """Every parameter that is present, those for expressions too.

        `chosen` overrides draws and axes by name, or is asked for each random parameter that `when` leaves in. `seed`
        is for a population, whose members differ between seeds.
        """
        return self._resolved(point, point.layer.variables, chosen, sample, seed)

    def _resolved(
        self, point: Point, parameters: Sequence[Parameter], chosen: Chosen, sample: int, seed: int | None
    ) -> Parameters:
        values = point.inherited | point.layer.constants
        for each in parameters:
            name = each.name
            if each.when and not self._evaluate(each.when, point, values, (*each.path, "when")):
                continue
            if each.expr:
                values[name] = self._evaluate(each.expr, point, values, (*each.path, "expr"))
            elif each.domain is None:
                values[name] = each.value
            elif chosen is not None and not callable(chosen) and name in chosen:
                values[name] = chosen[name]
            elif each.axis:
                values[name] = point.grid[name]
            elif callable(chosen):
                values[name] = chosen(name, each.domain)
            else:
                key = (name,) if seed is None else (name, seed)
                values[name] = each.domain.from_unit(unit_draw(self.spec.sampler.seed, sample, *key))
        return values

    def _evaluate(self, expression: Expression, point: Point, values: Parameters, path: Where) -> Any:
        try:
            return self._evaluator(expression, values if "steps" in values else values | {"steps": point.budget})
        except ValueError as error:
            raise InvalidInput([Problem(path, str(error))]) from None

    def profile(self, point: Point, values: Parameters) -> Profile:
        """What the trainer makes of these values."""
        try:
            return self._checker.check(self._written(values))
        except InvalidInput as error:
            raise InvalidInput(Problem(point.layer.path(p.path), p.message) for p in error.problems) from None

    def _written(self, values: Parameters) -> Parameters:
        written = {name: values[name] for name in sorted(values) if name[0] != "_"}
        if self.spec.program:
            return written
        for name in [name for name, value in written.items() if value is None or "." in name]:
            _set(written, name.split("."), written.pop(name))
        return written

    def variant(self, point: Point, values: Parameters, sample: int = 0) -> Variant | None:
        """None if it is excluded. Raises `InvalidInput` if the trainer refuses it."""
        for index, expression in enumerate(self.layers.exclude):
            if self._evaluate(expression, point, values, ("spec", "exclude", index)):
                return None
        profile = self.profile(point, values)
        if point.source:
            soundness.check_shape(point, self._sources[point.source][0].shape, profile.shape)
        elif profile.warmup:
            soundness.check_warmup(self, point, profile)
        self.objectives[profile.objective] = None
        number = sample if self.spec.population or self.spec.sampler.tpe else None
        identity = _JSON.encode([canonical(profile.parameters), point.budget, point.source, number])
        self._evaluator.cost += len(identity) // 16
        return Variant(
            id=hashlib.blake2b(identity.encode(), digest_size=6).hexdigest(),
            parameters=profile.parameters,
            budget=point.budget,
            task=self.task(point, values, profile),
            batch=profile.batch,
            memory=profile.memory,
            case=point.case,
            sample=number,
            source=point.source,
        )

    def task(self, point: Point, values: Parameters, profile: Profile) -> str:
        """It depends on the variant alone, so no edit renames a task."""
        parts = profile.task
        if (names := self.spec.objective.group_by) is not None:
            known = values | profile.parameters
            parts = {name: known[name] for name in names if known.get(name) is not None}
        if point.budget != self.spec.steps:
            parts = parts | {"steps": point.budget}
        return sys.intern(", ".join([f"{name}={_label(value)}" for name, value in parts.items()]))

    def resolve(self, point: Point, chosen: Chosen = None, sample: int = 0, seed: int | None = None) -> Variant | None:
        return self.variant(point, self.values(point, chosen, sample, seed), sample)

    def draws(self, samples: int) -> Iterator[tuple[Point, int, int | None]]:
        """Each point with each sample's number and, in a population, each seed."""
        for point in self.points:
            for sample in range(samples if self._sampled(point.layer) else 1):
                yield from ((point, sample, seed) for seed in (point.seeds if self.spec.population else [None]))

    def origin(self, variant: Variant, seed: int) -> tuple[Point, Parameters]:
        """The point and the first values of a population's member."""
        return self._members[variant.id, seed]

    @cached_property
    def _members(self) -> dict[tuple[str, int | None], tuple[Point, Parameters]]:
        members: dict[tuple[str, int | None], tuple[Point, Parameters]] = {}
        for point, sample, seed in self.draws(self.spec.samples):
            values = self.values(point, None, sample, seed)
            if variant := self.variant(point, values, sample):
                members.setdefault((variant.id, seed), (point, values))
        return members


def expand(spec: SweepSpec, checker: Checker, sources: Sequence[Source] = ()) -> Plan:
    """Check the whole space, and list its trials. Under TPE there are none yet."""
    if spec.start_from and not sources:
        # The trainer can judge nothing without the parameters that are inherited, so this checks only the file.
        read_layers(canonical(spec.to_dict()))
        return Plan([], spec.objective.metric or "return", spec.objective.goal or "maximize")
    space = Space(spec, checker, sources)
    trials: dict[tuple[str, int], PlannedTrial] = {}
    variants: dict[str, Variant] = {}
    problems: dict[Where, Problem] = {}
    refused = 0
    for point, sample, seed in space.draws(TPE_PROBES if spec.sampler.tpe else spec.samples):
        try:
            found = space.resolve(point, None, sample, seed)
        except InvalidInput as error:
            problems = {problem.path: problem for problem in error.problems} | problems
            if (refused := refused + 1) > MAX_PROBLEMS:
                break
            continue
        space.charge(1)
        if found:
            variant = variants.setdefault(found.id, found)
            if variant is not found and replace(found, case=variant.case, task=variant.task) != variant:
                raise InvalidInput([Problem(PARAMETERS, f"two variants have the id {found.id}; change a value")])
            for each in point.seeds if seed is None else [seed]:
                trials.setdefault((variant.id, each), PlannedTrial(variant, each))
    if problems:
        raise InvalidInput(list(problems.values())[:MAX_PROBLEMS])
    planned = list(trials.values())
    soundness.check(space, planned)
    return Plan([] if spec.sampler.tpe else planned, *_objective(space))


def _with_seeds(sources: Sequence[Source], spec: SweepSpec) -> Sequence[Source]:
    """Trials keep their source's seed, so `seeds` can only choose among the sources."""
    if not sources or "seeds" not in spec.model_fields_set:
        return sources
    seeds = set(spec.seeds)
    if missing := sorted(seeds - {source.seed for source in sources}):
        message = f"startFrom has no trial with seed {missing[0]}; leave seeds out to keep those that it has"
        raise InvalidInput([Problem(("spec", "seeds"), message)])
    return [source for source in sources if source.seed in seeds]


def _objective(space: Space) -> tuple[str, Goal]:
    named = space.spec.objective
    if named.metric and named.goal:
        return named.metric, named.goal
    first, *others = space.objectives
    if first is None or others:
        message = "these trials share no default objective, so give one, such as {metric: return, goal: maximize}"
        raise InvalidInput([Problem(("spec", "objective"), message)])
    return first


def _set(mapping: Parameters, keys: list[str], value: Any) -> None:
    """Set a key deep in a mapping, leaving shared parts as they are. The trainer explains a parent that is none."""
    if value is None:
        return
    if len(keys) == 1 or not isinstance(inner := mapping.get(keys[0], {}), dict):
        mapping[".".join(keys)] = value
    else:
        mapping[keys[0]] = inner = dict(inner)
        _set(inner, keys[1:], value)


def _label(value: Any) -> str:
    return value if isinstance(value, str) and _BARE.fullmatch(value) else _JSON.encode(canonical(value))


def _too_costly() -> InvalidInput:
    message = f"expanding this would take over {MAX_COST:,} operations; use fewer trials, or smaller values"
    return InvalidInput([Problem(PARAMETERS, message)])
