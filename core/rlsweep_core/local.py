"""The local shell around the controller: workers are processes, and a file lock stands in for the Lease."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import filelock

from rlsweep_core.control.controller import Controller, Pass
from rlsweep_core.control.observation import Placement, Sighting, Trouble, cause_of
from rlsweep_core.control.status import Phase, Status
from rlsweep_core.errors import InvalidInput, StoreError, SweepError
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.space import expand
from rlsweep_core.store import Store, layout, open_store
from rlsweep_core.training import Checker

LOCK = ".lock"
GRACE_SECONDS = 60
OUTPUT_BYTES = 1500


def run(
    spec: SweepSpec,
    folder: Path,
    checker: Checker,
    *,
    find_sweep: Callable[[str], Store] = open_store,
    code: Path | None = None,
    retry: str = "",
    on_status: Callable[[Status], None] = lambda _: None,
) -> Status:
    """Run a sweep to its end in a folder, going on from what that holds.

    `code` is the archive that `trainer.code` names. A new `retry` token reruns the failed trials. On SIGINT, SIGTERM or
    SIGHUP every trial is saved and `KeyboardInterrupt` is raised; a second signal skips the saving.
    """
    plan = None if spec.start_from else expand(spec, checker)  # before the folder is touched
    with _locked(folder):
        store = open_store(folder)
        controller = Controller(store, lambda _: checker, find_sweep)
        controller.configure(spec, time.time(), plan)
        if code and spec.trainer and spec.trainer.code:
            store.put(layout.code(spec.trainer.code), code)
        with _Processes(spec, store.address) as processes, _counting_signals() as signals:
            return _drive(controller, processes, signals, retry, on_status)


def _drive(
    controller: Controller, processes: "_Processes", signals: list[float], retry: str, show: Callable[[Status], None]
) -> Status:
    status, blocked_before = None, controller.state.ended_at
    while True:
        if signals:
            impatient = len(signals) > 1 or time.monotonic() - signals[0] > GRACE_SECONDS
            processes.signal_all(signal.SIGKILL if impatient else signal.SIGTERM)
        seen = processes.sightings()
        try:
            result = controller.step(seen, processes.placement, time.time(), retry=retry, hold=bool(signals))
        except StoreError as error:
            if status is None:
                raise
            status, pause = replace(status, trouble=Trouble(error.reason, str(error))), 1.0
        else:
            processes.follow(result)
            status, pause = result.status, result.wake_in or 0
        show(status)
        if signals and all(sighting.ended for sighting in seen.values()):
            raise KeyboardInterrupt
        if status.phase.final or status.phase == Phase.SUSPENDED:
            return status
        # Nobody is going to mend a laptop behind its user's back.
        if status.trouble and status.trouble.reason == "CodeMissing":
            raise SweepError("The source that trainer.code names is not in this folder. Give it with --code.")
        if status.trouble and status.trouble.reason == "WorkerCannotStart":
            state = controller.state
            if state.ended_at != blocked_before and not state.workers:
                raise SweepError(status.trouble.message)
        time.sleep(min(pause, 0.05) if processes.stopping else pause)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        foreign = not (folder / layout.FORMAT).exists() and any(path.name[0] != "." for path in folder.iterdir())
        if foreign:
            raise InvalidInput(f"{folder} holds files that are not a sweep's. Choose a new or empty folder.")
        lock = filelock.FileLock(folder / LOCK).acquire(timeout=0.2)  # a reader may be testing it
    except filelock.Timeout:
        raise SweepError(f"Another run is using {folder}. Wait for it, or stop it first.") from None
    except OSError as error:
        raise InvalidInput(f"Cannot use {folder} as a sweep's folder: {error.strerror}.") from None
    with lock:
        yield


@contextmanager
def _counting_signals() -> Iterator[list[float]]:
    """The times at which signals came. Only the main thread can receive any."""
    times: list[float] = []
    in_main = threading.current_thread() is threading.main_thread()
    # An ignored signal stays ignored, as `nohup` asks.
    wanted = [n for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    before = {n: signal.signal(n, lambda *_: times.append(time.monotonic())) for n in wanted if in_main}
    try:
        yield times
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def visible_gpus() -> int:
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return len([name for name in listed.split(",") if name.strip() not in ("", "-1")])
    if not shutil.which("nvidia-smi"):
        return 0
    lines = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, check=False).stdout.splitlines()
    return sum(line.startswith("GPU") for line in lines)


class _Processes:
    """The workers. Each leads a process group, out of reach of the terminal's Ctrl-C, that ends when it does."""

    def __init__(self, spec: SweepSpec, address: str) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        wanted = spec.device == "cuda" or (spec.device == "auto" and bool(spec.gpus or spec.program))
        # With `device: cuda` and no GPU, the worker is the one to say what is wrong.
        self._gpus = max(visible_gpus(), spec.device == "cuda") if wanted else 0
        planned = Placement.of(spec)
        cpus = min(planned.cpus, cores)
        self.placement = replace(
            planned,
            workers=spec.parallelism or max(1, cores // cpus),
            cpus=cpus,
            lanes=planned.lanes if spec.program and spec.program.concurrency else min(planned.lanes, cpus),
            gpus=min(spec.gpus, self._gpus),
            spread=True,
        )
        self._cores = min(cores, self.placement.workers * cpus)
        """What `parallelism` and `resources` allow the run. Those of absent workers are lent to the others."""
        self.stopping = False
        self._command = [sys.executable, "-P", "-m", "rlsweep_core.programs" if spec.program else "rlsweep_trainer"]
        self._address = address
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        self._slots: dict[int, int] = {}
        self._signalled: set[tuple[int, int]] = set()
        self._scratch = tempfile.TemporaryDirectory(prefix="rlsweep-", ignore_cleanup_errors=True)
        self._allowance = Path(self._scratch.name, "allowance")

    def __enter__(self) -> "_Processes":
        return self

    def __exit__(self, *_: object) -> None:
        self.signal_all(signal.SIGTERM)
        for number, process in list(self._running.items()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            self._remove(number)
        self._scratch.cleanup()

    def sightings(self) -> dict[int, Sighting]:
        return {number: self._sighting(number, process.poll()) for number, process in self._running.items()}

    def _sighting(self, number: int, code: int | None) -> Sighting:
        if code is None:
            return Sighting()
        if (number, signal.SIGKILL) in self._signalled and code == -signal.SIGKILL:
            return Sighting("disrupted")
        with self._output(number).open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - OUTPUT_BYTES))
            output = file.read().decode(errors="replace").strip()
        if code < 0:
            output = f"{output}\nThe worker was killed by {signal.Signals(-code).name}.".strip()
        return Sighting("disrupted" if code in (-signal.SIGTERM, -signal.SIGINT) else cause_of(code), output)

    def follow(self, result: Pass) -> None:
        for number in result.remove:
            self._remove(number)
        for number in result.stop:
            self._signal(number, signal.SIGTERM)
        for number in result.start:
            self._start(number)
        if self._running and (result.start or result.remove):
            self._allowance.write_text(str(self._cores // len(self._running)))
        self.stopping = bool(result.stop)

    def signal_all(self, number: int) -> None:
        for worker in self._running:
            self._signal(worker, number)

    def _signal(self, worker: int, number: int) -> None:
        if (worker, number) not in self._signalled:
            self._signalled.add((worker, number))
            self._running[worker].send_signal(number)

    def _start(self, number: int) -> None:
        slot = self._slots[number] = min(set(range(len(self._slots) + 1)) - set(self._slots.values()))
        lanes = self.placement.lanes
        gpus = [(slot * lanes + lane) % self._gpus for lane in range(lanes)] if self._gpus else []
        arguments = self.placement.arguments(self._address, number, gpus)
        arguments += [f"--parent={os.getpid()}", f"--allowance={self._allowance}"]
        with self._output(number).open("wb") as output:
            self._running[number] = subprocess.Popen(
                [*self._command, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def _remove(self, number: int) -> None:
        process = self._running.pop(number)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        self._output(number).unlink()
        del self._slots[number]

    def _output(self, number: int) -> Path:
        return Path(self._scratch.name, f"{number}.log")
