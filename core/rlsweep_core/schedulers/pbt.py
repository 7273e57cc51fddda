"""PBT's exploration: nudge each parameter up or down on its own scale, or now and then draw it afresh."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from rlsweep_core.schedulers.population import Domains, Values
from rlsweep_core.spec.domains import Domain, unit_draw

SMALLEST_NUDGE, LARGEST_NUDGE = 0.05, 0.25
"""As shares of the range. Factors of 0.8 and 1.2 would leave 0 and 2 as they are, and wreck a gamma of 0.99."""


@dataclass(frozen=True)
class Perturbation:
    resample_probability: float

    def propose(self, domains: Domains, inherited: Values, key: str) -> Iterator[Values]:
        for attempt in count():
            yield {name: self._mutate(domains[name], inherited[name], f"{key} {attempt} {name}") for name in domains}

    def _mutate(self, domain: Domain, value: Any, key: str) -> Any:
        if unit_draw("resample", key) < self.resample_probability:
            return domain.from_unit(unit_draw("value", key))
        size = SMALLEST_NUDGE + (LARGEST_NUDGE - SMALLEST_NUDGE) * unit_draw("size", key)
        return nudge(domain, value, size if unit_draw("direction", key) < 0.5 else -size)


def nudge(domain: Domain, value: Any, distance: float) -> Any:
    """Move by a share of the range, and among few values at least to the next one. At a bound it stays."""
    position = start = domain.to_unit(value)
    while True:
        position = min(max(position + distance, 0), 1)
        moved = domain.from_unit(position)
        if position in (0, 1) or domain.to_unit(moved) != start:
            return moved
