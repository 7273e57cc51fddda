"""The parent of a lane's programs.

A process that is sent SIGKILL cannot tidy up, so the lane does not start programs itself. Its keeper does, from a
session of its own, and kills all they started when they end or when the lane does.
"""

import os
import signal
import subprocess
import traceback
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait

from rlsweep_core.programs import linux

READ_BYTES = 1 << 16


@dataclass(frozen=True)
class Launch:
    arguments: list[str]
    folder: str
    environment: dict[str, str]


class Keeper:
    """The lane's end. It runs one program at a time."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        """Readable once the program and all its descendants have ended."""
        self.output, written = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            try:
                self.connection.close()
                _serve(theirs, written)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)
        theirs.close()
        os.close(written)
        os.set_blocking(self.output, False)

    def start(self, launch: Launch) -> None:
        self.connection.send(launch)

    def signal(self, number: signal.Signals) -> None:
        """Signal the program's process group, if it still runs."""
        self.connection.send(number)

    def read(self) -> bytes:
        """As much of the program's standard output and error as a pipe holds, without waiting."""
        try:
            return os.read(self.output, READ_BYTES)
        except BlockingIOError:
            return b""

    def result(self) -> int | OSError:
        """The exit code, negative for a signal, or why the program could not start."""
        result: int | OSError = self.connection.recv()
        return result

    def close(self) -> None:
        self.connection.close()
        os.waitpid(self._pid, 0)
        os.close(self.output)


def _serve(lane: Connection, output: int) -> None:
    os.setsid()
    linux.adopt_orphans()
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    with suppress(EOFError, ConnectionError):
        while True:
            if isinstance(launch := lane.recv(), Launch):  # and not a signal that came too late
                lane.send(_run(launch, lane, output, woken))


def _run(launch: Launch, lane: Connection, output: int, woken: int) -> int | OSError:
    try:
        program = subprocess.Popen(
            launch.arguments,
            cwd=launch.folder,
            env=launch.environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        return error
    try:
        while program.returncode is None:
            if lane in wait([lane, woken]):
                _signal_group(program.pid, lane.recv())
                continue
            os.read(woken, READ_BYTES)
            with suppress(ChildProcessError):
                while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                    if ended[0] == program.pid:
                        program.returncode = os.waitstatus_to_exitcode(ended[1])
        return program.returncode
    finally:
        _signal_group(program.pid, signal.SIGKILL)
        _kill_children()


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _kill_children() -> None:
    """Those that left the process group too. Each death hands its children to this process."""
    with suppress(ChildProcessError, PermissionError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in linux.children():
                    os.kill(child, signal.SIGKILL)
                os.waitpid(-1, 0)
