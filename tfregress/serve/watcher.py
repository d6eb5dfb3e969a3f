"""The newest version of a model, and the older ones that clients ask for by number."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException

from tfregress.errors import RunFolderError, listing
from tfregress.runs.versions import locate, numbered
from tfregress.serve.version import Version

POLL_SECONDS = 1
#: So many older versions stay loaded. The one that was used longest ago makes room.
MAX_OLDER = 3

Fingerprint = set[tuple[Path, int, int]]


class Watcher:
    """Follows the newest version in a model's folder, or stays on one version folder."""

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.normpath(path.absolute()))
        folder = locate(self._path)
        has_number = folder.name.isdecimal()
        self.name = folder.parent.name if has_number else folder.name
        self._pinned = folder == self._path
        self._tried = _fingerprint(folder)
        self.current = Version(folder, int(folder.name) if has_number else 1)
        # Every version tried so far: its files at the time, and why it did not load if it did not.
        self._files = {self.current.number: self._tried}
        self._errors = {self.current.number: ""}
        self._older: dict[int, Version] = {}
        self._loading = asyncio.Lock()

    async def version(self, number: int | None) -> Version:
        """Return the newest version, or the one of that number, which is loaded if need be."""
        if number is None or number == self.current.number:
            return self.current
        if number not in self._older and number in self._older_folders():
            async with self._loading:
                await self._load_older(number)
        if number in self._older:
            return self._keep(self._older[number])
        served = listing(self._available(), str)
        reason = self._errors.get(number) or f"The versions are {served}."
        raise HTTPException(404, f"Version {number} of {self.name} is not served. {reason}")

    async def statuses(self, number: int | None) -> list[dict[str, Any]]:
        """Describe all versions, newest first, or one. That one is loaded, to be sure of it."""
        if number is not None:
            try:
                await self.version(number)
            except HTTPException:
                if number not in self._errors:
                    raise
        available = self._available()
        return [
            _status(each, each in available, self._errors.get(each, ""))
            for each in (self._numbers() if number is None else [number])
        ]

    async def watch(self) -> None:
        while not self._pinned:
            await asyncio.sleep(POLL_SECONDS)
            # The folder may be half deleted, or gone. The loaded version needs nothing from it.
            with suppress(OSError, RunFolderError):
                self._forget_changed()
                await self._refresh()

    async def _refresh(self) -> None:
        folder = locate(self._path)
        files = _fingerprint(folder)
        if files == self._tried or folder == self._path:
            return
        self._tried = files
        number = int(folder.name)
        version = await self._load(folder, number)
        if version is None:
            reason = self._errors[number]
            print(f"Still serving version {self.current.number}. {reason}", file=sys.stderr)
            return
        # Requests in flight hold on to their version, which is freed after the last one.
        previous = self.current
        self.current = version
        self._older.pop(number, None)
        if previous.number < number:
            self._keep(previous)
        print(f"Now serving version {number}.", file=sys.stderr)

    async def _load(self, folder: Path, number: int) -> Version | None:
        self._files[number] = _fingerprint(folder)
        try:
            version = await asyncio.to_thread(Version, folder, number)
        except RunFolderError as error:
            self._errors[number] = str(error)
            return None
        self._errors[number] = ""
        return version

    async def _load_older(self, number: int) -> None:
        """Load a version, unless another request just did, or it failed and has not changed."""
        folder = self._older_folders().get(number)
        if number in self._older or folder is None:
            return
        if self._errors.get(number) and self._files[number] == _fingerprint(folder):
            return
        if version := await self._load(folder, number):
            self._keep(version)

    def _keep(self, version: Version) -> Version:
        self._older.pop(version.number, None)
        self._older[version.number] = version
        if len(self._older) > MAX_OLDER:
            del self._older[next(iter(self._older))]
        return version

    def _forget_changed(self) -> None:
        """Unload the older versions whose folders were deleted or replaced."""
        folders = self._older_folders()
        for number in list(self._older):
            if number not in folders or _fingerprint(folders[number]) != self._files[number]:
                del self._older[number]

    def _older_folders(self) -> dict[int, Path]:
        folders = {} if self._pinned else numbered(self._path)
        return {number: path for number, path in folders.items() if number < self.current.number}

    def _numbers(self) -> list[int]:
        return sorted({*self._errors, *self._older_folders()}, reverse=True)

    def _available(self) -> list[int]:
        """List the versions that answer, newest first, as far as is known without loading them."""
        older = {*self._older, *(n for n in self._older_folders() if not self._errors.get(n))}
        return sorted({self.current.number, *older}, reverse=True)


def _status(number: int, available: bool, error: str) -> dict[str, Any]:
    """Describe a version as TensorFlow Serving's `ModelVersionStatus` does."""
    error = "" if available else error
    return {
        "version": str(number),
        "state": "AVAILABLE" if available else "END",
        "status": {"error_code": "UNKNOWN" if error else "OK", "error_message": error},
    }


def _fingerprint(folder: Path) -> Fingerprint:
    """Tell when a version's files change, so that one caught half copied is tried again."""
    files = [*folder.glob("*"), *folder.glob("variables/*"), folder]
    stats = {path: path.stat() for path in files if path.exists()}
    return {(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}
