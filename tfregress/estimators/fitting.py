"""From an estimator's settings and its rows to a finished run."""

import time
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from tfregress.estimators.acceleration import accelerated
from tfregress.estimators.eventless import Eventless
from tfregress.estimators.notices import fit_warnings, weight_notices
from tfregress.estimators.settings import Settings
from tfregress.estimators.validation import Grouping
from tfregress.families import Family, family_for
from tfregress.families.logged import Logged, log_targets
from tfregress.rows.source import Source
from tfregress.rows.threads import blas_threads
from tfregress.rows.weights import Weights
from tfregress.runs.record import Record
from tfregress.runs.run import Run
from tfregress.solvers.exact import solve, solve_unpenalised
from tfregress.solvers.history import FitResult
from tfregress.solvers.null import predicted_rows
from tfregress.solvers.problem import Problem
from tfregress.solvers.smoothed import solve_smoothed
from tfregress.statistics.census import Census
from tfregress.statistics.estimates import BIASED, Estimates
from tfregress.statistics.inference import infer
from tfregress.statistics.search.course import choose_formula
from tfregress.statistics.selection import CrossValidation, cross_validate
from tfregress.tables.schema import Schema
from tfregress.terms.design import Design
from tfregress.terms.formula import AUTO
from tfregress.terms.predictor import Predictor
from tfregress.terms.ranges import Ranges
from tfregress.training.settings import GradientDescent


@dataclass(frozen=True)
class Fit:
    """A run, the notices that are also warnings, and any cross-validation of its penalty."""

    run: Run
    warnings: list[str]
    validation: CrossValidation | None


@dataclass(frozen=True)
class _Solution:
    design: Design
    family: Family
    alpha: float
    result: FitResult
    estimates: Estimates
    validation: CrossValidation | None = None


def fit_run(
    settings: Settings, source: Source, schema: Schema, grouping: Grouping, near: Run | None = None
) -> Fit:
    """Fit rows that are encoded. `near`, a fit of nearly the same rows, may be a warm start."""
    started, given = time.perf_counter(), source
    settings = settings.for_errors()
    settings.check_size(schema)
    settings = settings.seeded(source.runtime.team)
    weights = settings.weights(source, schema)
    if settings.formula == AUTO:
        settings = _with_chosen_formula(settings, source, schema, weights)
    family = family_for(schema, settings.family)
    source = weights.apply(log_targets(source) if settings.logs_target else source)
    eventless = _eventless(settings, source, schema, family)
    if eventless.masks:
        weights = settings.weights(eventless.without(given), schema)
    source = accelerated(settings, eventless.without(source), schema, family)
    with blas_threads(1):
        if isinstance(settings.solver, GradientDescent):
            solution = _descend(settings, settings.solver, source, schema, grouping)
        elif settings.parsed and settings.parsed.has_smooths:
            posed = settings.pose(source, schema, family)
            solution = _solve_smoothed(settings, posed, weights, grouping)
        elif settings.alpha == 0:
            solution = _solve_unpenalised(settings, settings.pose(source, schema, family), weights)
        else:
            solution = _solve_penalised(settings, source, schema, family, weights, grouping, near)
    design, result, estimates = solution.design, solution.result, solution.estimates
    basis = replace(design.basis, complete=False)
    coef = basis.with_unseen_averaged(result.coef.astype(float))
    if eventless.masks:
        coef = eventless.with_effects(basis, coef, weights)
        aside = basis.is_level & (design.mean_square == 0)
        estimates = replace(estimates, coef=np.where(aside[:, None], coef, estimates.coef))
    family = answering_family(settings, solution.family, design, coef)
    if basis.has_smooths and family.link == "log":
        basis = replace(basis, limits=design.range_of_smooths(coef))
    predictor = Predictor(schema, basis, coef, family, Ranges.of(given, schema, basis))
    record = Record(
        rows=design.rows,
        settings=settings.to_json(),
        seed=getattr(settings.solver, "seed", cast(int, settings.random_state)),
        alpha=solution.alpha,
        stop=result.stop.value,
        metrics={"loss": result.loss},
        seconds={"train": time.perf_counter() - started},
        notices=[],
    )
    run = Run(predictor, estimates, result.history, record, Census.of(predictor, estimates, given))
    fallbacks, places = source.accelerator.report()
    warnings = [*fit_warnings(run, design), *estimates.warnings, *fallbacks]
    record.notices = [
        *warnings,
        *eventless.notices,
        *weight_notices(weights),
        *estimates.notices,
        *places,
    ]
    return Fit(run, warnings, solution.validation)


def _with_chosen_formula(
    settings: Settings, source: Source, schema: Schema, weights: Weights
) -> Settings:
    free_link = settings.family is None and not (schema.labels or schema.offset_columns)
    family = family_for(schema, settings.family)
    with blas_threads(1):
        chosen = choose_formula(weights.apply(source), schema, family, weights, free_link)
    return replace(settings, formula=chosen)


def _eventless(settings: Settings, source: Source, schema: Schema, family: Family) -> Eventless:
    """Only an exact fit without a penalty has to set levels aside."""
    is_free = settings.alpha == 0 and settings.solver == "auto"
    if not (is_free and schema.levels and family.link == "log" and family.allows(np.zeros(1))[0]):
        return Eventless(source, schema, {})
    return Eventless.of(source, schema, settings.terms(schema))


def answering_family(
    settings: Settings, fitted: Family, design: Design, coef: np.ndarray
) -> Family:
    """Return the family that predicts in the target's units, even if its log was fitted."""
    if not settings.logs_target:
        return fitted
    return Logged(fitted).corrected(predicted_rows(design, coef))


def _solve_unpenalised(settings: Settings, posed: Problem, weights: Weights) -> _Solution:
    problem, result = solve_unpenalised(posed)
    estimates = infer(problem, result, weights, settings.cov_type, posed)
    return _Solution(problem.design, problem.family, 0.0, result, estimates)


def _solve_smoothed(
    settings: Settings, posed: Problem, weights: Weights, grouping: Grouping
) -> _Solution:
    """The smooth terms keep their strengths while `alpha` is chosen, and then adapt to it."""
    design, validation = posed.design, None
    count = weights.count
    problem, result = solve_smoothed(posed, count)
    if settings.alpha == "cv" and posed.penalty.alpha:
        chosen, validation = _cross_validate(settings, problem, posed.family, grouping)
        problem, result = solve_smoothed(posed.with_alpha(chosen.penalty.alpha), count)
    estimates = infer(problem, result, weights, settings.cov_type, posed)
    design = replace(design, basis=design.basis.with_ridges(problem.l2[:, 0]))
    return _Solution(design, problem.family, problem.penalty.alpha, result, estimates, validation)


def _solve_penalised(
    settings: Settings,
    source: Source,
    schema: Schema,
    family: Family,
    weights: Weights,
    grouping: Grouping,
    near: Run | None,
) -> _Solution:
    if not family.quadratic and settings.degree == 1 and not source.accelerator:
        source = source.sparse_if_cheaper().cut_for(outputs=family.outputs)  # It makes many passes.
    problem, start, validation, tolerance = settings.pose(source, schema, family), None, None, 0.0
    if settings.alpha == "cv":
        problem, validation = _cross_validate(settings, problem, family, grouping)
        start = validation.path[validation.best]
    elif near and _is_warm_start(near, settings, problem.design):
        start, tolerance = near.predictor.coef * problem.free, 1e-8
    problem, result = solve(problem, start, tolerance)
    estimates = infer(problem, result, weights)
    return _Solution(
        problem.design, problem.family, problem.penalty.alpha, result, estimates, validation
    )


def _is_warm_start(near: Run, settings: Settings, design: Design) -> bool:
    """Tell whether a run has the same terms, and the rows are so many that their scaling agrees."""
    same_formula = near.record.settings.get("formula") == settings.formula
    same_size = near.predictor.basis.size == design.basis.size
    return same_formula and same_size and design.rows > 1000 * design.basis.size


def _cross_validate(
    settings: Settings, problem: Problem, family: Family, grouping: Grouping
) -> tuple[Problem, CrossValidation]:
    source, schema = problem.design.source, problem.design.schema
    folds = grouping.folds(settings.folds, source, schema, cast(int, settings.random_state))
    return cross_validate(problem, lambda rows: settings.pose(rows, schema, family), folds)


def _descend(
    settings: Settings, descent: GradientDescent, source: Source, schema: Schema, grouping: Grouping
) -> _Solution:
    from tfregress.estimators.descent import fit_by_descent

    design, family, result = fit_by_descent(
        settings, descent, source, schema, grouping.together(source, schema)
    )
    alpha, coef = settings.penalty(design).alpha, design.basis.in_own_units(result.coef)
    reason = [BIASED] if alpha else []
    return _Solution(design, family, alpha, result, Estimates.without_errors(coef, *reason))
