"""Fitting a model that has smooth terms: its coefficients and its penalties' strengths in turn.

This is performance iteration (Gu, 1992), as in mgcv's `bam`. Each round forms one Hessian, chooses
the strengths for it by REML, and moves the coefficients. Least squares needs a single round.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy import sparse

from tfregress.families import Quantile
from tfregress.families.summaries import weighted_quantile
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.choice import choose
from tfregress.solvers.factor import add_to_diagonal
from tfregress.solvers.hessian import full_hessian, hessian_diagonal
from tfregress.solvers.history import History, StopReason
from tfregress.solvers.line_search import ROUNDING, Proposal, minimize, search
from tfregress.solvers.monotone import held_directions, monotone
from tfregress.solvers.newton.quasi_newton import LBFGS
from tfregress.solvers.null import predicted_rows
from tfregress.solvers.problem import Penalty, Point, Problem, flat
from tfregress.solvers.reml import QuadraticModel, RemlOptimum, fellner_schall
from tfregress.solvers.rounded import RoundedQuantile
from tfregress.solvers.solution import Smoothing, Solution, Solver
from tfregress.terms.smooth import Smooth

_MOST_ROUNDS, _MOST_STEPS = 25, 5
# The rounds alone meet a tolerance this loose, so no exact solve need follow them.
_ROUGH = 1e-4
# The Hessian stays valid if a round moves the rows' `eta` by less than this, in root mean square.
_SMALL_MOVE = 0.03


@dataclass(frozen=True)
class WorkingModel(QuadraticModel):
    """The weighted least-squares problem of one IRLS step, with its dispersion.

    Attributes:
        count: The number of observations.
        dispersion: The mean squared slope over the mean curvature. For least squares that is the
            variance of the residuals. A classifier has `None`, since its likelihood sets it at 1.
        is_exact: Whether the loss is quadratic, so that the dispersion is known at any point.
    """

    count: float
    dispersion: float | None
    is_exact: bool

    @classmethod
    def at(cls, problem: Problem, point: Point) -> Self:
        """Take as much of the Hessian as fits in a matrix. The lasso's zeros are held."""
        coef, free = point.coef, problem.active(point.coef)
        # Without damping, a row with a slope and no curvature would make Newton's step infinite.
        damping = 0.0 if problem.family.kink else 0.02
        bare = replace(problem, penalty=Penalty(), strengths=None, damping=damping)
        masks, diagonal = _coupled(problem, free), np.zeros(free.size)
        if sum(map(np.count_nonzero, masks)) < free.sum():
            diagonal = flat(hessian_diagonal(bare, coef)[0] * free)
        blocks = [(np.flatnonzero(mask.T), full_hessian(bare, coef, mask)) for mask in masks]
        for positions, hessian in blocks:
            diagonal[positions] = np.maximum(hessian.diagonal(), 1e-300)
        gradient = (point.gradient - problem.l2 * coef) * free
        dispersion = _dispersion(problem, point)
        is_whole = len(blocks[0][0]) == free.sum()
        exact = problem.family.quadratic and is_whole and not problem.l1.any()
        return cls(flat(coef), flat(gradient), diagonal, blocks, problem.count, dispersion, exact)

    def noise(self, optimum: RemlOptimum) -> float:
        dispersion = self.dispersion
        if dispersion is None:
            return 1 / self.count
        if self.is_exact:
            step = optimum.coef - self.coef
            dispersion = max(
                dispersion + step @ (2 * self.gradient + self.times(step)), 1e-14 * dispersion
            )
        return max(dispersion, 1e-200) / max(self.count - optimum.edf.sum(), 0.5)


def _coupled(problem: Problem, free: np.ndarray) -> list[np.ndarray]:
    """Mask the Hessian's dense blocks: all of it, or each output's less its largest terms."""
    if free.sum() <= MAX_MATRIX_SIDE:
        return [free]
    free, most = free.copy(), MAX_MATRIX_SIDE / 2 / problem.outputs**0.5
    spans = problem.design.basis.parts.values()
    for span in sorted(spans, key=lambda span: span.start - span.stop):
        if free.any(axis=1).sum() > most:
            free[span] = False
    return [free & own for own in np.eye(problem.outputs, dtype=bool)]


def _dispersion(problem: Problem, point: Point) -> float | None:
    design, family = problem.design, problem.family
    if design.schema.labels:
        return None
    if family.quadratic:
        return 2 * (point.value - problem.penalty_at(point.coef))

    def step(block: Block) -> Arrays:
        target, eta = block.target, np.asarray(block.offset)
        squares = -np.prod(family.kink) if family.kink else family.slope(target, eta) ** 2
        curvatures = np.maximum(family.curvature(target, eta), 0)
        return np.sum(block.weight * squares), block.weight @ curvatures

    squares, curvatures = predicted_rows(design, point.coef).fold(step)
    if isinstance(family, RoundedQuantile):
        # Rounding flattens the density. Its own slopes would understate the exact fit's noise, and
        # the kink's would overstate it, so take their geometric mean.
        squares = np.sqrt(squares * design.weight * family.share * (1 - family.share))
    # On a log scale, less noise than this is lost in the loss's rounding.
    least = 0.0 if family.link == "identity" else 1e-12 * curvatures / design.weight
    return max(squares / (curvatures or design.weight), least)


def with_smoothing(problem: Problem, solve: Callable[..., Solution], tolerance: float) -> Solution:
    """Find the strengths and the optimum together. Any constraints act only on the optimum.

    Args:
        solve: Solves any problem that does not lack its strengths.
    """
    design, is_constrained = problem.design, problem.is_constrained
    problem, coef = _without_smooths(problem, solve)
    problem = _for_rounds(replace(problem, is_constrained=False))
    if problem.family.nuisance:  # First, since a robust loss has no units without its scale.
        problem = problem.estimated_at(coef)
    newton = _takes_newton_steps(problem)
    strengths = _first_strengths(problem)
    problem = replace(problem, strengths=strengths, least_ridge=_least_ridge(problem))
    penalties = sparse.hstack([problem.design.basis.penalties] * problem.outputs, format="csr")
    fixed = replace(problem, strengths=0 * strengths).flat_l2
    sizes = np.tile(problem.design.mean_square, problem.outputs) / _prior_scale(problem) ** 2
    point = problem.evaluate(coef) if newton or _has_scale(problem) else _solved(problem, coef)
    if newton and _has_scale(problem):
        # A scale from the residuals of no fit would count the terms' effects as noise.
        model = WorkingModel.at(problem, point)
        point = _descended(problem, point, model, model.optimum(problem.flat_l2))
    rounding = ROUNDING * abs(point.value)  # The least change that the objective can show.

    for _ in range(_MOST_ROUNDS):
        if problem.family.nuisance:
            problem = problem.estimated_at(point.coef)
            if not (problem.family.kink or problem.penalty.l1):
                point = problem.evaluate(point.coef)
        model = WorkingModel.at(problem, point)
        strengths = fellner_schall(model, penalties, strengths, fixed, sizes)
        strengths = _with_edf_capped(problem, strengths, model)
        before = problem
        problem = replace(problem, strengths=strengths)
        optimum = model.optimum(problem.flat_l2)
        if newton:
            point = _descended(problem, _shrunk(point, model, before, problem), model, optimum)
        else:
            point = _solved(problem, point.coef)
        # A step that the search has cut short is no sign of being near.
        step = (optimum.coef if newton else flat(point.coef)) - model.coef
        if _has_settled(problem, model, optimum, step):
            break

    if isinstance(problem.family, RoundedQuantile):
        problem = problem.with_family(problem.family.exact)
    if is_constrained:
        problem = replace(problem, is_constrained=True)
        solver = _constrained_solver(problem, model) if newton else None
        solution = solve(problem, point.coef, tolerance, solver)
    elif newton and tolerance >= _ROUGH and problem.family.nuisance:
        solution = Solution(problem, point.coef, point.value, History(), StopReason.CONVERGED)
    elif newton and not problem.family.nuisance:
        if point.value < 1e6 * rounding:
            tolerance = max(tolerance, rounding / max(point.value, rounding, 1e-300))
        solution = minimize(problem, _FixedHessian(problem, optimum), point.coef, tolerance)
    elif newton and problem.family.strictly_convex:
        solution = solve(problem, point.coef, tolerance, partial(_from_hessian, optimum))
    else:
        solution = solve(problem, point.coef, tolerance)
    if newton and problem.family.kink:
        # The errors need the exact loss's noise, and its curvature at the fit's own residuals.
        model = WorkingModel.at(problem, point._replace(coef=solution.coef))
        optimum = model.optimum(problem.flat_l2)
    if is_constrained:
        if not (model.is_exact or problem.family.kink or tolerance >= _ROUGH):
            model = WorkingModel.at(solution.problem, solution.problem.evaluate(solution.coef))
            optimum = model.optimum(problem.flat_l2)
        optimum = _within_constraints(solution, model, optimum)
    inverse = optimum.roots[0] if len(optimum.roots) == 1 else None
    smoothing = Smoothing(problem.unflat(optimum.edf), inverse, model.noise(optimum))
    # The problem goes back on the design that it came with, which keeps no matrix.
    solved = replace(solution.problem, design=design).with_family(solution.problem.family)
    return replace(solution, problem=solved, smoothing=smoothing)


def _constrained_solver(problem: Problem, model: WorkingModel) -> Solver:
    """Return the solver for constraints, which can start from the last round's Hessian."""
    if problem.family.kink:
        return choose(problem)
    hessian = model.blocks[0][1].copy()
    add_to_diagonal(hessian, problem.l2[problem.free])
    return partial(monotone, hessian=hessian)


def _within_constraints(
    solution: Solution, model: WorkingModel, optimum: RemlOptimum
) -> RemlOptimum:
    """Move an optimum to a constrained solution, which has fewer degrees of freedom."""
    ((positions, root),) = optimum.roots
    held = held_directions(solution.problem, solution.coef, positions, root)
    edf = optimum.edf.copy()
    edf[positions] -= np.einsum("ij,ij->i", held, model.blocks[0][1] @ held)
    edf[np.abs(edf) < 1e-9] = 0
    return optimum._replace(coef=flat(solution.coef), edf=edf)


def _for_rounds(problem: Problem) -> Problem:
    """Keep the matrix if there will be many passes, and round off a quantile's kink."""
    family = problem.family
    if family.quadratic:
        return problem
    if type(family) is Quantile and _is_one_ridge(problem):
        family = RoundedQuantile.of(family, predicted_rows(problem.design, problem.start()))
    return replace(problem, design=replace(problem.design, keeps_matrix=True), family=family)


def _has_settled(
    problem: Problem, model: WorkingModel, optimum: RemlOptimum, step: np.ndarray
) -> bool:
    """Tell whether a step is small beside the standard errors, or hardly changes the model."""
    moved = step @ model.times(step)
    if model.is_exact or moved < _unnoticed(model, optimum):
        return True
    same_hessian = problem.family.link != "identity" and moved < _SMALL_MOVE**2 * model.diagonal[0]
    return same_hessian and moved < (model.dispersion or 1) / 10


def _unnoticed(model: WorkingModel, optimum: RemlOptimum) -> float:
    """Return the square of a step, in the Hessian's norm, that is small beside the errors."""
    return model.noise(optimum) * (1 + optimum.edf.sum() / 10)


def _without_smooths(problem: Problem, solve: Solver) -> tuple[Problem, np.ndarray]:
    """Return a start. Without a penalty, fit the other terms, to learn which are identified.

    Only they can leave the problem without an optimum, and their fit says so.
    """
    design, coef = problem.design.without_smooths(), problem.start()
    if _has_scale(problem) and not problem.family.kink and design.intercept:
        # The best constant under a scale that is yet to be estimated depends on the units.
        coef[0] = weighted_quantile(predicted_rows(problem.design, 0 * coef), np.subtract, 0.5)
    if problem.penalty.alpha or design.basis.size == 1:
        return problem, coef
    plain = ~problem.design.basis.is_smooth
    posed = Problem.of(design, problem.family, problem.penalty, problem.standardized)
    solution = solve(posed, None, 0.0)
    free = problem.free.copy()
    free[plain] = solution.problem.free
    if solution.problem.design.basis is design.basis and not problem.family.quadratic:
        coef[plain] = solution.coef
    return replace(problem, free=free), coef


def _least_ridge(problem: Problem) -> float:
    """Keep the Hessian definite, and log odds finite even where a smooth separates the classes."""
    ridge = 1e-11 * problem.null.curvature.max()
    return ridge + 0.01 / problem.count if problem.design.schema.labels else ridge


def _prior_scale(problem: Problem) -> float:
    """Return the scale of the half-normal prior on the size of each smooth term's effect.

    Without it, a term that nearly separates the rows would grow without bound.
    """
    return np.inf if problem.family.link == "identity" else 3.0


def _first_strengths(problem: Problem) -> np.ndarray:
    """Start each penalty's geometric mean at `3 / count ** 0.2` of its columns' curvature."""
    design, seen = problem.design, np.ones(len(problem.free), bool)
    for span, term in design.basis.placed():
        if isinstance(term, Smooth):
            seen[span] = term.on_seen_levels(design.mean_square[span])
    each, squares = design.basis.penalties[:, seen], design.mean_square[seen]
    logs = each.copy()
    logs.data = np.log(logs.data)
    sizes = np.maximum(np.diff(each.indptr), 1)
    spread = (each.sign() @ squares) / sizes + 1e-12
    typical = np.exp(logs.sum(axis=1) / sizes)
    return 3 * problem.count**-0.2 * problem.null.curvature.mean() * spread / typical


def _with_edf_capped(problem: Problem, strengths: np.ndarray, model: WorkingModel) -> np.ndarray:
    """Raise the weakest strengths until the smooth terms leave residual degrees of freedom.

    A robust scale of the residuals vanishes as soon as a fit passes through half of the rows.
    """
    is_smooth = np.tile(problem.design.basis.is_smooth, problem.outputs)
    plain = ~is_smooth & (np.tile(problem.design.mean_square, problem.outputs) > 0)
    left = max(model.count * problem.outputs - plain.sum(), 1)
    most = left * (1 / 3 if _has_scale(problem) else 0.9)
    if is_smooth.sum() <= most:
        return strengths
    floor = 1e-9 * _first_strengths(problem)
    while model.optimum(replace(problem, strengths=strengths).flat_l2).edf @ is_smooth > most:
        floor = 3 * floor
        strengths = np.maximum(strengths, floor)
    return strengths


def _has_scale(problem: Problem) -> bool:
    return bool(problem.family.nuisance) and problem.family.link == "identity"


def _takes_newton_steps(problem: Problem) -> bool:
    family = problem.family
    is_smooth = family.strictly_convex or (_has_scale(problem) and not family.kink)
    return is_smooth and _is_one_ridge(problem)


def _is_one_ridge(problem: Problem) -> bool:
    """Tell whether the penalty is smooth, and the whole Hessian fits in one matrix."""
    return not problem.penalty.l1 and problem.free.sum() <= MAX_MATRIX_SIDE


def _solved(problem: Problem, start: np.ndarray) -> Point:
    solution = choose(problem)(problem, start, 1e-7)
    return Point(solution.coef, solution.loss, np.zeros_like(start))


def _shrunk(point: Point, model: WorkingModel, before: Problem, after: Problem) -> Point:
    """Shrink each coefficient whose ridge has grown, as it would be if it were alone.

    The next step would gain so much on those that its line search could not see it overshoot.
    """
    curvatures = after.unflat(model.diagonal) + 1e-300
    factors = np.minimum((curvatures + before.l2) / (curvatures + after.l2), 1)
    return after.evaluate(point.coef * factors)


def _descended(problem: Problem, point: Point, model: WorkingModel, optimum: RemlOptimum) -> Point:
    """Take Newton's step, and then a few by L-BFGS. They cost less than the rounds they save."""
    rule = _FixedHessian(problem, optimum, rescale=True)
    enough = _unnoticed(model, optimum) / 10
    for step in range(1 if model.is_exact else _MOST_STEPS):
        proposal = rule.propose(point)
        if step and 2 * proposal.gain < enough:
            break
        reached, _ = search(problem, point, proposal, ROUNDING * abs(point.value))
        if reached is None:
            break
        point = reached
    return point


def _from_hessian(
    optimum: RemlOptimum, problem: Problem, start: np.ndarray | None, tolerance: float
) -> Solution:
    assert start is not None
    return minimize(problem, _FixedHessian(problem, optimum), start, tolerance)


class _FixedHessian:
    """L-BFGS from a round's Hessian. Far from where that was formed, it should `rescale` it."""

    tolerance = 1e-14

    def __init__(self, problem: Problem, optimum: RemlOptimum, rescale: bool = False) -> None:
        self.problem, self._lbfgs = problem, LBFGS(problem.free.size)
        self._rescale = rescale
        ((self._positions, self._root),) = optimum.roots

    def propose(self, point: Point) -> Proposal:
        self._lbfgs.observe(point)
        step = self._lbfgs.direction(point.gradient, self._precondition, self._rescale)
        return Proposal(step, abs(float(np.vdot(point.gradient, step))) / 2)

    def _precondition(self, gradient: np.ndarray) -> np.ndarray:
        step = np.zeros(gradient.size)
        step[self._positions] = self._root @ (flat(gradient)[self._positions] @ self._root)
        return self.problem.unflat(step)
