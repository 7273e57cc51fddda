"""Another library's CSV logs, as curves."""

import csv
import glob
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path

from rlsweep import text
from rlsweep_core.errors import InvalidInput
from rlsweep_core.scores import Curve

SUM = "sum:"
_HEADER_WITHIN = 50
_MISSING = ("", "na", "n/a", "none", "null")


@dataclass(frozen=True)
class Log:
    """One implementation's runs, a CSV file for each seed."""

    name: str
    files: str
    """A path, which may hold `*` and `**`."""
    x: str
    """The column of steps. `sum:COLUMN` adds up a column of episode lengths."""
    y: str
    """The column to compare with the sweeps' metric."""

    def read(self) -> dict[Path, Curve]:
        pattern = Path(self.files).expanduser()
        names = [pattern] if pattern.is_file() else glob.glob(str(pattern), recursive=True)  # noqa: PTH207
        paths = sorted(path for path in map(Path, names) if path.is_file())
        if not paths:
            raise InvalidInput(f"No file matches {self.files!r}.")
        return {path: read_curve(path, self.x, self.y) for path in paths}


def read_curve(path: Path, x: str, y: str) -> Curve:
    column = x.removeprefix(SUM)
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        rows = [(step, value) for step, value in _numbers(lines, (column, y)) if math.isfinite(step)]
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, csv.Error) as error:
        raise InvalidInput(f"{path}: {error}.") from None
    steps = [step for step, _ in rows]
    if x.startswith(SUM):
        steps = list(accumulate(steps))
    # A resumed run goes back now and then; episode lengths do so all the time, or never move.
    elif len(steps) > 1 and (steps[-1] <= steps[0] or sum(b < a for a, b in pairwise(steps)) > len(steps) / 10):
        raise InvalidInput(f"{path}: {x!r} does not grow as steps do. For episode lengths, write {SUM}{x} instead.")
    curve = Curve("y", ({"step": step, "y": value} for step, (_, value) in zip(steps, rows, strict=True)))
    if not curve.steps:
        raise InvalidInput(f"{path} has no row with both {column!r} and {y!r}.")
    return curve


def _numbers(lines: Sequence[str], names: Sequence[str]) -> Iterator[list[float]]:
    """The named cells of each row. An empty one is NaN."""
    start, delimiter, header = _header(lines, names)
    columns = [header.index(name.strip()) for name in names]
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    mark = "," if delimiter == ";" and any("," in line for line in lines[start + 1 :]) else "."
    for line, cells in enumerate(_rows(lines[start + 1 :], delimiter), start + 2):
        if not any(cells) or cells == header or cells[0].startswith(("# ", "#{")):
            continue
        if any(cells[len(header) :]):
            raise ValueError(f"line {line} has {len(cells)} cells, and the header {len(header)}")
        # A running program may have written only part of its last line.
        if len(cells) > max(columns) and not (line == len(lines) and len(cells) < len(header)):
            yield [_number(cells[column], mark, f"line {line}, column {header[column]!r}") for column in columns]


def _rows(lines: Sequence[str], delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return ([cell.strip() for cell in row] for row in reader)


def _header(lines: Sequence[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line that names the columns, whatever comments or titles come before it."""
    candidates = [
        (number, delimiter, next(_rows([line], delimiter), []))
        for number, line in enumerate(lines[:_HEADER_WITHIN])
        for delimiter in ",;\t"
    ]
    for candidate in candidates:
        if all(name.strip() in candidate[2] for name in names):
            if repeated := [name for name in names if candidate[2].count(name.strip()) > 1]:
                raise ValueError(f"two columns are named {repeated[0]!r}")
            return candidate
    likely = max((cells for _, _, cells in candidates if cells and not cells[0].startswith("#")), key=len, default=[])
    if not likely or any("\0" in cell for cell in likely):
        raise ValueError("it is empty, or no CSV file in UTF-8")
    missing = " or ".join(repr(name) for name in names if name.strip() not in likely)
    raise ValueError(f"there is no column {missing}. The columns are: {text.plain(', '.join(likely))[:1000]}")


def _number(cell: str, mark: str, where: str) -> float:
    if cell.lower() in _MISSING:
        return math.nan
    try:
        # Beside decimal commas, a point groups thousands. Swapping the two refuses it rather than misreading it.
        return float(cell.translate(str.maketrans(f"{mark}.", f".{mark}")))
    except ValueError:
        raise ValueError(f"{where}: {cell!r} is not a plain number, such as 1234{mark}5") from None
