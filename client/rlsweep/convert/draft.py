"""What both converters work with: a foreign file that knows what was read of it, and the Sweep that they build."""

import contextlib
import math
import re
from collections.abc import Iterator
from typing import Any

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.programs.command import BUILT_IN
from rlsweep_core.spec.model import API_VERSION, KIND, MAX_SEED

OPEN_BUDGET = 10**12
"""A trial is scored at its budget or where it ends, so a guess that is too low would rank by early values."""
DEFAULT_SAMPLES = 20


class Fields:
    """A mapping whose fields are ticked off as they are read, so that none is dropped in silence."""

    def __init__(self, written: Any, path: tuple[str | int, ...] = ()) -> None:
        self.path = path
        if not isinstance(written, dict | None):
            raise InvalidInput([Problem(path, "must be a mapping")])
        self._left = {name: value for name, value in (written or {}).items() if value is not None or name == "value"}
        self._parts: list[Fields] = []

    def names(self) -> list[str]:
        return list(self._left)

    def has(self, name: str) -> bool:
        return name in self._left

    def take(self, name: str, default: Any = None) -> Any:
        return self._left.pop(name, default)

    def skip(self, *names: str) -> None:
        for name in names:
            self.take(name)

    def refuse(self, name: str, message: str) -> InvalidInput:
        return InvalidInput([Problem((*self.path, name), message)])

    def text(self, name: str, default: str | None = None) -> str:
        if not isinstance(value := self.take(name, default), str):
            raise self.refuse(name, "is required" if value is None else "must be text")
        return value

    def number(self, name: str, default: float | None = None) -> float:
        """Katib writes its numbers as text."""
        value = self.take(name, default)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            if not isinstance(value, bool) and math.isfinite(float(value)):
                return value if isinstance(value, int) else float(value)
        raise self.refuse(name, "is required" if value is None else "must be a number")

    def items(self, name: str) -> list[Any]:
        if not isinstance(value := self.take(name, []), list):
            raise self.refuse(name, "must be a list")
        return value

    def part(self, name: str) -> "Fields":
        self._parts.append(Fields(self.take(name), (*self.path, name)))
        return self._parts[-1]

    def parts(self, name: str) -> list["Fields"]:
        parts = [Fields(item, (*self.path, name, index)) for index, item in enumerate(self.items(name))]
        self._parts += parts
        return parts

    def unread(self) -> Iterator[str]:
        for name in self._left:
            yield str(Problem((*self.path, name), ""))
        for part in self._parts:
            yield from part.unread()


class Draft:
    def __init__(self, name: str) -> None:
        self.name = ""
        self.rename(name)
        self.notes: list[str] = []
        self.parameters: dict[str, Any] = {}
        self.spec: dict[str, Any] = {}
        self.trainer: dict[str, Any] = {}
        self.placeholders: dict[str, str] = {}
        """By the parameters' names in the foreign file."""

    def rename(self, name: str) -> None:
        self.name = re.sub(r"[^a-z0-9]+", "-", name.lower())[:253].strip("-") or self.name or "sweep"

    def add(self, name: str, definition: dict[str, Any]) -> None:
        seeds = definition.get("grid") or definition.get("choice") or [definition.get("value")]
        if name == "seed" and all(type(seed) is int and 0 <= seed <= MAX_SEED for seed in seeds):
            self.spec["seeds"], own = list(dict.fromkeys(seeds)), name
            if "choice" in definition:
                self.notes.append("seed is no longer drawn: every variant runs with each of the seeds.")
        else:
            own = re.sub(r"[^\w./-]", "_", name).lstrip("_./-")
            own += "_" * (own in BUILT_IN or not own)
            while own in self.parameters:
                own += "_"
            constant = "value" in definition and not isinstance(definition["value"], dict)
            self.parameters[own] = definition["value"] if constant else definition
        self.placeholders[name] = "{{" + own + "}}"

    def search(self, method: str, limit: float | None) -> None:
        """`method` is `grid`, `random`, `tpe`, or one that rlsweep lacks."""
        if method == "grid":
            if limit:
                self.notes.append(f"The limit of {limit:g} trials was left out: the whole grid runs.")
            return
        if not limit:
            self.notes.append(f"The search had no end. It now draws {DEFAULT_SAMPLES} samples; change spec.samples.")
        self.spec["samples"] = int(limit or DEFAULT_SAMPLES)
        if method != "random":
            self.spec["sampler"] = {"tpe": {}}
        if method not in ("random", "tpe"):
            self.notes.append(f"The search method {method} was replaced by TPE.")

    def document(self) -> dict[str, Any]:
        self.notes.append(
            "The file gave no budget, so spec.steps is far above any program's last step and trials are scored "
            "where they end. Set it to the real budget to see progress."
        )
        # Both tools rank all trials together.
        objective = {**self.spec.pop("objective", {}), "groupBy": []}
        spec = {"parameters": self.parameters, "steps": OPEN_BUDGET, "objective": objective, **self.spec}
        metadata = {"name": self.name}
        return {"apiVersion": API_VERSION, "kind": KIND, "metadata": metadata, "spec": spec | {"trainer": self.trainer}}
