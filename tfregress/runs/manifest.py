"""`run.json`, which says what a run folder is and vouches for its other files."""

import hashlib
import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tfregress.errors import RunFolderError

#: The format that this release writes. It reads every earlier one too.
FORMAT = 4


def write_manifest(folder: Path, record: dict[str, Any]) -> None:
    """Write `record`, with the hash of every file in the folder but the figures."""
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".png")
    hashes = {path.relative_to(folder).as_posix(): sha256(path) for path in files}
    write_json(folder / "run.json", record | {"files": hashes})


@contextmanager
def checked_manifest(folder: Path) -> Iterator[dict[str, Any]]:
    """Give the record of a folder that is whole. Blame the folder if the block cannot read it."""
    try:
        record = json.loads((folder / "run.json").read_bytes())
        if record["format"] > FORMAT:
            raise RunFolderError(
                f"{folder} has format {record['format']}, but this tfregress reads up to "
                f"{FORMAT}. Upgrade tfregress."
            )
        for name, digest in record["files"].items():
            if sha256(folder / name) != digest:
                raise RunFolderError(f"{folder} is damaged: {name} has changed since the export.")
        yield record
    except OSError as error:
        name = Path(error.filename).name
        raise RunFolderError(f"{folder} is damaged: {name}: {error.strerror}.") from error
    except (AttributeError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise RunFolderError(f"{folder} is damaged: run.json is not valid ({error!r}).") from error


def holds_network(folder: Path) -> bool:
    """Tell a folder of `tfregress.train`, which may hold any Keras model, from a linear model's."""
    return (folder / "network.json").exists()


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def to_json(value: Any) -> str:
    return json.dumps(_strict(value), indent=2, ensure_ascii=False)


def write_json(path: Path, value: Any) -> None:
    path.write_text(to_json(value) + "\n", encoding="utf-8", newline="\n")


def _strict(value: Any) -> Any:
    """Make NumPy's scalars plain, and NaN `null`, which JSON can say."""
    if isinstance(value, dict):
        return {_strict(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, np.generic):
        return _strict(value.item())
    return None if isinstance(value, float) and not math.isfinite(value) else value
