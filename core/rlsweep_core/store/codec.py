"""Dataclasses to and from JSON."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from rlsweep_core.errors import Damaged

T = TypeVar("T")


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(value: object) -> bytes:
    kind: type = type(value)
    return _adapter(kind).dump_json(value)


def decode(kind: type[T], data: bytes) -> T:
    key: type = kind
    try:
        value: T = _adapter(key).validate_json(data)
    except ValidationError as error:
        raise Damaged(f"a stored {kind.__name__.lower()} is unreadable: {error.errors()[0]['msg']}") from None
    return value
