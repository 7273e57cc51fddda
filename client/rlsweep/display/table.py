"""Aligned columns of plain text. Nothing is ever cut short, and 100,000 rows take a moment."""

import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TextIO

from rlsweep import text

GAP = "  "
INDENT = "    "


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str]
    """Already safe for a terminal."""
    right: bool = False
    folds: bool = False
    """In a table too wide for its terminal, it moves beneath its row as `title=cell`."""

    @property
    def width(self) -> int:
        return max(map(_width, {self.title, *self.cells}))

    def padded(self) -> list[str]:
        width = self.width
        gaps = {cell: " " * (width - _width(cell)) for cell in {self.title, *self.cells}}
        return [gaps[cell] + cell if self.right else cell + gaps[cell] for cell in (self.title, *self.cells)]


def _width(cell: str) -> int:
    if cell.isascii():
        return len(cell)
    from rich.cells import cell_len

    return cell_len(cell)


def room(file: TextIO) -> int:
    """The width to keep within. A pipe has no limit, so that each row is one line for grep."""
    return shutil.get_terminal_size().columns if file.isatty() else sys.maxsize


def fits(columns: Sequence[Column], width: int) -> bool:
    return sum(column.width + len(GAP) for column in columns) - len(GAP) <= width


def lines(columns: Sequence[Column], width: int) -> Iterator[str]:
    """The heading, and then the rows."""
    folded = [] if fits(columns, width) else [column for column in columns if column.folds]
    shown = [column for column in columns if not (folded and column.folds)]
    for index, cells in enumerate(zip(*(column.padded() for column in shown), strict=True), -1):
        yield GAP.join(cells).rstrip()
        if folded and index >= 0:
            yield from wrapped([f"{c.title}={c.cells[index]}" for c in folded if c.cells[index]], width, INDENT)


def wrapped(items: Sequence[str], width: int, indent: str, first: str | None = None) -> Iterator[str]:
    """Items side by side, on as many lines as they need."""
    line, used = indent if first is None else first, False
    for item in items:
        if used and _width(line + GAP + item) > width:
            yield line
            line, used = indent, False
        line, used = line + GAP * used + item, True
    if used:
        yield line


def parameter_columns(parameters: Sequence[Mapping[str, Any]], names: Sequence[str] | None = None) -> list[Column]:
    """A column for each of `names`; by default, for each parameter that varies."""
    distinct = {id(each): each for each in parameters}
    columns = []
    for name in text.varying(parameters) if names is None else names:
        cells = {key: text.parameter(each[name]) for key, each in distinct.items() if name in each}
        columns.append(Column(text.plain(name), [cells.get(id(each), "") for each in parameters], folds=True))
    return columns
