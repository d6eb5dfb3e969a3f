"""How much each column moves a model's predictions.

The variance of the linear predictor is shared among the columns' effects. Effects are correlated,
so they are first replaced by the nearest uncorrelated ones that have the same sum (ZCA whitening).
With `S` their covariance matrix, the variances of those are the squares of `sqrt(S) @ 1`. So no
share is negative. One is small for a rare level, and for columns whose large effects cancel.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.statistics.purification import involvement, transfers
from tfregress.terms.basis import Basis
from tfregress.terms.predictor import Predictor

# A sample of rows cannot tell how more columns than this are correlated.
_MOST_MEASURED = 100


class Swing(NamedTuple):
    """How far a smooth term moves the linear predictor, which its coefficients do not tell.

    Attributes:
        deviation: The standard deviation of its effect.
        range: Its highest effect less its lowest.
    """

    deviation: float
    range: float


def swings(predictor: Predictor, rows: Block) -> dict[str, Swing]:
    """Measure each smooth term on some rows. A softmax's classes add up in the variance."""
    basis, slopes, found = predictor.basis, _slopes(predictor), {}
    if not basis.has_smooths:
        return {}
    matrix, taken = basis.matrix(rows), list(transfers(basis, slopes, rows))
    given = slopes + sum(moved for _, moved in taken)
    for span, term in basis.placed():
        if term.is_smooth:
            coef = np.zeros_like(slopes)
            coef[span] = given[span]
            coef -= sum(moved for own, moved in taken if span.start <= own[0] < span.stop)
            used = np.union1d(0, np.flatnonzero(coef.any(axis=1)))
            effect = matrix.select(used) @ coef[used]
            effect -= np.average(effect, 0, rows.weight)
            variance = np.average(np.square(effect).sum(axis=1), weights=rows.weight)
            found[term.label] = Swing(float(variance**0.5), float(np.ptp(effect, axis=0).max()))
    return found


def importances(predictor: Predictor, rows: Block) -> dict[str, float]:
    """Measure each column's share on some rows. A model that is too wide for that gets none."""
    basis = predictor.basis
    if not 0 < len(basis.columns) <= _MOST_MEASURED:
        return {}
    by_column = list(_column_coefficients(basis, _slopes(predictor), rows))

    def effects_in(block: Block) -> np.ndarray:
        matrix = basis.matrix(block)
        return np.stack([matrix.select(used) @ coef for used, coef in by_column], axis=2)

    effects = np.concatenate([*Source.of_block(rows).cut_for(basis.made).each(effects_in)])
    effects -= np.average(effects, 0, rows.weight)
    effects *= np.sqrt(rows.weight / rows.weight.sum())[:, None, None]
    effects = effects.reshape(-1, len(by_column))  # A softmax's classes add up in the variance.
    values, vectors = np.linalg.eigh(effects.T @ effects)
    root = vectors * np.sqrt(values.clip(0)) @ vectors.T
    return _shares(basis, root.sum(axis=1) ** 2 * effects.any(axis=0))


def importances_if_uncorrelated(
    predictor: Predictor, smooths: Mapping[str, Swing]
) -> dict[str, float]:
    """Estimate the shares without rows, from the standardised coefficients and levels' shares."""
    basis = predictor.basis
    return _shares(basis, variances(basis, _slopes(predictor), smooths) @ _portions(basis))


def column_deviations(
    predictor: Predictor, columns: list[str], smooths: Mapping[str, Swing]
) -> np.ndarray:
    """Return the root of the summed variances of all that involves each column."""
    basis = predictor.basis
    summed = variances(basis, predictor.coef, smooths) @ involvement(basis).sign()
    by_name = dict(zip(basis.columns, summed, strict=True))
    return np.sqrt([by_name.get(column, 0.0) for column in columns])


def variances(basis: Basis, coef: np.ndarray, smooths: Mapping[str, Swing]) -> np.ndarray:
    """Return the variance that each coefficient adds to the predictions, over all outputs."""
    added = coef**2
    for _, span, shares in basis.levels:
        added[span] = shares[:, None] * (coef[span] - shares @ coef[span]) ** 2
    for span, term in basis.placed():
        if term.is_smooth and term.label in smooths:
            added[span] *= smooths[term.label].deviation ** 2 / (added[span].sum() or 1)
    return added.sum(axis=1)


def _slopes(predictor: Predictor) -> np.ndarray:
    """Leave out the intercept, and what all of a softmax's classes share: neither varies."""
    coef = predictor.coef
    slopes = coef - (coef.mean(axis=1, keepdims=True) if coef.shape[1] > 1 else 0)
    slopes[0] = 0
    return slopes


def _portions(basis: Basis) -> sparse.csc_array:
    """`[size, columns]`: each column's part of each coefficient. A product's factors share it."""
    powers = involvement(basis)
    return sparse.csc_array(powers.multiply(1 / np.maximum(powers.sum(axis=1), 1)[:, None]))


def _column_coefficients(
    basis: Basis, slopes: np.ndarray, rows: Block
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the positions and the values of the coefficients that make each column's effect."""
    taken = list(transfers(basis, slopes, rows)) if basis.has_smooths else []
    portions, given = _portions(basis), slopes + sum(moved for _, moved in taken)
    for at in range(len(basis.columns)):
        portion = portions[:, [at]].toarray()
        coef = given * portion - sum(moved * portion[own[0]] for own, moved in taken)
        used = np.union1d(0, np.flatnonzero(coef.any(axis=1)))
        yield used, coef[used]


def _shares(basis: Basis, sizes: np.ndarray) -> dict[str, float]:
    return dict(zip(basis.columns, (sizes / (sizes.sum() or 1)).tolist(), strict=True))
