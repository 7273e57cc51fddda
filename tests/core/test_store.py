"""One contract, on every kind of store."""

import errno
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from rlsweep_core.errors import Damaged, InvalidInput, NotFound, StoreError
from rlsweep_core.store import blobs, open_store
from rlsweep_core.store.s3 import S3Access, S3Store
from tests.support import servers
from tests.support.simulation import MemoryStore


@pytest.fixture(scope="module", params=["memory", "directory", "minio", "seaweedfs"])
def root(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    if request.param in ("memory", "directory"):
        yield MemoryStore() if request.param == "memory" else open_store(folder)
        return
    with getattr(servers, request.param)(folder) as access:
        yield S3Store.open("s3://sweeps/some/prefix", access)


@pytest.fixture
def store(root):
    return root.within(os.urandom(4).hex())


def test_what_was_put_can_be_read_listed_replaced_and_deleted(store):
    for key in ("b/2", "b/10", "b/deep/ü 1+1", "bb/1"):
        store.put(key, key.encode())
    store.put("b/2", b"")
    assert store.keys("b") == ["b/10", "b/2", "b/deep/ü 1+1"]
    assert (store.get("b/2"), store.get("b/deep/ü 1+1")) == (b"", "b/deep/ü 1+1".encode())
    store.delete(["b/2", "b/10", "never/there"])
    store.delete([])
    assert store.keys("") == ["b/deep/ü 1+1", "bb/1"]
    assert store.keys("nothing") == []


def test_a_missing_key_is_not_found(store, tmp_path):
    with pytest.raises(NotFound):
        store.get("missing")
    with pytest.raises(NotFound):
        store.download("missing", tmp_path / "file")


def test_a_large_file_makes_the_round_trip(store, tmp_path):
    data = os.urandom(6 << 20)
    (tmp_path / "in").write_bytes(data)
    store.put("large", tmp_path / "in")
    store.download("large", tmp_path / "out")
    assert (tmp_path / "out").read_bytes() == data


def test_a_full_disk_at_the_reader_is_not_blamed_on_the_store(store):
    store.put("key", bytes(1 << 17))
    with pytest.raises(OSError, match="No space left"):
        store.download("key", Path("/dev/full"))


def test_a_listing_goes_past_one_page(store):
    keys = [f"many/{number:04d}" for number in range(1005)]
    store.each(lambda key: store.put(key, b"x"), keys)
    assert store.keys("many") == keys
    store.delete(keys)
    assert store.keys("many") == []


def test_an_object_appears_whole(store):
    store.put("key", b"a" * 50_000)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [store.put("key", letter * 50_000) for letter in (b"b", b"a") * 10])
        seen = {store.get("key") for _ in range(20)}
    assert len(writing.result()) == 20
    assert seen <= {b"a" * 50_000, b"b" * 50_000}


@pytest.mark.parametrize("key", ["../up", "a/../../up", "/root", "a//b", "a\\..\\b", ""])
def test_no_key_leads_outside(store, key):
    with pytest.raises(Damaged):
        store.put(key, b"")
    with pytest.raises(Damaged):
        store.delete([key])


def test_a_snapshot_is_checked_and_stays_in_its_folder(store, tmp_path):
    blob = blobs.describe("data", b"weights")
    store.put("data", b"weights")
    blobs.restore(store, {"sub/file": blob}, tmp_path / "out")
    assert (tmp_path / "out/sub/file").read_bytes() == b"weights"
    with pytest.raises(Damaged):
        blobs.restore(store, {"../escaped": blob}, tmp_path / "out")
    assert not (tmp_path / "escaped").exists()
    for damage in (b"weigh", b"weightz", b"weights and more"):
        store.put("data", damage)
        with pytest.raises(Damaged):
            blobs.read(store, blob)


def test_refusals_say_what_to_do_and_never_quote_the_keys(tmp_path):
    with servers.minio(tmp_path) as access:
        with pytest.raises(StoreError, match="Check the access key") as refusal:
            S3Store.open("s3://sweeps", replace(access, secret_key="wrong-secret")).get("key")
        with pytest.raises(StoreError, match="no bucket absent"):
            S3Store.open("s3://absent", access).keys("")
    assert refusal.value.reason == "StoreRefused"
    assert not any(key in f"{refusal.value} {access}" for key in ("wrong-secret", access.access_key, access.secret_key))


def test_a_store_that_is_away_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StoreError, match=f"Cannot reach bucket sweeps at {endpoint}"):
            S3Store.open("s3://sweeps", S3Access(endpoint, region="us-east-1")).put("key", b"")


def test_an_endpoint_needs_its_scheme():
    with pytest.raises(InvalidInput, match="http"):
        S3Store.open("s3://sweeps", S3Access("127.0.0.1:9000"))


def test_a_full_disk_is_named_and_harms_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    store = open_store(tmp_path)
    store.put("key", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match="is full"):
        store.put("key", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("key", b"old")]
