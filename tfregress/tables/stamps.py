"""Whether the files behind a path are there, and stay the same while they are read."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from tfregress.errors import DataError
from tfregress.tables.files import reading
from tfregress.tables.parquet import files_under

Item = TypeVar("Item")


class Stamps:
    """The size, the time and the inode of a file, or of a folder's files, when they were opened."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "a file"):
            if not path.exists():
                raise DataError(f"{path} does not exist.")
            if not (path.is_file() or path.is_dir()):
                raise DataError(f"{path} is a stream, not a file.")
            self.files = files_under(path) if path.is_dir() else [path]
            self._stamps = list(map(_stamp, self.files))
        self.size = sum(stamp[0] for stamp in self._stamps if stamp)
        if not self.size:
            raise DataError(f"{path} is empty.")

    def check(self) -> None:
        for file, stamp in zip(self.files, self._stamps, strict=True):
            if (now := _stamp(file)) != stamp:
                raise DataError(
                    f"{file} changed while it was being read{'' if now else ': it is gone'}. "
                    "Run the command again once nothing writes to it."
                )

    def watch(self, items: Iterator[Item]) -> Iterator[Item]:
        """Yield the items, and check for a changed file afterwards, even if reading failed."""
        try:
            yield from items
        except Exception:
            self.check()
            raise
        self.check()


def _stamp(file: Path) -> tuple[int, int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino
