"""Solving a fit's problem, with any cross-validation, and inferring its errors."""

from dataclasses import dataclass, replace
from typing import cast

from tfregress.families import Family
from tfregress.fitting.spec import Spec
from tfregress.inference.estimates import BIASED, Estimates
from tfregress.inference.infer import infer
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter
from tfregress.rows.threads import blas_threads
from tfregress.rows.weights import Weights
from tfregress.runs.model import Model
from tfregress.selection.cross_validation import CrossValidation, cross_validate
from tfregress.solvers.choice import solve, solve_unpenalised
from tfregress.solvers.design import Design
from tfregress.solvers.problem import Problem
from tfregress.solvers.smoothing import solve_smoothed
from tfregress.solvers.solution import Solution
from tfregress.training.gradient_descent import GradientDescent

# The warm-started paths of five folds, and that of all rows, take about as long as this many fits.
_SOLVES_IN_A_CROSS_VALIDATION = 30


@dataclass(frozen=True)
class Solved:
    design: Design
    family: Family
    alpha: float
    result: Solution
    estimates: Estimates
    validation: CrossValidation | None = None


def solve_and_infer(
    settings: Spec,
    source: Source,
    schema: Schema,
    family: Family,
    weights: Weights,
    splitter: Splitter,
    near: Model | None,
) -> Solved:
    with blas_threads(1):
        if isinstance(settings.solver, GradientDescent):
            solution = _descend(settings, settings.solver, source, schema, splitter)
        elif settings.parsed and settings.parsed.has_smooths:
            posed = settings.pose(source, schema, family)
            solution = _solve_smoothed(settings, posed, weights, splitter)
        elif settings.alpha == 0:
            solution = _solve_unpenalised(settings, settings.pose(source, schema, family), weights)
        else:
            solution = _solve_penalised(settings, source, schema, family, weights, splitter, near)
    return solution


def _solve_unpenalised(settings: Spec, posed: Problem, weights: Weights) -> Solved:
    problem, result = solve_unpenalised(posed)
    estimates = infer(problem, result, weights, settings.cov_type, posed)
    return Solved(problem.design, problem.family, 0.0, result, estimates)


def _solve_smoothed(settings: Spec, posed: Problem, weights: Weights, splitter: Splitter) -> Solved:
    """The smooth terms keep their strengths while `alpha` is chosen, and then adapt to it."""
    design, validation = posed.design, None
    count = weights.count
    problem, result = solve_smoothed(posed, count)
    if settings.alpha == "cv" and posed.penalty.alpha:
        chosen, validation = _cross_validate(settings, problem, posed.family, splitter)
        problem, result = solve_smoothed(posed.with_alpha(chosen.penalty.alpha), count)
    estimates = infer(problem, result, weights, settings.cov_type, posed)
    design = replace(design, basis=design.basis.with_ridges(problem.l2[:, 0]))
    return Solved(design, problem.family, problem.penalty.alpha, result, estimates, validation)


def _solve_penalised(
    settings: Spec,
    source: Source,
    schema: Schema,
    family: Family,
    weights: Weights,
    splitter: Splitter,
    near: Model | None,
) -> Solved:
    if not family.quadratic and settings.degree == 1 and not source.accelerator:
        source = source.sparse_if_cheaper().cut_for(outputs=family.outputs)  # It makes many passes.
    problem, start, validation, tolerance = settings.pose(source, schema, family), None, None, 0.0
    if settings.alpha == "cv":
        problem, validation = _cross_validate(settings, problem, family, splitter)
        start = validation.path[validation.best]
    elif near and _is_warm_start(near, settings, problem.design):
        start, tolerance = near.predictor.coef * problem.free, 1e-8
    problem, result = solve(problem, start, tolerance)
    estimates = infer(problem, result, weights)
    return Solved(
        problem.design, problem.family, problem.penalty.alpha, result, estimates, validation
    )


def _is_warm_start(near: Model, settings: Spec, design: Design) -> bool:
    """Tell whether a run has the same terms, and the rows are so many that their scaling agrees."""
    same_formula = near.record.settings.get("formula") == settings.formula
    same_size = near.predictor.basis.size == design.basis.size
    return same_formula and same_size and design.rows > 1000 * design.basis.size


def _cross_validate(
    settings: Spec, problem: Problem, family: Family, splitter: Splitter
) -> tuple[Problem, CrossValidation]:
    source, schema = problem.design.source, problem.design.schema
    folds = splitter.folds(settings.folds, source, schema, cast(int, settings.random_state))
    return cross_validate(problem, lambda rows: settings.pose(rows, schema, family), folds)


def _descend(
    settings: Spec, descent: GradientDescent, source: Source, schema: Schema, splitter: Splitter
) -> Solved:
    from tfregress.fitting.descent import fit_by_descent

    design, family, result = fit_by_descent(settings, descent, source, schema, splitter)
    alpha, coef = settings.penalty(design).alpha, design.basis.in_own_units(result.coef)
    reason = [BIASED] if alpha else []
    return Solved(design, family, alpha, result, Estimates.without_errors(coef, *reason))
