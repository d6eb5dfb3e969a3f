"""How much each column moves a model's predictions.

A fit may put any function of `a` either in `s(a)` or in `s(a, b)`, and the two can then be large
and opposite. The functional analysis of variance (Hooker, 2007) settles it: an interaction keeps
only what a least-squares fit by its columns' own coefficients leaves of it.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.terms.basis import Basis
from tfregress.terms.season import Season
from tfregress.terms.smooth import Smooth

_MOST_COEFFICIENTS = 1000


def involvement(basis: Basis) -> sparse.csr_array:
    """Return `basis.powers`, where a smooth's coefficient has only the columns it varies in."""
    if not basis.has_smooths:
        return basis.powers.tocsr()
    rows = [basis.powers[:1]]
    for span, term in basis.placed():
        if isinstance(term, Smooth):
            modes = np.unravel_index(term.rotation.kept, [a.modes.shape[1] for a in term.axes])
            own = np.array(term.columns)[:, None] == list(basis.columns)
            rows.append(sparse.csr_array(np.transpose(modes) > 0) @ sparse.csr_array(own * 1.0))
        else:
            rows.append(basis.powers[span])
    return sparse.vstack(rows, format="csr")


def transfers(
    basis: Basis, coef: np.ndarray, rows: Block
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield each smooth interaction's positions, and the single columns' coefficients for it."""
    involved, matrix = involvement(basis).sign(), basis.matrix(rows)
    is_alone = involved.sum(axis=1) == 1
    for span, term in basis.placed():
        is_alone[span] &= not isinstance(term, Season)
    for span, term in basis.placed():
        if not (term.is_smooth and len(term.columns) == 2):
            continue
        pair = np.isin(list(basis.columns), term.columns).astype(float)
        chosen = np.append(0, np.flatnonzero(is_alone & (involved @ pair > 0)))
        own = np.r_[span][~is_alone[span]]
        stored = sum(one.size for at, one in basis.placed() if np.isin(chosen, np.r_[at]).any())
        if not len(own) or len(chosen) > _MOST_COEFFICIENTS or stored > MAX_MATRIX_SIDE:
            continue
        effect = matrix.select(np.append(0, own)) @ np.vstack([0 * coef[0], coef[own]])
        margins, moved = matrix.select(chosen), np.zeros_like(coef)
        sums = margins.weighted_sums(effect * rows.weight[:, None])
        moved[chosen] = np.linalg.lstsq(margins.gram(rows.weight), sums, rcond=1e-9)[0]
        yield own, moved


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
