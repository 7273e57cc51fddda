"""Threads that work beside a lane's own while it has CPUs to spare. numpy and torch compute outside the GIL."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from time import perf_counter

import numpy as np

from rlsweep_trainer.nn.denormals import without_denormals

PATIENCE_SECONDS, REST_SECONDS = 0.02, 2
"""How much time threads may lose, and for how long they then rest. On crowded cores they wait for each other."""
_NAME = "crew"

Kernel = Callable[[], object]


class Crew:
    """Plain queues, since an executor's futures cost a good part of what a product gains."""

    def __init__(self, usable_cpus: Callable[[], int]) -> None:
        self._usable_cpus, self._threads = usable_cpus, list[threading.Thread]()
        self._jobs, self._results = SimpleQueue[Kernel | None](), SimpleQueue[Exception | None]()
        self._patience, self._rested_at = PATIENCE_SECONDS, 0.0

    def hire(self, wanted: int) -> int:
        """Returns how many of them can work at once, counting the caller."""
        wanted = min(wanted, self._usable_cpus())
        with suppress(RuntimeError):  # at a limit on processes
            while len(self._threads) + 1 < wanted:
                (thread := threading.Thread(target=self._serve, name=_NAME, daemon=True)).start()
                self._threads.append(thread)
        return min(wanted, len(self._threads) + 1)

    def _serve(self) -> None:
        with without_denormals(), np.errstate(all="ignore"):
            while job := self._jobs.get():
                try:
                    job()
                except Exception as error:
                    self._results.put(error)
                else:
                    self._results.put(None)

    def share(self, jobs: Sequence[Kernel]) -> None:
        """The caller takes the first."""
        for job in jobs[1:]:
            self._jobs.put(job)
        try:
            jobs[0]()
        finally:
            errors = [error for _ in jobs[1:] if (error := self._results.get())]
        if errors:
            raise errors[0]

    @property
    def is_resting(self) -> bool:
        return not self._threads or perf_counter() < self._rested_at

    def note(self, seconds_gained: float) -> None:
        self._patience = min(self._patience + seconds_gained, PATIENCE_SECONDS)
        if self._patience < 0:
            self._patience, self._rested_at = PATIENCE_SECONDS, perf_counter() + REST_SECONDS

    def close(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        while self._threads:
            self._threads.pop().join()


def thread_ids() -> set[str]:
    """The system's, of every crew's threads."""
    return {str(thread.native_id) for thread in threading.enumerate() if thread.name == _NAME}
