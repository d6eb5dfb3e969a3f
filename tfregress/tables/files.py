"""What every file format takes and gives: options, and named columns of raw cells in pieces."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from tfregress.errors import DataError, SettingError, TFRegressError
from tfregress.tables.columns import MAX_COLUMNS

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """How to read a file. What is left as None is taken from the file itself."""

    encoding: str = "utf-8"
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    sheet: str | None = None
    x_array: str | None = None
    y_array: str | None = None
    #: Further codes for a missing value, such as -999, in every column.
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        codes = [self.missing] if isinstance(self.missing, str) else self.missing
        object.__setattr__(self, "missing", tuple(str(code).strip() for code in codes))
        try:
            "a".encode(self.encoding)
        except (LookupError, ValueError):
            raise SettingError(
                f"--encoding {self.encoding!r} is not known. Try utf-8, cp1252 or utf-16."
            ) from None
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"--decimal is a point or a comma, not {self.decimal!r}.")
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise SettingError(
                    f"--separator is one ASCII character, 'tab' or 'space', not {separator!r}."
                )
            object.__setattr__(self, "separator", separator)


#: The rows from which kinds and spellings are inferred.
HEAD_ROWS = 1_000
#: 12 MB as float64: enough to hide the cost of a call for each column.
PIECE_CELLS = 1_500_000

Cells: TypeAlias = pa.Array | pa.ChunkedArray


@dataclass(frozen=True)
class Piece:
    """Consecutive rows of some columns, as text or in the file's own types."""

    columns: Sequence[Cells]
    #: Says where a row of this piece lies in the file, such as "line 12". May be slow.
    place: Callable[[int], str]
    #: Marks the rows in which every cell of the file is empty, if there can be any.
    empty_rows: np.ndarray | None = None


@dataclass(frozen=True)
class Span:
    """A contiguous part of a file, as fractions of the whole."""

    start: Fraction = Fraction(0)
    stop: Fraction = Fraction(1)

    def of(self, size: int) -> range:
        return range(int(size * self.start), int(size * self.stop))

    @property
    def holds_middle(self) -> bool:
        """True for exactly one of a file's spans. That span reads a file that cannot be split."""
        return self.start <= Fraction(1, 2) < self.stop


_WHOLE = Span()


class TableFile(ABC):
    """One open file."""

    path: Path
    names: tuple[str, ...]
    has_header: bool
    head: Piece
    #: The separator of a text file.
    separator: str | None = None

    @abstractmethod
    def pieces(
        self, positions: Sequence[int], span: Span, plain_numbers: Collection[int] = ()
    ) -> Iterator[Piece]:
        """Read the columns at `positions`. Text in `plain_numbers` may come back as floats."""

    def verbatim(self, positions: Sequence[int]) -> Iterator[Sequence[Cells]]:
        """Yield some columns of all rows as the file holds them, to be copied and not read."""
        return (piece.columns for piece in self.pieces(positions, Span()))

    def locate(self, place: str) -> str:
        """Say where a row is, given its `Piece.place`."""
        return f"{self.path}, {place}"

    def remedy(self, option: str) -> str:
        """Say what to do about a cell that an option of a command would settle."""
        return option


class LoadedFile(TableFile):
    """A file that its library reads whole."""

    def __init__(self, path: Path, names: Sequence[str], has_header: bool, whole: Piece) -> None:
        self.path = path
        self.names = tuple(names)
        self.has_header = has_header
        self._whole = whole
        self.head = self._slice(range(len(names)), 0, HEAD_ROWS)

    def pieces(
        self, positions: Sequence[int], span: Span, plain_numbers: Collection[int] = ()
    ) -> Iterator[Piece]:
        return self.slices(positions, piece_rows(len(positions)), span)

    def slices(self, positions: Sequence[int], step: int, span: Span = _WHOLE) -> Iterator[Piece]:
        rows = span.of(len(self._whole.columns[0]))
        for start in rows[::step]:
            yield self._slice(positions, start, min(start + step, rows.stop))

    def _slice(self, positions: Sequence[int], start: int, stop: int) -> Piece:
        whole = self._whole
        return Piece(
            [whole.columns[position][start:stop] for position in positions],
            lambda row: whole.place(start + row),
            None if whole.empty_rows is None else whole.empty_rows[start:stop],
        )


def piece_rows(width: int) -> int:
    return PIECE_CELLS // max(width, 4)


def row_place(first: int, row: int) -> str:
    return f"row {first + row + 1}"


def check_width(path: Path, width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(f"{path} has {width:,} columns, and the limit is {MAX_COLUMNS:,}.")


@contextmanager
def reading(path: Path, form: str) -> Iterator[None]:
    """Turn any error from a library into a `DataError` that names the file."""
    try:
        yield
    except (TFRegressError, MemoryError):
        raise
    except Exception as error:
        raise DataError(f"{path} cannot be read as {form}: {error}") from error
