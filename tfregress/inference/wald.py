"""Wald tests that all of a column's coefficients are zero."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor
from tfregress.solvers.problem import flat
from tfregress.terms.basis import Basis


def wald_tests(estimates: Estimates, predictor: Predictor, by_term: bool = False) -> pd.DataFrame:
    """Tabulate `bᵀ V⁻¹ b` by column: as chi-squared, or over its `df` as F where errors give t.

    A column has no test if none of its coefficients has an error, or if their covariance is
    singular, as it is with more coefficients than clusters. A smooth term's `df` is Wood's
    reference degrees of freedom, but at least 1.

    Args:
        by_term: Test each term of a formula, and not all that involves each column. The test is of
            type II: it supposes that the interactions which contain the term are zero.
    """
    basis, covariance = predictor.basis, estimates.checked_covariance()
    terms = covariance.positions % basis.size
    smooth_df = estimates.reference_df or estimates.edf
    parts = basis.parts if by_term else {}
    containing = _containing(basis) if by_term else {}
    tests = {}
    for name in parts or predictor.schema.names:
        tested = np.isin(terms, np.r_[parts[name]] if parts else basis.coefficients_of(name))
        zeros = np.isin(terms, containing.get(name, []))
        wald, size = covariance.wald(predictor, name, tested, zeros)
        if not _have_errors(estimates, covariance.positions[tested | zeros]):
            wald = np.nan
        df = max(smooth_df.get(name, size), 1) if size else 0
        if np.isinf(estimates.freedom):
            tests[name] = wald, df, special.chdtrc(df, wald)
        else:
            ratio = wald / max(df, 1)
            tests[name] = ratio, df, special.fdtrc(df, estimates.freedom, ratio)
    table = pd.DataFrame.from_dict(tests, "index", columns=["statistic", "df", "p_value"])
    return table.rename_axis("term")


def _have_errors(estimates: Estimates, positions: np.ndarray) -> bool:
    if estimates.checked_covariance().root.shape[1] < len(positions):
        return False
    return estimates.std_err is None or not np.isnan(flat(estimates.std_err)[positions]).any()


def _containing(basis: Basis) -> dict[str, np.ndarray]:
    """For each term, list the coefficients of the terms that have all its factors and more."""
    factors: list[set[Any]] = [set() for _ in range(basis.size)]
    for span, term in basis.placed():
        start = span.start
        for monomial, axes in term.tables:
            factors[start] = {*axes, *((column, transform) for column, transform, _ in monomial)}
            start += math.prod(axes.values())
    parts = basis.parts
    of_part = {name: set().union(*factors[span]) for name, span in parts.items()}
    crossed = [name for name in parts if len(of_part[name]) > 1]
    return {
        name: np.r_[np.empty(0, np.intp), *(parts[one] for one in crossed if own < of_part[one])]
        for name, own in of_part.items()
        if own
    }
