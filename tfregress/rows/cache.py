"""Parsed rows, in memory up to a budget and in a temporary file beyond it."""

import mmap
import tempfile
import weakref
from typing import BinaryIO, Literal

import numpy as np
import psutil

from tfregress.errors import DataError
from tfregress.rows import sizes
from tfregress.rows.block import Block, Rows
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Part, Source


class Cache:
    """Keeps blocks for many passes.

    The file has no name, so the system removes it however the process ends.

    Args:
        memory: Bytes to keep in memory. The default is half of what is free.
    """

    def __init__(self, memory: float | None = None) -> None:
        self._room = psutil.virtual_memory().available / 2 if memory is None else memory
        self._file: BinaryIO | None = None
        self._parts: list[Part] = []
        self._sizes: list[int] = []
        self._cells = 0

    def add(self, block: Block) -> None:
        arrays = block.arrays
        self._room -= sum(getattr(array, "nbytes", 0) for array in arrays.values())
        stays = self._room >= 0 or not isinstance(block.numbers, np.ndarray)  # Sparse rows stay.
        self._parts.append(block.take if stays else self._spill(arrays))
        self._sizes.append(len(block))
        self._cells += block.numbers.size + block.codes.size

    def source(self, outputs: int, runtime: Runtime) -> Source:
        """Return the rows, in blocks for a model with so many outputs."""
        rows = sizes.ordinary(self._cells // max(sum(self._sizes), 1), outputs)
        return Source(self._parts, self._sizes, rows, runtime, self._file is not None)

    def _spill(self, arrays: dict[str, np.ndarray]) -> Part:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile(prefix="tfregress-")  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            start = self._seek_multiple(mmap.ALLOCATIONGRANULARITY)
            layouts = {}
            for name, array in arrays.items():
                order: Literal["C", "F"] = "F" if np.isfortran(array) else "C"
                offset = self._seek_multiple(64) - start
                layouts[name] = array.shape, array.dtype, offset, order
                self._file.write(array.ravel(order).data)
            self._file.flush()
        except OSError as error:
            raise DataError(
                f"Cannot write the temporary cache in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a disk with more room."
            ) from error
        length = self._file.tell() - start

        def load(rows: Rows) -> Block:
            # Mapped anew each time: pages count as the process's memory only while mapped.
            assert self._file is not None
            pages = mmap.mmap(self._file.fileno(), length, offset=start)
            views = {
                name: np.ndarray(shape, dtype, pages, offset, order=order)
                for name, (shape, dtype, offset, order) in layouts.items()
            }
            return Block(**views).take(rows)

        return load

    def _seek_multiple(self, alignment: int) -> int:
        assert self._file is not None
        return self._file.seek(-self._file.tell() % alignment, 1)
