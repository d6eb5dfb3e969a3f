"""Choosing the solver for a problem."""

from dataclasses import replace

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import Absorbed, can_absorb, identified, least_squares_within
from tfregress.solvers.design import Design
from tfregress.solvers.factor import GramFactor, condition_of, factor_design
from tfregress.solvers.lasso.proximal import proximal
from tfregress.solvers.least_squares import least_squares
from tfregress.solvers.newton.likelihood import maximum_likelihood
from tfregress.solvers.newton.m_estimate import m_estimate, observed_factor
from tfregress.solvers.newton.quasi_newton import quasi_newton
from tfregress.solvers.nuisance import estimated_at, with_nuisance
from tfregress.solvers.problem import Problem
from tfregress.solvers.quantile import kinked
from tfregress.solvers.separation import check_levels, check_start
from tfregress.solvers.solution import Solution


def solve(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0
) -> tuple[Problem, Solution]:
    """Minimise. Return too the problem as solved, whose family holds what else was estimated."""
    if not problem.is_penalised:
        return solve_unpenalised(problem)
    check_start(problem)

    def solver(posed: Problem, start: np.ndarray | None) -> tuple[Problem, Solution]:
        return posed, solve_penalised(posed, start, tolerance)

    return solver(problem, start) if problem.family.kink else with_nuisance(problem, solver, start)


def with_fitted_family(problem: Problem) -> Problem:
    """Fix the family's nuisance, if it shapes the loss, at its value in the exact fit."""
    check_start(problem)
    if problem.family.kink or not problem.family.nuisance:
        return problem
    return problem.with_family(solve(problem)[0].family)


def solve_penalised(
    problem: Problem, start: np.ndarray | None = None, tolerance: float = 0.0
) -> Solution:
    """Minimise, from a warm `start` if there is one, and to a looser `tolerance` if given.

    The family stays as it is.
    """
    if problem.family.kink:
        result = kinked(problem, tolerance)
    elif problem.penalty.l1:
        result = proximal(problem, start, tolerance)
    elif problem.has_normal_equations:
        factor = factor_design(problem.design, problem.free[:, 0], problem.l2[:, 0])
        result = least_squares(problem, factor, exact=not tolerance)
    else:
        result = quasi_newton(problem, start, tolerance)
    if problem.penalty.alpha:
        settle_ties(problem, result.coef)
    return result


def settle_ties(problem: Problem, coef: np.ndarray) -> None:
    """Choose among equal optima, in place, so that rounding does not.

    A constant can be added to all classes, or moved from a category's levels to the intercept.
    The lasso is indifferent to that between the two middle values of an even number.

    Args:
        coef: `[terms, outputs]`, or `[terms, points, outputs]` for a path.
    """
    if not problem.penalty.l2:
        if problem.design.intercept:
            for _, span, _ in problem.design.basis.levels:
                levels = span.start + np.flatnonzero(problem.free[span, 0])
                coef[0] += (middle := np.quantile(coef[levels], 0.5, axis=0, method="lower"))
                coef[levels] -= middle
        if problem.outputs > 1:
            middles = np.quantile(coef, 0.5, axis=-1, method="lower", keepdims=True)
            coef -= (middles.T * ~problem.design.basis.is_smooth).T
    if problem.outputs > 1:
        coef[0] -= coef[0].mean(axis=-1, keepdims=True)


def solve_unpenalised(problem: Problem) -> tuple[Problem, Solution]:
    """Minimise. Return too the problem as solved, with the terms that are not identified fixed."""
    check_start(problem)
    check_levels(problem.design, problem.family)
    terms = problem.free[:, -1]
    if problem.family.quadratic and can_absorb(problem):
        return least_squares_within(problem)
    if len(terms) > MAX_MATRIX_SIDE and can_absorb(problem):
        problem = identified(problem, Absorbed.of(problem))
    elif len(terms) > MAX_MATRIX_SIDE:
        problem = replace(
            problem, free=problem.free & ~_constant_within_levels(problem.design)[:, None]
        )
    else:
        factor = None if problem.family.quadratic else _identified_by_sample(problem.design, terms)
        factor = factor or factor_design(problem.design, terms, np.zeros(len(terms)))
        problem = replace(problem, free=problem.free & factor.kept[:, None])
        if problem.family.quadratic:
            return problem, least_squares(problem, factor)
        if factor.error > 1e-10:
            problem = replace(problem, condition=condition_of(factor.r))
    if problem.family.quadratic:
        return problem, quasi_newton(problem)
    if problem.family.kink:
        result = kinked(problem)
        problem = estimated_at(problem, result.coef)
        return problem, replace(result, factor=observed_factor(problem, result.coef))
    solver = maximum_likelihood if problem.family.strictly_convex else m_estimate
    return with_nuisance(problem, solver)


def _identified_by_sample(design: Design, terms: np.ndarray) -> GramFactor | None:
    """Factor some of the rows, if they show the terms to be independent. Then all rows do."""
    if not (some := design.sample_for_rank(len(terms), longest_stride=64)):
        return None
    if (some.normal_equations.gram.diagonal() < design.mean_square / 100)[terms].any():
        return None
    factor = factor_design(some, terms, np.zeros(len(terms)))
    return factor if factor.kept[terms].all() else None


def _constant_within_levels(design: Design) -> np.ndarray:
    """Mask the terms that are fixed within each level of the largest category.

    Such a term is orthogonal to a random combination of all terms, once that is centred by level.
    Unlike a factorisation, that takes two passes however many terms there are.
    """
    basis = design.basis
    if not (basis.levels and design.intercept):
        return np.zeros(basis.size, bool)
    _, levels, shares = max(basis.levels, key=lambda one: len(one.shares))
    sizes = np.sqrt(design.mean_square)
    mix = np.random.default_rng(0).uniform(1, 2, (basis.size, 1))
    mix[0] = mix[levels] = 0

    def products() -> np.ndarray:
        def step(block: Block) -> Arrays:
            terms = basis.matrix(block)
            return (terms.weighted_sums(terms @ mix * block.weight[:, None]),)

        return design.source.fold(step)[0][:, 0] / design.weight

    mix[levels, 0] = -products()[levels] / np.maximum(shares, 1e-300)
    rounding = 1e3 * design.rounding * sizes * np.linalg.norm(sizes * mix[:, 0])
    absorbed = np.abs(products()) < rounding
    absorbed[0] = absorbed[levels] = False
    return absorbed
