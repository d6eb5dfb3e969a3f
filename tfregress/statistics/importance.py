"""How much each column moves a model's predictions.

A column's importance is half the mean squared change in the linear predictor when that column is
shuffled among the rows. Without interactions that is the variance of the column's effect. It is
never negative, and unlike the size of a coefficient it is small for a rare level.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfregress.rows.block import Block
from tfregress.rows.sample import ROWS
from tfregress.rows.source import Source
from tfregress.statistics.purification import involvement, transfers
from tfregress.tables.schema import Schema
from tfregress.terms.basis import Basis
from tfregress.terms.predictor import Predictor

# Columns are shuffled, the leading ones first, until so many numbers have been computed.
_MOST_CELLS = 2**27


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


def importances(predictor: Predictor, smooths: Mapping[str, Swing], rows: Block) -> dict[str, float]:
    """Measure each column's share. That of a plain slope or category needs no rows."""
    basis, slopes = predictor.basis, _slopes(predictor)
    sizes = _column_variances(basis, slopes, smooths)
    needs_rows = ~(basis.is_slope | basis.is_level) @ basis.powers > 0
    names, cells = list(basis.columns), 0
    for at in np.argsort(-sizes, kind="stable"):
        if needs_rows[at]:
            own, coef = _terms_with(names[at], basis, slopes)
            cells += ROWS * (own.made + rows.numbers.shape[1])
            if cells > _MOST_CELLS:
                break
            sizes[at] = _change_if_shuffled(names[at], predictor.schema, own, coef, rows)
    return _shares(basis, sizes)


def estimated_importances(predictor: Predictor, smooths: Mapping[str, Swing]) -> dict[str, float]:
    """Estimate the shares without rows, from the standardised coefficients and levels' shares."""
    basis = predictor.basis
    return _shares(basis, _column_variances(basis, _slopes(predictor), smooths))


def column_deviations(
    predictor: Predictor, columns: list[str], smooths: Mapping[str, Swing]
) -> np.ndarray:
    """Return the root of the summed variances of all that involves each column."""
    basis = predictor.basis
    summed = _column_variances(basis, predictor.coef, smooths)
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


def _column_variances(basis: Basis, coef: np.ndarray, smooths: Mapping[str, Swing]) -> np.ndarray:
    return variances(basis, coef, smooths) @ involvement(basis).sign()


def _terms_with(name: str, basis: Basis, coef: np.ndarray) -> tuple[Basis, np.ndarray]:
    """Keep the terms that read a column, and their coefficients."""
    spans, terms = zip(*(one for one in basis.placed() if name in one[1].columns), strict=True)
    return replace(basis, terms=terms), np.vstack([coef[:1], *(coef[span] for span in spans)])


def _change_if_shuffled(
    name: str, schema: Schema, basis: Basis, coef: np.ndarray, rows: Block
) -> float:
    """Give each row another's value of a column. Few rows are used many times over."""

    def effect(block: Block) -> np.ndarray:
        source = Source.of_block(block).cut_for(basis.made)
        return np.concatenate([*source.each(lambda part: basis.matrix(part) @ coef)])

    own = np.arange(ROWS) % len(rows)
    other = np.random.default_rng(0).permutation(own)
    mixed = rows.take(own)
    if name in schema.levels:
        codes, at = mixed.codes.copy(), list(schema.levels).index(name)
        codes[:, at] = rows.codes[other, at]
        mixed = replace(mixed, codes=codes)
    else:
        numbers, at = mixed.numbers, schema.number_names.index(name)
        parts = [numbers[:, :at], rows.numbers[:, [at]][other], numbers[:, at + 1 :]]
        stacked = sparse.hstack(parts, "csr") if sparse.issparse(numbers) else np.hstack(parts)
        mixed = replace(mixed, numbers=stacked)
    squares = np.square(effect(mixed) - effect(rows)[own]).sum(axis=1)
    return float(np.average(squares, weights=rows.weight[own] * rows.weight[other]) / 2)


def _shares(basis: Basis, sizes: np.ndarray) -> dict[str, float]:
    return dict(zip(basis.columns, (sizes / (sizes.sum() or 1)).tolist(), strict=True))
