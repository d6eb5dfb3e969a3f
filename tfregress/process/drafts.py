"""Write, then rename: a kill or a full disk leaves the old contents or the new, and no mixture."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def draft_in(folder: Path, tag: str | None = None) -> Iterator[Path]:
    """Name a hidden file or folder, and remove it at the end unless it has been renamed.

    Args:
        tag: Fixes the name, so that a sole writer reuses the draft that a kill has left.
    """
    draft = folder / f".draft-{tag or uuid.uuid4().hex}"
    try:
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)
        with suppress(OSError):
            draft.unlink()


def flush(draft: Path) -> None:
    """Put a file, or a folder's files, on disk, so that a power cut cannot leave them empty."""
    for path in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def write_whole(
    path: Path, write: Callable[[BinaryIO], object], tag: str | None = None, durable: bool = True
) -> Path:
    """Replace a file only once `write` has finished. If `durable`, wait for the disk as well."""
    final = path.resolve()
    with draft_in(final.parent, tag) as draft:
        with draft.open("wb") as file:
            write(file)
        if durable:
            flush(draft)
        draft.replace(final)
    return path
