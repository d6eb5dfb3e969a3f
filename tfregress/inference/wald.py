"""Wald tests that all of a column's coefficients are zero."""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from tfregress.inference.covariance import Covariance, column_runs
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor
from tfregress.solvers.absorbed import LevelMeans
from tfregress.solvers.problem import flat
from tfregress.solvers.sums import Parts, SplitTerms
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
    covariance, basis, freedom = estimates.checked_covariance(), predictor.basis, estimates.freedom
    coef, terms = flat(predictor.coef)[covariance.positions], covariance.positions % basis.size
    tests, smooth_df = {}, estimates.reference_df or estimates.edf
    df: float
    parts = basis.parts if by_term else {}
    containing = _containing(basis) if by_term else {}
    for name in parts or predictor.schema.names:
        chosen = np.isin(terms, np.r_[parts[name]] if parts else basis.coefficients_of(name))
        above = np.isin(terms, containing.get(name, []))
        given = _Given.of(coef[above], covariance.root[above])
        if covariance.levels and name == basis.levels[covariance.levels.which].column:
            wald, df = _absorbed(covariance, covariance.levels, predictor, given)
        else:
            wald, df = (
                _quadratic_form(*given(coef[chosen], covariance.root[chosen])),
                int(chosen.sum()),
            )
        if estimates.std_err is not None:
            errors = flat(estimates.std_err)[covariance.positions[chosen | above]]
            wald = np.nan if np.isnan(errors).any() else wald
        if covariance.root.shape[1] < (chosen | above).sum():
            wald = np.nan
        df = max(smooth_df.get(name, df), 1) if df else df
        if np.isinf(freedom):
            tests[name] = wald, df, special.chdtrc(df, wald)
        else:
            tests[name] = wald / (df or 1), df, special.fdtrc(df, freedom, wald / (df or 1))
    table = pd.DataFrame.from_dict(tests, "index", columns=["statistic", "df", "p_value"])
    return table.rename_axis("term")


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


class _Given(NamedTuple):
    """The condition that some coefficients are zero, where all err by `root @ u` for a normal `u`.

    Attributes:
        directions: An orthonormal basis of the `u` that move those coefficients.
        found: The shortest `u` that gives their estimates.
    """

    directions: np.ndarray
    found: np.ndarray

    @classmethod
    def of(cls, coef: np.ndarray, root: np.ndarray) -> "_Given":
        if not len(coef):
            return cls(root.T, np.zeros(root.shape[1]))
        errors = np.maximum(np.linalg.norm(root, axis=1), 1e-300)
        scaled = root / errors[:, None]
        return cls(linalg.orth(scaled.T, 1e-10), np.linalg.lstsq(scaled, coef / errors, 1e-10)[0])

    def __call__(self, coef: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return other coefficients and their root under the condition."""
        return coef - root @ self.found, root - root @ self.directions @ self.directions.T


def _absorbed(
    covariance: Covariance, levels: LevelMeans, predictor: Predictor, given: _Given
) -> tuple[float, int]:
    """Test the levels' coefficients `b`, without forming their covariance `D⁻¹ + U Uᵀ`.

    By Woodbury's identity, `bᵀ V⁻¹ b` is the least of `|b - U u|²` in the metric `D`, plus `|u|²`.
    A reference level's mean enters through the intercept, as one more `u` that costs nothing.
    """
    basis, own = predictor.basis, np.flatnonzero(levels.inverse)
    category, positions = basis.levels[levels.which], SplitTerms(basis, levels.which).positions
    root, effects = covariance.root_at(positions), predictor.coef[category.span, 0]
    constants = int(levels.inverse[category.first] > 0 and effects[category.first] == 0)
    gram = np.diag(np.r_[np.zeros(constants), np.ones(root.shape[1]), 0])
    for run in column_runs(len(own), len(positions)):
        means = Parts(*(part[own[run]] for part in levels.means)).times(root)
        left, spread = given(effects[own[run]], -means)
        rows = np.column_stack([np.ones((len(means), constants)), spread, left])
        gram += rows.T @ (rows / levels.inverse[own[run], None])
    explained = gram[-1, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[-1, :-1])
    return float(gram[-1, -1] - explained), len(own) - constants


def _quadratic_form(coef: np.ndarray, root: np.ndarray) -> float:
    errors = np.linalg.norm(root, axis=1)
    if not (len(coef) and errors.all()):
        return np.nan
    whitened, _, rank, _ = np.linalg.lstsq(root / errors[:, None], coef / errors, rcond=1e-10)
    return float(whitened @ whitened) if rank == len(coef) else np.nan
