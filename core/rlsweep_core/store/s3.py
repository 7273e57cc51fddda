import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

import certifi
import urllib3
from minio import Minio
from minio.deleteobjects import DeleteObject
from minio.error import MinioException, S3Error

from rlsweep_core.errors import InvalidInput, NotFound, StoreError
from rlsweep_core.store.base import MAX_READ, Store, checked, within_limit

Pools = dict[str, type[urllib3.HTTPConnectionPool]]

REFUSALS = {"AccessDenied", "InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
FULL = {"XMinioStorageFull", "XMinioAdminBucketQuotaExceeded", "QuotaExceeded", "InsufficientStorage"}


@dataclass(frozen=True)
class S3Access:
    """An endpoint and its keys. Without keys requests are anonymous: no metadata service is ever asked."""

    endpoint: str
    access_key: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    region: str | None = None
    session_token: str | None = field(default=None, repr=False)

    @classmethod
    def from_environment(cls) -> Self:
        """`RLSWEEP_S3_*` where it names an endpoint, so that `AWS_*` stays free for users' own data; else `AWS_*`."""
        get = os.environ.get
        if endpoint := get("RLSWEEP_S3_ENDPOINT"):
            return cls(endpoint, get("RLSWEEP_S3_ACCESS_KEY"), get("RLSWEEP_S3_SECRET_KEY"), get("RLSWEEP_S3_REGION"))
        return cls(
            get("AWS_ENDPOINT_URL_S3") or get("AWS_ENDPOINT_URL") or "https://s3.amazonaws.com",
            get("AWS_ACCESS_KEY_ID"),
            get("AWS_SECRET_ACCESS_KEY"),
            get("AWS_REGION") or get("AWS_DEFAULT_REGION"),
            get("AWS_SESSION_TOKEN"),
        )


class S3Store(Store):
    connections = 8
    pace = 0.05

    def __init__(self, client: Minio, endpoint: str, bucket: str, prefix: str) -> None:
        self._client, self._endpoint, self._bucket, self._prefix = client, endpoint, bucket, prefix
        self.address = f"s3://{bucket}/{prefix}".rstrip("/")

    @classmethod
    def open(cls, address: str, access: S3Access, pools: Pools | None = None) -> Self:
        """`pools` are for an endpoint that plain connections cannot reach."""
        bucket, _, folder = address.removeprefix("s3://").rstrip("/").partition("/")
        endpoint = urlsplit(access.endpoint)
        if endpoint.scheme not in ("http", "https") or endpoint.username or endpoint.path.strip("/"):
            raise InvalidInput("The S3 endpoint must look like https://host or http://host:port.")
        # Callers try again themselves, and a last save has only the pod's grace period.
        pool = urllib3.PoolManager(
            timeout=urllib3.Timeout(connect=3, read=10),
            retries=urllib3.Retry(total=1, status_forcelist=[500, 502, 503, 504]),
            maxsize=32,
            ca_certs=os.environ.get("SSL_CERT_FILE") or certifi.where(),
        )
        pool.pool_classes_by_scheme = pools or pool.pool_classes_by_scheme
        try:
            client = Minio(
                endpoint=endpoint.netloc,
                secure=endpoint.scheme == "https",
                access_key=access.access_key,
                secret_key=access.secret_key,
                session_token=access.session_token,
                region=access.region or None,
                http_client=pool,
            )
        except ValueError as error:
            raise InvalidInput(f"Cannot use the S3 endpoint {access.endpoint}: {error}.") from None
        store = cls(client, access.endpoint, bucket, "")
        return store.within(folder) if folder else store

    def create_bucket(self) -> None:
        """Make the bucket unless it exists."""
        with self._translating():
            if not self._client.bucket_exists(bucket_name=self._bucket):
                self._client.make_bucket(bucket_name=self._bucket)

    def put(self, key: str, data: bytes | Path) -> None:
        name = self._prefix + checked(key)
        with self._translating():
            if isinstance(data, Path):
                self._client.fput_object(bucket_name=self._bucket, object_name=name, file_path=str(data))
            else:
                stream = io.BytesIO(data)
                self._client.put_object(bucket_name=self._bucket, object_name=name, data=stream, length=len(data))

    def get(self, key: str, *, limit: int = MAX_READ) -> bytes:
        with self._reading(key) as response:
            data = response.read(limit + 1) if response.length_remaining is None else None
            within_limit(key, len(data) if data is not None else response.length_remaining or 0, limit)
            return response.read() if data is None else data

    def download(self, key: str, path: Path) -> None:
        def pieces() -> Iterator[bytes]:
            with self._reading(key) as response:
                yield from response.stream()

        with path.open("wb") as file:
            file.writelines(pieces())

    def keys(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{checked(folder)}/" if folder else self._prefix
        with self._translating():
            found = self._client.list_objects(bucket_name=self._bucket, prefix=prefix, recursive=True)
            return sorted(str(item.object_name)[len(self._prefix) :] for item in found if not item.is_dir)

    def delete(self, keys: Iterable[str]) -> None:
        objects = [DeleteObject(self._prefix + checked(key)) for key in keys]
        with self._translating():
            for failure in self._client.remove_objects(bucket_name=self._bucket, delete_object_list=objects):
                if failure.code != "NoSuchKey":
                    raise self._explain(failure.code)

    def within(self, folder: str) -> Self:
        return type(self)(self._client, self._endpoint, self._bucket, f"{self._prefix}{checked(folder)}/")

    @contextmanager
    def _reading(self, key: str) -> Iterator[urllib3.BaseHTTPResponse]:
        with self._translating(key):
            response = self._client.get_object(bucket_name=self._bucket, object_name=self._prefix + checked(key))
            try:
                yield response
            finally:
                response.close()
                response.release_conn()

    @contextmanager
    def _translating(self, key: str = "") -> Iterator[None]:
        # The server's own words are left out, and not chained: they can quote the access key.
        try:
            yield
        except S3Error as error:
            if error.code == "NoSuchKey":
                raise NotFound(f"{self.address}/{key} does not exist") from None
            raise self._explain(str(error.code)) from None
        except (MinioException, urllib3.exceptions.HTTPError, OSError) as error:
            raise self._explain(type(getattr(error, "reason", None) or error).__name__) from None
        except ValueError as error:
            raise InvalidInput(f"Cannot use {self.address}: {error}.") from None

    def _explain(self, code: str) -> StoreError:
        where = f"bucket {self._bucket} at {self._endpoint}"
        if code in REFUSALS:
            advice = "Check the access key, the secret key and the bucket's policy."
            return StoreError(f"The store refused access to {where} ({code}). {advice}", "StoreRefused")
        if code in FULL:
            return StoreError(f"There is no room left in {where} ({code}). Free some, or add more.", "StoreFull")
        if code == "NoSuchBucket":
            return StoreError(f"There is no {where}. Create it.", "BucketMissing")
        return StoreError(f"Cannot reach {where} ({code}). Check that the store is up and the endpoint is right.")
