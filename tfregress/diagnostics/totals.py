"""How many training rows, and how much weight and exposure, each row of each table has."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from tfregress.diagnostics.table_axes import TableAxis, table_axes
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.rows.weights import Weights
from tfregress.terms.category import Category


@dataclass(frozen=True)
class TableTotals:
    """Sums over all the rows of a fit. An older run folder has none.

    Attributes:
        overall: The `rows`, any `weight` and any `exposure`. The last tells the commonest level.
        cells: `[totals, cells]` for each table, by the position of its first coefficient. A
            category has none if its levels' shares tell all that there is to count.
        booleans: The numeric columns that hold true and false.
    """

    overall: dict[str, float] = field(default_factory=dict)
    cells: dict[int, np.ndarray] = field(default_factory=dict)
    booleans: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, predictor: Predictor, rows: Source, weights: Weights) -> Self:
        """Count the rows as they were given, before any is set aside or weighted by its class."""
        booleans = predictor.schema.booleans
        has_exposure = predictor.schema.exposure is not None
        overall = {"rows": weights.count}
        if weights.uneven:
            overall["weight"] = weights.total
        tables = table_axes(predictor, booleans)
        if not (has_exposure or weights.uneven or weights.counts) and weights.class_factors is None:
            for start in _told_by_shares(predictor):
                del tables[start]
        if not (tables or has_exposure):
            return cls(overall)

        def step(block: Block) -> Arrays:
            copies = block.weight if weights.counts else (block.weight > 0).astype(np.float64)
            amounts = [copies, block.weight] if weights.uneven else [copies]
            if block.log_exposure is not None:
                amounts.append(copies * np.exp(block.log_exposure))
            return amounts[-1].sum(), *(_by_cell(block, axes, amounts) for axes in tables.values())

        last, *cells = rows.fold(step)
        if has_exposure:
            overall["exposure"] = float(last)
        return cls(overall, dict(zip(tables, cells, strict=True)), sorted(booleans))


def _told_by_shares(predictor: Predictor) -> list[int]:
    """List the categories' tables, unless a level has no share because it was set aside."""
    basis = predictor.basis
    if not all(levels.shares.all() for levels in basis.levels):
        return []
    categories = [(span, term) for span, term in basis.placed() if isinstance(term, Category)]
    return [span.start + levels.span.start for span, term in categories for levels in term.levels]


def _by_cell(block: Block, axes: list[TableAxis], amounts: list[np.ndarray]) -> np.ndarray:
    """Return `[amounts, cells]`. Rows without a position are counted before the first, and cut."""
    shape = [len(axis.labels) + 1 for axis in axes]
    cells = axes[0].locate(block).astype(np.intp) + 1
    for axis, size in zip(axes[1:], shape[1:], strict=True):
        cells = cells * size + axis.locate(block) + 1
    sums = [np.bincount(cells, amount, math.prod(shape)).reshape(shape) for amount in amounts]
    return np.array([one[(slice(1, None),) * len(axes)].ravel() for one in sums])
