"""A worker's processes. They only compute: the supervisor fetches for them, and uploads while they go on."""

import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from rlsweep_core.errors import Blocked
from rlsweep_core.exits import Exit
from rlsweep_core.scores import Row
from rlsweep_core.training import Lane, Runner
from rlsweep_core.worker.assignment import LaneAssignment, Save, Ticket

# Forking shares the trainer's imports, which take seconds and hundreds of megabytes.
_FORK = multiprocessing.get_context("fork")
CLOSE_SECONDS = 2
DRAIN = 1000
"""Messages read from one lane before the others get their turn."""

Message = tuple[int, Row | bytes | Save]


class StopFlag:
    """True in the worker and all its lanes once one of them was signalled."""

    def __init__(self) -> None:
        self._flag = _FORK.RawValue("b", 0)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.set())

    def set(self) -> None:
        self._flag.value = 1

    def __bool__(self) -> bool:
        return bool(self._flag.value)


class LaneDied(Exception):
    def __init__(self, code: int) -> None:
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with exit code {code}"
        super().__init__(f"The training process {how}.")
        # Nothing in a worker sends SIGKILL, so it comes from the kernel, for want of memory.
        known = {-signal.SIGKILL: Exit.MEMORY, Exit.MEMORY: Exit.MEMORY, Exit.BLOCKED: Exit.BLOCKED}
        self.exit = known.get(code, Exit.CRASHED)


class LaneProcess:
    """The supervisor's end of a lane."""

    def __init__(self, runner: Runner, lane: Lane, stop: StopFlag, siblings: Sequence["LaneProcess"]) -> None:
        self.connection, theirs = _FORK.Pipe()
        self.legs: list[int] = []
        """Those of its batch; none when it is idle."""
        inherited = [self.connection, *(sibling.connection for sibling in siblings)]
        self._process = _FORK.Process(target=_LaneSide(runner, lane, stop, theirs).serve, args=(inherited,))
        self._process.start()
        theirs.close()

    def start(self, tickets: list[Ticket]) -> None:
        self.legs = [ticket.leg.id for ticket in tickets]
        self._send(tickets)

    def cancel(self, legs: set[int]) -> None:
        """In one message: hundreds would fill the pipe of a lane that is itself waiting to be heard."""
        if held := legs.intersection(self.legs):
            self._send(held)

    @property
    def alive(self) -> bool:
        """Its pipe does not tell, as a process that it forked may hold that open."""
        return self._process.is_alive()

    def receive(self) -> Iterator[Message]:
        try:
            for _ in range(DRAIN):
                alive = self.alive
                if not self.connection.poll():
                    if alive:
                        return
                    raise EOFError
                if (message := self.connection.recv()) is None:
                    self.legs = []
                else:
                    yield message
        except (EOFError, OSError):
            self._process.join()
            raise LaneDied(self._process.exitcode or 0) from None

    def close(self) -> None:
        self.connection.close()
        self._process.join(CLOSE_SECONDS)
        self._process.kill()
        self._process.join()

    def _send(self, message: object) -> None:
        with suppress(OSError):  # `receive` tells how it died
            self.connection.send(message)


def _die(code: Exit) -> NoReturn:
    """At once. An ordinary exit would wait for the threads and processes that an environment has left running."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)


class _LaneSide:
    def __init__(self, runner: Runner, lane: Lane, stop: StopFlag, connection: Connection) -> None:
        self._runner, self._lane, self._stop, self._connection = runner, lane, stop, connection
        self._cancelled: set[int] = set()
        self._lock = threading.Lock()

    def serve(self, inherited: list[Connection]) -> None:
        for connection in inherited:
            connection.close()  # or a lane would never see its supervisor go
        (self._lane.scratch / "outgoing").mkdir(parents=True)
        try:
            while True:
                try:
                    message = self._connection.recv()
                except (EOFError, OSError):
                    return
                if isinstance(message, list):
                    self._run(message)
        except Blocked as error:
            print(error, file=sys.stderr)
            _die(Exit.BLOCKED)
        except BaseException as error:
            traceback.print_exc()
            _die(Exit.MEMORY if isinstance(error, MemoryError) else Exit.CRASHED)

    def _run(self, tickets: list[Ticket]) -> None:
        out = self._lane.scratch / "outgoing"
        legs = [LaneAssignment(ticket, lambda *message: self._send(message), self._stopped, out) for ticket in tickets]
        self._runner.run(legs, self._lane)
        for leg in legs:
            if not leg.interrupted:
                raise RuntimeError(f"The trainer left trial {leg.trial} unfinished.")
            leg.release(leaving=bool(self._stop))
        self._send(None)

    def _send(self, message: object) -> None:
        with self._lock:
            try:
                self._connection.send(message)
            except OSError:
                self._stop.set()

    def _stopped(self, leg: int) -> bool:
        with self._lock:
            try:
                while self._connection.poll():
                    self._cancelled |= self._connection.recv()
            except (EOFError, OSError):
                self._stop.set()
        return bool(self._stop) or leg in self._cancelled
