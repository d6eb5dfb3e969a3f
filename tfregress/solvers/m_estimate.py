"""The unpenalised optimum of a smooth loss whose curvature may be zero or negative in places."""

from dataclasses import replace

import numpy as np

from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.factor import cholesky, positive_factor
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.history import FitResult
from tfregress.solvers.likelihood import largest_move, newton_step
from tfregress.solvers.line_search import ROUNDING
from tfregress.solvers.problem import Problem
from tfregress.solvers.quasi_newton import quasi_newton
from tfregress.solvers.separation import separation_along


def m_estimate(problem: Problem, start: np.ndarray | None = None) -> tuple[Problem, FitResult]:
    """Minimise by damped steps, and finish with one of Newton's on the true Hessian."""
    result = quasi_newton(problem, start)
    if problem.free.sum() > MAX_MATRIX_SIDE:
        return problem, result
    point, factor = problem.evaluate(result.coef), observed_factor(problem, result.coef)
    if np.isfinite(problem.family.lowest_mean):
        # On its way to infinity, some `eta` moves by about 1 at every step.
        steering = replace(problem, damping=1e-3)
        guide = positive_factor(full_hessian(steering, point.coef, problem.free))
        if largest_move(problem, point.coef, step := newton_step(problem, guide, point)) > 0.005:
            raise separation_along(problem.design, step)
    if factor is not None:
        reached = problem.evaluate(point.coef + newton_step(problem, factor, point))
        is_flatter = np.linalg.norm(reached.gradient) < np.linalg.norm(point.gradient)
        if is_flatter and reached.value <= point.value + ROUNDING * abs(point.value):
            point = reached
    return problem, replace(result, coef=point.coef, loss=point.value, factor=factor)


def observed_factor(problem: Problem, coef: np.ndarray) -> np.ndarray | None:
    """Factor the undamped Hessian, unless it is not positive definite."""
    factor, condition = cholesky(full_hessian(replace(problem, damping=0.0), coef, problem.free))
    return factor if condition < 1e14 else None
