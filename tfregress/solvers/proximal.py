"""Lasso and elastic net: proximal Newton steps on a working set, with exact zeros.

Each step goes to the minimum of a quadratic model of the loss plus the penalty itself (Lee, Sun
and Saunders, 2014). The model has only the active coefficients, and the zeros that violate
their optimality (KKT) condition, `|gradient| <= l1`.
"""

import numpy as np

from tfregress.solvers.by_columns import ByColumns
from tfregress.solvers.coordinate import warm_start
from tfregress.solvers.history import FitResult
from tfregress.solvers.lbfgs import LBFGS
from tfregress.solvers.line_search import Proposal, minimize
from tfregress.solvers.preconditioners import ByGroups, Preconditioner
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.working_set import WorkingSet

# For a larger working set, factoring its Hessian costs more than many more passes.
_MOST_IN_A_MATRIX = 2048
# Up to this many coefficients, or twice as many with a Gram matrix at hand, the set has them all.
_FEW_TERMS = 256
# If so many Hessians of samples have not ended a solve, the next is of all rows.
_MOST_SAMPLES = 5


def proximal(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0
) -> FitResult:
    if start is None:
        columns = ByColumns.if_cheaper(problem)
        start = warm_start(problem, columns) if columns else problem.start()
    return minimize(problem, ProximalNewton(problem, tolerance), start, tolerance)


class ProximalNewton:
    """Keeps its Hessian while that makes fast progress, even from one penalty to the next."""

    def __init__(self, problem: Problem, tolerance: float) -> None:
        self.tolerance, self._is_slow = max(tolerance, 1e-14), False
        self._working: WorkingSet | None = None
        self.pose(problem)

    def pose(self, problem: Problem) -> None:
        """Turn to a problem that has a smaller penalty."""
        self.problem, self._lbfgs = problem, LBFGS(problem.free.size)
        self._diagonal: Preconditioner | None = None
        self._gain, self._orthant_steps, self._samples_left = np.inf, 0, _MOST_SAMPLES

    def propose(self, point: Point) -> Proposal:
        problem, coef = self.problem, point.coef
        active = problem.active(coef)
        violation = np.where(active, -np.inf, np.abs(point.gradient) - problem.l1)
        chosen = self._choose(active, violation)
        side = problem.outputs * np.count_nonzero(chosen.any(axis=1))
        if side > _MOST_IN_A_MATRIX and not problem.has_normal_equations:
            return self._orthant_step(point, active | (violation > 0))

        working = self._covering(coef, chosen, violation)
        best, gain = working.minimize(problem, point, self.tolerance * abs(point.value) / 100)
        self._is_slow, self._gain = gain > self._gain / 20, gain
        return Proposal(best - coef, gain)

    def _choose(self, active: np.ndarray, violation: np.ndarray) -> np.ndarray:
        """Take the active coefficients, and up to as many of the zeros with the worst violation."""
        problem = self.problem
        if active.size <= _FEW_TERMS * (1 + problem.has_normal_equations):
            return problem.free
        chosen, violators = active.copy(), np.flatnonzero(violation > 0)
        squares = problem.design.mean_square[violators // problem.outputs]
        strength = violation.flat[violators] ** 2 / squares
        chosen.flat[violators[np.argsort(-strength)[: max(np.count_nonzero(active), 128)]]] = True
        return chosen

    def _covering(self, coef: np.ndarray, chosen: np.ndarray, violation: np.ndarray) -> WorkingSet:
        """Return a working set with the chosen coefficients: the last one, if it still serves."""
        problem, working = self.problem, self._working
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
        problem, sample = self.problem, None
        rows = max(100 * int(chosen.any(axis=1).sum()), 10_000)
        if self._samples_left and problem.family.strictly_convex and not problem.family.quadratic:
            drawn = problem.sample(coef, rows)
            sample = None if drawn is problem.design.source else drawn
            self._samples_left -= 1
        if sample or problem.outputs > 1:  # It cannot be extended, so leave it some room.
            near = problem.free & (violation > -0.5 * problem.l1)
            chosen = chosen | near if near.sum() < max(chosen.sum(), 128) else chosen
        self._working, self._gain = None, np.inf  # Frees its matrices before the next are formed.
        self._working = WorkingSet(problem, coef, chosen, sample)
        return self._working

    def _orthant_step(self, point: Point, within: np.ndarray) -> Proposal:
        """With the signs held, the objective is smooth: take an L-BFGS step.

        That is OWL-QN (Andrew and Gao, 2007).
        """
        problem, coef = self.problem, point.coef
        self._lbfgs.observe(point)
        self._orthant_steps += 1
        if self._diagonal is None or self._orthant_steps.bit_count() == 1:
            self._diagonal = ByGroups(problem, coef, [], problem.design.source)
        diagonal = self._diagonal
        signs = np.where(coef != 0, np.sign(coef), -np.sign(point.gradient)) * (problem.l1 > 0)
        slope = (point.gradient + problem.l1 * signs) * within
        step = self._lbfgs.direction(slope, lambda g: diagonal(g) * within, True, within)
        step[(coef == 0) & (step * signs < 0)] = 0
        return Proposal(step, -float(np.vdot(slope, step)) / 2, signs)
