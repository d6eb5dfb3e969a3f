"""An optimum with the sums over its residuals, from which its errors and its noise follow."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tfregress.rows.weights import Weights
from tfregress.solvers.history import FitResult
from tfregress.solvers.problem import Problem
from tfregress.statistics.covariance import Covariance
from tfregress.statistics.estimates import Noise
from tfregress.statistics.goodness import ResidualSums
from tfregress.statistics.intervals import has_intervals
from tfregress.statistics.zeros import matching_zeros

# Overdispersion is reported if variances are this many times too small, at this level of Pearson's
# chi-squared test.
_NOTABLE_EXCESS, _SIGNIFICANCE = 1.25, 1e-3


@dataclass(frozen=True)
class Fitted:
    """A solved problem.

    Attributes:
        used: The degrees of freedom that its coefficients use.
    """

    problem: Problem
    result: FitResult
    weights: Weights
    residuals: ResidualSums
    used: float

    @property
    def df_residual(self) -> float:
        return self.residuals.count - self.used

    @property
    def mean_weight(self) -> float:
        """The average sample weight of an observation, which is 1 if the weights are counts."""
        return self.weights.total / self.weights.count

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a t statistic, or infinity if the scale is known."""
        family = self.problem.family
        return (
            float(self.df_residual) if family.has_dispersion or not family.is_likelihood else np.inf
        )

    @property
    def is_overdispersed(self) -> bool:
        """Whether a family with a fixed dispersion understates the variance, beyond chance."""
        residuals = self.residuals
        if self.problem.family.has_dispersion or not residuals.excess > _NOTABLE_EXCESS:
            return False
        per_row = residuals.pearson / self.mean_weight
        return bool(special.chdtrc(self.df_residual, per_row) < _SIGNIFICANCE)

    def noise(self, inverse: Covariance) -> Noise | None:
        """Describe a new observation, which has the average weight if weights are relative."""
        problem, freedom = self.problem, self.df_residual
        if not has_intervals(problem.family):
            return None
        if problem.family.has_dispersion or self.is_overdispersed:
            dispersion = self.residuals.pearson / freedom / self.mean_weight
            dispersion = matching_zeros(problem, self.result.coef, self.weights, dispersion)
        else:
            dispersion, freedom = 1.0, np.inf
        covariance = inverse.scaled(dispersion * self.mean_weight / problem.design.weight)
        return Noise(float(dispersion), float(freedom), covariance, rates=self.weights.rates)
