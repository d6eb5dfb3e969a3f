"""A fitted model's scores on a file that holds the target."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress.cli.network_rows import network_rows
from tfregress.cli.network_scores import linear_predictor, pass_through, target_in
from tfregress.cli.new_rows import rows_for, table_for
from tfregress.cli.weighting import Weighting
from tfregress.diagnostics.scores import Scores, score
from tfregress.errors import DataError, listing
from tfregress.families.targets import row_check
from tfregress.prediction.predictor import Predictor
from tfregress.rows.cache import Cache
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Source
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.tables import Column, Kind, ReadOptions, open_table
from tfregress.tables.columns import level_name


@dataclass(frozen=True)
class Scored:
    """A model, the rows as it reads them, and its scores on them.

    Attributes:
        skipped: How many rows have no target.
        targets: A hash of the targets in order, which tells whether two models read the same rows.
    """

    predictor: Predictor
    class_shares: list[float] | None
    source: Source
    scores: Scores
    skipped: int
    targets: bytes
    is_network: bool

    @property
    def rows(self) -> int:
        return sum(self.source.sizes)

    def to_json(self) -> dict[str, object]:
        rare = self.scores.rare_class
        return {"metrics": self.scores.values} | ({} if rare is None else {"rare_class": rare})


def scored_model(
    model: Model | Network, file: Path, reading: ReadOptions, target: str | None
) -> Predictor:
    """Return the model as the scores see it, with the name of its target in a file."""
    if isinstance(model, Network):
        return pass_through(model, target or target_in(model, open_table([file], reading)))
    schema = model.predictor.schema
    return replace(model.predictor, schema=replace(schema, target=target or schema.target))


def score_file(
    model: Model | Network,
    predictor: Predictor,
    file: Path,
    reading: ReadOptions,
    memory: float,
    weighting: Weighting | None = None,
) -> Scored:
    """Score a model, given its `scored_model`. Rows beyond `memory` bytes wait on disk."""
    schema = predictor.schema
    numeric = schema.classes is None or schema.classes.dtype.kind in "biuf"
    target = Column(schema.target, Kind.NUMBER if numeric else Kind.CATEGORY)
    check, ranks = row_check(predictor.family, schema), np.argsort(np.argsort(schema.labels))
    cache, rows, skipped, targets = Cache(memory), 0, 0, hashlib.sha256()
    if isinstance(model, Network):
        chunks, shares = network_rows(model, open_table([file], reading), target), None
    else:
        chunks = rows_for(model, table_for(model, file, reading), target)
        shares = model.record.class_shares
    weights = None if weighting is None else weighting.read(file, reading, target)
    for chunk, without_target in chunks:
        rows, skipped = rows + len(chunk.target), skipped + without_target
        if len(chunk.target):
            answers = _encode_target(chunk.target, schema.labels, file)
            with chunk.blamed():
                if isinstance(model, Network):
                    block = linear_predictor(model, schema, chunk)
                else:
                    block = predictor.encode(chunk.features)
                check(block := replace(block, target=answers))
            if weights is not None:
                block = replace(block, weight=weights[rows - len(block) : rows])
            cache.add(block)
            targets.update((ranks[answers] if schema.labels else answers).tobytes())
    if not rows:
        raise DataError(f"{file} has no row with a {target.name!r}.")
    source = cache.source(schema.outputs, Runtime())
    if weighting and weights is not None:
        if len(weights) != rows:
            raise DataError(
                f"The models read different targets from {file}, in {len(weights):,} and "
                f"{rows:,} rows. Fit them with the same --missing."
            )
        source = replace(source, counts=weighting.counts)
    scores = score(predictor, source, shares)
    return Scored(
        predictor, shares, source, scores, skipped, targets.digest(), isinstance(model, Network)
    )


def _encode_target(cells: pd.Series, labels: list[object], file: Path) -> np.ndarray:
    if not labels:
        return cells.to_numpy(copy=True)
    codes = pd.Index(labels, float if cells.dtype == float else str).get_indexer(cells)
    if unknown := [level_name(label) for label in cells[codes < 0].unique()]:
        raise DataError(
            f"{file} has labels that the model does not: {listing(unknown)}. "
            f"The model's are {listing(labels)}."
        )
    return codes.astype("int32")
