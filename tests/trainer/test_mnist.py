import gzip
import hashlib
import io
import struct
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from rlsweep_core.errors import SweepError
from rlsweep_trainer import mnist
from tests.support.digits import DIGITS

IMAGES = np.random.default_rng(0).integers(256, size=(15, 784), dtype=np.uint8)
IMAGES[:, [0, -1]] = 0
TRAIN, TEST = IMAGES[:10], IMAGES[10:]


def idx(images):
    return struct.pack(">4I", 0x803, len(images), 28, 28) + images.tobytes()


def npy(images):
    np.save(buffer := io.BytesIO(), images)
    return buffer.getvalue()


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


def csv(images, label_at=None, header="", form="%d"):
    table = images if label_at is None else np.insert(images, label_at, np.arange(len(images)) % 10, 1)
    np.savetxt(buffer := io.BytesIO(), table, form, ",", "\r\n", header, comments="")
    return buffer.getvalue()


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return str(folder)


def as_set(*parts):
    return sorted(image.tobytes() for part in parts for image in part)


KERAS = npz(x_train=TRAIN.reshape(-1, 28, 28), y_train=np.arange(10), x_test=TEST.reshape(-1, 28, 28))
FOLDERS = {
    "idx": {"train-images.idx3-ubyte": idx(TRAIN), "t10k-images.idx3-ubyte": idx(TEST)},
    "gzipped": {"train-images-idx3-ubyte.gz": gzip.compress(idx(TRAIN)), "t10k-images-idx3-ubyte.gz": idx(TEST)},
    "torchvision": {
        "FashionMNIST/raw/train-images-idx3-ubyte": idx(TEST),
        "MNIST/raw/train-images-idx3-ubyte": idx(TRAIN),
        "MNIST/raw/t10k-images-idx3-ubyte": idx(TEST),
    },
    "keras": {"datasets/mnist.npz": KERAS},
    "csv": {"mnist_train.csv": csv(TRAIN, 0), "mnist_test.csv": csv(TEST, 0)},
    "kaggle": {"train.csv": csv(TRAIN, 0, "label,pixel0"), "test.csv": csv(TEST, None, "pixel0,pixel1")},
}
FILES = {
    "idx": idx(IMAGES),
    "npy": npy(IMAGES),
    "label last": gzip.compress(csv(IMAGES, 784)),
    "fractions": csv(IMAGES / 255, 0, form="%e"),
    "numbered columns": csv(IMAGES, 784, ",".join(map(str, range(785)))),
    "a channel axis": npz(x_train=IMAGES.reshape(-1, 28, 28, 1) / 255),
}
UNUSABLE = {
    "labels": (struct.pack(">2I", 0x801, 10) + bytes(10), "it holds labels"),
    "cut short": (idx(IMAGES)[:-1], "it has 11,759 of the 11,760 pixels"),
    "mnist.pkl.gz": (gzip.compress(b"\x80\x02N."), "it is a pickle"),
    "parquet": (b"PAR1\x15\x00\x15\x98", "binary file of another kind"),
    "npy cut short": (npy(IMAGES)[:-1], "EOF|read all data"),
    "gzip cut short": (gzip.compress(idx(IMAGES))[:-20], "ended before"),
    "zip cut short": (KERAS[:100], "not a zip file"),
    "empty": (b"", "it is empty"),
    "a web page": (b"<html>\nNot found\n</html>", "could not convert"),
    "other names": (npz(images=IMAGES), "no x_train, only images"),
    "a pickle": (npz(x_train=np.array([{}])), "allow_pickle=False"),
    "smaller images": (npz(x_train=np.zeros((5, 8, 8))), r"its shape is \(5, 8, 8\)"),
    "standardised": (npz(x_train=IMAGES - 33.0), "run from -33.0 to 222.0"),
    "not a number": (npz(x_train=IMAGES * np.nan), "run from nan"),
    "one image": (idx(IMAGES[:1]), "train_size needs 1 image"),
}


@pytest.mark.parametrize("files", FOLDERS.values(), ids=FOLDERS)
def test_a_folder_keeps_its_own_test_set(files, tmp_path):
    train, test = mnist.load(written(tmp_path, files))
    assert (as_set(train), as_set(test)) == (as_set(TRAIN), as_set(TEST))


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_of_a_single_set_a_fifth_is_held_out(content, tmp_path):
    train, test = mnist.load(written(tmp_path, {"digits": content}) + "/digits")
    assert (len(test), as_set(train, test)) == (3, as_set(IMAGES))


@pytest.mark.parametrize(("content", "message"), UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_file_is_named_with_its_fault(content, message, tmp_path):
    with pytest.raises(SweepError, match=message) as raised:
        mnist.load(written(tmp_path, {"digits": content}) + "/digits")
    assert f"{tmp_path}/digits" in str(raised.value)


def test_sizes_must_be_there_to_be_had(tmp_path):
    with pytest.raises(SweepError, match="holds no train-images-idx3-ubyte"):
        mnist.load(str(tmp_path))
    folder = written(tmp_path, FOLDERS["keras"])
    assert [len(part) for part in mnist.load(folder, 4, 2)] == [4, 2]
    with pytest.raises(SweepError, match=r"test_size needs 6 .* leaves 5"):
        mnist.load(folder, None, 6)


def test_digits_that_are_sorted_by_class_are_held_out_from_every_class():
    with gzip.open(DIGITS) as file:
        table = np.loadtxt(file, np.uint8, delimiter=",")
    labels = {row[:-1].tobytes(): row[-1] for row in table}
    train, test = mnist.load(DIGITS)
    assert (len(train), len(test)) == (4000, 1000)
    assert not set(as_set(train)) & set(as_set(test))
    assert np.bincount([labels[image] for image in as_set(test)], minlength=10).min() > 70


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Stands in for MNIST's address. It gives its `answers` in turn, and an answer of None is an error."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            content = self.server.answers.pop(0)
            self.send_response(200 if content else 503)
            self.end_headers()
            self.wfile.write(content or b"")

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr(mnist, "URL", f"http://127.0.0.1:{server.server_port}/mnist.npz")
        monkeypatch.setattr(mnist, "SHA256", hashlib.sha256(KERAS).hexdigest())
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_it_is_downloaded_once_and_again_if_the_copy_is_damaged(server, tmp_path):
    server.answers = [KERAS, KERAS]
    assert as_set(mnist.load(None).test) == as_set(mnist.load(None).test) == as_set(TEST)
    assert len(server.answers) == 1
    (tmp_path / "rlsweep/mnist.npz").write_bytes(KERAS[:-1])
    assert as_set(mnist.load(None).train) == as_set(TRAIN)
    assert not server.answers


@pytest.mark.parametrize(
    ("answer", "message"), [(None, "503"), (npz(x_train=IMAGES), "checksum")], ids=["down", "other"]
)
def test_a_failed_download_leaves_nothing_and_says_what_to_do(server, tmp_path, answer, message):
    server.answers = [answer]
    with pytest.raises(SweepError, match=f"{message}.*set `data`"):
        mnist.load(None)
    assert not (tmp_path / "rlsweep/mnist.npz").exists()
