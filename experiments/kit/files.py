"""Finding the real data: the file that was named, the data folder, the cache, or a download."""

import hashlib
import http.client
import os
import sys
import time
import urllib.parse
import urllib.request
from pathlib import Path

from tfregress.errors import DataError
from tfregress.lessons import Options
from tfregress.process.drafts import write_whole

HOST = "https://raw.githubusercontent.com"
_NOTES = "fengdu78/Coursera-ML-AndrewNg-Notes/f2757f85b99a2b800f4c2e3e9ea967d9e17dfbd8/code"
_LABS = "utsusemioxo/ml_learn_jupyter_labs/6ec1e7460a3e84f48b347383a6f69ae47057723e/data"

#: A server may be silent for this many seconds, and take thirty times as long in all.
TIMEOUT = 20.0
_MOST_BYTES = 2**26

#: Each file's folder under the host, and its SHA-256 or else its git blob id.
DOWNLOADS = {
    "ex1data1.txt": (
        f"{_NOTES}/ex1-linear regression",
        "e69559fac1a2f68f704222629e603299bfa8aabfd88e81225e52e125484764a0",
    ),
    "ex1data2.txt": (
        f"{_NOTES}/ex1-linear regression",
        "c19f8051a03d4b73be5bb9a60ace1c2f24adba2947cc0028e0f184d5680d4d21",
    ),
    "ex2data2.txt": (
        f"{_NOTES}/ex2-logistic regression",
        "5d1fb3eca1b6328375375f5da8980f3458f1c727da4c1ca6e9163fc23b6ddcbc",
    ),
    "ex3data1.mat": (f"{_NOTES}/ex3-neural network", "371bd0c099fe5f471d01cab15aec6cb2c458f567"),
    "houses.txt": (_LABS, "e95f64a0c312dcdaa77b21423d4afb2ab0af6da7e176e2c0736638fc283edeb6"),
}


def cache_folder() -> Path:
    return Path(os.environ.get("KERAS_HOME", "~/.keras")).expanduser() / "tfregress"


def search(folder: Path | None, *names: str) -> Path | None:
    """Return the least deeply nested file under `folder` that has one of these names."""
    found = [path for name in names for path in folder.rglob(name)] if folder else []
    return min(filter(Path.is_file, found), key=lambda path: (len(path.parts), path), default=None)


def find(name: str, options: Options) -> Path | None:
    if given := options.data or search(options.data_dir, name):
        return given
    cached = search(cache_folder(), name)
    if not options.download:
        return cached
    folder, digest = DOWNLOADS[name]
    if cached and digest in _digests(cached.read_bytes()):
        return cached
    return cache(name, fetch(f"{HOST}/{urllib.parse.quote(folder)}/{name}", digest))


def fetch(url: str, digest: str | None) -> bytes:
    """Download a file, and refuse it unless it has the digest."""
    print(f"Downloading {url}", file=sys.stderr)
    content, deadline = bytearray(), time.monotonic() + 30 * TIMEOUT
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT) as response:
            while len(content) <= _MOST_BYTES and (piece := response.read1(2**20)):
                content += piece
                if time.monotonic() > deadline:
                    raise TimeoutError("timed out")
    except (OSError, http.client.HTTPException) as error:
        raise DataError(f"Cannot download {url}: {getattr(error, 'reason', error)}.") from error
    if digest and digest not in _digests(bytes(content)):
        raise DataError(
            f"Cannot download {url}: the server sent something else, such as a login page."
        )
    return bytes(content)


def cache(name: str, content: bytes) -> Path:
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return write_whole(folder / name, lambda file: file.write(content))
    except OSError as error:
        raise DataError(f"Cannot keep {name} in {folder}: {error.strerror}.") from error


def _digests(content: bytes) -> tuple[str, str]:
    blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.sha256(content).hexdigest(), hashlib.sha1(blob).hexdigest()
