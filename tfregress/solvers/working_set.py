"""The quadratic model of an objective, in the few coefficients that an L1 penalty lets move."""

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.solvers.active_set import Quadratic
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.preconditioners import missed_curvature
from tfregress.solvers.problem import Point, Problem


class WorkingSet:
    """Some coefficients and their Hessian, which serves for many steps and many penalties.

    Args:
        chosen: Masks the coefficients, `[terms, outputs]`.
        sample: Rows that stand for all of them, if the Hessian may be an estimate.

    Attributes:
        terms, outputs: Where each row of the Hessian is among the problem's coefficients.
    """

    def __init__(
        self, problem: Problem, coef: np.ndarray, chosen: np.ndarray, sample: Source | None = None
    ) -> None:
        self.outputs, self.terms = np.nonzero(chosen.T)
        self.is_sampled, self._ridge = sample is not None, problem.l2[self.terms, 0]
        self._at = coef[self.terms, self.outputs]
        self._model = Quadratic(
            full_hessian(problem.on(sample) if sample else problem, coef, chosen)
        )
        if sample:
            self._model.add_ridge(missed_curvature(problem, sample)[self.terms, self.outputs])

    def lacks(self, chosen: np.ndarray) -> np.ndarray:
        lacking = chosen.copy()
        lacking[self.terms, self.outputs] = False
        return lacking

    def minimize(
        self, problem: Problem, point: Point, negligible: float
    ) -> tuple[np.ndarray, float]:
        """Return the model's minimum, and how much lower it is than `point`."""
        own, best = (self.terms, self.outputs), point.coef.copy()
        best[own], gain = self._model.minimize(
            point.gradient[own], problem.l1[self.terms, 0], point.coef[own], negligible
        )
        return best, gain

    def update_ridge(self, problem: Problem) -> None:
        """Take a smaller penalty's ridge, once it differs enough to repay a new inverse."""
        ridge = problem.l2[self.terms, 0]
        if (1.2 * ridge < self._ridge).any():
            self._model.add_ridge(ridge - self._ridge)
            self._ridge = ridge

    def extend(self, problem: Problem, new: np.ndarray) -> None:
        """Add some terms of a model with one output. Only their rows of the Hessian are formed."""
        coef, terms = np.zeros(problem.free.shape), np.concatenate([self.terms, new])
        coef[self.terms, 0] = self._at
        if problem.has_normal_equations:
            rows = problem.design.normal_equations.gram[new].take(terms, axis=1)
        else:
            rows = _hessian_rows(problem, coef, new, terms)
        rows[np.arange(len(new)), np.arange(len(self.terms), len(terms))] += problem.l2[new, 0]
        self._model.extend(rows)
        self.terms, self.outputs, self._at = terms, np.zeros_like(terms), coef[terms, 0]
        self._ridge = np.concatenate([self._ridge, problem.l2[new, 0]])


def _hessian_rows(
    problem: Problem, coef: np.ndarray, new: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Return `X[:, new].T @ diag(curvature) @ X[:, terms]`, for ascending `new`."""
    design, used = problem.design, np.union1d(0, terms)
    among_used = np.searchsorted(used, np.union1d(0, new))

    def step(block: Block) -> Arrays:
        matrix = design.basis.matrix(block).select(used)
        columns = matrix.select(among_used).to_array()[:, -len(new) :]
        return (matrix.weighted_sums(columns * problem.curvatures(block, matrix, coef[used])),)

    (sums,) = design.source.cut_for(len(new)).fold(step)
    return sums[np.searchsorted(used, terms)].T / design.weight
