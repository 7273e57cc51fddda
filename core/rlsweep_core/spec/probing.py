"""What a trainer makes of a distribution, found by offering it a few of its values."""

import itertools
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec.grids import Point
from rlsweep_core.spec.parameters import Parameter
from rlsweep_core.training import Parameters

if TYPE_CHECKING:
    from rlsweep_core.spec.space import Space

_TRIES = 5000
_SAMPLES = 32


def round_whole_ranges(space: "Space") -> bool:
    """Make `uniform` and `logUniform` draw whole numbers for settings that take no others. True if any did."""
    rounded = False
    for parameter, point, values in _examples(space):
        domain = parameter.domain
        assert domain
        low, high = math.ceil(domain.low), math.floor(domain.high)
        if domain.step or low >= high:
            continue
        fractions = (domain.low + (high - low) * 1e-4 % 0.5, low + 0.5, high - 0.5)
        takes = [_takes(space, point, values, parameter, number) for number in (low, high, *fractions)]
        if any(takes[:2]) and not any(taken for number, taken in zip(fractions, takes[2:], strict=True) if number % 1):
            parameter.domain, rounded = replace(domain, low=low, high=high, step=1), True
    return rounded


def refused_ends(space: "Space") -> Iterator[Problem]:
    """What the trainer would refuse later, when TPE or a population comes to the far parts of a distribution."""
    for parameter, point, values in _examples(space):
        domain = parameter.domain
        assert domain
        # Just inside, since a range may be written with an end that the setting excludes, as a rate of 0.
        for value in domain.choices[:100] or (domain.from_unit(0.001), domain.from_unit(0.999)):
            try:
                space.resolve(point, values | {parameter.name: value})
            except InvalidInput as error:
                yield from error.problems
                break


def _takes(space: "Space", point: Point, values: Parameters, parameter: Parameter, number: float) -> bool:
    try:
        space.profile(point, values | {parameter.name: number})
    except InvalidInput as error:
        return all(problem.path != parameter.path for problem in error.problems)
    return True


def _examples(space: "Space") -> Iterator[tuple[Parameter, Point, Parameters]]:
    """Each parameter that has a distribution, with a variant in which it is present."""
    wanted = {each for layer in space.layers.layers for each in layer.variables if each.domain and not each.grid}
    corners = ((point, sample) for sample in range(_SAMPLES) for point in space.corners)
    for point, sample in itertools.islice(corners, _TRIES + len(space.layers.layers)):
        if candidates := [each for each in point.layer.variables if each in wanted]:
            values = {}
            with suppress(InvalidInput):  # Expansion reports it, if a real trial meets it.
                values = space.values(point, None, sample)
            for each in candidates:
                if each.name in values:
                    wanted.remove(each)
                    space.charge(len(values) * 5)
                    yield each, point, values
        space.charge(1)
        if not wanted:
            return
