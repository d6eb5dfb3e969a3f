"""M-estimation without a penalty, for a smooth loss whose curvature may be zero or negative."""

from dataclasses import replace

import numpy as np

from tfregress.errors import SeparationError
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.factor import cholesky
from tfregress.solvers.hessian import full_hessian
from tfregress.solvers.line_search import ROUNDING
from tfregress.solvers.newton.likelihood import check_determined, newton_step, separation_error
from tfregress.solvers.newton.quasi_newton import quasi_newton
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution


def m_estimate(problem: Problem, start: np.ndarray | None = None) -> tuple[Problem, Solution]:
    """Minimise by damped steps, and finish with one of Newton's on the true Hessian."""
    result = quasi_newton(problem, start)
    if problem.free.sum() > MAX_MATRIX_SIDE:
        return problem, result
    point = problem.evaluate(result.coef)
    factor = observed_factor(problem, result.coef)
    if np.isfinite(problem.family.lowest_mean) and (factor is None or np.linalg.cond(factor) > 1e3):
        try:
            check_determined(problem, point.coef)
        except SeparationError:
            raise separation_error(problem, point.coef) from None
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
