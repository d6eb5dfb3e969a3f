"""From an estimator's settings and its rows to a finished run."""

import time
from dataclasses import dataclass, replace

import numpy as np

from tfregress.blocks.source import Source
from tfregress.blocks.threads import blas_threads
from tfregress.errors import listing
from tfregress.estimators.settings import Settings
from tfregress.export.run import Run
from tfregress.families import family_for
from tfregress.history import FitResult
from tfregress.inference import Estimates
from tfregress.predictor import Predictor, filled_notice
from tfregress.selection import CrossValidation, cross_validate
from tfregress.solvers.exact import solve_penalised, solve_unpenalised
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.solvers.penalty import Penalty
from tfregress.solvers.problem import Problem
from tfregress.tables.schema import Schema
from tfregress.terms.design import Design


@dataclass(frozen=True)
class _Solution:
    design: Design
    penalty: Penalty
    result: FitResult
    free: np.ndarray
    dependent: np.ndarray | None = None
    validation: CrossValidation | None = None


def fit_run(
    settings: Settings, source: Source, schema: Schema, near: Run | None = None
) -> tuple[Run, CrossValidation | None]:
    started = time.perf_counter()
    with blas_threads(1):
        if isinstance(settings.solver, GradientDescent):
            solution = _descend(settings, settings.solver, source, schema)
        else:
            solution = _solve(settings, source, schema, near)
        design, result = solution.design, solution.result
        estimates = Estimates.of(
            result, design, family_for(schema), solution.free, solution.penalty.alpha > 0
        )
    basis = replace(design.basis, complete=False)
    predictor = Predictor(schema, basis, basis.with_unseen_averaged(result.coef.astype(np.float64)))
    record = {
        "rows": design.rows,
        "settings": settings.to_json(),
        "seed": getattr(settings.solver, "seed", settings.random_state),
        "alpha": solution.penalty.alpha,
        "stop": result.stop.value,
        "metrics": {"loss": result.loss},
        "seconds": {"train": time.perf_counter() - started},
        "notices": _notices(solution, predictor),
    }
    return Run(predictor, estimates, result.history.to_frame(), record), solution.validation


def _solve(settings: Settings, source: Source, schema: Schema, near: Run | None) -> _Solution:
    family = family_for(schema)

    def pose(rows: Source) -> Problem:
        design = settings.design(rows, schema)
        return Problem.of(design, family, settings.penalty(design), settings.standardize)

    if not family.quadratic and settings.alpha != 0 and settings.degree == 1:
        source = source.sparse_if_cheaper().cut_for(4 * schema.outputs)  # It makes many passes.
    problem = pose(source)
    if not problem.penalty.alpha:
        result, dependent = solve_unpenalised(problem)
        free = problem.free & ~dependent[:, None]
        return _Solution(problem.design, problem.penalty, result, free, dependent)
    start, validation, tolerance = None, None, 0.0
    if settings.alpha == "cv":
        problem, validation = cross_validate(problem, pose, settings.folds, settings.random_state)
        start = validation.path[validation.best]
    elif near and problem.design.rows > 1000 * problem.design.basis.size:
        # With so many rows the two bases hardly differ.
        start, tolerance = near.predictor.coef * problem.free, 1e-8
    result = solve_penalised(problem, start, tolerance)
    return _Solution(problem.design, problem.penalty, result, problem.free, None, validation)


def _descend(
    settings: Settings, descent: GradientDescent, source: Source, schema: Schema
) -> _Solution:
    from tfregress.estimators.descent import fit_by_descent

    design, result = fit_by_descent(settings, descent, source, schema)
    return _Solution(design, settings.penalty(design), result, np.ones(result.coef.shape, bool))


def _notices(solution: _Solution, predictor: Predictor) -> list[str]:
    design, stop, notices = solution.design, solution.result.stop, []

    def terms(mask: np.ndarray) -> str:
        return listing(np.array(predictor.term_names)[mask].tolist())

    if design.missing.any():
        counts = zip(predictor.schema.number_names, design.missing.tolist(), strict=True)
        notices.append(filled_notice(dict(counts)))
    constant = design.mean_square == 0
    constant[0] = constant[design.basis.edges[0] :] = False
    if constant.any() and (solution.result.coef[constant] == 0).all():
        notices.append(f"These columns are constant, and get coefficient 0: {terms(constant)}.")
    if solution.dependent is not None and solution.dependent.any():
        notices.append(
            "These columns are linearly dependent on earlier ones, and get coefficient 0: "
            f"{terms(solution.dependent)}."
        )
    if not solution.penalty.alpha and design.basis.size - 1 + design.intercept > design.rows:
        notices.append(
            "There are more terms than rows, so this is one of many exact fits. "
            "A penalty, such as alpha='cv', will predict better."
        )
    if stop.failed:
        notices.append(f"The solver {stop.value}.")
    return notices
