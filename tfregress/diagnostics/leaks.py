"""Columns that give the target away, as one does that was recorded after it.

Rows are sorted by one column, and each target is guessed to be its neighbour's. That finds a
relation of any shape, even one that the model fits badly, and no row is a guess for itself. Numbers
are compared by rank, so that a few huge targets neither make a leak nor hide one.
"""

import numpy as np

from tfregress.diagnostics.importance import column_deviations
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, dense
from tfregress.tables.columns import Kind

# A leak leaves under this share of the error of guessing by a random row. A diamond's carat, which
# is as strong as honest columns come, leaves 0.06 of its price's.
_MOST_ERROR = 0.02
_FEWEST_ROWS = 30
_MOST_COLUMNS = 100


def leaks(predictor: Predictor, rows: Block) -> list[str]:
    """Name those of the leading columns that alone tell the target, or whether it is zero."""
    schema = predictor.schema
    rows = rows.weighted_rows()
    if len(rows) < _FEWEST_ROWS or len(schema.columns) < 2:
        return []
    # The file's order may follow the target, and must not decide among equal values.
    shuffled = np.random.default_rng(0).permutation(len(rows))
    # A date is known beforehand, however closely a series follows it.
    names = [column.name for column in schema.columns if column.kind != Kind.DATE]
    sizes = column_deviations(predictor, names, {})
    leading = [names[at] for at in np.argsort(-sizes, kind="stable")[:_MOST_COLUMNS] if sizes[at]]
    _, target, counts = np.unique(rows.target[shuffled], return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - counts / 2)[target]
    classes = target if schema.labels else (rows.target[shuffled] == 0).astype(np.intp)
    classes_differ = 1 - np.square(np.bincount(classes) / len(rows)).sum()
    found = []
    for name in leading:
        if name in schema.levels:
            values = rows.codes[:, list(schema.levels).index(name)]
        else:
            values = dense(rows.numbers[:, [schema.number_names.index(name)]])[:, 0]
        neighbour = _neighbours(values[shuffled])
        tells_class = np.mean(classes != classes[neighbour]) < _MOST_ERROR * classes_differ
        tells_rank = np.mean(np.square(ranks - ranks[neighbour])) < _MOST_ERROR * 2 * ranks.var()
        if tells_class or (tells_rank and not schema.labels):
            found.append(name)
    return found


def _neighbours(values: np.ndarray) -> np.ndarray:
    """Give each row the next in order, or the one before if only that has the same value."""
    _, level = np.unique(values, return_inverse=True)  # Missing numbers are one level.
    order = np.argsort(level, kind="stable")
    ties = np.diff(level[order]) == 0
    looks_back = np.append(False, ties) & ~np.append(ties, False)
    looks_back[-1] = True
    neighbour = np.empty_like(order)
    neighbour[order] = order[np.arange(len(order)) + np.where(looks_back, -1, 1)]
    return neighbour
