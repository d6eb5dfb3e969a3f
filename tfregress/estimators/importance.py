"""One importance for each column, which is what scikit-learn's feature selectors need."""

import numpy as np

from tfregress.terms.predictor import Predictor


def column_importances(predictor: Predictor, columns: list[str]) -> np.ndarray:
    """Return the root of the summed variances that each column's terms add to the predictions.

    A product counts for each of its columns, and a category's levels count as one term.
    """
    schema, basis, coef = predictor.schema, predictor.basis, predictor.coef
    variances = dict.fromkeys(columns, 0.0)
    squares = np.sum(coef[1 : basis.edges[0]] ** 2, axis=1)
    for product, square in zip(basis.monomials.products, squares, strict=True):
        for column in set(product):
            variances[schema.number_names[column]] += square
    effects = np.split(coef, basis.edges)[1:-1]
    for name, shares, effect in zip(schema.levels, basis.shares, effects, strict=True):
        variances[name] = np.sum(shares @ (effect - shares @ effect) ** 2)
    return np.sqrt(list(variances.values()))
