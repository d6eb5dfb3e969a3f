"""From a spec and its rows to a model."""

import time
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from tfregress.accelerator.gpu_choice import FitWork, choose_accelerator, may_use_a_device
from tfregress.diagnostics.diagnostics import LazyDiagnostics
from tfregress.diagnostics.totals import TableTotals
from tfregress.families import Family, family_for
from tfregress.families.logged import Logged, log_targets
from tfregress.fitting.eventless import Eventless
from tfregress.fitting.monotone import check_monotone
from tfregress.fitting.network import Added, add_network
from tfregress.fitting.notices import fit_notices
from tfregress.fitting.spec import Spec
from tfregress.formula.formula import AUTO
from tfregress.inference.calibration import LazySpread
from tfregress.inference.estimates import BIASED, INEXACT, Estimates
from tfregress.inference.infer import infer
from tfregress.prediction.predictor import Predictor
from tfregress.prediction.ranges import Ranges
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter
from tfregress.rows.threads import blas_threads
from tfregress.rows.weights import Weights
from tfregress.runs.model import Model, Record
from tfregress.selection.cross_validation import CrossValidation, cross_validate
from tfregress.selection.search import choose_formula
from tfregress.solvers.design import Design
from tfregress.solvers.extrapolation import for_new_rows
from tfregress.solvers.null import predicted_rows
from tfregress.solvers.problem import Problem
from tfregress.solvers.solution import Solution
from tfregress.solvers.solve import solve
from tfregress.terms.monotone import check_terms, with_unseen_in_order
from tfregress.training.gradient_descent import GradientDescent

_Solved: TypeAlias = tuple[Solution, Estimates, CrossValidation | None]

# The warm-started paths of five folds, and that of all rows, take about as long as this many fits.
_SOLVES_IN_A_CROSS_VALIDATION = 30


def fit(
    spec: Spec, rows: Source, schema: Schema, splitter: Splitter, near: Model | None = None
) -> Model:
    """Fit rows that are encoded. `near`, a fit of nearly the same rows, may be a warm start."""
    started = time.perf_counter()

    # 1. Settle what the spec leaves open.
    spec.check_size(schema)
    check_monotone(schema, family_for(schema, spec.family))
    spec = spec.for_errors().seeded(rows)
    weights = given_weights = spec.weights(rows, schema)
    is_auto = spec.formula == AUTO
    if is_auto:
        spec = _with_chosen_formula(spec, rows, schema, weights, splitter)
    if spec.parsed:
        schema = spec.parsed.counted(schema, rows, weights.counts)
    if schema.monotone:
        check_terms(spec.terms(schema), schema)
    family = family_for(schema, spec.family)

    # 2. Put the rows as the loss takes them.
    source = weights.apply(log_targets(rows) if spec.logs_target else rows)
    eventless = Eventless.of(spec, source, schema, family)
    if eventless.masks:
        source = eventless.without(source)
        weights = spec.weights(eventless.without(rows), schema)
    source = _accelerated(spec, source, schema, family)

    # 3. Find the coefficients and their errors.
    with blas_threads(1):
        solution, estimates, validation = _solve_and_infer(
            spec, source, schema, family, weights, splitter, near
        )
    problem = solution.problem

    # 4. Make them predict for any row.
    predictor = _predictor(spec, rows, schema, solution, eventless, weights)
    if is_auto or predictor.basis.has_smooths:
        predictor = predictor.with_floor_of(rows)
    estimates = eventless.in_estimates(estimates, problem.design, predictor.coef)

    # 5. Add a network, as far as it helps.
    added = add_network(spec, solution, predictor, splitter) if spec.network else Added(predictor)
    predictor = added.predictor

    # 6. Let the intervals follow the noise, unless the fit is a textbook's.
    noise = estimates.noise
    if noise and noise.dispersion > 0 and (is_auto or solution.smoothing or predictor.correction):
        calibration = LazySpread.of(solution, predictor, noise, weights, splitter, added.held)
        estimates = replace(estimates, noise=replace(noise, calibration=calibration))
    if is_auto:
        estimates = estimates.after_search()

    # 7. Record how it went.
    notices = fit_notices(predictor, solution, estimates, source, weights, eventless)
    record = Record(
        rows=problem.design.rows,
        settings=spec.to_json(),
        seed=getattr(spec.solver, "seed", spec.seed),
        alpha=problem.penalty.alpha,
        stop=solution.stop.value,
        metrics={"loss": solution.loss},
        seconds={"train": time.perf_counter() - started},
        notices=(*notices, *added.notices),
        network=added.facts,
    )
    diagnostics = LazyDiagnostics.of(predictor, estimates, rows)
    totals = TableTotals.of(predictor, rows, given_weights)
    steps = solution.history
    return Model(
        predictor, estimates, steps, record, diagnostics, validation, totals, added.history
    )


def _with_chosen_formula(
    spec: Spec, rows: Source, schema: Schema, weights: Weights, splitter: Splitter
) -> Spec:
    free_link = spec.family is None and not (schema.labels or schema.offset_columns)
    family = family_for(schema, spec.family)
    rows, has_groups = weights.apply(splitter.marked(rows)), splitter.groups is not None
    with blas_threads(1):
        chosen = choose_formula(rows, schema, family, weights, free_link, has_groups)
    return replace(spec, formula=chosen)


def _accelerated(spec: Spec, source: Source, schema: Schema, family: Family) -> Source:
    device = spec.device
    if spec.solver != "auto" or not may_use_a_device(device):
        return source
    if spec.l1_ratio and device == "auto":  # The lasso's passes read only a few columns.
        return source
    terms = spec.terms(schema)
    dense = 1 + sum(term.size for term in terms if term.nonzeros is None)
    work = FitWork(
        family,
        rows=sum(source.sizes),
        columns=len(schema.number_names),
        dense=dense,
        scattered=sum(term.nonzeros or 0 for term in terms),
        width=1 + sum(term.size for term in terms) + sum(map(len, schema.levels.values())),
        solves=_SOLVES_IN_A_CROSS_VALIDATION if spec.alpha == "cv" else 1,
    )
    obstacle = "it has smooth terms" if any(term.is_smooth for term in terms) else ""
    return replace(source, accelerator=choose_accelerator(device, source, work, obstacle))


def _predictor(
    spec: Spec,
    rows: Source,
    schema: Schema,
    solution: Solution,
    eventless: Eventless,
    weights: Weights,
) -> Predictor:
    """Give effects to the levels that the solver did not see, and bound what new rows may do."""
    problem, design = solution.problem, solution.problem.design
    basis = replace(design.basis, complete=False)
    coef = basis.with_unseen_averaged(solution.coef.astype(float))
    coef = with_unseen_in_order(basis, schema, coef, design.mean_square)
    coef = eventless.with_effects(basis, coef, weights)
    family = answering_family(spec, problem.family, design, coef)
    if solution.smoothing:
        basis = basis.with_ridges(problem.l2[:, 0])
    if problem.strengths is not None:
        basis = for_new_rows(solution, basis, coef, family.link)
    return Predictor(schema, basis, coef, family, Ranges.of(rows, schema, basis))


def answering_family(spec: Spec, fitted: Family, design: Design, coef: np.ndarray) -> Family:
    """Return the family that predicts in the target's units, even if its log was fitted."""
    if not spec.logs_target:
        return fitted
    return Logged(fitted).corrected(predicted_rows(design, coef))


def _solve_and_infer(
    spec: Spec,
    source: Source,
    schema: Schema,
    family: Family,
    weights: Weights,
    splitter: Splitter,
    near: Model | None,
) -> _Solved:
    """Pose the problem, choose its penalty if that is asked for, solve it, and infer the errors."""
    if isinstance(spec.solver, GradientDescent):
        return _descend(spec, spec.solver, source, schema, splitter)
    if _makes_many_plain_passes(spec, schema, family) and not source.accelerator:
        source = source.sparse_if_cheaper().cut_for(outputs=family.outputs)
    posed = replace(spec.pose(source, schema, family), count=weights.count)

    validation = None
    if spec.alpha == "cv" and posed.penalty.alpha:
        folds = splitter.folds(spec.folds, posed.design.source, schema, spec.seed)
        pose = partial(spec.pose, schema=schema, family=family)
        chosen, validation = cross_validate(posed, pose, folds)
        solution = solve(chosen, start=validation.path[validation.best])
    elif near and _is_warm_start(near, spec, posed):
        solution = solve(posed, start=near.predictor.coef * posed.free, tolerance=1e-8)
    else:
        solution = solve(posed)
    return solution, infer(solution, posed, weights, spec.cov_type), validation


def _makes_many_plain_passes(spec: Spec, schema: Schema, family: Family) -> bool:
    """Tell whether the solver will multiply by the raw columns often enough to drop their zeros."""
    if spec.alpha == 0 or family.quadratic:
        return False
    return all(term.plain for term in spec.terms(schema) if len(term.numbers))


def _is_warm_start(near: Model, spec: Spec, problem: Problem) -> bool:
    """Tell whether a model has the same terms, and so many rows that its scaling agrees."""
    size = problem.design.basis.size
    if not problem.penalty.alpha:
        return False
    same_formula = near.record.settings.get("formula") == spec.formula
    return same_formula and near.predictor.basis.size == size and problem.design.rows > 1000 * size


def _descend(
    spec: Spec, descent: GradientDescent, source: Source, schema: Schema, splitter: Splitter
) -> _Solved:
    from tfregress.fitting.descent import fit_by_descent

    solution = fit_by_descent(spec, descent, source, schema, splitter)
    reason = BIASED if solution.problem.penalty.alpha else INEXACT
    return solution, Estimates.without_errors(solution.in_own_units(), reason), None
