"""Decides when a batch's environments are shared with helper processes, and with how many.

No result depends on it: a helper is a fork, so an environment goes on there exactly as it would have here.
"""

import math
import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from operator import add
from pathlib import Path
from typing import NamedTuple

from rlsweep_core.training import Lane
from rlsweep_trainer.envs.episodes import Episodes
from rlsweep_trainer.envs.helpers import Helper, HelperDied
from rlsweep_trainer.nn.crew import thread_ids

TIMING_SECONDS = 0.1
"""For how much CPU time a batch's steps are measured. A batch that ends sooner would not repay a fork."""
EXCHANGE_SECONDS = 40e-6
"""What each helper adds to a step of the batch, at most."""
LEAST_GAIN = 1.2
CROWDED = 1.5
"""Steps that take this multiple of their CPU time are waiting for a core, and would wait longer for a helper's."""
LOOK_SECONDS = 0.5
"""Spare CPUs count once they were seen twice, this far apart. A lane between two batches has none to give."""
MOST_CREWS = 4
"""How many sets of environments get helpers. Each trial evaluates in a set of its own, and each fork holds memory."""


class Timing(NamedTuple):
    cpu: float
    wall: float
    steps: int
    """Those of single environments."""


class Spreader:
    """The helpers of one lane's batch."""

    def __init__(self, lane: Lane) -> None:
        self._lane, self._helpers, self._crews = lane, list[Helper](), 0
        self._settled: set[Episodes] = set()
        self._timings: dict[Episodes, Timing] = {}
        """By a set's first environment."""
        self._cpus = self._last_seen = lane.usable_cpus()
        self._looked_at = time.monotonic()
        self._bare, self._holds_nothing = _first_holdings(lane), False

    def watches(self, envs: Sequence[Episodes]) -> bool:
        """Whether to `record` these environments' steps."""
        return len(envs) > 1 and self._crews < MOST_CREWS and self.usable_cpus() > 1 and self._settled.isdisjoint(envs)

    def record(self, envs: Sequence[Episodes], timing: Timing) -> bool:
        """Returns whether that was enough for now. Then some of the environments may be `away`."""
        total = Timing(*map(add, self._timings.pop(envs[0], (0, 0, 0)), timing))
        if total.cpu < TIMING_SECONDS:
            self._timings[envs[0]] = total
            return False
        cpus = self.usable_cpus()
        count = processes(len(envs), total.cpu / total.steps, cpus)
        if cpus == 1 or (count > 1 and total.wall > CROWDED * total.cpu):
            return True  # to be timed again
        self._settled.update(envs)
        if count > 1 and self._can_fork(envs):
            self._spread(envs, count)
        return True

    def close(self) -> None:
        for helper in self._helpers:
            helper.close()

    def usable_cpus(self) -> int:
        if (now := time.monotonic()) > self._looked_at + LOOK_SECONDS:
            seen = self._lane.usable_cpus()
            self._cpus, self._last_seen, self._looked_at = min(seen, self._last_seen), seen, now
        return self._cpus

    def _can_fork(self, envs: Sequence[Episodes]) -> bool:
        """A fork has none of the threads or children that a user's environment started, and would share its files."""
        if not self._helpers:  # which are children themselves
            self._holds_nothing = set() < _holdings() <= self._bare
        return all(type(env) is Episodes and (env.is_catalogued or self._holds_nothing) for env in envs)

    def _spread(self, envs: Sequence[Episodes], count: int) -> None:
        """Dealt in turn, the shares stay even when trials leave. The last and smallest stays here."""
        self._crews += 1
        with suppress(OSError):  # at a limit on processes, the rest stay here too
            for first in range(count - 1):
                self._helpers.append(Helper(envs[first::count], self._helpers))


def processes(envs: int, seconds_each: float, cpus: int) -> int:
    """How many step that many environments fastest, counting the lane."""

    def seconds(count: int) -> float:
        return math.ceil(envs / count) * seconds_each + (count - 1) * EXCHANGE_SECONDS

    best = min(range(1, min(envs, cpus) + 1), key=seconds)
    return best if seconds(best) * LEAST_GAIN <= seconds(1) else 1


def _holdings() -> set[str]:
    """This process's threads but the crew's, its children and open files. Empty where the system does not tell."""
    try:
        threads = [task for task in Path("/proc/self/task").iterdir() if task.name not in thread_ids()]
        tasks = {f"{task.name}: {(task / 'children').read_text()}" for task in threads}
        return tasks | {os.path.realpath(file) for file in Path("/proc/self/fd").iterdir() if file.exists()}
    except OSError:
        return set()


@cache
def _first_holdings(lane: Lane) -> set[str]:
    """From before the lane's first batch, since what a user's module starts may outlast a batch."""
    return _holdings()


current: ContextVar[Spreader | None] = ContextVar("spreader", default=None)


@contextmanager
def spreading(lane: Lane) -> Iterator[Spreader]:
    """Within this, an `EnvBatch` may use the lane's spare CPUs. Its environments must be closed within it too."""
    spreader = Spreader(lane)
    token = current.set(spreader)
    try:
        yield spreader
    except HelperDied as death:
        # As if the lane itself had died. SIGKILL comes from the kernel, for want of memory.
        raise (MemoryError if death.code == -signal.SIGKILL else RuntimeError)(str(death)) from None
    finally:
        current.reset(token)
        spreader.close()
