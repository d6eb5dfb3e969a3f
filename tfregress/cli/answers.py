"""The CSV that `tfregress predict` writes, for a linear model or a network."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tfregress.cli.new_rows import columns_of, network_rows, outputs_for, rows_for
from tfregress.errors import DataError, SettingError
from tfregress.inference.intervals import prediction_interval
from tfregress.prediction.explanation import explanation_by
from tfregress.prediction.predictor import Predictor, filled_notice, probabilities
from tfregress.prediction.ranges import Outside
from tfregress.reports.terminal import warn
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.ingest import Chunk
from tfregress.rows.source import Source
from tfregress.rows.threads import parallel_map
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.runs.spreadsheet import header, to_csv
from tfregress.tables import Table
from tfregress.tables.files import Cells
from tfregress.terms.basis import primed


class Kept:
    """Reads the columns of `--keep` a second time, as written, in step with the predictions.

    Args:
        taken: The names of the answers' own columns.
    """

    def __init__(self, table: Table, asked: Sequence[str], taken: Sequence[str]) -> None:
        self.names = list(dict.fromkeys(map(table.find, asked)))
        if clashes := [name for name in self.names if name in taken]:
            raise SettingError(
                f"--keep {clashes[0]!r}: the answers have a column of that name. "
                "Rename it in the file."
            )
        self._table = table
        self._pieces = table.verbatim(self.names)
        self._waiting = pd.DataFrame()

    def take(self, rows: int) -> pd.DataFrame:
        """Return the cells of the next rows."""
        parts = [self._waiting] if len(self._waiting) else []
        while self.names and sum(map(len, parts)) < rows:
            columns = next(self._pieces, None)
            if columns is None:
                self._table.check_unchanged()
                raise DataError(f"{self._table.path} has fewer rows when it is read again.")
            cells = map(self._writable, self.names, columns)
            parts.append(pd.DataFrame(dict(zip(self.names, cells, strict=True))))
        if not parts:
            return self._waiting
        frame = pd.concat(parts, ignore_index=True)
        self._waiting = frame.iloc[rows:]
        return frame.iloc[:rows]

    def _writable(self, name: str, cells: Cells) -> pd.Series:
        """Spell cells as text, with every digit. An empty one is the empty text."""
        if pa.types.is_floating(cells.type):  # Arrow would give a long whole number an exponent.
            return pd.Series([_spell(number) for number in np.asarray(cells)], dtype="str")
        try:
            return cells.cast(pa.string()).fill_null("").to_pandas()
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            raise DataError(
                f"--keep {name!r}: CSV cannot hold a column of the type {cells.type}."
            ) from None


def _spell(number: np.floating) -> str:
    return "" if np.isnan(number) else np.format_float_positional(number, trim="-")


def linear_csv(
    model: Model, table: Table, keep: Sequence[str], interval: float | None, by: str | None
) -> Iterator[bytes]:
    """Check the file's columns, and return the pieces of a CSV file, made as they are asked for.

    Args:
        by: `"term"` or `"column"`, to add each one's part in the linear predictor.
    """
    predictor = model.predictor
    names = [f"probability_{label}" for label in predictor.schema.labels]
    if interval is not None:
        names = ["lower", "upper"]
    explanation = explanation_by(by, predictor) if by else None
    labels = []
    if explanation:
        labels = list(explanation.columns.to_frame().astype(str).agg(": ".join, axis=1))
    # A column may be kept beside its own reason, which then takes a prime.
    kept = Kept(table, keep, primed(["prediction", *names, *(labels if by == "term" else [])]))
    names = primed([*kept.names, "prediction", *names, *labels])[len(kept.names) + 1 :]
    rows = rows_for(model, table)

    def answers(block: Block) -> pd.DataFrame:
        eta = predictor.block_eta(block)
        beside = probabilities(eta) if predictor.schema.labels else None
        if interval is not None:
            beside = prediction_interval(model.estimates, predictor, block, interval)
        if explanation:
            effects = explanation.effects(block)
            beside = effects if beside is None else np.hstack([beside, effects])
        frame = pd.DataFrame(beside, columns=names)
        frame.insert(0, "prediction", predictor.decide(eta))
        return frame

    def pieces() -> Iterator[bytes]:
        top = header([*kept.names, "prediction", *names])
        step = sizes.for_answers(len(names) + 1)
        for block in _blocks(predictor, (chunk for chunk, _ in rows)):
            for start in range(0, len(block), step):
                part = Source.of_block(block.take(slice(start, start + step)))
                frames = list(part.cut_for(predictor.basis.made + len(names)).each(answers))
                for frame in frames:
                    copied = kept.take(len(frame))
                    for at, name in enumerate(kept.names):
                        frame.insert(at, name, copied[name].array)
                yield top
                yield from parallel_map(lambda frame: to_csv(frame, with_header=False), frames)
                top = b""

    return pieces()


def _blocks(predictor: Predictor, chunks: Iterator[Chunk]) -> Iterator[Block]:
    """Encode the chunks. After the last, warn of numbers that were missing or far out of range."""
    missing: Counter[str] = Counter()
    outside: dict[str, Outside] = {}
    numbers = [name for name in predictor.schema.number_names if name not in predictor.unused]
    for chunk in chunks:
        if isinstance(chunk.features, pd.DataFrame):
            missing.update(chunk.features.isna().sum()[numbers].to_dict())
        with chunk.blamed():
            block = predictor.encode_any_numbers(chunk.features)
        for name, found in predictor.outside(block).items():
            earlier = outside.get(name, Outside(0, found.first))
            outside[name] = Outside(earlier.cells + found.cells, earlier.first)
        yield block
    if missing.total():
        warn(filled_notice(missing).text)
    if outside:
        warn(predictor.outside_notice(outside))


def network_csv(network: Network, table: Table, keep: Sequence[str]) -> Iterator[bytes]:
    """Yield the pieces of a CSV file, with a column for each value of each output."""
    rows = network_rows(network, table)
    names = _answer_names(network)
    kept = Kept(table, keep, names)
    top = header([*kept.names, *names])
    for chunk, _ in rows:
        outputs = outputs_for(network, chunk)
        count = chunk.features.shape[0]
        copied = kept.take(count)
        columns = [copied[name].array for name in kept.names]
        if _labels(network):
            outputs = {name: outputs[name] for name in ("prediction", "probabilities")}
        for values in outputs.values():
            columns += list(_writable_output(values).reshape(count, -1).T)
        yield top + to_csv(pd.DataFrame(dict(enumerate(columns))).rename(columns=str), False)
        top = b""


def _labels(network: Network) -> list[object]:
    """List the classes of a network that answers as an exact classifier does."""
    response = columns_of(network).response
    return response.labels if response else []


def _answer_names(network: Network) -> list[str]:
    """Number an output's values from 0, as Keras numbers classes."""
    if _labels(network):
        return ["prediction", *(f"probability_{label}" for label in _labels(network))]
    names = []
    for part in network.layout["outputs"]:
        name = part["name"]
        shape = part["shape"][1:]
        if None in shape:
            raise SettingError(f"Output {name!r} has no fixed length, so CSV cannot hold it.")
        width = int(np.prod(shape))
        names += [name] if width == 1 else [f"{name}_{at}" for at in range(width)]
    return names


def _writable_output(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return np.char.decode(values.astype(bytes), errors="replace")
    return values.astype(np.float32) if values.dtype == np.float16 else values
