"""The answer to a `:records` request: what `tfregress predict` gives for those rows."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tfregress.errors import DataError, RowError, first_failure
from tfregress.inference.intervals import check_intervals, prediction_interval
from tfregress.prediction.explanation import Reasons
from tfregress.prediction.predictor import Predictor, filled_notice, probabilities, unseen_notice
from tfregress.rows.block import Block
from tfregress.runs.network_table import unknown_notice
from tfregress.serve.answer import (
    MAX_ANSWER_VALUES,
    bracketed,
    check_rows,
    check_size,
    encode,
    slice_length,
)
from tfregress.serve.budget import Pace, Share
from tfregress.serve.metrics import Metrics
from tfregress.serve.record_reader import NetworkReader, RecordReader
from tfregress.serve.request import parse
from tfregress.serve.tensors import show
from tfregress.serve.version import DEFAULT_SIGNATURE, Version

#: A row that leaves its keys out is three bytes long, but takes a cell for each column.
MAX_CELLS = 2_000_000


def interval_level(query: Mapping[str, str]) -> float | None:
    """Read `?interval=0.9`."""
    text = query.get("interval")
    if text is None:
        return None
    with suppress(ValueError):
        level = float(text)
        if 0 < level < 1:
            return level
    raise DataError(f"interval must be a number between 0 and 1, such as 0.9, not {show(text)}.")


def wants_reasons(query: Mapping[str, str]) -> bool:
    """Read `?explain=true`."""
    text = query.get("explain", "false")
    if text.lower() not in ("true", "false"):
        raise DataError(f"explain must be true or false, not {show(text)}.")
    return text.lower() == "true"


async def answer_records(
    version: Version,
    body: bytearray,
    share: Share,
    metrics: Metrics,
    level: float | None = None,
    explain: bool = False,
) -> bytes:
    reader = version.reader
    if reader is None:
        raise DataError(f"This model does not answer :records. {version.no_records} Use :predict.")
    signature = version.signatures[DEFAULT_SIGNATURE]
    values = len(reader.schema.inputs)
    most = MAX_CELLS // values
    answer_to: Callable[[list[Any], int], Awaitable[bytes]]
    if isinstance(reader, NetworkReader):
        if level is not None:
            raise DataError("A Keras model has no prediction intervals, so leave out ?interval=.")
        if explain:
            raise DataError("A Keras model is not a sum of terms, so leave out ?explain=.")
        answer_to = partial(_network_answer, reader, metrics)
    else:
        values += reader.predictor.basis.made // 8
        if level is not None:
            check_intervals(reader.estimates, reader.predictor.family, level)
            assert reader.estimates.noise is not None
            # A row's variance takes work that grows with the coefficients. Its answer is 3 values.
            values += len(reader.estimates.noise.covariance.root) // 8
            most = min(most, MAX_ANSWER_VALUES // 3)
            reader = reader.for_intervals
        if explain:
            parts = reader.reasons.columns.get_level_values(-1)
            # Each part repeats its name, and a number takes about 20 bytes.
            values += len(parts) + sum(map(len, parts.tolist())) // 20
            width = len(parts) + (signature.output_width if level is None else 3)
            most = min(most, MAX_ANSWER_VALUES // width)
        answer_to = partial(_answer, reader, metrics, level, explain)
    step = slice_length(signature, values)

    async def compute(rows: list[Any]) -> bytes:
        check_rows(len(rows), signature, most)
        return await answer_to(rows, step)

    return await share.answer(body, _rows, lambda rows: len(rows) <= step, compute)


def _rows(body: bytearray) -> list[Any]:
    rows = parse(body)
    if type(rows) is not list:
        raise DataError(
            f'The body must be an array with an object for each row, such as [{{"area": 100}}], '
            f"but is {show(rows)}."
        )
    return rows


async def _network_answer(
    reader: NetworkReader, metrics: Metrics, rows: list[Any], step: int
) -> bytes:
    pace = Pace()
    slices = []
    length = 0
    cells = await reader.read(rows, pace)
    for start in range(0, len(rows), step):
        slices.append(encode(reader.predictions(cells, slice(start, start + step)))[1:-1])
        length += len(slices[-1])
        check_size(0, length)
        await pace.pause()
    warnings = []
    for column, texts in reader.table.unknown(cells).items():
        warnings.append(unknown_notice(column, texts))
        metrics.unknown_levels(column).inc(len(texts))
    pieces = [b'{"predictions":', *bracketed(slices), b',"warnings":', encode(warnings), b"}"]
    return b"".join(pieces)


async def _answer(
    reader: RecordReader,
    metrics: Metrics,
    level: float | None,
    explain: bool,
    rows: list[Any],
    step: int,
) -> bytes:
    lists = {"predictions": partial(_predictions, reader.predictor)}
    if level is not None:
        lists["intervals"] = partial(_intervals, reader, level)
    if explain:
        lists["explanations"] = partial(_explanations, reader.reasons)
    if not rows:
        return encode({name: [] for name in [*lists, "warnings"]})
    pace = Pace()
    length = 0
    slices: dict[str, list[bytes]] = {name: [] for name in lists}
    block, unknown, filled = await reader.read(rows, pace)
    for start in range(0, len(block), step):
        part = block.take(slice(start, start + step))
        for name, compute in lists.items():
            try:
                slices[name].append(encode(compute(part))[1:-1])
            except DataError:
                raise _first_failure(compute, part, start) from None
            length += len(slices[name][-1])
            check_size(0, length)
        await pace.pause()

    warnings = [
        unseen_notice(column, dict.fromkeys(cells))
        for column, cells in unknown.items()
        if column not in reader.predictor.basis.pools
    ]
    if filled:
        warnings.append(filled_notice(filled).text)
    if outside := reader.predictor.outside(block):
        warnings.append(reader.predictor.outside_notice(outside))
    metrics.count_outside(outside)
    for column, cells in unknown.items():
        metrics.unknown_levels(column).inc(len(cells))
    pieces = [b"{"]
    for name, items in slices.items():
        pieces += [encode(name), b":", *bracketed(items), b","]
    return b"".join([*pieces, b'"warnings":', encode(warnings), b"}"])


def _predictions(predictor: Predictor, block: Block) -> list[Any]:
    """Give each row's answer the form that it has in `:predict`."""
    eta = predictor.block_eta(block)
    classes = predictor.schema.labels
    predictions = predictor.decide(eta).tolist()
    if not classes:
        return list(predictions)
    return [
        {"classes": classes, "prediction": label, "probabilities": chances}
        for label, chances in zip(predictions, probabilities(eta).tolist(), strict=True)
    ]


def _intervals(reader: RecordReader, level: float, block: Block) -> list[Any]:
    return list(prediction_interval(reader.estimates, reader.predictor, block, level).tolist())


def _explanations(reasons: Reasons, block: Block) -> list[Any]:
    """Give each row an object of its parts by column. A softmax has one for each class."""
    schema = reasons.predictor.schema
    effects = reasons.effects(block).reshape(len(block), schema.outputs, -1)
    names = reasons.columns.get_level_values(-1).tolist()[: effects.shape[2]]
    rows = [[dict(zip(names, parts, strict=True)) for parts in row] for row in effects.tolist()]
    if schema.outputs == 1:
        return [parts for (parts,) in rows]
    classes = list(map(str, schema.labels))
    return [dict(zip(classes, row, strict=True)) for row in rows]


def _first_failure(compute: Callable[[Block], object], block: Block, start: int) -> RowError:
    """Find the first row whose answer overflows."""
    row, problem = first_failure(lambda rows: compute(block.take(rows)), len(block))
    return RowError(start + row, problem)
