"""How a worker ends. It is imported before anything slow, so it imports nothing slow."""

import os
import signal
from enum import IntEnum


class Exit(IntEnum):
    """How a worker's process ends. Only a worker that holds no legs exits 0, so no half-trained Job is complete."""

    IDLE = 0
    CRASHED = 1
    INTERRUPTED = 75
    MEMORY = 76
    BLOCKED = 78


def leave_if_signalled() -> None:
    """For the seconds that a worker's imports take, in which it has nothing to save.

    A container's first process ignores a signal for which it has no handler. A preempted pod would then hold its GPU
    for its whole grace period, and be killed without saving.
    """
    signal.signal(signal.SIGTERM, lambda *_: os._exit(Exit.INTERRUPTED))
