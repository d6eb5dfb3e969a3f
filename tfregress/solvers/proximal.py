"""Lasso and elastic net: proximal Newton steps on a working set, with exact zeros."""

import numpy as np

from tfregress.solvers.active_set import minimize_quadratic
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.history import FitResult, History, StopReason
from tfregress.solvers.lbfgs import Memory
from tfregress.solvers.line_search import Proposal, minimize
from tfregress.solvers.preconditioners import ByGroups, Preconditioner
from tfregress.solvers.problem import Point, Problem

# Past this many coefficients in play, factoring their Hessian costs more than many more passes.
_MOST_IN_A_MATRIX = 2048
# Up to this many, choosing a working set costs more than it saves.
_FEW_TERMS = 512


def proximal(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0
) -> FitResult:
    start = problem.start() if start is None else start
    if problem.has_normal_equations and len(start) <= _FEW_TERMS and tolerance:
        return _one_step(problem, start)
    return minimize(problem, _ProximalNewton(problem), start, tolerance)


def _one_step(problem: Problem, start: np.ndarray) -> FitResult:
    """Least squares is its own quadratic model, so one step on all terms ends the search."""
    free, coef = problem.free[:, 0], np.zeros_like(start)
    hessian, gradient = full_hessian(problem, start, problem.free), problem.evaluate(start).gradient
    coef[free, 0] = minimize_quadratic(
        hessian, gradient[free, 0], problem.l1[free, 0], start[free, 0]
    )
    return FitResult(coef, problem.evaluate(coef).value, History(), StopReason.CONVERGED)


class _ProximalNewton:
    tolerance = 1e-14

    def __init__(self, problem: Problem) -> None:
        self.problem, self._memory = problem, Memory(problem.free.size)
        self._l1 = np.broadcast_to(problem.l1, problem.free.shape)
        self._chosen, self._hessian = np.zeros_like(problem.free), np.empty((0, 0))
        self._gains = [0.0, 0.0]
        self._diagonal: Preconditioner | None = None
        self._steps = 0

    def propose(self, point: Point) -> Proposal:
        self._memory.observe(point)
        problem, coef = self.problem, point.coef
        moving = problem.free & ((coef != 0) | (self._l1 == 0))
        pull = np.where(moving, 0, np.maximum(np.abs(point.gradient) - self._l1, 0))
        chosen = self._working_set(moving, pull)
        side = problem.outputs * chosen.any(axis=1).sum()
        if side > _MOST_IN_A_MATRIX and not problem.has_normal_equations:
            return self._orthant_step(point, moving | (pull > 0))
        fast = self._gains[1] < self._gains[0] / 50 or problem.family.quadratic
        if not fast or (chosen & ~self._chosen).any():
            self._chosen, self._hessian = chosen, full_hessian(problem, coef, chosen)

        mask = self._chosen.T
        gradient, l1, now = point.gradient.T[mask], self._l1.T[mask], coef.T[mask]
        best = minimize_quadratic(self._hessian, gradient, l1, now)
        step, move = np.zeros_like(coef), best - now
        step.T[mask] = move
        gain = -(move @ (gradient + self._hessian @ move / 2) + l1 @ (np.abs(best) - np.abs(now)))
        self._gains = [self._gains[1], gain]
        return Proposal(step, gain)

    def _working_set(self, moving: np.ndarray, pull: np.ndarray) -> np.ndarray:
        """Take the coefficients in use and the zeros that are pulled hardest."""
        problem = self.problem
        if problem.has_normal_equations and len(moving) <= _FEW_TERMS:
            return problem.free
        strength = pull / np.sqrt(problem.design.mean_square[:, None] + 1e-300)
        extra = min(np.count_nonzero(pull), max(moving.sum(), 128))
        chosen = moving.copy()
        chosen.flat[np.argsort(-strength, axis=None)[:extra]] = True
        return chosen

    def _orthant_step(self, point: Point, within: np.ndarray) -> Proposal:
        """With the signs held, the objective is smooth: take an L-BFGS step (OWL-QN)."""
        problem, coef = self.problem, point.coef
        self._steps += 1
        if self._diagonal is None or self._steps.bit_count() == 1:
            self._diagonal = ByGroups(problem, coef, [], problem.design.source)
        diagonal = self._diagonal
        signs = np.where(coef != 0, np.sign(coef), -np.sign(point.gradient)) * (self._l1 > 0)
        slope = (point.gradient + self._l1 * signs) * within
        step = self._memory.direction(slope, lambda g: diagonal(g) * within, True, within)
        step[(coef == 0) & (step * signs < 0)] = 0
        return Proposal(step, -float(np.vdot(slope, step)) / 2, signs)
