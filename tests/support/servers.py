"""Real S3 servers on the loopback interface, each with a bucket named `sweeps`."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from rlsweep_core.errors import StoreError
from rlsweep_core.store.s3 import S3Access, S3Store

ACCESS_KEY, SECRET_KEY = "test-access-key", "test-secret-key"


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def minio(folder):
    port, console = free_ports(2)
    command = [
        "minio",
        "server",
        folder / "data",
        f"--address=127.0.0.1:{port}",
        f"--console-address=127.0.0.1:{console}",
    ]
    keys = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
    return _serving(command, port, folder, {**keys, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"})


def seaweedfs(folder):
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3"]
    command += [f"-s3.config={folder / 's3.json'}", "-master.volumeSizeLimitMB=64", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", *(f"-{name}={port}" for name, port in ports.items())]
    return _serving(command, ports["s3.port"], folder, {})


@contextmanager
def _serving(command, port, folder, variables):
    if not shutil.which(command[0]):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{command[0]} is not on PATH")
    access = S3Access(f"http://127.0.0.1:{port}", ACCESS_KEY, SECRET_KEY, "us-east-1")
    with (folder / "server.log").open("wb") as log:
        environment = {**os.environ, "HOME": str(folder), **variables}
        server = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 90
        while not _writable(S3Store.open("s3://sweeps", access)):
            assert server.poll() is None and time.monotonic() < deadline, (folder / "server.log").read_text()[-3000:]
            time.sleep(0.2)
        yield access
    finally:
        server.kill()
        server.wait()


def _writable(store):
    try:
        store.create_bucket()
        store.put("ready", b"yes")
    except StoreError:
        return False
    return True
