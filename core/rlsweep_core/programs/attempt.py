"""One run of a program: from its trial's folder to the leg's outcome."""

import errno
import json
import math
import os
import signal
import time
from multiprocessing.connection import wait
from pathlib import Path

from rlsweep_core.errors import Damaged
from rlsweep_core.programs import archives, command, files, linux
from rlsweep_core.programs.folder import walk
from rlsweep_core.programs.keeper import READ_BYTES, Launch
from rlsweep_core.programs.metrics import Metrics
from rlsweep_core.programs.station import Station
from rlsweep_core.spec.program import MetricSources, TrainerSpec
from rlsweep_core.training import Assignment

TICK_SECONDS = 0.2
SEARCH_SECONDS = 1
"""Between looks for new files of metrics. It grows with the time that a look takes."""
GRACE_SECONDS = 20
"""From SIGTERM to SIGKILL. It leaves a pod time to upload what the program saved."""
HUNG_GRACE_SECONDS = 3
LAST_OUTPUT_BYTES = 1200
MAX_PIPE_READS = 16
"""Enough to empty the largest pipe, and few enough that endless output starves nothing."""


class Attempt:
    def __init__(self, trainer: TrainerSpec, station: Station, leg: Assignment) -> None:
        self._trainer, self._station, self._leg = trainer, station, leg
        self._metrics = Metrics(leg, trainer.metrics or MetricSources(), station.metrics)
        self._earlier_work = _part(leg.snapshot, files.WORK)
        self._last_output = b""
        self._saved_step = leg.start
        self._signalled = False
        self._fault: str | None = None
        """Why the program was ended, if that was for a fault of its own."""
        self._search_at = time.monotonic() + TICK_SECONDS

    def run(self) -> None:
        leg = self._leg
        try:
            if archive := _part(leg.donor or leg.snapshot, files.KEPT):
                archives.extract(archive, self._station.kept)
                self._metrics.follow(self._station.kept, self._kept())
                self._metrics.skip()
        except Damaged as error:
            leg.fail(f"The trial's folder could not be put back: {error}.")
            return
        if reported := _part(leg.snapshot, files.REPORTED):
            # Even at its last step, the program was cut short, and may have work left, such as an evaluation.
            self._metrics.names.update(json.loads(reported.read_bytes()))
        elif leg.start >= leg.until:
            leg.finish(leg.start, self._pack([]))
            return
        launch, kills = self._launch(), linux.memory_kills()
        self._station.keeper.start(launch)
        self._watch()
        result = self._station.keeper.result()
        if isinstance(result, OSError):
            leg.fail(_why_not_started(launch, result))
        else:
            self._conclude(result, kills)

    def _launch(self) -> Launch:
        leg, station = self._leg, self._station
        station.parameters.write_text(json.dumps(leg.parameters))
        station.metrics.touch()
        values = {"seed": leg.seed, "steps": leg.budget, "start": leg.start, "until": leg.until, "trial": leg.trial}
        arguments = command.render(
            self._trainer.command or (), self._trainer.flags, leg.parameters, {**values, "dir": str(station.kept)}
        )
        variables = {f"RLSWEEP_{name.upper()}": str(value) for name, value in values.items()}
        return Launch(arguments, str(station.work.path), station.environment | variables)

    def _watch(self) -> None:
        """Follow the program until it has ended."""
        keeper, requests = self._station.keeper, self._station.requests
        now = time.monotonic()
        deadline, kill_at, tick_at = now + (self._trainer.time_limit_seconds or math.inf), math.inf, now + TICK_SECONDS
        while keeper.connection not in (ready := wait([keeper.connection, keeper.output, requests], tick_at - now)):
            if keeper.output in ready:
                self._read_output()
            if requests in ready:
                self._snapshot()
            if (now := time.monotonic()) < tick_at:
                continue
            self._poll(now)
            if not self._signalled and self._must_end(now >= deadline):
                self._signalled = True
                keeper.signal(signal.SIGTERM)
                kill_at = now + (HUNG_GRACE_SECONDS if self._fault else GRACE_SECONDS)
            elif now >= kill_at:
                keeper.signal(signal.SIGKILL)
            tick_at = now + TICK_SECONDS

    def _must_end(self, overdue: bool) -> bool:
        if self._leg.interrupted or self._metrics.diverged:
            return True
        late = f"The program was ended after {self._trainer.time_limit_seconds} s, its trainer.timeLimitSeconds."
        self._fault = late if overdue else self._metrics.confusion
        return self._fault is not None

    def _read_output(self) -> None:
        for _ in range(MAX_PIPE_READS):
            if not (output := self._station.keeper.read()):
                return
            self._leg.log(output)
            self._metrics.hear(output)
            self._last_output = (self._last_output + output)[-LAST_OUTPUT_BYTES:]

    def _poll(self, now: float) -> None:
        if now >= self._search_at:
            self._search()
            self._search_at = now + max(SEARCH_SECONDS, 100 * (time.monotonic() - now))
        self._metrics.poll()

    def _search(self) -> list[str]:
        """Find new files of metrics, and return what was written in the working folder."""
        written = self._station.work.written()
        self._metrics.follow(self._station.work.path, written, self._station.work.source)
        self._metrics.follow(self._station.kept, self._kept())
        return written

    def _kept(self) -> list[str]:
        return [name for name, _ in walk(self._station.kept)]

    def _snapshot(self) -> None:
        """The program waits meanwhile, so the folder is whole, and the rows are just those from before."""
        request = os.read(self._station.requests, READ_BYTES).strip()
        self._read_output()
        self._search()
        self._metrics.poll()
        if self._metrics.diverged or self._metrics.confusion:
            self._leg.log(b"rlsweep: No snapshot was taken, as the trial cannot go on.\n")
        elif request.isdigit() and len(request) < 19 and int(request) >= self._leg.start:
            # Rows that have no step yet would otherwise be lost to a restart.
            self._metrics.flush()
            reported = json.dumps(sorted(self._metrics.names)).encode()
            self._saved_step = int(request)
            self._leg.save(self._saved_step, {**self._pack([]), files.REPORTED: reported})
        else:
            self._leg.log(b"rlsweep: No snapshot was taken, as '%s' is no step of this leg.\n" % request[:40])
        os.write(self._station.replies, b"\n")

    def _pack(self, written: list[str]) -> dict[str, Path]:
        station, packed = self._station, {}
        if kept := self._kept():
            packed[files.KEPT] = station.scratch / files.KEPT
            archives.write(packed[files.KEPT], station.kept, kept)
        if written or self._earlier_work:
            packed[files.WORK] = station.scratch / files.WORK
            archives.write(packed[files.WORK], station.work.path, written, self._earlier_work)
        return packed

    def _conclude(self, code: int, kills_before: int) -> None:
        leg, metrics = self._leg, self._metrics
        # A signal to the whole machine may reach the program before this lane has passed one on.
        stopped = leg.interrupted and not self._fault
        self._read_output()
        written = self._search()
        if stopped:
            leg.keep(self._pack(written))
            return
        reason = self._fault or _failure(code)
        metrics.poll(final=reason is None and not self._signalled)
        if metrics.diverged:
            leg.keep(self._pack(written))
            leg.report(*metrics.diverged)
            return
        if (
            not self._signalled
            and code in (-signal.SIGKILL, 128 + signal.SIGKILL)
            and linux.memory_kills() > kills_before
        ):
            raise MemoryError(self._with_output("The program ran out of memory, and the kernel killed it."))
        if reason := reason or metrics.confusion or metrics.lack(self._station.work.oversized):
            metrics.flush()
            leg.fail(self._with_output(reason), self._pack(written))
        else:
            metrics.close()
            leg.finish(max(leg.until, metrics.furthest, self._saved_step), self._pack(written))

    def _with_output(self, reason: str) -> str:
        output = self._last_output.decode(errors="replace").strip()
        return f"{reason.strip()} Its last output:\n{output}" if output else reason.strip()


def _failure(code: int) -> str | None:
    if code < 0:
        return f"The program was killed by signal {-code} ({signal.strsignal(-code)})."
    return f"The program exited with code {code}." if code else None


def _part(snapshot: Path | None, name: str) -> Path | None:
    return snapshot / name if snapshot and (snapshot / name).is_file() else None


def _why_not_started(launch: Launch, error: OSError) -> str:
    name = launch.arguments[0]
    advice = {
        errno.ENOENT: "Check trainer.command, and that the program is in the image or in the source.",
        errno.EACCES: "Make it executable, or put its interpreter first in trainer.command.",
        errno.ENOEXEC: "Give it a #! line, or put its interpreter first in trainer.command.",
        errno.E2BIG: "Read large values from the file that RLSWEEP_PARAMETERS names.",
    }.get(error.errno or 0, "")
    if error.errno == errno.ENOENT and name and os.access(Path(launch.folder, name), os.F_OK):
        advice = "Check its #! line, which must not end in CRLF." if "/" in name else f"Write it as ./{name}."
    elif error.errno == errno.ENOENT and " " in name:
        advice = "No shell splits trainer.command: give each argument as an item of the list."
    return f"The command {name!r} could not be started: {error.strerror}. {advice}".strip()
