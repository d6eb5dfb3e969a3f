"""Handwritten digits: the course's 5,000, MNIST, and scikit-learn's as a stand-in for both."""

import contextlib
import gzip
import io
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

from tfregress.errors import DataError
from tfregress.lessons import Options

from .course import read_numbers
from .data import Data, from_file, from_standin
from .files import cache, cache_folder, fetch, find, search

_IDX_FILES = [
    f"{split}-{part}-ubyte"
    for split in ("train", "t10k")
    for part in ("images-idx3", "labels-idx1")
]


def course_digits(options: Options) -> Data:
    """20 x 20 images from 0 to 1, each stored column by column."""
    if not (path := find("ex3data1.mat", options)):
        images, labels = _enlarged_digits(20)
        origin = from_standin("scikit-learn's 8 x 8 digits", "the real ex3data1.mat")
        return Data(images.transpose(0, 2, 1).reshape(-1, 400), labels, (), "digit", origin)
    rows = read_numbers(path, 401, "ex3data1.mat")
    if not np.isin(rows[:, -1], range(11)).all():
        raise DataError(f"{path} must have labels 1 to 10, where 10 is the digit 0.")
    return Data(rows[:, :-1], rows[:, -1].astype(np.int32) % 10, (), "digit", from_file(path))


def mnist(options: Options) -> tuple[Data, Data]:
    """The training and test images, 28 x 28 bytes each."""
    cached = cache_folder() / "mnist.npz"
    if paths := _idx_paths(options):
        arrays, origin = [_read_idx(path) for path in paths], from_file(paths[0])
    elif cached.exists() or options.download:
        if not cached.exists():
            cache(cached.name, _download_mnist())
        with np.load(cached) as saved:
            arrays, origin = list(saved.values()), from_file(cached)
    else:
        images, labels = _enlarged_digits(28)
        pixels = (images * 255).round().astype(np.uint8)
        arrays = [pixels[:1500], labels[:1500], pixels[1500:], labels[1500:]]
        origin = from_standin("scikit-learn's 8 x 8 digits", "MNIST")
    splits = []
    for images, labels in (arrays[:2], arrays[2:]):
        if images.size != 784 * len(labels) or labels.max(initial=0) > 9 or len(labels) < 12:
            raise DataError(f"{origin['source']} and its companions are not laid out as MNIST is.")
        splits.append(Data(images.reshape(-1, 784), labels.astype(np.int32), (), "digit", origin))
    return splits[0], splits[1]


def _enlarged_digits(side: int) -> tuple[np.ndarray, np.ndarray]:
    digits = load_digits()
    return ndimage.zoom(digits.images / 16, (1, side / 8, side / 8), order=1), digits.target


def _idx_paths(options: Options) -> list[Path]:
    """`--data` may name the folder of the four files, or one of them."""
    named = options.data
    folder = (named if named.is_dir() else named.parent) if named else options.data_dir
    if named and named.is_file() and named.name.removesuffix(".gz") not in _IDX_FILES:
        raise DataError(f"{named} is not one of MNIST's IDX files, such as {_IDX_FILES[0]}.gz.")
    paths = [search(folder, name, f"{name}.gz") for name in _IDX_FILES]
    if not all(paths) and (named or any(paths)):
        raise DataError(f"{folder} lacks MNIST's {_IDX_FILES[paths.index(None)]}.")
    return [path for path in paths if path]


def _read_idx(path: Path) -> np.ndarray:
    try:
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        shape = np.frombuffer(raw, ">i4", count=raw[3], offset=4)
        return np.frombuffer(raw, np.uint8, offset=4 + shape.nbytes).reshape(shape)
    except (OSError, EOFError, IndexError, ValueError, zlib.error) as error:
        raise DataError(f"{path} is not a whole IDX file: {error}") from error


def _download_mnist() -> bytes:
    """Return the arrays as an `.npz` file: decoding TFDS's records takes longer than training.

    TFDS knows the addresses and the checksums, but its own client would wait for ever.
    """
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Or it asks a second host for metadata.
    # When one file fails, TFDS's other threads may still be writing to the folder.
    scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with scratch as folder, contextlib.redirect_stdout(sys.stderr):
        builder = tfds.builder("mnist", data_dir=folder)
        for name in _IDX_FILES:
            url = f"{builder.URL}{name}.gz"
            known = builder.url_infos.get(url)
            Path(folder, f"{name}.gz").write_bytes(fetch(url, known and known.checksum))
        builder.URL = f"{Path(folder).as_posix()}/"
        try:
            builder.download_and_prepare()
        except Exception as error:  # TFDS passes on whatever its extractor raises.
            raise DataError(f"Cannot download MNIST: {error}") from error
        splits = builder.as_dataset(["train", "test"], batch_size=-1, as_supervised=True)
        arrays = [array for split in splits for array in split]
    packed = io.BytesIO()
    np.savez_compressed(packed, *arrays)
    return packed.getvalue()
