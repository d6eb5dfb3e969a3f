"""Numbered version folders, as TensorFlow Serving expects them."""

import errno
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tfregress.errors import RunFolderError
from tfregress.process.drafts import draft_in, flush


def versions(parent: Path) -> list[int]:
    """List the version numbers under a model's folder, oldest first."""
    return sorted(numbered(parent))


def locate(path: Path) -> Path:
    """Return `path` if it is a version folder, or else the newest version under it."""
    if (path / "run.json").exists() or (path / "saved_model.pb").exists():
        return path
    if folders := numbered(path):
        return folders[max(folders)]
    problem = "holds no exported model" if path.exists() else "does not exist"
    raise RunFolderError(f"{path} {problem}.")


@contextmanager
def without_wildcards(folder: Path) -> Iterator[Path]:
    """Yield a SavedModel's folder, or a copy if TensorFlow would take its path for a pattern."""
    if set(folder.as_posix()).isdisjoint("*?[\\"):
        yield folder
        return
    with tempfile.TemporaryDirectory(prefix="tfregress-") as copy:
        yield shutil.copytree(folder, Path(copy, "model"))


def check_parent(parent: Path) -> None:
    if (parent / "run.json").exists():
        raise RunFolderError(f"{parent} is one version of a model. Export to its parent.")


def publish(parent: Path, write: Callable[[Path], None]) -> Path:
    """Let `write` fill a hidden folder, then rename that to the next free version number."""
    check_parent(parent)
    try:
        with draft_in(parent) as draft:
            draft.mkdir(parents=True)
            write(draft)
            flush(draft)
            return _claim_number(draft)
    except OSError as error:
        raise RunFolderError(f"Cannot write to {parent}: {error.strerror or error}.") from error


def numbered(parent: Path) -> dict[int, Path]:
    """Find the version folders under a model's folder, by number."""
    return {int(path.name): path for path in parent.glob("*/") if path.name.isdecimal()}


def _claim_number(draft: Path) -> Path:
    """Rename atomically. Renaming onto a run that got there first fails, so try the next."""
    number = max(versions(draft.parent), default=0)
    while True:
        number += 1
        try:
            return draft.rename(draft.with_name(str(number)))
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise
