"""Lasso and elastic net: proximal Newton steps on a working set, with exact zeros.

Each step goes to the minimum of a quadratic model of the loss plus the penalty itself (Lee, Sun
and Saunders, 2014). The model has only the active coefficients, and the zeros that violate
their optimality (KKT) condition, `|gradient| <= l1`.
"""

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.lasso.active_set import Quadratic
from tfregress.solvers.lasso.coordinate import ByColumns, warm_start
from tfregress.solvers.line_search import Proposal, minimize
from tfregress.solvers.newton.preconditioners import ByGroups, Preconditioner, missed_curvature
from tfregress.solvers.newton.quasi_newton import LBFGS
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.solution import Solution

# For a larger working set, factoring its Hessian costs more than many more passes.
_MOST_IN_A_MATRIX = 2048
# Up to this many coefficients, or twice as many with a Gram matrix at hand, the set has them all.
_FEW_TERMS = 256
# If so many Hessians of samples have not ended a solve, the next is of all rows.
_MOST_SAMPLES = 5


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
        self.is_sampled = sample is not None
        self._ridge = problem.l2[self.terms, 0]
        self._at = coef[self.terms, self.outputs]
        if sample is None:
            self._model = Quadratic(full_hessian(problem, coef, chosen))
        else:
            self._model = Quadratic(full_hessian(problem.on(sample), coef, chosen))
            self._model.add_ridge(missed_curvature(problem, sample)[self.terms, self.outputs])

    def lacks(self, chosen: np.ndarray) -> np.ndarray:
        lacking = chosen.copy()
        lacking[self.terms, self.outputs] = False
        return lacking

    def minimize(
        self, problem: Problem, point: Point, negligible: float
    ) -> tuple[np.ndarray, float]:
        """Return the model's minimum, and how much lower it is than `point`."""
        own = (self.terms, self.outputs)
        best = point.coef.copy()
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
        terms = np.concatenate([self.terms, new])
        coef = np.zeros(problem.free.shape)
        coef[self.terms, 0] = self._at
        if problem.has_normal_equations:
            rows = problem.design.normal_equations.gram[new].take(terms, axis=1)
        else:
            rows = _hessian_rows(problem, coef, new, terms)
        rows[np.arange(len(new)), np.arange(len(self.terms), len(terms))] += problem.l2[new, 0]
        self._model.extend(rows)
        self.terms = terms
        self.outputs = np.zeros_like(terms)
        self._at = coef[terms, 0]
        self._ridge = np.concatenate([self._ridge, problem.l2[new, 0]])


def _hessian_rows(
    problem: Problem, coef: np.ndarray, new: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """Return `X[:, new].T @ diag(curvature) @ X[:, terms]`, for ascending `new`."""
    design = problem.design
    used = np.union1d(0, terms)
    among_used = np.searchsorted(used, np.union1d(0, new))

    def step(block: Block) -> Arrays:
        matrix = design.basis.matrix(block).select(used)
        columns = matrix.select(among_used).to_array()[:, -len(new) :]
        return (matrix.weighted_sums(columns * problem.curvatures(block, matrix, coef[used])),)

    (sums,) = design.source.cut_for(len(new)).fold(step)
    return sums[np.searchsorted(used, terms)].T / design.weight


def proximal(problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0) -> Solution:
    if start is None:
        columns = ByColumns.if_cheaper(problem)
        start = warm_start(problem, columns) if columns else problem.start()
    return minimize(problem, ProximalNewton(problem, tolerance), start, tolerance)


class ProximalNewton:
    """Keeps its Hessian while that makes fast progress, even from one penalty to the next."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.tolerance = max(tolerance, 1e-14)
        self._is_slow = False
        self._working: WorkingSet | None = None
        self.pose(problem)

    def pose(self, problem: Problem) -> None:
        """Turn to a problem that has a smaller penalty."""
        self.problem = problem
        self._lbfgs = LBFGS(problem.free.size)
        self._diagonal: Preconditioner | None = None
        self._gain = np.inf
        self._orthant_steps = 0
        self._samples_left = _MOST_SAMPLES

    def propose(self, point: Point) -> Proposal:
        problem = self.problem
        coef = point.coef
        active = problem.active(coef)
        violation = np.where(active, -np.inf, np.abs(point.gradient) - problem.l1)
        chosen = self._choose(active, violation)
        side = problem.outputs * np.count_nonzero(chosen.any(axis=1))
        if side > _MOST_IN_A_MATRIX and not problem.has_normal_equations:
            return self._orthant_step(point, active | (violation > 0))

        working = self._covering(coef, chosen, violation)
        best, gain = working.minimize(problem, point, self.tolerance * abs(point.value) / 100)
        self._is_slow = gain > self._gain / 20
        self._gain = gain
        return Proposal(best - coef, gain)

    def _choose(self, active: np.ndarray, violation: np.ndarray) -> np.ndarray:
        """Take the active coefficients, and up to as many of the zeros with the worst violation."""
        problem = self.problem
        few = 2 * _FEW_TERMS if problem.has_normal_equations else _FEW_TERMS
        if active.size <= few:
            return problem.free
        chosen = active.copy()
        violators = np.flatnonzero(violation > 0)
        squares = problem.design.mean_square[violators // problem.outputs]
        strength = violation.flat[violators] ** 2 / squares
        chosen.flat[violators[np.argsort(-strength)[: max(np.count_nonzero(active), 128)]]] = True
        return chosen

    def _covering(self, coef: np.ndarray, chosen: np.ndarray, violation: np.ndarray) -> WorkingSet:
        """Return a working set with the chosen coefficients: the last one, if it still serves."""
        problem = self.problem
        working = self._working
        if working is None or (self._is_slow and not problem.family.quadratic):
            return self._renewed(coef, chosen, violation)
        working.update_ridge(problem)
        lacking = np.flatnonzero(working.lacks(chosen))
        if not len(lacking):
            return working
        self._gain = np.inf  # What the new coefficients gain says nothing of the old Hessian.
        size = len(working.terms)
        is_bloated = size > 2 * np.count_nonzero(chosen) + 128
        if problem.outputs > 1 or working.is_sampled or is_bloated or 2 * len(lacking) > size:
            return self._renewed(coef, chosen, violation)
        working.extend(problem, lacking)
        return working

    def _renewed(self, coef: np.ndarray, chosen: np.ndarray, violation: np.ndarray) -> WorkingSet:
        """Form a Hessian. If rows abound, and while that makes progress, do so on a sample."""
        problem = self.problem
        sample = None
        rows = max(100 * int(chosen.any(axis=1).sum()), 10_000)
        if self._samples_left and problem.family.strictly_convex and not problem.family.quadratic:
            if problem.gains_from_sample(rows):
                sample = problem.sample(coef, rows)
            self._samples_left -= 1
        if sample is not None or problem.outputs > 1:
            # It cannot be extended, so leave it some room.
            near = problem.free & (violation > -0.5 * problem.l1)
            if near.sum() < max(chosen.sum(), 128):
                chosen = chosen | near
        self._gain = np.inf
        self._working = None  # Frees its matrices before the next are formed.
        self._working = WorkingSet(problem, coef, chosen, sample)
        return self._working

    def _orthant_step(self, point: Point, within: np.ndarray) -> Proposal:
        """With the signs held, the objective is smooth: take an L-BFGS step.

        That is OWL-QN (Andrew and Gao, 2007).
        """
        problem = self.problem
        coef = point.coef
        self._lbfgs.observe(point)
        self._orthant_steps += 1
        if self._diagonal is None or self._orthant_steps.bit_count() == 1:
            self._diagonal = ByGroups(problem, coef, groups=[])
        diagonal = self._diagonal
        signs = np.where(coef != 0, np.sign(coef), -np.sign(point.gradient)) * (problem.l1 > 0)
        slope = (point.gradient + problem.l1 * signs) * within
        step = self._lbfgs.direction(slope, lambda g: diagonal(g) * within, True, within)
        step[(coef == 0) & (step * signs < 0)] = 0
        return Proposal(step, -float(np.vdot(slope, step)) / 2, signs)
