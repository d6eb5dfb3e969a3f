"""A fitted model's scores on a file that holds the target."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from tfregress.cli.new_rows import rows_for, table_for
from tfregress.errors import DataError, listing
from tfregress.families.targets import row_check
from tfregress.rows.cache import Cache
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Source
from tfregress.runs.run import Run
from tfregress.statistics.scores import Scores, score
from tfregress.tables import Column, Kind, ReadOptions
from tfregress.tables.columns import level_name


@dataclass(frozen=True)
class Scored:
    """A model, the rows as it reads them, and its scores on them.

    Attributes:
        skipped: How many rows have no target.
        targets: A hash of the targets in order, which tells whether two models read the same rows.
    """

    run: Run
    source: Source
    scores: Scores
    skipped: int
    targets: bytes

    @property
    def rows(self) -> int:
        return sum(self.source.sizes)

    def to_json(self) -> dict[str, object]:
        rare = self.scores.rare_class
        return {"metrics": self.scores.values} | ({} if rare is None else {"rare_class": rare})


def score_file(run: Run, file: Path, reading: ReadOptions, memory: float) -> Scored:
    """Score a model. Rows beyond `memory` bytes wait on disk."""
    predictor, schema = run.predictor, run.predictor.schema
    numeric = schema.classes is None or schema.classes.dtype.kind in "biuf"
    target = Column(schema.target, Kind.NUMBER if numeric else Kind.CATEGORY)
    check, ranks = row_check(predictor.family, schema), np.argsort(np.argsort(schema.labels))
    cache, rows, skipped, targets = Cache(memory), 0, 0, hashlib.sha256()
    for chunk, without_target in rows_for(run, table_for(run, file, reading), target):
        rows, skipped = rows + len(chunk.target), skipped + without_target
        if len(chunk.target):
            answers = _encode_target(chunk.target, schema.labels, file)
            with chunk.blamed():
                check(block := replace(predictor.encode(chunk.features), target=answers))
            cache.add(block)
            targets.update((ranks[answers] if schema.labels else answers).tobytes())
    if not rows:
        raise DataError(f"{file} has no row with a {target.name!r}.")
    source = cache.source(schema.outputs, Runtime())
    scores = score(predictor, source, run.record.class_shares)
    return Scored(run, source, scores, skipped, targets.digest())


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
