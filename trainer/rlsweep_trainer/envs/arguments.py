"""Checks what `env_kwargs` give to rlsweep's own environments."""

import math
from typing import Any


def number(name: str, value: Any, lowest: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a number, not {value!r}")
    if value < lowest:
        raise ValueError(f"{name} must be at least {lowest:g}, not {value!r}")
    return float(value)


def whole(name: str, value: Any, lowest: int, highest: int) -> int:
    if type(value) is not int or not lowest <= value <= highest:
        raise ValueError(f"{name} must be a whole number from {lowest} to {highest}, not {value!r}")
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"{name} must be true or false, not {value!r}")
    return value


def point(name: str, value: Any, size: int) -> list[float]:
    if not isinstance(value, list | tuple) or len(value) != size:
        raise ValueError(f"{name} must be a list of {size} numbers, not {value!r}")
    return [number(name, each) for each in value]
