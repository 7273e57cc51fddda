"""Lends the CPUs that have no batch to the lanes that have one."""

import multiprocessing
from contextlib import suppress
from pathlib import Path


class Lending:
    """Made before the lanes are forked. The supervisor says how many are busy, and each asks for its share."""

    def __init__(self, cpus: int, lanes: int, allowance: Path | None) -> None:
        """`allowance` is a file with the number of CPUs that this worker may use, where that changes."""
        self._cpus, self._allowance = cpus, allowance
        self._busy = multiprocessing.get_context("fork").RawValue("i", lanes)

    def set_busy(self, lanes: int) -> None:
        self._busy.value = max(1, lanes)

    def share(self) -> int:
        cpus = self._cpus
        if self._allowance:
            with suppress(OSError, ValueError):  # it is being rewritten, or its run has ended
                cpus = int(self._allowance.read_text())
        return max(1, cpus // int(self._busy.value))
