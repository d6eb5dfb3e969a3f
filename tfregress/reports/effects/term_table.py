"""One term's table: its rows, their totals, and the one that the others are compared with."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tfregress.diagnostics.table_axes import TableAxis, table_axes
from tfregress.process.forks import cached_property
from tfregress.runs.model import Model
from tfregress.tables.columns import shown_level
from tfregress.terms.basis import primed
from tfregress.terms.interaction import Interaction
from tfregress.terms.product import Product
from tfregress.terms.season import Season
from tfregress.terms.smooth import Smooth
from tfregress.terms.term import Term

#: The name of the index of a table whose effects are slopes.
PER_UNIT = "per unit of"


@dataclass(frozen=True, eq=False)
class TermTable:
    """A row for each cell of its axes, and for each number that has a slope in those cells.

    Attributes:
        span: The positions of its coefficients.
        slopes: The names of those numbers. A table of levels, or of points of a curve, has none.
    """

    model: Model
    term: Term
    span: slice
    axes: list[TableAxis]
    slopes: list[str]

    @property
    def shape(self) -> list[int]:
        return [len(axis.labels) for axis in self.axes]

    @property
    def size(self) -> int:
        return max(len(self.slopes), 1) * math.prod(self.shape)

    @property
    def is_exact(self) -> bool:
        return not any(axis.is_sampled for axis in self.axes)

    @cached_property
    def index(self) -> pd.Index:
        levels = [pd.Index(self.slopes, name=PER_UNIT)] if self.slopes else []
        for axis, name in zip(self.axes, primed(axis.column for axis in self.axes), strict=True):
            labels = axis.labels
            if isinstance(labels[0], str):
                labels = primed(map(shown_level, labels))
            levels.append(pd.Index(labels, name=name))
        return pd.MultiIndex.from_product(levels) if len(levels) > 1 else levels[0]

    def effects(self, coef: np.ndarray) -> np.ndarray:
        """Return `[size, columns]`, for columns of coefficients in the data's own units."""
        own = coef[self.span]
        if isinstance(self.term, Smooth):
            term = replace(self.term, clock=None) if isinstance(self.term, Season) else self.term
            grids = np.meshgrid(*(np.asarray(axis.points) for axis in self.axes), indexing="ij")
            points = np.column_stack([grid.ravel() for grid in grids]).astype(np.float64)
            numbers, codes = np.split(points, [len(term.numbers)], axis=1)
            return term.values(numbers, codes.astype(np.int32)) @ own
        if len(own) < self.size:  # False has no coefficient.
            return np.vstack([np.zeros_like(own), own])
        return own

    # Where the training rows are.

    @cached_property
    def totals(self) -> dict[str, np.ndarray]:
        """The rows in each cell, and any weight and exposure. Rows that are not known are NaN."""
        counted, rows = self.model.totals, self.model.record.rows
        if not self.axes:
            overall = counted.overall or {"rows": rows}
            return {name: np.array([total], np.float64) for name, total in overall.items()}
        if self.span.start in counted.cells:
            return dict(zip(counted.overall, counted.cells[self.span.start], strict=True))
        shares = self.axes[0].shares
        if len(self.axes) == 1 and shares is not None:
            whole = np.round(shares * rows)
            if np.allclose(shares * rows, whole, rtol=1e-11):
                return {"rows": np.where(shares > 0, whole, np.nan)}
        return {"rows": np.full(math.prod(self.shape), np.nan)}

    @cached_property
    def _sizes(self) -> np.ndarray:
        """How common each cell is, as far as the model knows."""
        if self.span.start in self.model.totals.cells:
            return self.model.totals.cells[self.span.start][-1].reshape(self.shape)
        sizes = np.ones(())
        for axis in self.axes:
            sizes = np.multiply.outer(sizes, self._likely_shares(axis))
        return sizes

    def _likely_shares(self, axis: TableAxis) -> np.ndarray:
        """Without totals, take the middle of a curve, or the commonest level of the sample."""
        if axis.shares is not None:
            return axis.shares
        usual = self.model.diagnostics.histograms.levels.get(axis.column, [0])[0]
        if axis.is_sampled or isinstance(axis.labels[0], bool):
            usual = (len(axis.labels) - 1) // 2
        return np.arange(len(axis.labels)) == usual

    @property
    def commonest_cell(self) -> int:
        return int(self._sizes.argmax())

    @cached_property
    def commonest_levels(self) -> tuple[int, ...]:
        """The commonest position along each axis alone."""
        each = (np.moveaxis(self._sizes, at, 0) for at in range(len(self.axes)))
        return tuple(int(sizes.reshape(len(sizes), -1).sum(axis=1).argmax()) for sizes in each)


def term_tables(model: Model) -> list[TermTable]:
    """List a table for each of `Basis.parts`."""
    predictor = model.predictor
    axes = table_axes(predictor, set(model.totals.booleans))
    spans = iter(predictor.basis.parts.values())
    tables = []
    for whole, term in predictor.basis.placed():
        names = [] if isinstance(term, Smooth) else _slope_names(model, term)
        for _ in term.parts:
            span = next(spans)
            own = axes.get(span.start, [])
            if isinstance(term, Interaction):
                slopes = names
            else:
                slopes = [] if own else names[span.start - whole.start : span.stop - whole.start]
            tables.append(TermTable(model, term, span, own, slopes))
    return tables


def _slope_names(model: Model, term: Term) -> list[str]:
    schema = model.predictor.schema
    if isinstance(term, Interaction):
        return Product.names(term, schema) if term.transforms else []
    return term.names(schema)
