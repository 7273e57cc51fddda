"""The grid points of a spec, counted before any is made."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.plan import MAX_TRIALS
from rlsweep_core.spec.domains import unit_draw
from rlsweep_core.spec.layers import PARAMETERS, Layer
from rlsweep_core.spec.parameters import Parameter
from rlsweep_core.training import Parameters

Axes = dict[str, Sequence[Any]]


@dataclass(frozen=True, eq=False, slots=True)
class Point:
    """A case, a source under `startFrom`, and one value of every axis. Its samples differ only in their draws."""

    layer: Layer
    case: str | None
    budget: int
    seeds: Sequence[int]
    source: str | None
    inherited: Parameters
    grid: Mapping[str, Any]


def too_many(count: int) -> InvalidInput:
    shown = f"{count:,}" if count < 10**15 else f"10^{int(math.log10(count))}"
    message = f"this makes {shown} trials or more, and a Sweep may have {MAX_TRIALS:,}; draw samples instead of a grid"
    return InvalidInput([Problem(PARAMETERS, message)])


def blocks(
    layer: Layer, sampler_seed: int, decided: Callable[[Mapping[str, Any]], Mapping[str, Any]]
) -> Iterator[Axes]:
    """Products that together make the layer's grid. An axis that `when` removes adds nothing to one.

    `decided` resolves `layer.conditions` at a grid point.
    """
    parameters = {each.name: each for each in layer.variables if each.axis}
    asking = [*layer.conditions, *(each for each in layer.variables if each.when)]
    needed = {name for each in asking for name in each.needs}
    deciding = [each.name for each in layer.conditions if each.axis and each.name in needed]
    conditional = {each.name for each in layer.conditions if each.when}
    certain = [each for name, each in parameters.items() if name in deciding or name not in conditional]
    if (least := math.prod(map(_length, certain))) > MAX_TRIALS:
        raise too_many(least)
    if (total := sum(map(_length, parameters.values()))) > 2 * MAX_TRIALS:
        raise too_many(total)
    axes = {name: _values(each, sampler_seed) for name, each in parameters.items()}
    firsts = {name: values[0] for name, values in axes.items()}
    for choice in itertools.product(*(axes[name] for name in deciding)):
        chosen = dict(zip(deciding, choice, strict=True))
        present = decided(firsts | chosen)
        yield {
            name: [chosen[name]] if name in chosen else values[:1] if name in conditional - present.keys() else values
            for name, values in axes.items()
        }


def points(origin: Point, axes: Axes) -> Iterator[Point]:
    for values in itertools.product(*axes.values()):
        grid = dict(zip(axes, values, strict=True))
        yield Point(origin.layer, origin.case, origin.budget, origin.seeds, origin.source, origin.inherited, grid)


def _length(axis: Parameter) -> int:
    assert axis.domain
    return axis.count or len(axis.domain.choices)


def _values(axis: Parameter, sampler_seed: int) -> Sequence[Any]:
    assert axis.domain
    if axis.count is None:
        return axis.domain.choices
    return [axis.domain.from_unit(unit_draw(sampler_seed, number, axis.name)) for number in range(axis.count)]
