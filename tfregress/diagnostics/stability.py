"""Each column's drift from the training rows, as the population stability index (PSI)."""

from typing import Self

import numpy as np
import pandas as pd

from tfregress.diagnostics.distributions import DECILES, NUMBER_BINS, Distributions, number_bins
from tfregress.diagnostics.grids import LineGrid
from tfregress.diagnostics.histograms import Histograms, level_shares
from tfregress.diagnostics.panels import panels_of
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, dense
from tfregress.rows.schema import Schema
from tfregress.tables.columns import MISSING_LEVEL

# An empty bin counts as this share, so that the index is finite.
_LEAST_SHARE = 1e-4
# Past so many bins in all segments together, drift is measured only on all the rows.
_MOST_BINS = 2**23


class Stability:
    """Adds up the weight of new rows in each bin of each column, by segment.

    A category's bins are those of training, and one more for the levels that are new.
    """

    def __init__(self, schema: Schema, training: Distributions, segments: int) -> None:
        self._schema = schema
        self._training = training
        self._is_known = ~np.isnan(training.number_shares[:, 0])
        numbers = np.array(schema.number_names, object)[self._is_known]
        self._names = [*numbers, *training.levels]
        shares = [*training.number_shares[self._is_known]]
        shares += [np.append(one, 0) for one in training.level_shares.values()]
        self._shares = np.concatenate(shares)
        self._starts = np.cumsum([0, *map(len, shares)])

        self._lookups = {}
        for at, (name, levels) in enumerate(schema.levels.items()):
            if name in training.levels:
                kept = training.levels[name]
                self._lookups[at] = np.append(np.full(len(levels), len(kept)), len(kept) + 1)
                self._lookups[at][kept] = np.arange(len(kept))
        self.is_by_segment = segments * len(self._shares) <= _MOST_BINS
        self._weights = np.zeros((segments if self.is_by_segment else 1, len(self._shares)))

    @classmethod
    def of(cls, predictor: Predictor, histograms: Histograms, segments: int) -> Self | None:
        """Prepare to count, unless the model knows nothing of its training rows."""
        training = histograms.distributions or _from_charts(predictor, histograms)
        if np.isnan(training.number_shares).all() and not training.levels:
            return None
        return cls(predictor.schema, training, segments)

    def bins(self, block: Block) -> np.ndarray:
        """Return the `[columns, rows]` bins of a block's cells."""
        numbers = block.numbers if self._is_known.all() else block.numbers[:, self._is_known]
        columns = np.ascontiguousarray(dense(numbers).T, np.float64)
        levels = [lookup[block.codes[:, at]] for at, lookup in self._lookups.items()]
        bins = number_bins(columns, self._training.edges[self._is_known])
        return np.vstack([bins, *levels], dtype=np.uint8, casting="unsafe")

    def add(self, bins: np.ndarray, segment: np.ndarray, weight: np.ndarray) -> None:
        cells = bins + self._starts[:-1, None]
        if len(self._weights) > 1:
            cells += segment * len(self._shares)
        np.add.at(self._weights.ravel(), cells.ravel(), np.tile(weight, len(cells)))

    def overall(self) -> pd.DataFrame:
        """Tabulate each column's index, and its shares of missing values and of new levels."""
        weights = self._weights.sum(axis=0, keepdims=True)
        shares = self._as_shares(weights)[0]
        rows = []
        for name, start, stop in zip(self._names, self._starts, self._starts[1:], strict=False):
            if name not in self._schema.levels:
                rows.append([self._shares[stop - 1], shares[stop - 1], np.nan])
            elif MISSING_LEVEL in self._schema.level_codes[name]:
                code = self._schema.level_codes[name][MISSING_LEVEL]
                at = start + self._training.levels[name].index(code)
                rows.append([self._shares[at], shares[at], shares[stop - 1]])
            else:  # A missing value is then one of the new levels.
                rows.append([0, np.nan, shares[stop - 1]])
        table = pd.DataFrame(rows, self._names, ["missing_in_training", "missing", "new_levels"])
        table.insert(0, "psi", self._index(weights)[0])
        return table.reindex(pd.Index(self._schema.names, name="column"))

    def by_segment(self) -> pd.DataFrame:
        """Give each segment's index for each column, against all the training rows."""
        table = pd.DataFrame(self._index(self._weights), columns=self._names)
        return table.reindex(columns=pd.Index(self._schema.names, name="column"))

    def _as_shares(self, weights: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return weights / weights[:, : self._starts[1]].sum(axis=1, keepdims=True)

    def _index(self, weights: np.ndarray) -> np.ndarray:
        now = np.maximum(self._as_shares(weights), _LEAST_SHARE)
        before = np.maximum(self._shares, _LEAST_SHARE)
        return np.add.reduceat((now - before) * np.log(now / before), self._starts[:-1], axis=1)


def _from_charts(predictor: Predictor, histograms: Histograms) -> Distributions:
    """Make what an older run folder can of its levels' shares and its charts' histograms."""
    schema = predictor.schema
    edges = np.zeros((len(schema.number_names), len(DECILES)))
    shares = np.full((len(edges), NUMBER_BINS), np.nan)
    for panel in panels_of(predictor, histograms.swings) if histograms.shares else []:
        if panel.key in histograms.shares and len(panel.columns) == 1:
            (grid,) = histograms.axes(predictor, panel)
            if isinstance(grid, LineGrid):
                at = schema.number_names.index(grid.column)
                edges[at], shares[at] = _in_tenths(grid, histograms.shares[panel.key])
    counted = {name: level_shares(predictor, name) for name in schema.levels}
    by_level = {name: one for name, one in counted.items() if one is not None}
    return Distributions.pooling(schema, edges, shares, by_level)


def _in_tenths(grid: LineGrid, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Join a chart's bins at about the deciles. Half of what it left off goes to each end."""
    inner = np.nextafter(grid.edges[1:-1], -np.inf)
    line = shares[: len(inner) + 1].astype(np.float64)
    np.add.at(line, np.searchsorted(inner, grid.apart[:-1]), shares[len(line) : -1])
    np.add.at(line, [0, -1], max(1 - shares.sum(), 0) / 2)
    so_far = np.cumsum(line)
    places = np.searchsorted(so_far, DECILES * so_far[-1])
    tenths = np.diff(so_far[places], prepend=0, append=so_far[-1])
    return np.append(inner, np.inf)[places], np.append(tenths, shares[-1])
