"""Images of 28 × 28 pixels, from the files in which MNIST is passed around, or by download."""

import gzip
import hashlib
import io
import math
import os
import struct
import urllib.request
import zipfile
import zlib
from functools import lru_cache
from http.client import HTTPException
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock

from rlsweep_core.errors import SweepError
from rlsweep_trainer.arrays import Array
from rlsweep_trainer.settings.vae import PIXELS, SIDE

URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"
SHA256 = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"
_LARGEST_DOWNLOAD = 64 << 20

# torchvision keeps its files in MNIST/raw, and Keras in datasets.
_FOLDERS = ("", "raw/", "MNIST/raw/", "datasets/")
_TRAIN = ("train-images?idx3-ubyte", "mnist.npz", "mnist_train.csv", "train.csv")
_TEST = ("t10k-images?idx3-ubyte", "mnist_test.csv", "test.csv")
_IDX_HEADER = struct.Struct(">4I")


class Digits(NamedTuple):
    """Each is `[images, pixels]`, in bytes. Trials share them, so none may write to them."""

    train: Array
    test: Array


def load(data: str | None, train_size: int | None = None, test_size: int | None = None) -> Digits:
    """The split depends on no seed, so all trials are measured on the same images. Raises `SweepError`."""
    try:
        paths = _find(Path(data).expanduser().absolute()) if data else [_download()]
        versions = tuple((path, path.stat().st_mtime_ns) for path in paths)
        return _split(versions, train_size, test_size)
    except OSError as error:
        raise SweepError(f"cannot use {error.filename or data} for the images: {error.strerror or error}") from None


@lru_cache(maxsize=2)
def _split(versions: tuple[tuple[Path, int], ...], train_size: int | None, test_size: int | None) -> Digits:
    # Some files are sorted by class.
    parts = [np.random.default_rng(0).permutation(part) for path, _ in versions for part in _read(path)]
    if len(parts) == 1:
        held_out = test_size or max(1, len(parts[0]) // 5)
        parts = [parts[0][held_out:], parts[0][:held_out]]
    for name, part, size in (("test_size", parts[1], test_size), ("train_size", parts[0], train_size)):
        if len(part) < (size or 1):
            raise SweepError(f"{name} needs {size or 1} image(s), and {versions[0][0]} leaves {len(part)} for it")
    return Digits(parts[0][:train_size], parts[1][:test_size])


def _find(path: Path) -> list[Path]:
    """The file of the training images, and any other of test images."""
    if not path.is_dir():
        return [path]
    for folder in _FOLDERS:
        if train := _first(path / folder, _TRAIN):
            return train + _first(path / folder, _TEST)
    raise SweepError(f"{path} holds no train-images-idx3-ubyte, mnist.npz or mnist_train.csv; name the file itself")


def _first(folder: Path, names: tuple[str, ...]) -> list[Path]:
    paths = (path for name in names for suffix in ("", ".gz") for path in sorted(folder.glob(name + suffix)))
    return [path for path in paths if path.is_file()][:1]


def _read(path: Path) -> list[Array]:
    """By its content, since browsers unpack a download and keep its name."""
    content = path.read_bytes()
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        return [_as_bytes(part) for part in _parse(content)]
    except (ValueError, EOFError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, struct.error) as error:
        raise SweepError(f"{path} is no idx, npy, npz or CSV file of {SIDE} × {SIDE} images: {error}") from None


def _parse(content: bytes) -> list[Array]:
    if content.startswith(b"\0\0"):
        return _idx(content)
    if content.startswith(b"PK"):
        return _npz(content)
    if content.startswith(np.lib.format.MAGIC_PREFIX):
        return [np.load(io.BytesIO(content), allow_pickle=False)]
    if content.startswith(b"\x80"):
        raise ValueError("it is a pickle, which could run code; save its images with numpy.save")
    if b"\0" in content[:1024]:
        raise ValueError("it is a binary file of another kind; save its images with numpy.save")
    return _csv(content)


def _idx(content: bytes) -> list[Array]:
    kind, *shape = _IDX_HEADER.unpack_from(content)
    if kind != 0x803:
        raise ValueError("it holds labels" if kind == 0x801 else f"its idx type is {kind:#x}")
    pixels = np.frombuffer(content, np.uint8, offset=_IDX_HEADER.size)
    if len(pixels) != math.prod(shape):
        raise ValueError(f"it has {len(pixels):,} of the {math.prod(shape):,} pixels that its header promises")
    return [pixels.reshape(shape)]


def _npz(content: bytes) -> list[Array]:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        if "x_train" not in arrays:
            raise ValueError(f"it has no x_train, only {', '.join(arrays)}")
        return [arrays[name] for name in ("x_train", "x_test") if name in arrays]


def _csv(content: bytes) -> list[Array]:
    lines = content.decode("utf-8-sig").strip().splitlines()
    if lines and _is_header(lines[0]):
        del lines[0]
    if not lines:
        raise ValueError("it is empty")
    table = np.loadtxt(lines, np.float32, delimiter=",", quotechar='"', ndmin=2)
    if table.shape[1] != PIXELS + 1:
        return [table]
    # The label is at either end, and the other end is a corner of the image, which is nearly always blank.
    return [table[:, 1:] if np.count_nonzero(table[:, 0]) >= np.count_nonzero(table[:, -1]) else table[:, :-1]]


def _is_header(line: str) -> bool:
    """Names, or the column numbers that pandas writes in their place."""
    return line.startswith(",".join(map(str, range(PIXELS)))) or any(c.isalpha() and c not in "eE" for c in line)


def _as_bytes(images: Array) -> Array:
    if tuple(size for size in images.shape[1:] if size != 1) not in ((PIXELS,), (SIDE, SIDE)) or not len(images):
        raise ValueError(f"its shape is {images.shape}")
    if images.dtype.kind not in "buif":
        raise ValueError(f"its pixels are of type {images.dtype}")
    low, high = images.min(), images.max()
    if not 0 <= low <= high <= 255:
        raise ValueError(f"its pixels run from {low} to {high}, not from 0 to 1 or to 255")
    if high <= 1:
        images = images * np.float32(255)
    return (images.round() if images.dtype.kind == "f" else images).astype(np.uint8).reshape(-1, PIXELS)


def _download() -> Path:
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rlsweep", "mnist.npz")
    path.parent.mkdir(parents=True, exist_ok=True)
    # The lock keeps readers from a file that is half written, and the checksum from one that was left so.
    with FileLock(path.with_suffix(".lock")):
        if not (path.exists() and _is_mnist(path.read_bytes())):
            path.write_bytes(_fetch())
    return path


def _fetch() -> bytes:
    advice = "set `data` to the path of a copy"
    try:
        with urllib.request.urlopen(URL, timeout=30) as response:
            content: bytes = response.read(_LARGEST_DOWNLOAD)
    except (OSError, HTTPException) as error:
        raise SweepError(f"cannot download MNIST from {URL} ({error}); {advice}") from None
    if not _is_mnist(content):
        raise SweepError(f"the {len(content):,} bytes from {URL} do not have MNIST's checksum; {advice}")
    return content


def _is_mnist(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == SHA256
