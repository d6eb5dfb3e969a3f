"""Least squares, ridge, lasso and elastic net."""

from typing import Literal

from sklearn.base import RegressorMixin

from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.settings import Seed
from tfregress.families import Family
from tfregress.training.settings import GradientDescent


class LinearRegressor(RegressorMixin, LinearEstimator):
    """Linear and polynomial regression, with half the squared error as its loss.

    Args:
        degree: The highest power, with all interactions, of the numeric columns.
        alpha: The strength of the penalty, or `"cv"` to choose it by cross-validation.
        l1_ratio: 0 is ridge, 1 is the lasso, and between is the elastic net.
        standardize: Penalise the coefficients of standardised columns, so that units do not
            matter. `False` penalises the raw ones, as scikit-learn does.
        solver: `"auto"` for the exact optimum, or a `GradientDescent`.
        folds: The number of folds for `alpha="cv"`.
        random_state: Fixes the folds. `None` or a `RandomState` draws a seed for each fit.
    """

    def __init__(
        self,
        degree: int = 1,
        alpha: float | Literal["cv"] = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = True,
        solver: Literal["auto"] | GradientDescent = "auto",
        folds: int = 5,
        random_state: Seed = 0,
        *,
        family: str | Family = "gaussian",
        exposure: str | None = None,
        offset: str | None = None,
        cov_type: str | None = None,
        cluster: str | None = None,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.solver = solver
        self.folds = folds
        self.random_state = random_state
        self.family = family
        self.exposure = exposure
        self.offset = offset
        self.cov_type = cov_type
        self.cluster = cluster
