"""How much each column moves a model's predictions.

A column's importance is Pratt's measure: the covariance of its part of the linear predictor with
the whole, as a share of the whole's variance. The shares add up to one. Unlike the size of a
coefficient, a share is small for a rare level, and for columns whose large effects cancel.
"""

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.terms.predictor import Predictor


def importances(predictor: Predictor, source: Source) -> dict[str, float]:
    """Measure each column's share on some rows, in one pass."""
    basis, slopes = predictor.basis, _slopes(predictor)

    def step(block: Block) -> Arrays:
        terms = basis.terms(block)
        weights = np.column_stack([np.ones(len(block)), terms @ slopes]) * block.weight[:, None]
        return (terms.weighted_sums(weights),)

    (sums,) = source.cut_for(basis.monomials.made).fold(step)
    means = sums / sums[0, 0]
    covariances = means[:, 1:] - means[:, :1] * means[:1, 1:]
    return _by_column(predictor, np.sum(slopes * covariances, axis=1))


def importances_if_uncorrelated(predictor: Predictor) -> dict[str, float]:
    """Estimate the shares without rows, from the standardised coefficients and levels' shares."""
    basis, slopes = predictor.basis, _slopes(predictor)
    parts = np.split(slopes, basis.edges)[1:-1]
    variances = [slopes[: basis.edges[0]] ** 2] + [
        shares[:, None] * (part - shares @ part) ** 2
        for shares, part in zip(basis.shares, parts, strict=True)
    ]
    return _by_column(predictor, np.concatenate(variances).sum(axis=1))


def _slopes(predictor: Predictor) -> np.ndarray:
    """Leave out the intercept, and what all of a softmax's classes share: neither varies."""
    coef = predictor.coef
    slopes = coef - (coef.mean(axis=1, keepdims=True) if coef.shape[1] > 1 else 0)
    slopes[0] = 0
    return slopes


def _by_column(predictor: Predictor, by_term: np.ndarray) -> dict[str, float]:
    """Add up the terms of each column. A product is shared equally among its factors."""
    monomials, schema = predictor.basis.monomials, predictor.schema
    numeric, *levels, _ = np.split(by_term[1:], predictor.basis.edges - 1)
    if not monomials.linear:
        factors = monomials.factors
        each = np.broadcast_to(numeric / (factors < monomials.columns).sum(axis=0), factors.shape)
        numeric = np.bincount(factors.ravel(), each.ravel())[: monomials.columns]
    totals = np.array([*numeric, *map(np.sum, levels)])
    shares = totals / totals.sum() if totals.sum() > 0 else np.zeros(len(totals))
    return dict(zip([*schema.number_names, *schema.levels], shares.tolist(), strict=True))
