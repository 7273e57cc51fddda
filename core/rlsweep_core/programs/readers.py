"""Metrics out of what a program writes, while it writes it."""

import csv
import json
import re
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

Values = dict[str, float]

CHUNK_BYTES = 1 << 20
MAX_LINE_BYTES = 1 << 20
MARK_BYTES = 256
EVENT_MARK_BYTES = 21
"""An event file's first length and checksum, and the time that follows them."""

_PAIR = re.compile(
    r"(?<![^\s,;|(\[{])([A-Za-z_][\w./@-]{0,200}) ?= ?"
    r"([-+]?(?:(?:\d++(?:,\d{3})*+(?:\.\d++)?|\d++\.|\.\d++)(?:e[-+]?\d++)?|nan|inf(?:inity)?))"
    r"(?=[\s;|)\]}%]|[.,](?!\d)|$)",
    re.IGNORECASE,
)
_NUMBER_FIRST = re.compile(r'[\s"]*([-+.\d]|(nan|inf)\b)', re.IGNORECASE)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DOTTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_ODD_NUMBER = re.compile(r"[-−(]?\d[\d\s.,]*[-)]?")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def numbers(written: Mapping[str, Any], prefix: str = "") -> Values:
    """What is a number, or the text of one. The names in nested mappings are joined with `/`."""
    found = {}
    for name, value in written.items():
        if isinstance(value, dict):
            found.update(numbers(value, f"{prefix}{name}/"))
        elif name:
            with suppress(TypeError, ValueError, OverflowError):
                found[prefix + name] = float(value)
    return found


class Lines:
    """Cuts a stream into lines, and holds back the one that has not ended."""

    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes, final: bool = False) -> list[str]:
        lines = (self._rest + data).splitlines(keepends=True)
        self._rest = b"" if final or not lines or lines[-1].endswith((b"\n", b"\r")) else lines.pop()
        self._rest = self._rest[:MAX_LINE_BYTES]
        return [line.decode("utf-8-sig", errors="replace") for line in lines]


def pairs(line: str) -> Values:
    """The `name=value` pairs in a line of output."""
    return {name: float(value.replace(",", "")) for name, value in _PAIR.findall(_COLOUR.sub("", line))}


class TextFile(ABC):
    """A file of rows that grows, or that is written afresh with the rows it had, as many CSV loggers do."""

    def __init__(self, path: Path, complain: Callable[[str], None], seen: set[int] | None = None) -> None:
        """Rows at the file's start whose hashes are `seen` are left out."""
        self._path, self._complain = path, complain
        self._seen = set() if seen is None else seen
        self._restart()

    def _restart(self) -> None:
        self._offset, self._head, self._tail = 0, b"", b""
        self._lines = Lines()
        self._repeating = True

    def read(self, final: bool = False) -> Iterator[Values]:
        """The rows that are new. With `final`, the last line is whole even if it has no line end."""
        for line in self._new_lines(final):
            if values := self._parse(line):
                key = hash(repr(values))
                self._repeating = self._repeating and key in self._seen
                self._seen.add(key)
                if not self._repeating:
                    yield values

    def pass_over(self, original: Path) -> None:
        """Leave out the rows that the file began with, if it has grown from a copy of another."""
        with suppress(OSError):
            if self._path.stat().st_size > original.stat().st_size:
                self._seen.update(hash(repr(values)) for values in type(self)(original, lambda _: None).read(True))

    def _new_lines(self, final: bool) -> Iterator[str]:
        with suppress(OSError), self._path.open("rb") as file:
            head = file.read(len(self._head))
            file.seek(self._offset - len(self._tail))
            if (head, file.read(len(self._tail))) != (self._head, self._tail):
                self._restart()
                file.seek(0)
            while data := file.read(CHUNK_BYTES):
                self._offset += len(data)
                self._head += data[: MARK_BYTES - len(self._head)]
                self._tail = (self._tail + data[-MARK_BYTES:])[-MARK_BYTES:]
                yield from self._lines.feed(data)
                if len(data) < CHUNK_BYTES:
                    break  # a fast writer must not keep its reader here
            yield from self._lines.feed(b"", final)

    @abstractmethod
    def _parse(self, line: str) -> Values | None: ...


class JsonLines(TextFile):
    def _parse(self, line: str) -> Values | None:
        with suppress(ValueError, RecursionError):
            if isinstance(written := json.loads(line), dict):
                return numbers(written)
        if line.strip():
            self._complain(f"A line of RLSWEEP_METRICS is not a JSON object: {line.strip()[:200]}")
        return None


class CsvFile(TextFile):
    def _restart(self) -> None:
        super()._restart()
        self._header: list[str] = []
        self._delimiter = ","
        self._open_row = ""
        self._has_rows = self._decimal_commas = False

    def _parse(self, line: str) -> Values | None:
        if not self._has_rows and (not line.strip(" \t\r\n,;") or line.startswith(("#", "sep="))):
            return None
        # One cell is a title, unless a number follows it.
        is_title = sum(map(bool, self._header)) == 1 and not self._has_rows and not _NUMBER_FIRST.match(line)
        if not self._header or is_title:
            self._delimiter = max(",;\t", key=line.count)
            self._header = self._cells(line) or []
            return None
        cells = self._cells(line)
        if not cells or not any(cells):
            return None
        self._has_rows = True
        cut_short = len(cells) < len(self._header) and not line.endswith(("\n", "\r"))
        if cut_short or any(cells[len(self._header) :]):
            self._complain(f"A row of {self._path.name} does not match its header: {line.strip()[:200]}")
            return None
        row = dict(zip(self._header, cells, strict=False))
        self._decimal_commas = self._decimal_commas or any(map(self._has_decimal_comma, cells))
        values = numbers({name: self._plain(cell) for name, cell in row.items()})
        for name, cell in row.items():
            if name and name not in values and _ODD_NUMBER.fullmatch(cell):
                self._complain(f"{cell!r} in the column {name!r} of {self._path.name} is not a plain number.")
        return values

    def _has_decimal_comma(self, cell: str) -> bool:
        """Semicolons go with decimal commas. Between tabs, a comma may also set off thousands."""
        possible = self._delimiter == ";" or (self._delimiter == "\t" and not _THOUSANDS.fullmatch(cell))
        return possible and bool(_DECIMAL_COMMA.fullmatch(cell))

    def _plain(self, cell: str) -> str:
        if self._decimal_commas:
            return (cell.replace(".", "") if _DOTTED_THOUSANDS.fullmatch(cell) else cell).replace(",", ".")
        return cell.replace(",", "") if _THOUSANDS.fullmatch(cell) else cell

    def _cells(self, line: str) -> list[str] | None:
        """None while a quoted cell goes on in the next line."""
        row, self._open_row = self._open_row + line, ""
        # The reader asks for a second line only if the row is not whole.
        reader = csv.reader([row, ""], delimiter=self._delimiter, skipinitialspace=True)
        try:
            cells = next(reader)
        except csv.Error:
            return None
        if reader.line_num > 1:
            self._open_row = row
            return None
        return [cell.strip() for cell in cells]


class EventFile:
    """A TensorBoard event file: records of a length, its checksum, an `Event` and its checksum."""

    def __init__(self, path: Path, complain: Callable[[str], None], offsets: dict[tuple[str, bytes], int]) -> None:
        """`offsets` say how far each file has been read, by its name and the time in its first record."""
        self._path, self._complain, self._offsets = path, complain, offsets

    def read(self, final: bool = False) -> Iterator[Values]:
        from google.protobuf.message import DecodeError
        from tensorboardX.proto.event_pb2 import Event

        with suppress(OSError), self._path.open("rb") as file:
            key, size = (self._path.name, file.read(EVENT_MARK_BYTES)), file.seek(0, 2)
            while (offset := file.seek(self._offsets.get(key, 0))) + 16 <= size:
                length = int.from_bytes(file.read(12)[:8], "little")
                if offset + 16 + length > size:
                    return
                self._offsets[key] = offset + 16 + length
                try:
                    event = Event.FromString(file.read(length + 4)[:-4])
                except DecodeError:
                    self._complain(f"A record of {self._path.name} is no TensorBoard event.")
                    continue
                scalars = {value.tag: number for value in event.summary.value if (number := _scalar(value)) is not None}
                if scalars:
                    yield {**scalars, "step": event.step}


_TENSOR_FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q"}
"""By TensorFlow's numbers for float32, float64, int32 and int64."""


def _scalar(value: Any) -> float | None:
    """PyTorch writes a plain number, and TensorFlow 2 a tensor with no dimensions."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor = value.tensor
    form = _TENSOR_FORMATS.get(tensor.dtype)
    if form is None or tensor.tensor_shape.dim:
        return None
    if len(tensor.tensor_content) == struct.calcsize(form):
        return float(struct.unpack(form, tensor.tensor_content)[0])
    return next(map(float, [*tensor.float_val, *tensor.double_val, *tensor.int_val, *tensor.int64_val]), None)
