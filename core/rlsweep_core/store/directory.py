import errno
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from rlsweep_core.errors import NotFound, StoreError
from rlsweep_core.store.base import MAX_READ, Store, checked, within_limit

PARTIAL = ".partial"


class DirectoryStore(Store):
    def __init__(self, root: Path) -> None:
        self.root = root
        self.address = str(root)

    def put(self, key: str, data: bytes | Path) -> None:
        path = self.root / checked(key)
        partial = path.with_name(secrets.token_hex(8) + PARTIAL)
        with self._translating():
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                if isinstance(data, Path):
                    shutil.copyfile(data, partial)
                with partial.open("ab") as file:
                    if isinstance(data, bytes):
                        file.write(data)
                        file.flush()
                    # Otherwise a power cut could leave the new name on an empty file.
                    os.fsync(file.fileno())
                partial.replace(path)
            except OSError:
                partial.unlink(missing_ok=True)
                raise

    def get(self, key: str, *, limit: int = MAX_READ) -> bytes:
        with self._translating(reading=key), (self.root / checked(key)).open("rb") as file:
            within_limit(key, os.fstat(file.fileno()).st_size, limit)
            return file.read()

    def download(self, key: str, path: Path) -> None:
        with self._translating(reading=key):
            source = (self.root / checked(key)).open("rb")
        with source, path.open("wb") as file:
            shutil.copyfileobj(source, file)

    def keys(self, folder: str) -> list[str]:
        def complain(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        top = self.root / checked(folder) if folder else self.root
        with self._translating():
            return sorted(
                f"{parent}/{name}"[len(self.address) + 1 :]
                for parent, _, names in os.walk(top, onerror=complain)
                for name in names
                if not name.endswith(PARTIAL) and not name.startswith(".")  # such as a file manager's .DS_Store
            )

    def delete(self, keys: Iterable[str]) -> None:
        with self._translating():
            for key in keys:
                (self.root / checked(key)).unlink(missing_ok=True)

    def within(self, folder: str) -> Self:
        return type(self)(self.root / checked(folder))

    @contextmanager
    def _translating(self, reading: str | None = None) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if reading and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise NotFound(f"{self.root / reading} does not exist") from None
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise StoreError(f"The disk that holds {self.root} is full. Free some space.", "StoreFull") from error
            raise StoreError(f"Cannot use {self.root}: {error.strerror}.") from error
