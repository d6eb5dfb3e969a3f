"""Which version of a model is being served, and what became of the others."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

from tfregress.errors import RunFolderError
from tfregress.runs.versions import locate
from tfregress.serve.version import Version

POLL_SECONDS = 1


class Watcher:
    """Follows the newest version in a model's folder, or stays on one version folder."""

    def __init__(self, path: Path) -> None:
        self._path = Path(os.path.normpath(path.absolute()))
        folder = locate(self._path)
        numbered = folder.name.isdecimal()
        self.name = folder.parent.name if numbered else folder.name
        self._pinned = folder == self._path
        self._tried = _fingerprint(folder)
        self.current = Version(folder, int(folder.name) if numbered else 1)
        # Every version seen so far, with why it failed to load if it did.
        self.errors = {self.current.number: ""}

    async def watch(self) -> None:
        while not self._pinned:
            await asyncio.sleep(POLL_SECONDS)
            # The folder may be half deleted, or gone. The loaded version needs nothing from it.
            with suppress(OSError, RunFolderError):
                await self._refresh()

    async def _refresh(self) -> None:
        folder = locate(self._path)
        files = _fingerprint(folder)
        if files == self._tried or folder == self._path:
            return
        self._tried, number = files, int(folder.name)
        try:
            # Requests in flight hold on to the old version, which is freed after the last one.
            self.current = await asyncio.to_thread(Version, folder, number)
        except RunFolderError as error:
            self.errors[number] = str(error)
            print(f"Still serving version {self.current.number}. {error}", file=sys.stderr)
        else:
            self.errors[number] = ""
            print(f"Now serving version {number}.", file=sys.stderr)


def _fingerprint(folder: Path) -> set[tuple[Path, int, int]]:
    """Tell when a version's files change, so that one caught half copied is tried again."""
    files = [folder / "saved_model.pb", *folder.glob("variables/*"), folder]
    stats = {path: path.stat() for path in files if path.exists()}
    return {(path, stat.st_size, stat.st_mtime_ns) for path, stat in stats.items()}
