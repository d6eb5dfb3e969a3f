"""How much each column moves a model's predictions.

A column's importance is Pratt's measure: the covariance of its part of the linear predictor with
the whole, as a share of the whole's variance. The shares add up to one. Unlike the size of a
coefficient, a share is small for a rare level, and for columns whose large effects cancel.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.sample import sample
from tfregress.rows.source import Source
from tfregress.statistics.purification import involvement, transfers
from tfregress.terms.basis import Basis
from tfregress.terms.predictor import Predictor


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


def importances(predictor: Predictor, source: Source) -> dict[str, float]:
    """Measure each column's share on some rows, in one pass."""
    basis, slopes = predictor.basis, _slopes(predictor)

    def step(block: Block) -> Arrays:
        matrix = basis.matrix(block)
        weights = np.column_stack([np.ones(len(block)), matrix @ slopes]) * block.weight[:, None]
        return (matrix.weighted_sums(weights),)

    (sums,) = source.cut_for(basis.made).fold(step)
    means = sums / sums[0, 0]
    covariances = means[:, 1:] - means[:, :1] * means[:1, 1:]
    parts = np.sum(slopes * covariances, axis=1)
    if basis.has_smooths:
        for own, moved in transfers(basis, slopes, sample(source)):
            parts += (given := np.sum(moved * covariances, axis=1))
            parts[own[0]] -= given.sum()
    return _shares(predictor, parts)


def importances_if_uncorrelated(
    predictor: Predictor, smooths: Mapping[str, Swing]
) -> dict[str, float]:
    """Estimate the shares without rows, from the standardised coefficients and levels' shares."""
    return _shares(predictor, variances(predictor.basis, _slopes(predictor), smooths))


def column_deviations(
    predictor: Predictor, columns: list[str], smooths: Mapping[str, Swing]
) -> np.ndarray:
    """Return the root of the summed variances of all that involves each column.

    Unlike a share, it is never negative, which scikit-learn's feature selectors need.
    """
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


def _shares(predictor: Predictor, by_coefficient: np.ndarray) -> dict[str, float]:
    """Add up by column. A product is shared equally among its factors."""
    powers = involvement(predictor.basis)
    totals = by_coefficient / np.maximum(powers.sum(axis=1), 1) @ powers
    shares = totals / totals.sum() if totals.sum() > 0 else np.zeros(len(totals))
    return dict(zip(predictor.basis.columns, shares.tolist(), strict=True))
