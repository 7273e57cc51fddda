"""The latest rows of a stream of experience, saved in chunks that never change once they are full."""

import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np

from rlsweep_core.errors import Damaged
from rlsweep_core.training import EXPERIENCE, Files
from rlsweep_trainer.arrays import Array, Arrays


class Replay:
    """Rows of float32, numbered from the first that was ever added. A chunk's file is named by its number too.

    The ring is a chunk longer than `capacity` needs. So the oldest chunk stays whole for as long as any of its rows
    can be drawn, and its file has the same bytes whenever it is written.
    """

    def __init__(self, width: int, capacity: int, chunk_rows: int, name: str = "replay") -> None:
        """`capacity` may change between saving and restoring. The others may not."""
        self._capacity, self._chunk_rows, self._name = capacity, chunk_rows, name
        # The system gives this memory only as it is written to.
        self._ring = np.empty(((-(-capacity // chunk_rows) + 1) * chunk_rows, width), np.float32)
        self._span = np.zeros(2, np.int64)
        """The number of the oldest row, and of the next to come."""
        self._folder: Path | None = None
        self._written: set[int] = set()

    def __len__(self) -> int:
        return int(self._span[1] - self._span[0])

    @property
    def added(self) -> int:
        return int(self._span[1])

    def arrays(self) -> Arrays:
        """For `Trial.private`."""
        return {f"{self._name}.span": self._span}

    def add(self, rows: Array) -> None:
        while len(rows):
            start = self.added % len(self._ring)
            fitting, rows = rows[: len(self._ring) - start], rows[len(self._ring) - start :]
            self._ring[start : start + len(fitting)] = fitting
            self._span[1] += len(fitting)
        self._forget()

    def _forget(self) -> None:
        self._span[0] = max(self._span[0], self.added - self._capacity)

    def places(self, rng: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
        """Indices into `rows`, drawn uniformly with replacement."""
        places: Array = rng.integers(int(self._span[0]), self.added, shape) % len(self._ring)
        return places

    @property
    def rows(self) -> Array:
        return self._ring

    def _chunks(self) -> range:
        return range(int(self._span[0]) // self._chunk_rows, -(-self.added // self._chunk_rows))

    def _chunk(self, number: int) -> Array:
        first = number * self._chunk_rows
        return self._ring[first % len(self._ring) :][: min(self._chunk_rows, self.added - first)]

    def _file(self, number: int) -> str:
        return f"{self._name}-{number:06d}{EXPERIENCE}"

    def files(self, scratch: Path) -> Files:
        """The worker takes away each file that it is handed. So full chunks stay here, and it is handed links."""
        if self._folder is None:
            self._folder = Path(tempfile.mkdtemp(prefix=f"{self._name}-", dir=scratch))
            weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        chunks, files = self._chunks(), {}
        for number in self._written.difference(chunks):
            (self._folder / self._file(number)).unlink()
            self._written.remove(number)
        for number in chunks:
            name, rows = self._file(number), self._chunk(number)
            kept, files[name] = self._folder / name, self._folder / f"handed-{name}"
            if len(rows) < self._chunk_rows:
                np.save(files[name], rows)
                continue
            if number not in self._written:
                np.save(kept, rows)
                self._written.add(number)
            files[name].hardlink_to(kept)
        return files

    def restore(self, folder: Path) -> None:
        """Once `arrays` are restored."""
        self._forget()
        for number in self._chunks():
            try:
                self._chunk(number)[:] = np.load(folder / self._file(number)).reshape(self._chunk(number).shape)
            except (OSError, ValueError, EOFError) as error:
                raise Damaged(f"{folder} lacks a readable {self._file(number)}: {error}") from error
