from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self, TypeVar

from rlsweep_core.errors import Damaged

T = TypeVar("T")
R = TypeVar("R")

MAX_READ = 256 << 20


class Store(ABC):
    """A map from keys to bytes, safe to share between threads.

    An object appears whole or not at all, and is listed as soon as it is written. No key reaches outside the store.
    Every method raises `StoreError` when the store is away or full; reads raise `NotFound`.
    """

    address: str
    """What `open_store` takes. It holds no credentials."""
    connections = 1
    """How many requests are worth making at once."""
    pace = 0.01
    """The fewest seconds worth leaving between two polls. Slower rhythms are multiples of it."""

    @abstractmethod
    def put(self, key: str, data: bytes | Path) -> None: ...

    @abstractmethod
    def get(self, key: str, *, limit: int = MAX_READ) -> bytes:
        """Raises `Damaged` for an object longer than `limit`, so that no writer can exhaust a reader's memory."""

    @abstractmethod
    def download(self, key: str, path: Path) -> None:
        """Raises `OSError` where it is `path` that cannot be written, as waiting for the store would not help."""

    @abstractmethod
    def keys(self, folder: str) -> list[str]:
        """Every key under a folder, at any depth, in order. `""` is the whole store."""

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """Missing keys are no error."""

    @abstractmethod
    def within(self, folder: str) -> Self:
        """The part of this store under a folder."""

    def each(self, action: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Map an action that uses this store over items, as many at once as pays."""
        if min(self.connections, len(items)) <= 1:
            return [action(item) for item in items]
        with ThreadPoolExecutor(self.connections) as pool:
            return list(pool.map(action, items))


def checked(key: str) -> str:
    """Refuse a key or file name that could lead out of its folder."""
    if "\0" in key or "\\" in key or not {"", ".", ".."}.isdisjoint(key.split("/")):
        raise Damaged(f"{key!r} is not a plain relative name")
    return key


def within_limit(key: str, size: int, limit: int) -> None:
    if size > limit:
        raise Damaged(f"{key} holds {size:,} bytes, where at most {limit:,} are expected")
