"""Rows of data, and the formats that they leave in."""

import csv
import json
import math
from collections.abc import Iterable, Sequence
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
        """An array with one object on each line. JSON has no NaN or infinity, so they become null."""
        encode = json.JSONEncoder(allow_nan=False).encode
        file.write("[")
        for index, record in enumerate(self):
            try:
                line = encode(record)
            except ValueError:
                line = encode(_finite(record))
            file.write(f"{',' if index else ''}\n  {line}")
        file.write("\n]\n" if self else "]\n")

    def write_csv(self, file: TextIO) -> None:
        columns, rows = self._flattened()
        cell = _screen_cell if file.isatty() else _cell
        # The writer quotes only what its own line ending holds, so with "\n" a bare "\r" would split a row.
        writer = csv.writer(_UnixLines(file), lineterminator="\r\n")
        writer.writerow(map(cell, columns))
        writer.writerows(map(cell, row) for row in rows)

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


class PlanRecords(Records):
    """The trials of a `plan`, which also knows their tasks and objective."""

    def __init__(self, plan: Plan) -> None:
        rows = ((trial.id, trial.variant.id, trial.seed, trial.variant.parameters) for trial in plan.trials)
        super().__init__((dict(zip(PLAN, row, strict=True)) for row in rows), PLAN)
        self.plan = plan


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
