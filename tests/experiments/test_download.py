"""The real download code, against a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import socket
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from tensorflow_datasets.image_classification import mnist
from tfregress.experiments.kit import course, digits, files

from tfregress import TFRegressError
from tfregress.lessons import Options

pytestmark = pytest.mark.slow


@pytest.fixture
def server(tmp_path, monkeypatch):
    (served := tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=served)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(files, "HOST", f"http://127.0.0.1:{site.server_port}")
        monkeypatch.setattr(mnist.MNIST, "URL", f"{files.HOST}/")
        monkeypatch.setenv("KERAS_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        site.shutdown()


def test_a_course_file_is_checked_and_cached(server, monkeypatch):
    rows = b"1,2\n2,4\n3,6\n4,8\n5,10\n"
    monkeypatch.setitem(files.DOWNLOADS, "ex1data1.txt", ("a b", hashlib.sha256(rows).hexdigest()))
    (file := server / "a b/ex1data1.txt").parent.mkdir()
    for _ in ("absent", "tampered"):
        with pytest.raises(TFRegressError, match="Cannot download"):
            course.profits(Options(download=True))
        assert course.profits(Options()).origin["standin"]
        file.write_bytes(rows + b"6,0\n")
    file.write_bytes(rows)
    course.profits(Options(download=True))
    file.unlink()
    assert_array_equal(course.profits(Options()).y, [2, 4, 6, 8, 10])


def test_mnist_comes_through_tensorflow_datasets(server, monkeypatch, rng):
    labels = rng.integers(0, 10, 30, dtype=np.uint8)
    for split in ("train", "t10k"):
        for part, array in [("images-idx3", labels.repeat(784)), ("labels-idx1", labels)]:
            header = bytes(16 if part == "images-idx3" else 8)
            (server / f"{split}-{part}-ubyte.gz").write_bytes(
                gzip.compress(header + array.tobytes())
            )
    monkeypatch.setattr(mnist, "_TRAIN_EXAMPLES", 30)
    monkeypatch.setattr(mnist, "_TEST_EXAMPLES", 30)

    digits.mnist(Options(download=True))
    train, test = digits.mnist(Options())
    assert not train.origin["standin"]
    assert sorted(test.y) == sorted(labels)
    assert_array_equal(train.x, train.y[:, None].repeat(784, axis=1))


LOADERS = [course.profits, digits.course_digits, digits.mnist]


@pytest.mark.parametrize("load", LOADERS)
def test_a_web_page_in_place_of_the_file_is_not_cached(server, load):
    names = [f"{folder}/{name}" for name, (folder, _) in files.DOWNLOADS.items()]
    for name in [*names, *(f"{name}.gz" for name in digits._IDX_FILES)]:
        (server / name).parent.mkdir(parents=True, exist_ok=True)
        (server / name).write_text("<html>Please log in</html>")
    with pytest.raises(TFRegressError, match="Cannot download"):
        load(Options(download=True))
    assert not files.cache_folder().exists()


@pytest.mark.parametrize("load", LOADERS)
def test_a_server_that_stalls_is_given_up(server, monkeypatch, load):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setattr(files, "HOST", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.setattr(mnist.MNIST, "URL", f"{files.HOST}/")
        monkeypatch.setattr(files, "TIMEOUT", 0.1)
        with pytest.raises(TFRegressError, match="timed out"):
            load(Options(download=True))
    assert not files.cache_folder().exists()


def test_a_git_blob_id_is_checked_and_a_wrong_cached_file_replaced(server, monkeypatch):
    # From `echo hello | git hash-object --stdin`.
    monkeypatch.setitem(files.DOWNLOADS, "a", (".", "ce013625030ba8dba906f756967f9e9ca394464a"))
    (server / "a").write_bytes(b"hello\n")
    files.cache("a", b"<html>")
    assert files.find("a", Options(download=True)).read_bytes() == b"hello\n"
