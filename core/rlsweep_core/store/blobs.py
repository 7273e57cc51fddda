"""Stored objects that are named together with their checksum, so that damage cannot pass unseen."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from rlsweep_core.errors import Damaged, NotFound
from rlsweep_core.store.base import Store, checked
from rlsweep_core.training import EXPERIENCE


@dataclass(frozen=True, slots=True)
class Blob:
    key: str
    digest: str
    size: Annotated[int, Field(ge=0, le=5 << 40)]


Snapshot = dict[str, Blob]
"""Files by their relative name."""


def without_experience(snapshot: Snapshot | None) -> Snapshot:
    """For whoever wants only what a trial learned. The rest can run to gigabytes."""
    return {name: blob for name, blob in (snapshot or {}).items() if not name.endswith(EXPERIENCE)}


def describe(key: str, data: bytes | Path) -> Blob:
    if isinstance(data, bytes):
        return Blob(key, hashlib.sha256(data).hexdigest(), len(data))
    with data.open("rb") as file:
        return Blob(key, hashlib.file_digest(file, "sha256").hexdigest(), data.stat().st_size)


def read(store: Store, blob: Blob) -> bytes:
    try:
        data = store.get(blob.key, limit=blob.size)
    except NotFound:
        raise Damaged(f"{blob.key} is missing") from None
    _verify(blob, data)
    return data


def restore(store: Store, snapshot: Snapshot, folder: Path) -> None:
    """Write a snapshot's files into a folder, and nowhere else."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, blob in snapshot.items():
        path = folder / checked(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            store.download(blob.key, path)
        except NotFound:
            raise Damaged(f"{blob.key} is missing") from None
        _verify(blob, path)


def _verify(blob: Blob, data: bytes | Path) -> None:
    if describe(blob.key, data) != blob:
        raise Damaged(f"{blob.key} does not match its checksum")
