"""What every part of a Sweep's model shares."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

INT64 = 2**63


class Section(BaseModel):
    """A mapping in a Sweep. It is as strict as the API server: `"3"` is no number. Docstrings describe the fields."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        frozen=True,
        extra="forbid",
        strict=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    def to_dict(self) -> dict[str, Any]:
        """The JSON form, with only what was set."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


def canonical(value: Any) -> Any:
    """The one form of a value that every route through Kubernetes agrees on.

    There, keys come back sorted, `1.0` comes back as `1`, integers beyond 64 bits turn into floats, and
    `kubectl apply` drops a mapping's nulls.
    """
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return int(value) if value.is_integer() and -INT64 <= value < INT64 else float(value)
    if isinstance(value, int):
        return value if -INT64 <= value < INT64 else float(value) if value.bit_length() < 1024 else math.inf
    if isinstance(value, (dict, Mapping)):  # The abstract class alone is slow to ask.
        return {key: canonical(value[key]) for key in sorted(value, key=str) if value[key] is not None}
    return [canonical(item) for item in value] if isinstance(value, (list, tuple)) else value
