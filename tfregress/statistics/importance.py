"""How much each column moves a model's predictions.

A column's importance is Pratt's measure: the covariance of its part of the linear predictor with
the whole, as a share of the whole's variance. The shares add up to one. Unlike the size of a
coefficient, a share is small for a rare level, and for columns whose large effects cancel.
"""

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.terms.basis import Basis
from tfregress.terms.predictor import Predictor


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
    return _shares(predictor, np.sum(slopes * covariances, axis=1))


def importances_if_uncorrelated(predictor: Predictor) -> dict[str, float]:
    """Estimate the shares without rows, from the standardised coefficients and levels' shares."""
    return _shares(predictor, variances(predictor.basis, _slopes(predictor)))


def column_deviations(predictor: Predictor, columns: list[str]) -> np.ndarray:
    """Return the root of the summed variances of all that involves each column.

    Unlike a share, it is never negative, which scikit-learn's feature selectors need.
    """
    basis = predictor.basis
    summed = variances(basis, predictor.coef) @ basis.powers.sign()
    by_name = dict(zip(basis.columns, summed, strict=True))
    return np.sqrt([by_name.get(column, 0.0) for column in columns])


def variances(basis: Basis, coef: np.ndarray) -> np.ndarray:
    """Return the variance that each coefficient adds to the predictions, over all outputs."""
    added = coef**2
    for _, span, shares in basis.levels:
        added[span] = shares[:, None] * (coef[span] - shares @ coef[span]) ** 2
    return added.sum(axis=1)


def _slopes(predictor: Predictor) -> np.ndarray:
    """Leave out the intercept, and what all of a softmax's classes share: neither varies."""
    coef = predictor.coef
    slopes = coef - (coef.mean(axis=1, keepdims=True) if coef.shape[1] > 1 else 0)
    slopes[0] = 0
    return slopes


def _shares(predictor: Predictor, by_coefficient: np.ndarray) -> dict[str, float]:
    """Add up by column. A product is shared equally among its factors."""
    powers = predictor.basis.powers
    totals = by_coefficient / np.maximum(powers.sum(axis=1), 1) @ powers
    shares = totals / totals.sum() if totals.sum() > 0 else np.zeros(len(totals))
    return dict(zip(predictor.basis.columns, shares.tolist(), strict=True))
