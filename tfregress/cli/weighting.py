"""The weights by which `tfregress evaluate` scores the rows of a file."""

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
        run: A model that was fitted with that column, if any was.
    """

    column: str
    run: Model | None

    @classmethod
    def of(
        cls, models: Sequence[Model | Network], file: Path, reading: ReadOptions, asked: str | None
    ) -> Self | None:
        """Take the column that was asked for, or else the one that the models were fitted with."""
        runs = [one for one in models if isinstance(one, Model) and one.record.data.get("weights")]
        by_column = {run.record.data["weights"]: run for run in runs}
        if asked is not None:
            return cls(asked, by_column.get(asked))
        if not runs:
            return None
        if len(by_column) > 1:
            raise SettingError(
                f"The models were fitted with different weights: {listing(by_column)}. "
                "Choose one column with --weights."
            )
        ((column, run),) = by_column.items()
        if not _has_column(run, column, file, reading):
            warn(f"{file} lacks {column!r}, the weights of the fit, so all rows count equally.")
            return None
        return cls(column, run)

    @property
    def counts(self) -> bool:
        return self.run is not None and self.run.record.settings.get("weight_kind") == "counts"

    def read(self, file: Path, reading: ReadOptions, target: Column) -> np.ndarray:
        """Return the weight of each row that has a target."""
        schema, trained = Schema((Column(self.column, Kind.NUMBER),), target=target.name), {}
        if self.run is None:
            table = open_table([file], reading)
        else:
            table, trained = table_for(self.run, file, reading), dict(self.run.record.data)
            schema = replace(schema, named=self.run.predictor.schema.named)
        chunks = rows_of(schema, trained, table, target)
        weights = np.concatenate([np.empty(0), *(one.features[self.column] for one, _ in chunks)])
        if len(weights) and not checked_weights(weights).any():
            raise DataError(f"All the weights in {self.column!r} are zero.")
        return weights


def _has_column(run: Model, column: str, file: Path, reading: ReadOptions) -> bool:
    """Without names on either side, only a file that is laid out as in training has it."""
    table, trained = table_for(run, file, reading), run.record.data
    if table.has_header and trained["has_header"]:
        return loose(column) in map(loose, table.names)
    return len(table.names) == len(trained["columns"])
