"""YAML as kubectl reads it, which is not as PyYAML does, with each value's line and within limits."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NoReturn

import yaml

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec.limits import MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES
from rlsweep_core.spec.messages import BOOLEAN_KEY, Where

_WORDS = {
    spelling: value
    for words, value in (
        (("y", "yes", "true", "on"), True),
        (("n", "no", "false", "off"), False),
        (("", "~", "null"), None),
    )
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|0[0-7]*|[1-9][0-9]*)")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_SURROGATES = re.compile(rb"\\\\|(\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})")
_SLIPS = {
    rb"(?m)^```": "remove the Markdown fence around it",
    rb"(?m)^ *\t": "indent with spaces, not tabs",
    b"\xc2\xa0": "the file holds a no-break space, as text from a web page may; type a plain one",
    rb" \{\{": 'quote text that starts with a brace, as in "{{lr}}"',
}
_TAG = "tag:yaml.org,2002:"


@dataclass(slots=True)
class Node:
    value: Any
    """Plain data. An alias shares its anchor's."""
    line: int
    parts: "dict[str | int, tuple[int, Node]] | None" = None
    """Each key's line, and its node."""
    count: int = 1
    """The values in it, with every alias written out."""

    def line_of(self, path: Where) -> int:
        """The line of as much of a path as is written."""
        line, node = self.line, self
        for key in path:
            if not node.parts or key not in node.parts:
                break
            line, node = node.parts[key]
        return line


def read(data: bytes) -> tuple[list[Node], list[Problem]]:
    """The documents, and the problems that did not stop the reading."""
    if len(data) > MAX_FILE_BYTES:
        raise InvalidInput(f"The file is larger than {MAX_FILE_BYTES:,} bytes, which is more than a Sweep can hold.")
    if data.lstrip().startswith(b"{"):
        # JSON writes an emoji as two escapes, which is the one thing in it that YAML lacks.
        data = _SURROGATES.sub(lambda m: json.loads(b'"%s"' % m[1]).encode() if m[1] else m[0], data)
    reader = _Reader(yaml.parse(data, yaml.CSafeLoader))
    try:
        return list(reader.documents()), reader.problems
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        hint = next((f"; {advice}" for sign, advice in _SLIPS.items() if re.search(sign, data)), "")
        raise InvalidInput([Problem((), f"this is not valid YAML: {error.problem}{hint}", line)]) from None
    except yaml.YAMLError:
        raise InvalidInput("The file is not text in UTF-8, or it holds a control character.") from None


def plain_scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _NOT_FINITE.fullmatch(text):
        return math.inf
    # After a leading dot, Go allows an underscore only between digits.
    numeric = text[0] in "+-0123456789" or (text[0] == "." and not re.search(r"\D_|_\D|_$", text))
    digits = text.replace("_", "") if numeric else ""
    if len(digits) < 100 and _INTEGER.fullmatch(digits):
        number = int(digits, 8 if re.match(r"[-+]?0\d", digits) else 0)
        if -(2**63) <= number < 2**64:
            return number
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


class _Reader:
    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._count = 0
        self.problems: list[Problem] = []

    def documents(self) -> Iterator[Node]:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors = {}
                yield self._node(next(self._events), ())

    def _node(self, event: Any, path: Where) -> Node:
        line, before = event.start_mark.line + 1, self._count
        if isinstance(event, yaml.AliasEvent):
            node = self._anchors.get(str(event.anchor)) or _refuse(
                path, f"no anchor &{event.anchor} ends before here", line
            )
            self._spend(node.count, path, line)
            return node
        if len(path) > MAX_DEPTH:
            _refuse(path[:4], f"values may be nested {MAX_DEPTH} deep at most", line)
        if isinstance(event, yaml.ScalarEvent):
            # Long text counts for more, so that aliases cannot multiply it without bound.
            self._spend(1 + len(event.value) // 64, path, line)
            node = Node(self._scalar(event, path, line), line)
        else:
            self._spend(1, path, line)
            parts = self._mapping(path) if isinstance(event, yaml.MappingStartEvent) else self._sequence(path)
            values = {key: part.value for key, (_, part) in parts.items()}
            node = Node(values if isinstance(event, yaml.MappingStartEvent) else list(values.values()), line, parts)
        node.count = self._count - before
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _spend(self, count: int, path: Where, line: int) -> None:
        self._count += count
        if self._count > MAX_VALUES:
            _refuse(path, f"a file may hold {MAX_VALUES:,} values at most, with every alias written out", line)

    def _scalar(self, event: yaml.ScalarEvent, path: Where, line: int) -> Any:
        if event.tag == f"{_TAG}str" or (event.tag is None and event.style):
            return event.value
        if event.tag not in (None, *(_TAG + name for name in ("int", "float", "bool", "null"))):
            self.problems.append(Problem(path, f"the tag {event.tag} means nothing to Kubernetes", line))
        return plain_scalar(event.value)

    def _sequence(self, path: Where) -> dict[str | int, tuple[int, Node]]:
        parts: dict[str | int, tuple[int, Node]] = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            parts[len(parts)] = event.start_mark.line + 1, self._node(event, (*path, len(parts)))
        return parts

    def _mapping(self, path: Where) -> dict[str | int, tuple[int, Node]]:
        parts: dict[str | int, tuple[int, Node]] = {}
        own: dict[str | int, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            line = event.start_mark.line + 1
            key = self._key(event, path, line)
            node = self._node(next(self._events), (*path, key))
            if key == "<<":
                merged = self._merged(node, path, line)
                # kubectl would let the merge win, where every other reader keeps the key that is written out.
                self.problems += [Problem((*path, k), "put << before this key", own[k]) for k in own if k in merged]
                parts |= merged
                continue
            if key in own:
                self.problems.append(Problem((*path, key), f"this key is also on line {own[key]}", line))
            own[key], parts[key] = line, (line, node)
        return parts

    def _key(self, event: Any, path: Where, line: int) -> str:
        key = self._node(event, (*path, "?")).value
        if key is None or isinstance(key, list | dict):
            _refuse(path, 'a key must be text; quote a value that starts with a brace, as in "{{lr}}"', line)
        written = getattr(event, "value", "")
        if isinstance(key, bool) and written != json.dumps(key):
            self.problems.append(Problem((*path, written), BOOLEAN_KEY, line))
            return written
        if isinstance(key, float):
            # kubectl would rewrite it in single precision: 1e7 as 1e+07.
            self.problems.append(Problem((*path, written), "put a key that looks like a fraction in quotes", line))
        return key if isinstance(key, str) else json.dumps(key)

    def _merged(self, node: Node, path: Where, line: int) -> dict[str | int, tuple[int, Node]]:
        sources = [part for _, part in (node.parts or {}).values()] if isinstance(node.value, list) else [node]
        if not all(isinstance(source.value, dict) for source in sources):
            _refuse(path, "<< takes a mapping, or a list of them", line)
        return {key: part for source in reversed(sources) for key, part in (source.parts or {}).items()}


def _refuse(path: Where, message: str, line: int) -> NoReturn:
    raise InvalidInput([Problem(path, message, line)])
