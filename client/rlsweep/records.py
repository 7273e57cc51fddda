"""Rows of data, and the formats that they leave in."""

import csv
import json
import math
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, Any, TextIO

from rlsweep import text
from rlsweep_core.errors import SweepError
from rlsweep_core.plan import Plan

if TYPE_CHECKING:
    import pandas

Record = dict[str, Any]
NESTED = "parameters"
PLAN = ("trial", "variant", "seed", "parameters")


class Records(list[Record]):
    """A list of dicts. In a frame and in CSV, each parameter has a column `parameters.NAME`."""

    def __init__(self, records: Iterable[Record] = (), columns: Sequence[str] = ()) -> None:
        """`columns` are the keys that it has even without rows."""
        super().__init__(records)
        self.columns = columns

    def first(self, ranks: int | None) -> "Records":
        """The rows of a ranking up to this rank."""
        return Records((record for record in self if ranks is None or record["rank"] <= ranks), self.columns)

    def to_pandas(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError:
            raise SweepError("A frame needs pandas: pip install pandas") from None
        columns, rows = self._flattened()
        return pandas.DataFrame(rows, columns=columns)

    def write_json(self, file: TextIO) -> None:
        RecordStream(self).write_json(file)

    def write_csv(self, file: TextIO) -> None:
        columns, rows = self._flattened()
        _write_rows(file, chain([columns], rows))

    def _flattened(self) -> tuple[list[str], Iterable[list[Any]]]:
        keys = list(
            dict.fromkeys([*self.columns, *(key for shape in dict.fromkeys(map(tuple, self)) for key in shape)])
        )
        # A history has no parameters, but may have a metric of that name.
        if NESTED not in self.columns:
            return keys, (list(map(record.get, keys)) for record in self)
        names = sorted({name for record in self for name in record[NESTED]})
        before, after = keys[: keys.index(NESTED)], keys[keys.index(NESTED) + 1 :]
        rows = ([*map(r.get, before), *map(r[NESTED].get, names), *map(r.get, after)] for r in self)
        return [*before, *(f"{NESTED}.{name}" for name in names), *after], rows


class RecordStream:
    """Records that are written as they come, as a long history may not fit in memory. It serves once."""

    def __init__(self, records: Iterable[Record], columns: Sequence[str] = ()) -> None:
        self._records, self._columns = records, dict.fromkeys(columns)

    def write_json(self, file: TextIO) -> None:
        """An array with one object on each line. JSON has no NaN or infinity, so they become null."""
        encode, separator = json.JSONEncoder(allow_nan=False).encode, "["
        for record in self._records:
            try:
                line = encode(record)
            except ValueError:
                line = encode(_finite(record))
            file.write(f"{separator}\n  {line}")
            separator = ","
        file.write("[]\n" if separator == "[" else "\n]\n")

    def write_csv(self, file: TextIO) -> None:
        """For ids and numbers. Any row may bring a new column, so the rows wait on disk for the heading."""
        with tempfile.TemporaryFile("w+", encoding="utf-8") as rows:
            writer = csv.writer(rows, lineterminator="\n")
            for record in self._records:
                self._columns |= record
                writer.writerow(map(record.get, self._columns))
            rows.seek(0)
            _write_rows(file, [list(self._columns)])
            file.writelines(f"{row[:-1]}{',' * (len(self._columns) - 1 - row.count(','))}\n" for row in rows)


class PlanRecords(Records):
    """The trials of a `plan`, which also knows their tasks and objective."""

    def __init__(self, plan: Plan) -> None:
        rows = ((trial.id, trial.variant.id, trial.seed, trial.variant.parameters) for trial in plan.trials)
        super().__init__((dict(zip(PLAN, row, strict=True)) for row in rows), PLAN)
        self.plan = plan


def _write_rows(file: TextIO, rows: Iterable[list[Any]]) -> None:
    cell = _screen_cell if file.isatty() else _cell
    # The writer quotes only what its own line ending holds, so with "\n" a bare "\r" would split a row.
    csv.writer(_UnixLines(file), lineterminator="\r\n").writerows(map(cell, row) for row in rows)


class _UnixLines:
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, row: str) -> None:
        self._file.write(row[:-2] + "\n")


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run these as formulas.
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return json.dumps(value, ensure_ascii=False) if isinstance(value, bool | list | dict) else value


def _screen_cell(value: Any) -> Any:
    cell = _cell(value)
    return text.plain(cell) if isinstance(cell, str) else cell
