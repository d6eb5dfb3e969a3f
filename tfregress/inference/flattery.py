"""How much smaller a fit's residuals are, because its terms were chosen on the same rows.

A term that is there by chance takes some of the noise out of the residuals, and adds its effect to
the errors of new rows (Efron, 2004). Leaving a row out allows only for the term's degrees of
freedom, and not for its having been the best of many.
"""

import math

import numpy as np
from scipy import special

from tfregress.solvers.solution import Solution

# A term is wholly doubted once chance would give this share of the terms that are as clear.
_DOUBT = 0.03
_ROUNDS = 20


def flattery(solution: Solution, dispersion: float) -> float:
    """Return the squared error of new rows, over that which the residuals suggest.

    A term is doubted by its false discovery rate (Benjamini and Hochberg, 1995), among all the
    terms that have as many columns.
    """
    problem, design = solution.problem, solution.problem.design
    columns = len(design.schema.columns)
    sizes, rivals = [], []
    for term in design.basis.terms:
        own = [size for size in term.parts.values() if size]
        width = len(term.columns) if term.is_smooth else 1
        sizes += own
        rivals += [math.comb(columns, width)] * len(own)
    if not sizes:
        return 1.0

    def by_term(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values[1:], np.cumsum([0, *sizes[:-1]]), dtype=np.float64)

    # Both sums of squares are in units of the noise's variance, as it was estimated.
    count = problem.count
    squares = solution.coef[:, 0] ** 2 * count / dispersion
    effect = by_term(squares * design.mean_square * problem.null.curvature[0])
    wald = effect + by_term(squares * problem.l2[:, 0])
    edf = by_term((solution.smoothing.edf if solution.smoothing else problem.free)[:, 0])
    edf = np.maximum(edf, 1e-9)
    df = np.maximum(edf, 1)
    freedom = max(count - edf.sum(), 1)

    # That estimate may be too small as well, so doubt every term, and then release the clear ones.
    doubt = np.ones(len(sizes))
    for _ in range(_ROUNDS):
        noise = (freedom + doubt @ wald) / (freedom + doubt @ edf)
        p_values = special.chdtrc(df, wald / edf * df / noise)
        ranks = np.argsort(np.argsort(p_values)) + 1
        doubt = np.minimum(p_values * rivals / ranks / _DOUBT, 1)
    error = noise * count / (freedom + doubt @ edf) + doubt @ effect / count
    return max(float(error * freedom / count), 1.0)
