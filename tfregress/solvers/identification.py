"""Finding the terms that the rows cannot tell apart, before a fit without a penalty."""

from dataclasses import replace

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.absorbed import Absorbed, can_absorb
from tfregress.solvers.design import Design
from tfregress.solvers.factor import GramFactor, condition_of, factor_design
from tfregress.solvers.problem import Problem


def identified(problem: Problem) -> Problem:
    """Hold at zero each term that others determine. Least squares does that as it factors them."""
    design, terms = problem.design, problem.free[:, -1]
    if problem.family.quadratic and (problem.has_normal_equations or can_absorb(problem)):
        return problem
    if len(terms) > MAX_MATRIX_SIDE and can_absorb(problem):
        return Absorbed.of(problem).identified(problem)
    if len(terms) > MAX_MATRIX_SIDE:
        return replace(problem, free=problem.free & ~_constant_within_levels(design)[:, None])
    factor = _identified_by_sample(design, terms)
    if factor is None:
        factor = factor_design(design, terms, np.zeros(len(terms)))
    problem = replace(problem, free=problem.free & factor.kept[:, None])
    if factor.error > 1e-10:
        return replace(problem, condition=condition_of(factor.r))
    return problem


def _identified_by_sample(design: Design, terms: np.ndarray) -> GramFactor | None:
    """Factor some of the rows, if they show the terms to be independent. Then all rows do."""
    some = design.sample_for_rank(len(terms), longest_stride=64)
    if some is None:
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
