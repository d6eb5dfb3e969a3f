"""The JSON answer to a `:predict` request, computed in slices of rows if it is large."""

import asyncio
from collections.abc import Iterable
from typing import Any

import numpy as np
from pydantic_core import PydanticSerializationError, to_json
from starlette.exceptions import HTTPException

from tfregress.errors import DataError
from tfregress.serve.request import Query
from tfregress.serve.tensors import output_values
from tfregress.serve.version import Signature

# A short body can ask for a long answer: each row gets a probability and a label for each class.
MAX_ANSWER_VALUES = 1_000_000
MAX_ANSWER_BYTES = 64 * 2**20
# Other requests get their turn after this many values, which take a few milliseconds.
SLICE_VALUES = 8192
_BYTES_PER_VALUE = 20


def encode(content: Any) -> bytes:
    try:
        return to_json(content, inf_nan_mode="constants")
    except PydanticSerializationError as error:
        raise DataError(
            "The model answered with bytes that are not UTF-8. "
            "An output whose name ends in _bytes is sent as base64."
        ) from error


def rows_per_slice(query: Query) -> int:
    return slice_length(query.signature, query.size // query.rows)


def slice_length(signature: Signature, inputs: int) -> int:
    """Count the rows of one slice, if each has so many input values."""
    answer = signature.output_width + signature.text_bytes // _BYTES_PER_VALUE
    return max(1, SLICE_VALUES // (inputs + answer))


def answer_at_once(query: Query) -> bytes:
    outputs = query.signature.run(query.arrays())
    check_size(sum(array.size for array in outputs), 0)
    answer = _envelope(query, [[encode(part)] for part in _parts(query, outputs)])
    check_size(0, len(answer))
    return answer


async def answer_in_slices(query: Query) -> bytes:
    signature, step = query.signature, rows_per_slice(query)
    if signature.has_rows:
        check_rows(query.rows, signature)
    if query.rows <= step or not (signature.has_rows and _rows_are_independent(query, step)):
        return answer_at_once(query)

    slices, values, length = [], 0, 0
    for start in range(0, query.rows, step):
        outputs = signature.run(query.arrays(slice(start, start + step)))
        check_size(values := values + sum(array.size for array in outputs), 0)
        slices.append([encode(part)[1:-1] for part in _parts(query, outputs)])
        check_size(0, length := length + sum(map(len, slices[-1])))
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
        MAX_ANSWER_BYTES // (signature.text_bytes or 1),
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
    if len(lengths := {array.shape[:1] for array in outputs}) > 1 or () in lengths:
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
