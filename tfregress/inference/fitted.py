"""An optimum with the sums over its residuals, from which its errors and its noise follow."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from tfregress.families.summaries import find_root
from tfregress.inference.covariance import Covariance
from tfregress.inference.estimates import Noise
from tfregress.inference.goodness import ResidualSums
from tfregress.inference.intervals import has_intervals
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers.null import predicted_block
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution

# Overdispersion is reported if variances are this many times too small, at this level of Pearson's
# chi-squared test.
_NOTABLE_EXCESS, _SIGNIFICANCE = 1.25, 1e-3


@dataclass(frozen=True)
class Fitted:
    """A solved problem.

    Attributes:
        used: The degrees of freedom that its coefficients use.
    """

    solution: Solution
    weights: Weights
    residuals: ResidualSums
    used: float

    @property
    def problem(self) -> Problem:
        return self.solution.problem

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
        if family.has_dispersion or not family.is_likelihood:
            return float(self.df_residual)
        return np.inf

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
            dispersion = matching_zeros(problem, self.solution.coef, self.weights, dispersion)
        else:
            dispersion, freedom = 1.0, np.inf
        covariance = inverse.scaled(dispersion * self.mean_weight / problem.design.weight)
        return Noise(float(dispersion), float(freedom), covariance, rates=self.weights.rates)


_SAMPLED_ROWS = 50_000
# Fewer zeros than this, or a smaller share, say less of the dispersion than the residuals do.
_FEWEST_ZEROS, _LEAST_SHARE = 20, 0.05


def matching_zeros(problem: Problem, coef: np.ndarray, weights: Weights, pearson: float) -> float:
    """Return the dispersion at which the family expects as many zeros as the rows have.

    A few huge claims can make Pearson's estimate many times too large. It would then put nearly
    all the probability on zero, and a 99% interval would be 0 to 0.

    Args:
        pearson: The estimate for a row of average weight, which stands if there are few zeros.
    """
    design, family = problem.design, problem.family
    if family.chance_of_zero(np.zeros(1), 1.0) is None or not pearson > 0:
        return pearson
    stride = design.rows // _SAMPLED_ROWS + 1

    def sampled(block: Block) -> Block:
        block = block.weighted_rows()
        return predicted_block(design, coef, block.take(np.arange(0, len(block), stride)))

    rows = design.source.collect(sampled, 16)

    def counted(block: Block) -> np.ndarray:
        return block.weight / weights.each(block)

    zeros, total = rows.fold(lambda b: (np.dot(counted(b), b.target == 0), counted(b).sum()))
    if not max(_FEWEST_ZEROS, _LEAST_SHARE * total) <= zeros < total:
        return pearson

    def surplus(log_dispersion: float) -> float:
        def step(block: Block) -> Arrays:
            precision = weights.each(block) * weights.count / weights.total
            assert block.offset is not None
            chances = family.chance_of_zero(block.offset, np.exp(log_dispersion) / precision)
            return (np.dot(counted(block), np.asarray(chances)),)

        return float(rows.fold(step)[0] - zeros)

    return float(np.exp(find_root(surplus, np.log(pearson), 0.5)))
