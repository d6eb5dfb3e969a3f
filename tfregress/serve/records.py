"""The answer to a `:records` request: what `tfregress predict` gives for those rows."""

import bisect
from typing import Any

from tfregress.errors import DataError, RowError
from tfregress.rows.block import Block
from tfregress.serve.answer import bracketed, check_rows, check_size, encode, slice_length
from tfregress.serve.budget import SMALL_BYTES, Pace, Share
from tfregress.serve.metrics import Metrics
from tfregress.serve.reader import RecordReader
from tfregress.serve.request import parse
from tfregress.serve.tensors import show
from tfregress.serve.version import DEFAULT_SIGNATURE, Version
from tfregress.terms.predictor import Predictor, filled_notice, probabilities, unseen_notice

#: A row that leaves its keys out is three bytes long, but takes a cell for each column.
MAX_CELLS = 2_000_000


async def answer_records(
    version: Version, body: bytearray, share: Share, metrics: Metrics
) -> bytes:
    """Answer a small request at once. Others take their turn, as those of `:predict` do."""
    if (reader := version.reader) is None:
        raise DataError(f"This model does not answer :records. {version.no_records} Use :predict.")
    signature, width = version.signatures[DEFAULT_SIGNATURE], len(reader.schema.inputs)
    step = slice_length(signature, width + reader.predictor.basis.made // 8)
    if len(body) <= SMALL_BYTES:
        if len(rows := _rows(body)) <= step:
            answer = await _answer(reader, rows, step, metrics)
            share.grow(len(answer))
            return answer
        del rows
    async with share.turn():
        check_rows(len(rows := _rows(body)), signature, MAX_CELLS // width)
        return await _answer(reader, rows, step, metrics)


def _rows(body: bytearray) -> list[Any]:
    if type(rows := parse(body)) is not list:
        raise DataError(
            f'The body must be an array with an object for each row, such as [{{"area": 100}}], '
            f"but is {show(rows)}."
        )
    return rows


async def _answer(reader: RecordReader, rows: list[Any], step: int, metrics: Metrics) -> bytes:
    if not rows:
        return encode({"predictions": [], "warnings": []})
    pace, slices, length = Pace(), [], 0
    block, unknown, filled = await reader.read(rows, pace)
    for start in range(0, len(block), step):
        part = block.take(slice(start, start + step))
        try:
            slices.append(encode(_predictions(reader.predictor, part))[1:-1])
        except DataError:
            raise _first_failure(reader.predictor, part, start) from None
        check_size(0, length := length + len(slices[-1]))
        await pace.pause()

    warnings = [unseen_notice(column, dict.fromkeys(cells)) for column, cells in unknown.items()]
    if filled:
        warnings.append(filled_notice(filled))
    for column, cells in unknown.items():
        metrics.unknown_levels(column).inc(len(cells))
    return b"".join(
        [b'{"predictions":', *bracketed(slices), b',"warnings":', encode(warnings), b"}"]
    )


def _predictions(predictor: Predictor, block: Block) -> list[Any]:
    """Give each row's answer the form that it has in `:predict`."""
    eta, classes = predictor.block_eta(block), predictor.schema.labels
    predictions = predictor.decide(eta).tolist()
    if not classes:
        return list(predictions)
    return [
        {"classes": classes, "prediction": label, "probabilities": chances}
        for label, chances in zip(predictions, probabilities(eta).tolist(), strict=True)
    ]


def _first_failure(predictor: Predictor, block: Block, start: int) -> RowError:
    """Find the first row whose prediction overflows, by bisection."""

    def problem(rows: slice) -> str:
        try:
            _predictions(predictor, block.take(rows))
        except DataError as error:
            return str(error)
        return ""

    row = bisect.bisect(range(len(block)), False, key=lambda last: bool(problem(slice(last + 1))))
    return RowError(start + row, problem(slice(row, row + 1)))
