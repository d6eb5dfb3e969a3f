"""Choosing among more columns than the rows can bear, by cross-validated forward selection.

With few rows for each column, some columns fit the noise by chance, and go on fitting it in every
fold of the rows that chose them. So here each fold makes its own choice, and its held-out rows say
how many steps are worth taking.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import stats

from tfregress.rows.block import Block
from tfregress.selection.candidates import Feature

# The selection ends when this many steps, and half as many again as the best had, gain nothing.
_PATIENCE = 10
_MOST_STEPS = 300
# The share of its own best slope that a stagewise step gives a column.
_RATE = 0.4
# Stagewise steps take in many idle columns, so their error counts this many times.
_HANDICAP = 1.05

#: Each step's column, with -1 for the intercept, and the held-out rows' squared error after it.
_Path: TypeAlias = Iterator[tuple[int, float]]


def forward_selected(
    features: Sequence[Feature], rows: Block, classes: int, folds: Sequence[np.ndarray]
) -> tuple[list[Feature], bool]:
    """Return the columns that help to predict held-out rows by least squares. There may be none.

    Tell too whether their effects are many and weak, so that the rows can bear only their slopes.
    """
    shapes = [one.shapes() for one in features]
    owners = np.repeat(np.arange(len(features)), [len(own) for own in shapes])
    root = np.sqrt(rows.weight / rows.weight.mean())
    columns = np.vstack(shapes) * root
    if classes:
        views = [np.equal.outer(rows.target, np.arange(classes))]
    else:
        # Ranks show what a skewed target, or one with outliers, would hide.
        views = [rows.target[:, None], stats.rankdata(rows.target)[:, None]]
    targets = [view * root[:, None] for view in views]
    runs = [partial(_stepwise, columns, root, target) for target in targets]
    runs.append(partial(_stagewise, columns, root, targets[0]))
    errors = [_errors_by_step(run, folds) for run in runs]
    least = [each.min() for each in errors]
    least[-1] *= _HANDICAP
    best = int(np.argmin(least))
    steps = itertools.islice(runs[best](np.empty(0, np.intp)), 1, 1 + int(errors[best].argmin()))
    taken = sorted({owners[column] for column, _ in steps})
    return [features[at] for at in taken], best == len(targets)


def _errors_by_step(run: Callable[[np.ndarray], _Path], folds: Sequence[np.ndarray]) -> np.ndarray:
    """Return the held-out error after each number of steps, as a share of that after none."""
    errors = []
    for steps in zip(*map(run, folds), strict=False):
        errors.append(sum(error for _, error in steps))
        if len(errors) > 1.5 * np.argmin(errors) + _PATIENCE:
            break
    return np.array(errors) / (errors[0] or 1)


def _stepwise(columns: np.ndarray, root: np.ndarray, target: np.ndarray, held: np.ndarray) -> _Path:
    """Add the column that gains most, and refit. That suits a few strong effects.

    Each column that enters is made orthogonal to the earlier ones over the rows that are not held.

    Args:
        columns: `[columns, rows]`, times `root`.
        root: The square root of each row's weight.
        target: `[rows, outputs]`, times `root`.
    """
    trains = np.ones(len(root))
    trains[held] = 0
    entered = np.empty((min(_MOST_STEPS, int(trains.sum()) // 2) + 1, len(root)))
    squares = np.einsum("ij,ij,j->i", columns, columns, trains)
    least = 1e-9 * squares
    products = columns @ (trains[:, None] * target)
    best, column, residuals = -1, root, target
    for step in range(len(entered)):
        column = column - (entered[:step] @ (trains * column)) @ entered[:step]
        entered[step] = column = column / np.sqrt(trains @ column**2)
        overlaps, slopes = columns @ (trains * column), (trains * column) @ residuals
        residuals = residuals - np.outer(column, slopes)
        products -= np.outer(overlaps, slopes)
        squares -= overlaps**2
        yield best, float(np.sum(residuals[held] ** 2))
        gains = np.sum(products**2, axis=1) / np.where(squares > least, squares, np.inf)
        if not gains.any():
            return
        best = int(gains.argmax())
        column = columns[best]


def _stagewise(
    columns: np.ndarray, root: np.ndarray, target: np.ndarray, held: np.ndarray
) -> _Path:
    """Take short steps, which shrink as the lasso does. That suits many weak effects."""
    trains = np.ones(len(root))
    trains[held] = 0
    constant = root / np.sqrt(trains @ root**2)
    means = columns @ (trains * constant)
    whole = np.einsum("ij,ij,j->i", columns, columns, trains)
    squares = np.where(whole - means**2 > 1e-9 * whole, whole - means**2, np.inf)
    residuals = target - np.outer(constant, (trains * constant) @ target)
    products = columns @ (trains[:, None] * residuals)
    overlaps = {}
    best = -1
    for _ in range(3 * _MOST_STEPS):
        yield best, float(np.sum(residuals[held] ** 2))
        best = int(np.argmax(np.sum(products**2, axis=1) / squares))
        column = columns[best] - means[best] * constant
        if best not in overlaps:
            overlaps[best] = columns @ (trains * column)
        slopes = _RATE * products[best] / squares[best]
        residuals = residuals - np.outer(column, slopes)
        products -= np.outer(overlaps[best], slopes)
