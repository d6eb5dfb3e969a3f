"""The JSON answer to a `:predict` request, computed in slices of rows if it is large."""

import asyncio
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json
from starlette.exceptions import HTTPException

from tfregress.errors import DataError
from tfregress.rows.block import Block
from tfregress.serve.budget import Pace, Share
from tfregress.serve.metrics import Metrics
from tfregress.serve.record_reader import RecordReader
from tfregress.serve.request import Query, read_query
from tfregress.serve.tensors import decode, output_values
from tfregress.serve.version import Signature, Version

# A short body can ask for a long answer: each row gets a probability and a label for each class.
MAX_ANSWER_VALUES = 1_000_000
MAX_ANSWER_BYTES = 64 * 2**20
# Other requests get their turn after this many values, which take a few milliseconds.
SLICE_VALUES = 8192
_BYTES_PER_VALUE = 20


async def answer_predict(
    version: Version, body: bytearray, share: Share, metrics: Metrics
) -> bytes:
    async def compute(query: Query) -> bytes:
        if _is_one_slice(query):
            answer = _answer_at_once(query)
        else:
            answer = await _answer_in_slices(query)
        if isinstance(version.reader, RecordReader):
            await _count_unusual_cells(version.reader, query, metrics)
        return answer

    def parse(body: bytearray) -> Query:
        return read_query(body, version.signatures)

    return await share.answer(body, parse, _is_one_slice, compute)


async def _count_unusual_cells(reader: RecordReader, query: Query, metrics: Metrics) -> None:
    """The SavedModel does not say which cells are unlike training's, so read them again."""
    inputs = dict(zip(query.signature.inputs, query.values, strict=True))
    pace = Pace()
    if reader.predictor.ranges:
        block = Block.of(await reader.numbers_of_inputs(inputs, query.rows, pace))
        metrics.count_outside(reader.predictor.outside(block))
    for column in reader.categories:
        cells = inputs[reader.schema.input_names[column]]
        texts = [c if type(c) is str else decode(c).decode(errors="replace") for c in cells]
        _, unknown = await reader.levels(column, texts, pace)
        if unknown:
            metrics.unknown_levels(column).inc(len(unknown))


def encode(content: Any) -> bytes:
    try:
        return to_json(content, inf_nan_mode="constants")
    except PydanticSerializationError as error:
        raise DataError(
            "The model answered with bytes that are not UTF-8. "
            "An output whose name ends in _bytes is sent as base64."
        ) from error


def _is_one_slice(query: Query) -> bool:
    return query.rows == 1 or query.rows <= _rows_per_slice(query)


def _rows_per_slice(query: Query) -> int:
    return slice_length(query.signature, query.size // query.rows)


def slice_length(signature: Signature, inputs: int) -> int:
    """Count the rows of one slice, if each has so many input values."""
    answer = signature.output_width + signature.text_bytes // _BYTES_PER_VALUE
    return max(1, SLICE_VALUES // (inputs + answer))


def _answer_at_once(query: Query) -> bytes:
    outputs = query.signature.run(query.arrays())
    check_size(sum(array.size for array in outputs), 0)
    answer = _envelope(query, [[encode(part)] for part in _parts(query, outputs)])
    check_size(0, len(answer))
    return answer


async def _answer_in_slices(query: Query) -> bytes:
    signature = query.signature
    step = _rows_per_slice(query)
    if signature.has_rows:
        check_rows(query.rows, signature)
    if not (signature.has_rows and _rows_are_independent(query, step)):
        return _answer_at_once(query)

    slices = []
    values = 0
    length = 0
    for start in range(0, query.rows, step):
        outputs = signature.run(query.arrays(slice(start, start + step)))
        values += sum(array.size for array in outputs)
        check_size(values, 0)
        slices.append([encode(part)[1:-1] for part in _parts(query, outputs)])
        length += sum(map(len, slices[-1]))
        check_size(0, length)
        await asyncio.sleep(0)
    return _envelope(query, [bracketed(part) for part in zip(*slices, strict=True)])


def _rows_are_independent(query: Query, step: int) -> bool:
    """Tell whether the first row gets the same answer alone as among others."""
    alone, together = (query.signature.run(query.arrays(slice(n))) for n in (1, step + 1))
    return all(_is_close(one, many[:1]) for one, many in zip(alone, together, strict=True))


def _is_close(one: np.ndarray, other: np.ndarray) -> bool:
    if one.shape != other.shape or one.dtype.kind != "f":
        return np.array_equal(one, other)
    slack = np.finfo(one.dtype).eps ** 0.5
    return np.allclose(one, other, slack, slack, equal_nan=True)


def check_rows(rows: int, signature: Signature, most: int = MAX_ANSWER_VALUES) -> None:
    """Refuse rows whose answer is sure to be too long, or more than `most` of them."""
    most = min(
        most,
        MAX_ANSWER_VALUES // signature.output_width,
        MAX_ANSWER_BYTES // max(signature.text_bytes, 1),
    )
    if rows > most:
        raise HTTPException(413, f"This model takes {most:,} rows at a time, not {rows:,}.")


def check_size(values: int, length: int) -> None:
    if values > MAX_ANSWER_VALUES or length > MAX_ANSWER_BYTES:
        raise HTTPException(
            413,
            f"The answer would be over {MAX_ANSWER_VALUES:,} values or {MAX_ANSWER_BYTES:,} bytes. "
            "Send fewer rows.",
        )


def _parts(query: Query, outputs: list[np.ndarray]) -> list[Any]:
    """List the values of each output, or in the row form one list of all outputs by row."""
    names = query.signature.outputs
    columns = list(map(output_values, names, outputs))
    if not query.row_form:
        return columns
    lengths = {array.shape[:1] for array in outputs}
    if len(lengths) > 1 or () in lengths:
        raise DataError('The outputs have no first axis in common. Send "inputs", not "instances".')
    if len(names) == 1:
        return columns
    return [[dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]]


def _envelope(query: Query, parts: list[list[bytes]]) -> bytes:
    """Join the pieces of each part's JSON. A single part goes without a name."""
    pieces = parts[0]
    if len(parts) > 1:
        pieces = [b"{"]
        for name, part in zip(query.signature.outputs, parts, strict=True):
            pieces += [encode(name), b":", *part, b","]
        pieces[-1] = b"}"
    return b"".join([b'{"predictions":' if query.row_form else b'{"outputs":', *pieces, b"}"])


def bracketed(items: Iterable[bytes]) -> list[bytes]:
    """Return the pieces of a JSON list, to be joined later with one copy."""
    pieces = [b"["]
    for item in filter(None, items):
        pieces += [item, b","]
    return [*pieces[: max(len(pieces) - 1, 1)], b"]"]
