"""Solving a fit's problem, with any cross-validation, and inferring its errors."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from tfregress.families import Family
from tfregress.fitting.spec import Spec
from tfregress.inference.estimates import BIASED, INEXACT, Estimates
from tfregress.inference.infer import infer
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter
from tfregress.rows.weights import Weights
from tfregress.runs.model import Model
from tfregress.selection.cross_validation import CrossValidation, cross_validate
from tfregress.solvers.problem import Problem
from tfregress.solvers.smoothing import lacks_strengths
from tfregress.solvers.solution import Solution
from tfregress.solvers.solve import solve
from tfregress.training.gradient_descent import GradientDescent

# The warm-started paths of five folds, and that of all rows, take about as long as this many fits.
_SOLVES_IN_A_CROSS_VALIDATION = 30


@dataclass(frozen=True)
class Solved:
    solution: Solution
    estimates: Estimates
    validation: CrossValidation | None = None


def solve_and_infer(
    spec: Spec,
    source: Source,
    schema: Schema,
    family: Family,
    weights: Weights,
    splitter: Splitter,
    near: Model | None,
) -> Solved:
    """Pose the problem, choose its penalty if that is asked for, solve it, and infer the errors."""
    if isinstance(spec.solver, GradientDescent):
        return _descend(spec, spec.solver, source, schema, splitter)
    if _makes_many_plain_passes(spec, family) and not source.accelerator:
        source = source.sparse_if_cheaper().cut_for(outputs=family.outputs)
    posed = replace(spec.pose(source, schema, family), count=weights.count)

    validation = None
    if spec.alpha == "cv" and posed.penalty.alpha:
        seed = cast(int, spec.random_state)
        folds = splitter.folds(spec.folds, posed.design.source, schema, seed)
        pose = partial(spec.pose, schema=schema, family=family)
        chosen, validation = cross_validate(posed, pose, folds)
        solution = solve(chosen, start=validation.path[validation.best])
    elif near and _is_warm_start(near, spec, posed):
        solution = solve(posed, start=near.predictor.coef * posed.free, tolerance=1e-8)
    else:
        solution = solve(posed)
    return Solved(solution, infer(solution, posed, weights, spec.cov_type), validation)


def _makes_many_plain_passes(spec: Spec, family: Family) -> bool:
    """Tell whether the solver will multiply by the raw columns often enough to drop their zeros."""
    if spec.parsed and spec.parsed.has_smooths:
        return False
    return spec.alpha != 0 and not family.quadratic and spec.degree == 1


def _is_warm_start(near: Model, spec: Spec, problem: Problem) -> bool:
    """Tell whether a model has the same terms, and so many rows that its scaling agrees."""
    size = problem.design.basis.size
    if not problem.penalty.alpha or lacks_strengths(problem):
        return False
    same_formula = near.record.settings.get("formula") == spec.formula
    return same_formula and near.predictor.basis.size == size and problem.design.rows > 1000 * size


def _descend(
    spec: Spec, descent: GradientDescent, source: Source, schema: Schema, splitter: Splitter
) -> Solved:
    from tfregress.fitting.descent import fit_by_descent

    solution = fit_by_descent(spec, descent, source, schema, splitter)
    reason = BIASED if solution.problem.penalty.alpha else INEXACT
    return Solved(solution, Estimates.without_errors(solution.in_own_units(), reason))
