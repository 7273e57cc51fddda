"""The project's own cluster, for the length of a test run.

Its network has no link out, so its API server is relayed to a local port. From there on it looks like kind's.
"""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "cluster/cluster"
IMAGES = {
    "operator": "localhost/rlsweep-operator:local",
    "trainer": "localhost/rlsweep-trainer:local",
    "minio": "localhost/minio:local",
}


def obstacle():
    """Why this machine cannot run it, or nothing."""
    return subprocess.run([SCRIPT, "check"], capture_output=True, text=True).stderr.strip().removeprefix("cluster: ")


class Node:
    """Builds the images and starts in the background, while the tests that need no cluster run."""

    def __init__(self):
        self.state = Path(tempfile.mkdtemp(prefix="rlsweep-", dir="/var/tmp"))
        self._environment = {**os.environ, "CLUSTER_STATE": str(self.state)}
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115 - `stop` closes it
        self._ready = False
        # In a session of its own, so that Ctrl-C cannot cut short the taking down.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._log}
        self._holder = subprocess.Popen([SCRIPT, "hold"], env=self._environment, start_new_session=True, **pipes)

    @contextmanager
    def connect(self):
        """Wait until it is up, and give a kubeconfig for it."""
        self._ready = self._holder.stdout.readline() == b"ready\n"
        self._log.seek(0)
        assert self._ready, f"The cluster did not start:\n{self._log.read()[-5000:]}"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            kubeconfig = self.state / "relayed.conf"
            address = f"127.0.0.1:{listener.getsockname()[1]}"
            kubeconfig.write_text((self.state / "admin.conf").read_text().replace("10.244.0.1:6443", address))
            command = [SCRIPT, "run", sys.executable, "-P", __file__, str(listener.fileno())]
            with subprocess.Popen(command, env=self._environment, pass_fds=[listener.fileno()]) as relay:
                try:
                    yield kubeconfig
                finally:
                    relay.kill()

    def stop(self):
        if not self._ready and self._holder.poll() is None:
            os.killpg(self._holder.pid, signal.SIGTERM)
        self._holder.communicate()
        self._log.close()
        with suppress(FileNotFoundError):
            self.state.rmdir()


async def _relay(listener):
    """Runs on the node's network. The listening socket stays on the network where it was made."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        writer.close()

    async def serve(from_client, to_client):
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", 6443)
            await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))
        to_client.close()

    await (await asyncio.start_server(serve, sock=listener)).serve_forever()


if __name__ == "__main__":
    asyncio.run(_relay(socket.socket(fileno=int(sys.argv[1]))))
