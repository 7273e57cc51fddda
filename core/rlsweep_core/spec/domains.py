"""The values that a random or grid parameter can take, and how they are drawn."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from rlsweep_core.spec.base import canonical


def unit_draw(*key: str | int | None) -> float:
    """A number in [0, 1) that depends on the key alone, on any platform and in any version."""
    digest = hashlib.blake2b("\0".join(map(str, key)).encode(), digest_size=8).digest()
    return (int.from_bytes(digest) >> 11) / 2**53


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


@dataclass(frozen=True)
class Domain:
    """A range with both ends included, or a list of choices. A grid is a `choice`."""

    kind: Literal["uniform", "logUniform", "integer", "choice"]
    low: float = 0
    high: float = 0
    step: float | None = None
    """Values are `low` plus a multiple of this. A range of whole numbers has one."""
    choices: tuple[Any, ...] = ()

    @property
    def log(self) -> bool:
        return self.kind == "logUniform"

    @property
    def numeric(self) -> bool:
        return all(map(is_number, self.choices))

    @property
    def integer(self) -> bool:
        """Whether every value is a whole number."""
        return all(type(value) is int for value in self.choices or (self.low, self.step))

    @property
    def extremes(self) -> tuple[Any, ...]:
        """The two ends, or every choice."""
        return self.choices or (self.nearest(self.low), self.nearest(self.high))

    @cached_property
    def _levels(self) -> int:
        """How many values there are; 0 for a continuous range."""
        if self.step:
            # The allowance keeps 0.3 in a range from 0.1 in steps of 0.1.
            return math.floor((self.high - self.low) / self.step + 1e-9) + 1
        return len(self.choices)

    def from_unit(self, position: float) -> Any:
        """The value at a position in [0, 1]. Uniform positions give the declared distribution."""
        if self.kind == "logUniform":
            return self.nearest(math.exp(math.log(self.low) * (1 - position) + math.log(self.high) * position))
        if not self._levels:
            return self.nearest(self.low * (1 - position) + self.high * position)
        level = min(max(int(position * self._levels), 0), self._levels - 1)
        return self.nearest(self.low + level * self.step) if self.step else self.choices[level]

    def to_unit(self, value: Any) -> float:
        """The position that `from_unit` maps to this value; for a discrete one, the middle of its share."""
        if self.choices:
            texts = [json.dumps(choice) for choice in self.choices]  # Python holds that True == 1.
            return (texts.index(json.dumps(canonical(value))) + 0.5) / self._levels
        number: float = self.nearest(value)
        if self.step and not self.log:
            return (round((number - self.low) / self.step) + 0.5) / self._levels
        scale = math.log if self.log else float
        return (scale(number) - scale(self.low)) / (scale(self.high) - scale(self.low)) if self.high > self.low else 0.5

    def nearest(self, number: float) -> Any:
        """The value of a numeric domain that is closest to this number."""
        if self.choices:
            return min(self.choices, key=lambda choice: abs(choice - number))
        if self.step:
            level = min(round((self._clipped(number) - self.low) / self.step), self._levels - 1)
            # Rounding at the step's scale gives 0 rather than 5.6e-17 for -0.3 + 3 * 0.1.
            number = round(self.low + level * self.step, 10 - math.floor(math.log10(self.step)))
        if isinstance(number, float):
            # Twelve digits hide the last-bit differences between platforms' exp and log.
            number = float(f"{number:.12g}")
        return canonical(self._clipped(number))

    def _clipped(self, number: float) -> float:
        return self.low if number < self.low else self.high if number > self.high else number
