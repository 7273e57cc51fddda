"""What ran."""

from collections.abc import Iterator, Mapping
from typing import Any

from rlsweep import text
from rlsweep.display.table import wrapped

MARGIN = 10
MAX_HOSTS = 3


def describe(record: Mapping[str, Any], width: int) -> Iterator[str]:
    """`record` is `Run.provenance()`."""
    yield from _entry("Data", [record["address"], text.size(record["stored_bytes"])], width)
    yield from _entry("Source", [record["source"]] if record["source"] else [], width)
    yield from _entry("Images", record["images"], width)
    for host in record["hosts"][:MAX_HOSTS]:
        flat = {name: value for name, value in host.items() if not isinstance(value, dict) and value not in (None, [])}
        yield from _entry("Machine", _pairs(flat), width)
        for name, value in host.items():
            if isinstance(value, dict):
                yield from _entry(name.capitalize(), _pairs(value), width)
    if len(record["hosts"]) > MAX_HOSTS:
        yield f"and {len(record['hosts']) - MAX_HOSTS:,} more kinds of machine, in -o json"


def _pairs(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={text.parameter(value)}" for name, value in values.items()]


def _entry(title: str, items: list[str], width: int) -> Iterator[str]:
    return wrapped([text.plain(item) for item in items], width, " " * MARGIN, f"{text.plain(title)} ".ljust(MARGIN))
