"""How much each column moves a model's predictions."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse

from tfregress.diagnostics.smooth_terms import (
    EffectSize,
    centred_slopes,
    involvement,
    main_effects,
    smooths_of,
)
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.terms.basis import Basis

# A sample of rows cannot tell how more columns than this are correlated.
_MOST_MEASURED = 100


def importances(predictor: Predictor, rows: Block) -> dict[str, float]:
    """Measure each column's share on some rows. A model that is too wide for that gets none."""
    basis = predictor.basis
    if not 0 < len(basis.columns) <= _MOST_MEASURED:
        return {}
    by_column = list(_column_coefficients(basis, centred_slopes(predictor), rows))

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
    predictor: Predictor, sizes: Mapping[str, EffectSize]
) -> dict[str, float]:
    """Estimate the shares without rows, from the standardised coefficients and levels' shares."""
    basis = predictor.basis
    return _shares(basis, variances(basis, centred_slopes(predictor), sizes) @ _portions(basis))


def column_deviations(
    predictor: Predictor, columns: list[str], sizes: Mapping[str, EffectSize]
) -> np.ndarray:
    """Return the root of the summed variances of all that involves each column."""
    basis = predictor.basis
    summed = variances(basis, predictor.coef, sizes) @ involvement(basis).sign()
    by_name = dict(zip(basis.columns, summed, strict=True))
    return np.sqrt([by_name.get(column, 0.0) for column in columns])


def variances(basis: Basis, coef: np.ndarray, sizes: Mapping[str, EffectSize]) -> np.ndarray:
    """Return the variance that each coefficient adds to the predictions, over all outputs."""
    added = coef**2
    for _, span, shares in basis.levels:
        added[span] = shares[:, None] * (coef[span] - shares @ coef[span]) ** 2
    for span, term in smooths_of(basis):
        if term.label in sizes:
            added[span] *= sizes[term.label].deviation ** 2 / (added[span].sum() or 1)
    return added.sum(axis=1)


def _portions(basis: Basis) -> sparse.csc_array:
    """`[size, columns]`: each column's part of each coefficient. A product's factors share it."""
    powers = involvement(basis)
    return sparse.csc_array(powers.multiply(1 / np.maximum(powers.sum(axis=1), 1)[:, None]))


def _column_coefficients(
    basis: Basis, slopes: np.ndarray, rows: Block
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield the positions and the values of the coefficients that make each column's effect."""
    mains = main_effects(basis, slopes, rows)
    given = slopes + sum(main.coef for main in mains)
    portions = _portions(basis)
    for at in range(len(basis.columns)):
        portion = portions[:, [at]].toarray()
        coef = given * portion - sum(main.coef * portion[main.positions[0]] for main in mains)
        used = np.union1d(0, np.flatnonzero(coef.any(axis=1)))
        yield used, coef[used]


def _shares(basis: Basis, sizes: np.ndarray) -> dict[str, float]:
    return dict(zip(basis.columns, (sizes / (sizes.sum() or 1)).tolist(), strict=True))
