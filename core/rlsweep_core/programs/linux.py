"""What only Linux offers a worker. Elsewhere, each of these does nothing."""

import ctypes
import os
import sys
from pathlib import Path

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


def hide_memory() -> None:
    """Keep this process's first environment and its memory from others of the same user. Forks inherit it."""
    _prctl(_PR_SET_DUMPABLE, 0)


def adopt_orphans() -> None:
    """Become the parent of every descendant that loses its own, so that none can slip away."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def children() -> list[int]:
    own = str(os.getpid())
    stats = {int(path.parent.name): read(path) for path in Path("/proc").glob("[0-9]*/stat")}
    return [pid for pid, stat in stats.items() if stat.rpartition(")")[2].split()[1:2] == [own]]


def memory_kills() -> int:
    """How many processes the kernel has killed for want of memory, on the whole machine."""
    return int(read(Path("/proc/vmstat")).partition("\noom_kill ")[2].partition("\n")[0] or 0)


def read(path: Path) -> str:
    """A file of the kernel's, or nothing."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))
