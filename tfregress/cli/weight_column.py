"""Choosing and reading the column that weights the rows of `evaluate`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from tfregress.cli.new_rows import rows_of, table_for
from tfregress.errors import DataError, SettingError, listing
from tfregress.reports.terminal import warn
from tfregress.rows.ingest import checked_weights
from tfregress.rows.schema import Schema
from tfregress.runs.model import Model
from tfregress.runs.network import Network
from tfregress.tables import Column, Kind, ReadOptions, open_table
from tfregress.tables.columns import loose


@dataclass(frozen=True)
class Weighting:
    """One column of weights for all the models, so that their scores compare.

    Attributes:
        model: One that was fitted with that column, if any was.
    """

    column: str
    model: Model | None

    @classmethod
    def of(
        cls, models: Sequence[Model | Network], file: Path, reading: ReadOptions, asked: str | None
    ) -> Self | None:
        """Take the column that was asked for, or else the one that the models were fitted with."""
        by_column = {
            model.record.data["weights"]: model
            for model in models
            if isinstance(model, Model) and model.record.data.get("weights")
        }
        if asked is not None:
            return cls(asked, by_column.get(asked))
        if not by_column:
            return None
        if len(by_column) > 1:
            raise SettingError(
                f"The models were fitted with different weights: {listing(by_column)}. "
                "Choose one column with --weights."
            )
        ((column, model),) = by_column.items()
        if not _has_column(model, column, file, reading):
            warn(f"{file} lacks {column!r}, the weights of the fit, so all rows count equally.")
            return None
        return cls(column, model)

    @property
    def counts(self) -> bool:
        return self.model is not None and self.model.record.settings.get("weight_kind") == "counts"

    def read(self, file: Path, reading: ReadOptions, target: Column) -> np.ndarray:
        """Return the weight of each row that has a target."""
        schema = Schema((Column(self.column, Kind.NUMBER),), target=target.name)
        if self.model is None:
            chunks = rows_of(schema, {}, open_table([file], reading), target)
        else:
            schema = replace(schema, named=self.model.predictor.schema.named)
            table = table_for(self.model, file, reading)
            chunks = rows_of(schema, self.model.record.data, table, target)
        weights = np.concatenate([np.empty(0), *(one.features[self.column] for one, _ in chunks)])
        if len(weights) and not checked_weights(weights).any():
            raise DataError(f"All the weights in {self.column!r} are zero.")
        return weights


def _has_column(model: Model, column: str, file: Path, reading: ReadOptions) -> bool:
    """Without names on either side, only a file that is laid out as in training has it."""
    table = table_for(model, file, reading)
    trained = model.record.data
    if table.has_header and trained["has_header"]:
        return loose(column) in map(loose, table.names)
    return len(table.names) == len(trained["columns"])
