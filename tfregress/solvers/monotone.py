"""Smooth losses under monotone constraints, with any penalty: sequential quadratic programming.

Each step goes to the exact minimum of a quadratic model within the constraints. Both of its ends
meet them, and so does every point that the line search tries.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from tfregress.errors import DataError, SeparationError
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import can_absorb
from tfregress.solvers.cone import constrained_lasso_step, constrained_step
from tfregress.solvers.factor import add_to_diagonal, positive_factor, submatrix
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.history import History, StopReason
from tfregress.solvers.identification import separation_along
from tfregress.solvers.least_squares import least_squares, least_squares_within
from tfregress.solvers.line_search import Proposal, Rule, minimize
from tfregress.solvers.newton.hessian_policy import HessianPolicy
from tfregress.solvers.newton.likelihood import check_determined, largest_move, observed_factor
from tfregress.solvers.newton.preconditioners import missed_curvature
from tfregress.solvers.newton.quasi_newton import LBFGS
from tfregress.solvers.problem import Point, Problem
from tfregress.solvers.solution import Solution

# Up to about this many coefficients, a factorisation costs little beside a pass.
_FEW_TERMS = 128
# If so many Hessians of samples have not ended a solve, the next is of all rows.
_MOST_SAMPLES = 5
# The lasso may have dependent terms, so its Hessian gets this share of its diagonal added.
_LASSO_JITTER = 1e-7
# A fit that misses a constraint by this many times what counts as flat is refused.
_MOST_ROUNDING = 1e3
# At an optimum, Newton's step moves no `eta` by nearly as much as this.
_DIVERGING = 1e-4


def monotone(
    problem: Problem,
    start: np.ndarray | None,
    tolerance: float,
    hessian: np.ndarray | None = None,
) -> Solution:
    """Minimise, from a start that need not meet the constraints.

    Args:
        hessian: That of the free coefficients somewhere near the start, if it is at hand.
    """
    if problem.family.quadratic and not problem.is_penalised and _can_project(problem):
        return _least_squares(problem, tolerance)
    rule = _rule_for(problem, hessian)
    if problem.has_normal_equations and not problem.penalty.l1:
        solution = _ridge(rule, problem.start() if start is None else start, tolerance)
    else:
        solution = minimize(problem, rule, _feasible(rule, start), tolerance)
    if not problem.is_penalised and len(problem.free) <= MAX_MATRIX_SIDE:
        solution = _finished(solution)
    return without_rounding(solution)


def _rule_for(problem: Problem, hessian: np.ndarray | None) -> Rule:
    """A step of Newton's factors the Hessian, and one of L-BFGS has work for each constraint."""
    terms = len(problem.free)
    if terms > MAX_MATRIX_SIDE:
        if problem.penalty.l1:
            raise DataError(
                f"A monotone lasso takes at most {MAX_MATRIX_SIDE:,} terms, and this one has "
                f"{terms:,}. Group rare levels, or set l1_ratio to 0."
            )
        return _ConstrainedQuasiNewton(problem)
    if problem.has_normal_equations:  # They give the exact Hessian, with no pass.
        return _ConstrainedNewton(problem, None)
    is_wide = terms > _FEW_TERMS + 4 * len(problem.design.constraints)
    if is_wide and hessian is None and not problem.penalty.l1:
        return _ConstrainedQuasiNewton(problem)
    return _ConstrainedNewton(problem, hessian)


def _ridge(rule: Rule, start: np.ndarray, tolerance: float) -> Solution:
    """The quadratic model is the objective itself, so only rounding can call for a second step."""
    problem = rule.problem
    coef = start + rule.propose(problem.evaluate(start)).step
    if not problem.design.constraints.are_met(coef, problem.flat_within):
        return minimize(problem, rule, coef, tolerance)
    loss, history = problem.evaluate(coef).value, History()
    history.record(0, epoch=1, loss=loss)
    return Solution(problem, coef, loss, history, StopReason.CONVERGED)


def _feasible(rule: Rule, start: np.ndarray | None) -> np.ndarray:
    """Step into the constraints. The intercept alone always meets them, and may be better."""
    problem = rule.problem
    if start is None:
        return problem.start()
    if problem.design.constraints.are_met(start, problem.flat_within):
        return start
    point = problem.evaluate(start)
    if not np.isfinite(point.value):
        return problem.start()
    moved = start + rule.propose(point).step
    if problem.family.quadratic or problem.evaluate(moved).value < problem.null.loss:
        return moved
    return problem.start()


class _ConstrainedNewton:
    """The `Rule`. It corrects its Hessian by BFGS, and forms a new one when progress is slow."""

    tolerance = 1e-14

    def __init__(self, problem: Problem, hessian: np.ndarray | None) -> None:
        self.problem = problem
        self._free = problem.free[:, 0]
        self._rows = problem.design.constraints.rows[:, self._free]
        self._hessian = hessian
        self._last: Point | None = None
        self._gain = np.inf
        self._is_slow = False
        self._samples_left = _MOST_SAMPLES

    def propose(self, point: Point) -> Proposal:
        hessian = self._hessian_at(point)
        coef, gradient = point.coef[self._free, 0], point.gradient[self._free, 0]
        l1 = self.problem.l1[self._free, 0]
        change = np.zeros(len(coef))
        if l1.any():
            # A zero that nothing pushes hard enough stays out of this step.
            moves = (coef != 0) | (np.abs(gradient) >= l1) | self._rows.any(axis=0)
            some = submatrix(hessian, moves)
            add_to_diagonal(some, _LASSO_JITTER * some.diagonal())
            change[moves] = constrained_lasso_step(
                positive_factor(some), gradient[moves], self._rows[:, moves], coef[moves], l1[moves]
            )
        else:
            change, _ = constrained_step(positive_factor(hessian), gradient, self._rows, coef)
        # The model gains at least this, and no rounding in the constraints enters it.
        gain = abs(float(change @ hessian @ change)) / 2
        self._is_slow = gain > self._gain / 5
        self._gain = gain
        step = np.zeros_like(point.coef)
        step[self._free, 0] = change
        return Proposal(step, gain)

    def _hessian_at(self, point: Point) -> np.ndarray:
        last, self._last = self._last, point
        is_constant = self.problem.family.quadratic
        if self._hessian is None or (self._is_slow and not is_constant):
            self._hessian = self._formed(point.coef)
            self._gain = np.inf
        elif last is not None and not is_constant:
            step = (point.coef - last.coef)[self._free, 0]
            change = (point.gradient - last.gradient)[self._free, 0]
            expected = self._hessian @ step
            if step @ change > 0.2 * (step @ expected) > 0:
                learnt = np.outer(change, change / (step @ change))
                forgotten = np.outer(expected, expected / (step @ expected))
                self._hessian = self._hessian + learnt - forgotten
        return self._hessian

    def _formed(self, coef: np.ndarray) -> np.ndarray:
        """If rows abound, and while that makes progress, form the Hessian on a sample."""
        problem, family = self.problem, self.problem.family
        rows = max(100 * int(self._free.sum()), 10_000)
        may_sample = self._samples_left and family.strictly_convex and not family.quadratic
        if not (may_sample and problem.gains_from_sample(rows)):
            return full_hessian(problem, coef, problem.free)
        self._samples_left -= 1
        sample = problem.sample(coef, rows, for_hessian=True)
        hessian = full_hessian(problem.on(sample), coef, problem.free)
        add_to_diagonal(hessian, missed_curvature(problem, sample)[problem.free])
        return hessian


class _ConstrainedQuasiNewton:
    """The `Rule` for a wide model. It needs only products with L-BFGS's inverse."""

    def __init__(self, problem: Problem) -> None:
        rows = problem.design.constraints.rows * problem.free.T
        self.problem = problem
        self._policy = HessianPolicy(problem)
        self.tolerance = self._policy.tolerance
        self._lbfgs = LBFGS(problem.free.size)
        self._rows = rows[rows.any(axis=1)]
        self._multipliers = np.zeros(len(self._rows))

    def propose(self, point: Point) -> Proposal:
        policy, rows = self._policy, self._rows
        self._lbfgs.observe(point)
        policy.renew_if_due(self.problem, point.coef)

        def descend(gradient: np.ndarray) -> np.ndarray:
            rescales = policy.needs_rescaling
            return self._lbfgs.direction(gradient[:, None], policy.precondition, rescales)[:, 0]

        # The dual problem has a variable for each constraint. Solve it for their changes.
        step = descend(point.gradient[:, 0] - self._multipliers @ rows)
        responses = np.array([descend(-row) for row in rows]).reshape(rows.shape)
        change, _ = constrained_step(
            positive_factor(responses @ rows.T),
            rows @ (point.coef[:, 0] + step),
            np.eye(len(rows)),
            self._multipliers,
        )
        self._multipliers += change
        step += change @ responses
        gain = abs(float((point.gradient[:, 0] - self._multipliers @ rows) @ step)) / 2
        policy.record_step(gain, point.value)
        return Proposal(step[:, None], gain)


def _can_project(problem: Problem) -> bool:
    """Tell whether least squares will factor the part of the Hessian that the constraints read."""
    return problem.has_normal_equations or _absorbs(problem)


def _absorbs(problem: Problem) -> bool:
    if not can_absorb(problem):
        return False
    largest = max(problem.design.basis.levels, key=lambda levels: len(levels.shares))
    return largest.column not in problem.design.schema.monotone


def _least_squares(problem: Problem, tolerance: float) -> Solution:
    """Project the free optimum, whose solver also finds which terms are identified."""
    free = (least_squares_within if _absorbs(problem) else least_squares)(problem, None, tolerance)
    problem, absorbed = free.problem, free.absorbed
    rows = problem.design.constraints.rows
    if problem.design.constraints.are_met(free.coef):
        return free
    positions = np.flatnonzero(problem.free)
    if absorbed:
        positions = absorbed.columns.positions[absorbed.kept]
    factor = np.triu(absorbed.r if absorbed else np.asarray(free.factor))
    own, _ = constrained_step(
        factor, np.zeros(len(positions)), rows[:, positions], free.coef[positions, 0]
    )
    step = np.zeros_like(free.coef)
    step[positions, 0] = own
    if absorbed:
        step = absorbed.coefficients(own[:, None])
    loss = free.loss + float(np.sum((factor @ own) ** 2)) / 2
    last = free.history.to_frame()["step"].max()
    free.history.record(last + 1, epoch=last + 1, loss=loss)
    return without_rounding(replace(free, coef=free.coef + step, loss=loss, doubled=None))


def _finished(solution: Solution) -> Solution:
    """Factor the Hessian for the errors, and raise `SeparationError` if there is no optimum."""
    problem, coef = solution.problem, solution.coef
    factor = observed_factor(problem, coef)
    if not np.isfinite(problem.family.lowest_mean):
        return replace(solution, factor=factor)
    usable = factor
    if usable is None:
        usable = positive_factor(full_hessian(problem, coef, problem.free))
    free, gradient = problem.free, problem.evaluate(coef).gradient
    rows = problem.design.constraints.rows[:, free[:, 0]]
    step = np.zeros_like(coef)
    step[free], _ = constrained_step(usable, gradient[free], rows, coef[free])
    if factor is not None and largest_move(problem, coef, step) < _DIVERGING:
        return replace(solution, coef=coef + step, factor=factor)
    try:
        check_determined(problem, coef)
    except SeparationError:
        raise separation_along(problem.design, step) from None
    return replace(solution, factor=factor)


def without_rounding(solution: Solution) -> Solution:
    """Meet exactly the constraints that bind, since a wild value multiplies any slope left."""
    problem = solution.problem
    constraints = problem.design.constraints
    coef = constraints.without_rounding(solution.coef, problem.free, problem.flat_within)
    is_broken = constraints.rows @ coef[:, 0] < -_MOST_ROUNDING * problem.flat_within
    if is_broken.any():
        raise DataError(
            f"Rounding kept the fit from holding {constraints.columns[is_broken][0]!r} monotone. "
            "Drop any column that nearly repeats it, or add a ridge."
        )
    return replace(solution, coef=coef)


def held_directions(
    problem: Problem, coef: np.ndarray, positions: np.ndarray, root: np.ndarray
) -> np.ndarray:
    """Return `held`, where binding constraints take `held @ held.T` from an inverse Hessian.

    Each column is one direction in which the fit cannot follow the rows, and so takes up to one
    degree of freedom (Meyer and Woodroofe, 2000).

    Args:
        root: A root of the inverse Hessian in the coefficients at `positions`.
    """
    rows = problem.design.constraints.rows[problem.binding(coef)][:, positions]
    normals = rows[rows.any(axis=1)] @ root
    if not len(normals):
        return np.empty((len(root), 0))
    return root @ linalg.orth(normals.T / np.linalg.norm(normals, axis=1))
