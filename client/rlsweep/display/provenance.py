"""What ran, in short."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rlsweep import text
from rlsweep.display.table import wrapped

MARGIN = 10
MAX_KINDS = 3
NOTABLE = ("rlsweep", "torch", "jax", "tensorflow", "gymnasium", "gym", "mujoco", "stable-baselines3", "numpy")


def describe(record: Mapping[str, Any], width: int) -> Iterator[str]:
    """`record` is `Run.provenance()`."""
    hosts = record["hosts"]
    yield from _entries("Data", [[record["address"], text.size(record["stored_bytes"])]], width)
    yield from _entries("Source", [_source(record["source"], host.get("source", {})) for host in hosts or [{}]], width)
    yield from _entries("Image", [[image] for image in record["images"]], width)
    yield from _entries("Machine", map(_machine, hosts), width)
    yield from _entries("Packages", map(_packages, hosts), width)
    yield "The spec and every package are in -o json."


def _source(digest: str | None, origin: Mapping[str, Any]) -> list[str]:
    parts = [f"digest {digest[:12]}"] if digest else []
    parts += [f"commit {origin['commit']}"] if "commit" in origin else []
    return parts + ["with uncommitted changes"] * (origin.get("dirty") == "true")


def _machine(host: Mapping[str, Any]) -> list[str]:
    forms = {"system": "{}", "machine": "{}", "cpu": "{}", "cores": "{} cores", "memory_gib": "{} GiB"}
    gpus = [f"{count} × {model}" for model, count in Counter(host.get("gpus", ())).items()]
    driver = [f"driver {host['gpu_driver']}"] if "gpu_driver" in host else []
    return [*(form.format(host[name]) for name, form in forms.items() if name in host), *gpus, *driver]


def _packages(host: Mapping[str, Any]) -> list[str]:
    versions = {"python": host.get("python"), **host.get("packages", {})}
    return [f"{name} {versions[name]}" for name in ("python", *NOTABLE) if versions.get(name)]


def _entries(title: str, entries: Iterable[list[str]], width: int) -> Iterator[str]:
    kinds = list(dict.fromkeys(tuple(entry) for entry in entries if entry))
    for items in kinds[:MAX_KINDS]:
        yield from wrapped([text.plain(item) for item in items], width, " " * MARGIN, title.ljust(MARGIN))
    if len(kinds) > MAX_KINDS:
        yield f"{' ' * MARGIN}and {len(kinds) - MAX_KINDS:,} more"
