"""The limits on a Sweep, which keep any input from exhausting the operator that all Sweeps share."""

from typing import Any

MAX_FILE_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 250_000
"""In one document, with every alias written out."""
MAX_EXPRESSION_LENGTH = 1000
MAX_RESULT_SIZE = 10_000
"""Items and characters in anything that an expression computes."""
MAX_COST = 20_000_000
"""Values and operations in a whole expansion."""
MAX_PROBLEMS = 50


def size(value: Any) -> int:
    """The items and characters in a value."""
    if isinstance(value, str):
        return len(value) or 1
    if isinstance(value, list | tuple):
        return 1 + sum(map(size, value))
    if isinstance(value, dict):
        return 1 + sum(map(size, value.items()))
    return 1
