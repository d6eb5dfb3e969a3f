"""A text file as blocks of whole rows, and the rows of a block."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from tfregress.errors import DataError
from tfregress.tables.files import reading

_LINE_END = re.compile(rb"[\r\n]")
_LONGEST_CELL = csv.field_size_limit()
LONGEST_LINE = 8_000_000


class _LongLineError(Exception):
    """A line that has not ended within the limit."""


class TextFile:
    """The bytes of a file as UTF-8, unpacked if they are gzipped."""

    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._encoding = encoding
        self._gzipped = path.suffix.lower() == ".gz"
        self._recoded = codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig")
        self.can_seek = not (self._gzipped or self._recoded)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        compression = "gzip" if self._gzipped else None
        with (
            reading(self.path, "text"),
            self.path.open("rb") as file,
            file if self.can_seek else pa.input_stream(file, compression) as stream,
        ):
            if self._recoded:
                stream = pa.transcoding_input_stream(stream, self._encoding, "utf-8")
            try:
                yield file if self.can_seek else io.BufferedReader(stream)
            except UnicodeError as error:
                raise self.not_text() from error
            except _LongLineError:
                raise DataError(
                    f"{self.path} has a line of more than {LONGEST_LINE // 10**6} MB, which is "
                    "the limit. A table has one row on each line."
                ) from None

    def not_text(self, sign: str = "") -> DataError:
        return DataError(
            f"{self.path} is not {self._encoding.upper()} text{sign}. If it is text, name its "
            "encoding with --encoding, such as cp1252 or utf-16. Other formats are known by their "
            "endings: .gz, .parquet, .xlsx, .npz and .mat."
        )

    def line_at(self, offset: int) -> int:
        """Count the lines up to a byte. Only an error needs this, so reading does not count."""
        line = 1
        with self.open() as stream:
            while offset > 0:
                block = read_lines(stream, min(offset, 1 << 24))
                if not block:
                    break
                part = block[:offset]
                line += part.count(b"\n") + part.count(b"\r") - part.count(b"\r\n")
                offset -= len(block)
        return line

    def blocks(
        self, separator: str, start: int, stop: int | None, size: int
    ) -> Iterator[tuple[int, bytes]]:
        """Yield the rows that begin in a range of bytes, with the offset of each block."""
        with self.open() as stream:
            if start and self.can_seek:
                stream.seek(start - 1)
                start += len(read_lines(stream, 1)) - 1
            else:
                stream.read(start)
            while stop is None or start < stop:
                block = read_lines(stream, size if stop is None else min(size, stop - start))
                if not block:
                    return
                if start == 0 and block.startswith(codecs.BOM_UTF8):
                    start = len(codecs.BOM_UTF8)
                    block = block.removeprefix(codecs.BOM_UTF8)
                quote = _open_quote(block, separator)
                if quote is not None:
                    rest = self._close(stream, block[quote:], start + quote, separator)
                    block = block[:quote] + rest
                    if stop is not None and start + len(block) > stop:
                        raise DataError(
                            f"{self.path}, line {self.line_at(start + quote)}: a cell of several "
                            "lines lies between two workers' shares. Use Parquet, or gzip the file."
                        )
                yield start, block
                start += len(block)

    def _close(self, stream: io.BufferedReader, cell: bytes, offset: int, separator: str) -> bytes:
        """Read on to the end of the row in which a quoted cell has begun."""
        while len(cell) < _LONGEST_CELL:
            line = read_lines(stream, 1)
            if not line:
                break
            cell += line
            if b'"' in line and _open_quote(cell, separator) is None:
                return cell
        raise DataError(f"{self.path}, line {self.line_at(offset)}: a quote is never closed.")


def read_lines(stream: io.BufferedReader, size: int) -> bytes:
    """Read `size` bytes and on to a line end, which `readline` misses if it is a lone CR."""
    parts = [stream.read(size - 1)]
    room = LONGEST_LINE
    while ahead := stream.peek():
        end = _LINE_END.search(ahead)
        parts.append(stream.read(end.end() if end else len(ahead)))
        if end:
            if end[0] == b"\r" and stream.peek().startswith(b"\n"):
                parts.append(stream.read(1))
            break
        room -= len(ahead)
        if room < 0:
            raise _LongLineError
    return b"".join(parts)


def _open_quote(block: bytes, separator: str) -> int | None:
    """Find the start of a quoted cell that the block ends in."""
    last = block.rfind(b'"')
    if last < 0 or block[last - 1 : last] not in b'" \r\n' + separator.encode():
        return None  # a quote that follows text closes a cell or is part of one
    quoted = rf'(?<![^\r\n{re.escape(separator)}]) *+"(?:[^"]++|"")*+("?)'.encode()
    return next((cell.start() for cell in re.finditer(quoted, block) if not cell[1]), None)


def records(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with the number of lines above it. A blank line is not a row."""
    lines: Iterator[str] = io.StringIO(text, newline="")
    if separator == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    padding = " \t\r\n\x1a".replace(separator, "")
    reader = csv.reader(
        (line if line.strip(padding) else "\n" for line in lines),
        delimiter=separator,
        skipinitialspace=True,
    )
    above = 0
    for row in reader:
        if row:
            yield above, row
        above = reader.line_num
