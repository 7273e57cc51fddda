"""Checks what `env_kwargs` give to rlsweep's own environments."""

import math
from typing import Any


def number(name: str, value: Any, lowest: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{name} must be a number, not {value!r}")
    if value < lowest:
        raise ValueError(f"{name} must be at least {lowest:g}, not {value!r}")
    return float(value)
