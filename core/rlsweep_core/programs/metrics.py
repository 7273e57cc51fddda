"""Gathers a program's metrics from all their sources into the rows of its history."""

import difflib
import heapq
from collections import deque
from collections.abc import Iterable
from pathlib import Path, PurePath

from rlsweep_core.programs.folder import is_event_file
from rlsweep_core.programs.readers import CsvFile, EventFile, JsonLines, Lines, Values, pairs
from rlsweep_core.spec.program import MetricSources
from rlsweep_core.training import Assignment

MAX_NAMES_SHOWN = 30


class Metrics:
    """Values of one step that follow each other make one row.

    A value without a step belongs to the latest step. Where a program never gives one, its last values count as at
    the leg's end, so that they alone make the score.
    """

    def __init__(self, leg: Assignment, sources: MetricSources, json_lines: Path) -> None:
        self._leg, self._sources = leg, sources
        self.names: set[str] = set()
        self.furthest = self._step = leg.start
        """Of the objective alone, as other metrics may count their steps in another unit."""
        self._stepped = self._fresh = False
        self._row: Values = {}
        self._complaint = ""
        self._json_lines = JsonLines(json_lines, self._complain)
        self._files: dict[Path, CsvFile | EventFile] = {}
        self._output = Lines()

    def follow(self, folder: Path, names: Iterable[str], source: Path | None = None) -> None:
        """Read those of these files that hold metrics from now on. The folder began as a copy of `source`."""
        for name in names:
            is_csv = self._sources.csv and PurePath(name).match(self._sources.csv)
            if not (is_csv or is_event_file(name)) or (path := folder / name) in self._files:
                continue
            if path.is_file() and not path.is_symlink():  # a link is a second name, such as `latest`
                self._files[path] = reader = (CsvFile if is_csv else EventFile)(path, self._complain)
                if source and isinstance(reader, CsvFile):
                    reader.pass_over(source / name)

    def skip(self) -> None:
        """What the files hold now was reported by an earlier leg."""
        for reader in self._files.values():
            deque(reader.read(final=True), maxlen=0)

    def hear(self, output: bytes, final: bool = False) -> None:
        if self._sources.stdout:
            for line in self._output.feed(output, final):
                self._add(pairs(line))

    def poll(self, final: bool = False) -> None:
        """With `final`, the program has ended well, so what it wrote last is whole."""
        self.hear(b"", final)
        streams = [reader.read(final) for reader in (*self._files.values(), self._json_lines)]
        for values in heapq.merge(*streams, key=lambda values: values.get(self._step_name(values), float("inf"))):
            self._add(values)
        if self._stepped and not self._fresh:
            self.flush()
        self._fresh = False

    def flush(self) -> None:
        if self._row:
            self._leg.report(self._step, self._row)
            self._row = {}

    def close(self) -> None:
        """The program has reached the leg's end."""
        if not self._stepped:
            self._step = max(self._step, self._leg.until)
        self.flush()

    def lack(self) -> str | None:
        """Why what was reported cannot be scored."""
        for kind, name in (("objective", self._leg.metric), ("step", self._sources.step)):
            if name and name not in self.names:
                return f"The program never reported the {kind} {name!r}. {self._inventory(name)} {self._complaint}"
        return None

    def _inventory(self, wanted: str) -> str:
        if not self.names:
            return (
                "It reported nothing. Append JSON lines to the file that RLSWEEP_METRICS names, write TensorBoard "
                "files in the working folder, or set trainer.metrics."
            )
        shown = sorted(difflib.get_close_matches(wanted, self.names, MAX_NAMES_SHOWN, 0))
        more = f" and {len(self.names) - len(shown)} more" if len(self.names) > len(shown) else ""
        return f"It reported: {', '.join(shown)}{more}."

    def _step_name(self, values: Values) -> str:
        return self._sources.step if self._sources.step and self._sources.step in values else "step"

    def _add(self, values: Values) -> None:
        name = self._step_name(values)
        if not 0 <= values.get(name, 0) < 2**62:
            self._complain(f"A row was left out because its step is {values[name]}.")
            return
        self.names.update(values)
        if (step := values.pop(name, None)) is not None:
            if int(step) != self._step or not self._stepped:
                self.flush()
            self._step, self._stepped = int(step), True
        if self._leg.metric in values:
            self.furthest = max(self.furthest, self._step)
        if self._stepped and not self._row.keys().isdisjoint(values):
            self.flush()
        elif replaced := {name: self._row[name] for name in values if name in self._row}:
            self._leg.report(self._step, replaced)
        self._row.update(values)
        self._fresh = self._fresh or bool(values)

    def _complain(self, message: str) -> None:
        if not self._complaint:
            self._complaint = message
            self._leg.log(f"rlsweep: {message}\n".encode(errors="replace"))
