"""The operator's access to the bucket."""

import threading

from rlsweep_core.errors import InvalidInput, StoreError
from rlsweep_core.store import Store
from rlsweep_core.store.s3 import S3Access, S3Store
from rlsweep_operator.config import Config


class Bucket:
    """All Sweeps share one pool of connections. The keys are read at each opening, so a mended Secret takes effect."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._opened: tuple[S3Access, S3Store] | None = None
        self._to_create = config.s3_create_bucket

    def open(self, folder: str) -> Store:
        try:
            root = self._root()
            if self._to_create:
                root.create_bucket()
                self._to_create = False
        except InvalidInput as error:  # the installation's fault, not a Sweep's
            raise StoreError(f"{error} Correct the chart's values.", "StoreMisconfigured") from None
        return root.within(folder)

    def check(self) -> None:
        """Raises `StoreError` unless the bucket can be listed."""
        self.open(self._config.folder(self._config.namespace, "_probe", "")).keys("")

    def _root(self) -> S3Store:
        config = self._config
        keys = self._key(config.s3_access_key_name), self._key(config.s3_secret_key_name)
        access = S3Access(config.s3_endpoint, *keys, config.s3_region)
        with self._lock:
            if self._opened is None or self._opened[0] != access:
                self._opened = access, S3Store.open(f"s3://{config.s3_bucket}", access)
            return self._opened[1]

    def _key(self, name: str) -> str:
        config = self._config
        try:
            return (config.s3_keys_folder / name).read_text().strip()
        except FileNotFoundError:
            message = (
                f"The store's Secret {config.s3_secret} in namespace {config.namespace} is missing, or lacks {name}."
            )
            raise StoreError(f"{message} Create it.", "SecretMissing") from None
