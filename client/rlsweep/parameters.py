"""The forms of a parameter, for a Sweep that is written in Python. Each is the mapping that a file would hold."""

from collections.abc import Iterable
from typing import Any

from rlsweep_core.errors import InvalidInput


class _Definition(dict[str, Any]):
    def __init__(self, **fields: Any) -> None:
        super().__init__({name: value for name, value in fields.items() if value is not None})


def _listed(values: Iterable[Any]) -> list[Any]:
    # A set's order changes from one run of Python to the next, and the draws of a choice would change with it.
    if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
        raise InvalidInput(f"Give the values as a list, not as {values!r}.")
    return list(values)


class Grid(_Definition):
    """Every one of these values, crossed with the other grids."""

    def __init__(self, values: Iterable[Any], *, when: str | None = None) -> None:
        super().__init__(grid=_listed(values), when=when)


class Choice(_Definition):
    """One of these values for each sample."""

    def __init__(self, values: Iterable[Any], *, count: int | None = None, when: str | None = None) -> None:
        super().__init__(choice=_listed(values), count=count, when=when)


class _Range(_Definition):
    _kind: str

    def __init__(
        self, low: float, high: float, *, step: float | None = None, count: int | None = None, when: str | None = None
    ) -> None:
        super().__init__(**{self._kind: [low, high]}, step=step, count=count, when=when)


class Uniform(_Range):
    """A number between the bounds."""

    _kind = "uniform"


class LogUniform(_Range):
    """A number between the bounds whose logarithm is uniform."""

    _kind = "logUniform"


class Integer(_Range):
    """A whole number, with both bounds included."""

    _kind = "integer"


class Expr(_Definition):
    """An expression over other parameters."""

    def __init__(self, text: str, *, when: str | None = None) -> None:
        super().__init__(expr=text, when=when)


class Value(_Definition):
    """A constant. It is needed for a mapping, for None, or with `when`."""

    def __init__(self, value: Any, *, when: str | None = None) -> None:
        # kubectl would drop a null that is not in a list.
        super().__init__(value=value, grid=[None] if value is None else None, when=when)
