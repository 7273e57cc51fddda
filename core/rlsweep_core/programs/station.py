"""What a lane keeps from one program to the next, so that a leg costs little more than its process."""

import os
from contextlib import suppress
from pathlib import Path

from rlsweep_core.programs.folder import WorkingFolder, remove
from rlsweep_core.programs.keeper import READ_BYTES, Keeper
from rlsweep_core.training import Lane

THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
)
DEFAULTS = {
    "PYTHONUNBUFFERED": "1",
    # Left alone, the first JAX or TensorFlow program takes most of a GPU's memory.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",
}


class Station:
    def __init__(self, source: Path, lane: Lane, resumable: bool) -> None:
        self.scratch = lane.scratch
        self.keeper = Keeper()
        self.work = WorkingFolder(source, lane.scratch / "work")
        self.kept = lane.scratch / "dir"
        self.parameters = lane.scratch / "parameters.json"
        self.metrics = lane.scratch / "metrics.jsonl"
        # A program writes its step to the first, and is still until it has read a line from the second.
        self.requests = _fifo(lane.scratch / "snapshot")
        self.replies = _fifo(lane.scratch / "snapshot.done")
        self.environment = {
            **DEFAULTS,
            **dict.fromkeys(THREAD_COUNTS, str(lane.cpus)),
            **os.environ,
            "CUDA_VISIBLE_DEVICES": _device(lane.gpu),
            "PWD": str(self.work.path),
            "RLSWEEP_DIR": str(self.kept),
            "RLSWEEP_PARAMETERS": str(self.parameters),
            "RLSWEEP_METRICS": str(self.metrics),
            **({"RLSWEEP_SNAPSHOT": str(lane.scratch / "snapshot")} if resumable else {}),
        }
        self.kept.mkdir()

    def clear(self) -> None:
        """Leave nothing of the last trial."""
        self.work.reset()
        for path in (self.kept, self.metrics, self.parameters):
            remove(path)
        self.kept.mkdir()
        for fifo in (self.requests, self.replies):
            with suppress(BlockingIOError):
                os.read(fifo, READ_BYTES)

    def close(self) -> None:
        self.keeper.close()
        os.close(self.requests)
        os.close(self.replies)


def _fifo(path: Path) -> int:
    """Open at both ends, so that a program can open either without waiting."""
    os.mkfifo(path, 0o600)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)


def _device(gpu: int | None) -> str:
    if gpu is None:
        return ""
    visible = [name.strip() for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.strip()]
    return visible[gpu % len(visible)] if visible else str(gpu)
