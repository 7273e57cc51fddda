"""The threads of numpy's BLAS. A worker starts with none but its own."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from rlsweep_trainer.nn.denormals import without_denormals


class Pool:
    def __init__(self) -> None:
        self.ids: set[str] = set()
        """The system's, of the threads that it has started."""
        self._size = self._largest = 1
        # BLAS ends its threads before a fork, and starts them all again at their next use.
        os.register_at_fork(before=lambda: setattr(self, "_size", 1))

    @cached_property
    def _libraries(self) -> list[Any]:
        from threadpoolctl import ThreadpoolController

        return list(ThreadpoolController().select(user_api="blas").lib_controllers)

    def has(self, threads: int) -> bool:
        """Starts them if need be. BLAS would wait for ever for one that a limit on processes kept from starting."""
        wanted = max(threads, self._largest)
        if threads > self._size and _can_start((wanted - self._size) * len(self._libraries)):
            before = _thread_ids()
            with self.using(wanted):
                self.ids |= _thread_ids() - before
            self._size = self._largest = wanted
        return threads <= self._size

    @contextmanager
    def using(self, threads: int) -> Iterator[None]:
        """A thread treats denormal numbers as its creator did, so all that is done here must treat them alike."""
        libraries = self._libraries if threads > 1 else ()
        with without_denormals():
            try:
                for library in libraries:
                    library.set_num_threads(threads)
                yield
            finally:
                for library in libraries:
                    library.set_num_threads(1)


def _thread_ids() -> set[str]:
    return {task.name for task in Path("/proc/self/task").glob("*")}


def _can_start(count: int) -> bool:
    done, started = threading.Event(), []
    try:
        for _ in range(count):
            (thread := threading.Thread(target=done.wait)).start()
            started.append(thread)
    except RuntimeError:
        return False
    finally:
        done.set()
        for thread in started:
            thread.join()
            # The system counts it against the limit for a moment longer.
            while str(thread.native_id) in _thread_ids():
                os.sched_yield()
    return True


pool = Pool()
