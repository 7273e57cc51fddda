"""The Sweeps in a file. Other kinds of object, such as a Secret beside its Sweep, are passed over."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec import markup
from rlsweep_core.spec.limits import MAX_FILE_BYTES, MAX_PROBLEMS
from rlsweep_core.spec.model import API_VERSION, GROUP, KIND, Sweep
from rlsweep_core.spec.parsing import parse_sweep

__all__ = ["Document", "load", "loads", "parse_sweep"]


@dataclass(frozen=True)
class Document:
    sweep: Sweep
    node: markup.Node

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Give lines to the problems that are found later, as by expansion."""
        try:
            yield
        except InvalidInput as error:
            raise InvalidInput(_located(error.problems, self.node)) from None


def load(path: Path) -> list[Document]:
    try:
        with path.open("rb") as file:
            return loads(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None


def loads(data: str | bytes) -> list[Document]:
    nodes, problems = markup.read(data.encode() if isinstance(data, str) else data)
    documents = []
    for node in _sweeps(nodes):
        missing = [name for name in ("apiVersion", "kind") if name not in node.value]
        problems += [Problem((name,), "is required", node.line) for name in missing]
        try:
            documents.append(Document(parse_sweep(node.value), node))
        except InvalidInput as error:
            problems += _located(error.problems, node)
    if problems:
        raise InvalidInput(sorted(problems, key=lambda problem: problem.line or 0)[:MAX_PROBLEMS])
    if not documents:
        raise InvalidInput(f"The file holds no Sweep: one has `apiVersion: {API_VERSION}` and `kind: {KIND}`.")
    return documents


def _sweeps(nodes: list[markup.Node]) -> Iterator[markup.Node]:
    for node in nodes:
        if not isinstance(node.value, dict) or not node.parts:
            continue
        kind = node.value.get("kind")
        if kind in ("List", f"{KIND}List") and "items" in node.parts:
            yield from _sweeps([item for _, item in (node.parts["items"][1].parts or {}).values()])
        elif kind == KIND or GROUP in str(node.value.get("apiVersion")) or (kind is None and "spec" in node.value):
            yield node


def _located(problems: list[Problem], node: markup.Node) -> list[Problem]:
    return [replace(each, line=node.line_of(each.path)) if each.path and not each.line else each for each in problems]
