"""The command line as a user meets it: in this process, or on a terminal of its own."""

import fcntl
import io
import json
import os
import pty
import struct
import subprocess
import sys
import termios
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from unittest import mock

from rlsweep.cli import main

COMMAND = [sys.executable, "-m", "rlsweep"]


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        assert self.code == 0, self.err
        return json.loads(self.out, parse_constant=refuse)


def cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    with mock.patch("sys.argv", ["rlsweep", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as ended:
            out.flush()
            return Outcome(ended.code or 0, out.buffer.getvalue().decode(), err.getvalue())
    raise AssertionError("main() returned")


def on_terminal(*arguments, columns=80):
    """All that the command wrote to a terminal of that width."""
    screen, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
    environment = {**{k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}, "TERM": "xterm"}
    written = b""
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=device, stderr=device, env=environment):
        os.close(device)
        with suppress(OSError):  # Linux says EIO where others say end of file
            while piece := os.read(screen, 1 << 16):
                written += piece
    os.close(screen)
    return written.decode().replace("\r\n", "\n")


def manifest(name="demo", **spec):
    return {"apiVersion": "rlsweep.io/v1alpha1", "kind": "Sweep", "metadata": {"name": name}, "spec": spec}


def write(path, *manifests):
    path.write_text("\n---\n".join(json.dumps(each, indent=1) for each in manifests))
    return path


def shell(script, *arguments):
    """A `trainer` whose script can call `report STEP '"name": value'`."""
    prelude = 'report() { echo "{\\"step\\": $1, $2}" >> "$RLSWEEP_METRICS"; }\n'
    return {"command": ["sh", "-c", prelude + script, "sh", *arguments]}


def save(stored, folder):
    """Write a simulated sweep to a folder."""
    for key, data in stored.store.objects.items():
        (folder / key).parent.mkdir(parents=True, exist_ok=True)
        (folder / key).write_bytes(data)
    return folder
