"""Gathers a program's metrics from all their sources into the rows of its history."""

import difflib
import heapq
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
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
        self.diverged: tuple[int, Values] | None = None
        """The step and row of a non-finite objective. Reporting it ends the leg, so it waits for the files."""
        self.confusion: str | None = None
        """Why the objective's values would make a false score."""
        self._first = 0
        """The objective's first step above 0."""
        self._origins: dict[float, Path] = {}
        """For each step of the objective, the folder of the event file that gave it."""
        self._stepped = self._fresh = False
        self._row: Values = {}
        self._complaint = ""
        self._json_lines = JsonLines(json_lines, self._complain)
        self._files: dict[Path, CsvFile | EventFile] = {}
        # Shared, so that a file which is moved or copied, as into and out of a snapshot, is not read twice.
        self._csv_rows: set[int] = set()
        self._event_offsets: dict[tuple[str, bytes], int] = {}
        self._output = Lines()

    def follow(self, folder: Path, names: Iterable[str], source: Path | None = None) -> None:
        """Read those of these files that hold metrics from now on. The folder began as a copy of `source`."""
        for name in names:
            is_csv = self._sources.csv and PurePath(name).match(self._sources.csv)
            if not (is_csv or is_event_file(name)) or (path := folder / name) in self._files:
                continue
            if path.is_symlink() or not path.is_file():  # a link is a second name, such as `latest`
                continue
            if is_csv:
                self._files[path] = reader = CsvFile(path, self._complain, self._csv_rows)
                if source:
                    reader.pass_over(source / name)
            else:
                self._files[path] = EventFile(path, self._complain, self._event_offsets)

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
        streams = [
            self._placed(reader.read(final), path.parent) if isinstance(reader, EventFile) else reader.read(final)
            for path, reader in self._files.items()
        ]
        streams.append(self._json_lines.read(final))
        for values in heapq.merge(*streams, key=lambda values: values.get(self._step_name(values), float("inf"))):
            self._add(values)
        if self._stepped and not self._fresh:
            self.flush()
        self._fresh = False

    def _placed(self, events: Iterator[Values], folder: Path) -> Iterator[Values]:
        """Keras and `add_scalars` tell curves apart by folder alone, so the objective may name one."""
        metric = self._leg.metric
        tag = metric.removeprefix(f"{folder.name}/")
        for values in events:
            if tag != metric and tag in values:
                values[metric] = values.pop(tag)
            if metric in values and (other := self._origins.setdefault(values["step"], folder)) != folder:
                first, second = sorted([other.name, folder.name])
                self.confusion = (
                    f"The event files in {first}/ and in {second}/ both give {tag!r} at step {values['step']}. "
                    f"Say which counts, as in objective.metric: {second}/{tag}."
                )
            yield values

    def flush(self) -> None:
        if self._row:
            self._leg.report(self._step, self._row)
            self._row = {}

    def close(self) -> None:
        """The program has reached the leg's end."""
        if not self._stepped:
            self._step = max(self._step, self._leg.until)
        self.flush()

    def lack(self, unsearched: Sequence[str] = ()) -> str | None:
        """What was not reported, but is needed for a score."""
        hints = [self._complaint] if self._complaint else []
        if unsearched:
            hints.append(
                f"The source is too large to copy whole, so files in {', '.join(unsearched[:5])} were not read. "
                "Give it with --code, which follows .gitignore."
            )
        for kind, name in (("objective", self._leg.metric), ("step", self._sources.step)):
            if name and name not in self.names:
                return " ".join([f"The program never reported the {kind} {name!r}.", self._inventory(name), *hints])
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
        if self.diverged:
            return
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
            self._advance()
        if self._stepped and not self._row.keys().isdisjoint(values):
            self.flush()
        elif replaced := {name: self._row[name] for name in values if name in self._row}:
            self._leg.report(self._step, replaced)
        self._row.update(values)
        self._fresh = self._fresh or bool(values)
        if not math.isfinite(values.get(self._leg.metric, 0)):
            self.diverged, self._row = (self._step, self._row), {}

    def _advance(self) -> None:
        """The objective has a value at the current step."""
        leg = self._leg
        self.furthest = max(self.furthest, self._step)
        self._first = self._first or self._step
        if not leg.start and leg.budget <= self._first <= self.furthest / 2:
            self.confusion = (
                f"The program first reported {leg.metric!r} at step {self._first:,} and went on to {self.furthest:,}, "
                f"so with a budget of {leg.budget:,} it would be scored by its first value. Set spec.steps to the "
                "program's last step."
            )

    def _complain(self, message: str) -> None:
        if not self._complaint:
            self._complaint = message
            self._leg.log(f"rlsweep: {message}\n".encode(errors="replace"))
