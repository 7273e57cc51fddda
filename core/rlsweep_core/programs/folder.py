"""A trial's working folder: a copy of the source, which a lane makes once and puts right after each leg.

Links to the source would be cheaper, but a program that wrote through one would change its user's files and be seen
by the other trials. Only what is too large to copy is linked.
"""

import os
import shutil
import stat
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rlsweep_core.programs.source import is_environment, is_sweep

MAX_COPIED_FILES = 10_000
MAX_COPIED_BYTES = 256 << 20
TOOL_FOLDERS = (".git", ".cache", ".local")

Stamp = tuple[int, ...]


def is_event_file(name: str) -> bool:
    return "tfevents" in name.rpartition("/")[2]


def walk(folder: Path | str, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Everything in a folder by its relative name, parents first. No link is followed, and entries may vanish."""
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if entry.name != "__pycache__":
                with suppress(OSError):
                    yield prefix + entry.name, entry.stat(follow_symlinks=False)
                    if entry.is_dir(follow_symlinks=False):
                        yield from walk(entry.path, f"{prefix}{entry.name}/")


def remove(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    path.chmod(0o700)
    for name, status in walk(path):
        if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
            (path / name).chmod(0o700)
    shutil.rmtree(path)


class WorkingFolder:
    def __init__(self, source: Path, path: Path) -> None:
        self.path, self.source = path, source
        self._stamps: dict[str, Stamp] = {}
        self.oversized: list[str] = []
        """The folders that are linked for want of room."""
        self._copy()

    def written(self) -> list[str]:
        """What is not as in the source."""
        return [name for name, status in walk(self.path) if self._stamps.get(name) != _stamp(status)]

    def reset(self) -> None:
        found = {name: _stamp(status) for name, status in walk(self.path)}
        if not self.path.is_dir() or not self._stamps.items() <= found.items():
            remove(self.path)
            self._copy()
            return
        for name in found:
            if name not in self._stamps:
                remove(self.path / name)

    def _copy(self) -> None:
        """Nearest and smallest first, and hidden folders last, so that it is deep data that goes over the limits."""
        self.path.mkdir()
        files, size, self.oversized = 0, 0, []
        visible, hidden = deque([(self.source, self.path)]), deque[tuple[Path, Path]]()
        while queue := visible or hidden:
            source, target = queue.popleft()
            entries = _entries(source)
            if source != self.source and (entries is None or files + len(entries) > MAX_COPIED_FILES):
                target.symlink_to(source)
                self.oversized.append(f"{source.relative_to(self.source)}/")
                continue
            target.mkdir(exist_ok=True)
            files += len(entries or ())
            for path, status in entries or ():
                copied = stat.S_ISREG(status.st_mode) and size + status.st_size <= MAX_COPIED_BYTES
                if stat.S_ISDIR(status.st_mode) and not self._is_shared(path):
                    (hidden if path.name.startswith(".") else queue).append((path, target / path.name))
                elif copied and files <= MAX_COPIED_FILES and os.access(path, os.R_OK):
                    size += status.st_size
                    Path(shutil.copy2(path, target)).chmod(status.st_mode | stat.S_IWUSR)
                else:
                    (target / path.name).symlink_to(self._link_target(path, status))
        self._stamps = {name: _stamp(status) for name, status in walk(self.path)}

    def _is_shared(self, folder: Path) -> bool:
        """Whether a folder is no part of the source: a volume, a tool's, or any of an image that has no WORKDIR."""
        return (
            folder.parent == Path("/")
            or folder.name in TOOL_FOLDERS
            or os.access(folder / "CACHEDIR.TAG", os.F_OK)
            or os.path.ismount(folder)
            or self.path.is_relative_to(folder)
            or is_environment(folder)
            or is_sweep(folder)
        )

    def _link_target(self, path: Path, status: os.stat_result) -> Path:
        """A link from one place in the source to another leads to the copy."""
        real = Path(os.path.realpath(path))
        if stat.S_ISLNK(status.st_mode) and real.is_relative_to(self.source):
            return self.path / real.relative_to(self.source)
        return path


def _entries(folder: Path) -> list[tuple[Path, os.stat_result]] | None:
    """Without the TensorBoard output of earlier runs. None if they cannot be read."""
    try:
        paths = [path for path in folder.iterdir() if path.name != "__pycache__" and not is_event_file(path.name)]
    except OSError:
        return None
    entries = []
    for path in paths:
        with suppress(OSError):
            entries.append((path, path.lstat()))
    return sorted(entries, key=lambda entry: entry[1].st_size)


def _stamp(status: os.stat_result) -> Stamp:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns
