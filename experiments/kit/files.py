"""Finding the real data: the file that was named, the data folder, the cache, or a download."""

import contextlib
import os
import sys
import urllib.parse
from pathlib import Path

import keras

from tfregress.errors import DataError

from .options import Options

HOST = "https://raw.githubusercontent.com"
_NOTES = "fengdu78/Coursera-ML-AndrewNg-Notes/f2757f85b99a2b800f4c2e3e9ea967d9e17dfbd8/code"
_LABS = "utsusemioxo/ml_learn_jupyter_labs/6ec1e7460a3e84f48b347383a6f69ae47057723e/data"

#: Each file's folder under the host, and its SHA-256 where that is known.
DOWNLOADS = {
    "ex1data1.txt": (
        f"{_NOTES}/ex1-linear regression",
        "e69559fac1a2f68f704222629e603299bfa8aabfd88e81225e52e125484764a0",
    ),
    "ex1data2.txt": (
        f"{_NOTES}/ex1-linear regression",
        "c19f8051a03d4b73be5bb9a60ace1c2f24adba2947cc0028e0f184d5680d4d21",
    ),
    "ex3data1.mat": (f"{_NOTES}/ex3-neural network", None),
    "houses.txt": (_LABS, "e95f64a0c312dcdaa77b21423d4afb2ab0af6da7e176e2c0736638fc283edeb6"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "tfregress"


def search(folder: Path | None, *names: str) -> Path | None:
    """Return the least deeply nested file under `folder` that has one of these names."""
    found = [path for name in names for path in folder.rglob(name)] if folder else []
    return min(filter(Path.is_file, found), key=lambda path: (len(path.parts), path), default=None)


def find(name: str, options: Options) -> Path | None:
    found = options.data or search(options.data_dir, name) or search(cache_folder(), name)
    return found or (_download(name) if options.download else None)


def _download(name: str) -> Path:
    """Fetch beside the cache and move in, so that a broken download is never taken for the file."""
    folder, digest = DOWNLOADS[name]
    url = f"{HOST}/{urllib.parse.quote(folder)}/{name}"
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with contextlib.redirect_stdout(sys.stderr):
            fetched = keras.utils.get_file(
                f"{name}.part",
                url,
                file_hash=digest,
                cache_dir=cache_folder(),
                cache_subdir="",
                force_download=True,
            )
    except Exception as error:  # Keras reports a failed fetch as a bare Exception.
        raise DataError(f"Cannot download {name}: {error}") from error
    return Path(fetched).replace(cache_folder() / name)
