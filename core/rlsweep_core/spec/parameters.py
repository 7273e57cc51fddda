"""One entry of `parameters`: how it is written, and what it means."""

import math
import re
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec.base import Section, canonical
from rlsweep_core.spec.domains import Domain
from rlsweep_core.spec.expressions import Expression
from rlsweep_core.spec.messages import BOOLEAN_KEY, Where, explain
from rlsweep_core.spec.model import Count

_RANGES = ("uniform", "logUniform", "integer")
_KINDS = ("value", "grid", "choice", *_RANGES, "expr")
_NAME = re.compile(r"[^\s=.{}\x00-\x1f]+(\.[^\s=.{}\x00-\x1f]+)*")
_UNDER_VALUE = "to pass a mapping as it is, write {value: {...}}"

Values = Annotated[list[Any], Field(min_length=1)]


class Definition(Section):
    """A parameter that is written as a mapping. It holds one of the first seven fields."""

    value: Any = None
    """A constant. A mapping is a constant only here."""
    grid: Values | None = None
    """Every one of these values, crossed with the other grids."""
    choice: Values | None = None
    """One of these values, drawn for each sample."""
    uniform: list[float] | None = None
    """`[low, high]`: a number, drawn for each sample."""
    log_uniform: list[float] | None = None
    """`[low, high]`: a number above 0 whose logarithm is uniform."""
    integer: list[int] | None = None
    """`[low, high]`: a whole number, with both ends included."""
    expr: str | None = None
    """An expression over other parameters."""
    step: Annotated[float, Field(gt=0)] | None = None
    """Draw only `low` plus a multiple of this."""
    count: Count | None = None
    """Draw this many values once, and make them a grid."""
    when: str | None = None
    """An expression. The parameter is absent where it is false."""

    @field_validator("uniform", "log_uniform", "integer")
    @classmethod
    def _check_bounds(cls, bounds: list[float]) -> list[float]:
        if len(bounds) != 2:
            raise ValueError("must be [low, high]; for a list of values, use grid or choice")
        low, high = canonical(bounds)
        if low > high:
            raise ValueError(f"the bounds are reversed; write [{high}, {low}]")
        return bounds

    @field_validator("log_uniform")
    @classmethod
    def _check_positive(cls, bounds: list[float]) -> list[float]:
        if bounds[0] <= 0:
            raise ValueError("the bounds must be above 0: they are the values themselves, not their logarithms")
        return bounds

    @field_validator("expr", "when")
    @classmethod
    def _check_syntax(cls, text: str) -> str:
        return Expression(text).text

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = [kind for kind in self.to_dict() if kind in _KINDS]
        if len(kinds) != 1:
            raise ValueError(f"give exactly one of {', '.join(kinds or _KINDS)}")
        if self.count and kinds[0] not in ("choice", *_RANGES):
            raise ValueError(f"count needs a distribution to draw from, not {kinds[0]}")
        if self.step:
            if not (bounds := self.uniform or self.log_uniform or self.integer):
                raise ValueError(f"step needs one of {', '.join(_RANGES)}")
            if self.integer and self.step % 1:
                raise ValueError("the step between integers must be a whole number")
            if not 1 - 1e-9 <= (bounds[1] - bounds[0]) / self.step < math.inf:
                raise ValueError("step does not fit between the bounds")
        return self

    @property
    def domain(self) -> Domain | None:
        if choices := self.grid or self.choice:
            return Domain("choice", choices=tuple(choices))
        step = canonical(self.step)
        if self.integer:
            return Domain("integer", self.integer[0], self.integer[1], step or 1)
        if bounds := canonical(self.uniform or self.log_uniform):
            return Domain("uniform" if self.uniform else "logUniform", bounds[0], bounds[1], step)
        return None


@dataclass(eq=False)
class Parameter:
    """It has a `domain` or an `expr`, or else is the constant `value`."""

    name: str
    path: Where
    value: Any = None
    domain: Domain | None = None
    expr: Expression | None = None
    when: Expression | None = None
    grid: bool = False
    count: int | None = None

    @property
    def axis(self) -> bool:
        """Whether its values are crossed with the others'."""
        return self.grid or self.count is not None

    @property
    def random(self) -> bool:
        """Whether it is drawn for each sample."""
        return self.domain is not None and not self.axis

    @property
    def expressions(self) -> dict[str, Expression]:
        return {key: found for key, found in (("expr", self.expr), ("when", self.when)) if found}

    @property
    def needs(self) -> set[str]:
        return {name for expression in self.expressions.values() for name in expression.names}


def is_absent(written: Any) -> bool:
    """`{value: null}` comes through `kubectl apply` as `{}`."""
    return written is None or written == {}


def _has_boolean_key(value: Any) -> bool:
    """kubectl sends the key `n` as "false", so on a cluster this is all that is left to tell it by."""
    if isinstance(value, dict):
        return "true" in value or "false" in value or any(map(_has_boolean_key, value.values()))
    return isinstance(value, list) and any(map(_has_boolean_key, value))


def read_parameter(name: str, written: Any, path: Where) -> Parameter:
    if _has_boolean_key({name: written}):
        raise InvalidInput([Problem(path, BOOLEAN_KEY)])
    if name == "seed":
        raise InvalidInput([Problem(path, "seeds are replicates, not a parameter; list them in spec.seeds")])
    if len(name) > 253 or not _NAME.fullmatch(name):
        raise InvalidInput([Problem(path, "a name has 1 to 253 characters, and no space, '=', brace or stray '.'")])
    if not isinstance(written, dict):
        return Parameter(name, path, written)
    try:
        definition = Definition.model_validate(written, by_name=False)
    except ValidationError as error:
        problems = explain(error, Definition, path)
        if not any(key in written for key in _KINDS):
            problems[0] = Problem(problems[0].path, f"{problems[0].message} ({_UNDER_VALUE})")
        raise InvalidInput(problems) from None
    expr, when = (Expression(text) if text else None for text in (definition.expr, definition.when))
    return Parameter(
        name, path, definition.value, definition.domain, expr, when, bool(definition.grid), definition.count
    )
