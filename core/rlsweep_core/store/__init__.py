"""Where sweeps are kept: a directory or an S3 bucket, behind one interface."""

from pathlib import Path

from rlsweep_core.store.base import Store
from rlsweep_core.store.directory import DirectoryStore

__all__ = ["Store", "open_store"]


def open_store(address: str | Path) -> Store:
    """Open a folder, or an `s3://bucket/prefix` address with the endpoint and keys that the environment names."""
    if str(address).startswith("s3://"):
        from rlsweep_core.store.s3 import S3Access, S3Store

        return S3Store.open(str(address), S3Access.from_environment())
    return DirectoryStore(Path(address).absolute())
