"""From an estimator's settings and its rows to a finished run."""

import time
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from tfregress.accelerator.gpu_choice import FitWork, choose_accelerator, may_use_a_device
from tfregress.diagnostics.census import Census
from tfregress.families import Family, family_for
from tfregress.families.logged import Logged, log_targets
from tfregress.fitting.eventless import Eventless
from tfregress.fitting.notices import fit_warnings, weight_notices
from tfregress.fitting.solving import solve_and_infer
from tfregress.fitting.spec import Spec
from tfregress.formula.formula import AUTO
from tfregress.prediction.predictor import Predictor
from tfregress.prediction.ranges import Ranges
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter
from tfregress.rows.threads import blas_threads
from tfregress.rows.weights import Weights
from tfregress.runs.model import Model
from tfregress.runs.record import Record
from tfregress.selection.cross_validation import CrossValidation
from tfregress.selection.search import choose_formula
from tfregress.solvers.design import Design
from tfregress.solvers.null import predicted_rows

# The warm-started paths of five folds, and that of all rows, take about as long as this many fits.
_SOLVES_IN_A_CROSS_VALIDATION = 30


def accelerated(settings: Spec, source: Source, schema: Schema, family: Family) -> Source:
    device = settings.device
    if settings.solver != "auto" or not may_use_a_device(device):
        return source
    if settings.l1_ratio and device == "auto":  # The lasso's passes read only a few columns.
        return source
    terms = settings.terms(schema)
    dense = 1 + sum(term.size for term in terms if term.nonzeros is None)
    work = FitWork(
        family,
        rows=sum(source.sizes),
        columns=len(schema.number_names),
        dense=dense,
        scattered=sum(term.nonzeros or 0 for term in terms),
        width=1 + sum(term.size for term in terms) + sum(map(len, schema.levels.values())),
        solves=_SOLVES_IN_A_CROSS_VALIDATION if settings.alpha == "cv" else 1,
    )
    obstacle = "it has smooth terms" if any(term.is_smooth for term in terms) else ""
    return replace(source, accelerator=choose_accelerator(device, source, work, obstacle))


@dataclass(frozen=True)
class Fit:
    """A run, the notices that are also warnings, and any cross-validation of its penalty."""

    run: Model
    warnings: list[str]
    validation: CrossValidation | None


def fit_run(
    settings: Spec, source: Source, schema: Schema, splitter: Splitter, near: Model | None = None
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
        solved = solve_and_infer(settings, source, schema, family, weights, splitter, near)
    result, estimates = solved.solution, solved.estimates
    problem, design = result.problem, result.problem.design
    basis = replace(design.basis, complete=False)
    if result.smoothing:
        basis = basis.with_ridges(problem.l2[:, 0])
    coef = basis.with_unseen_averaged(result.coef.astype(float))
    if eventless.masks:
        coef = eventless.with_effects(basis, coef, weights)
        aside = basis.is_level & (design.mean_square == 0)
        estimates = replace(estimates, coef=np.where(aside[:, None], coef, estimates.coef))
    family = answering_family(settings, problem.family, design, coef)
    if basis.has_smooths and family.link == "log":
        basis = replace(basis, limits=design.range_of_smooths(coef))
    predictor = Predictor(schema, basis, coef, family, Ranges.of(given, schema, basis))
    record = Record(
        rows=design.rows,
        settings=settings.to_json(),
        seed=getattr(settings.solver, "seed", cast(int, settings.random_state)),
        alpha=problem.penalty.alpha,
        stop=result.stop.value,
        metrics={"loss": result.loss},
        seconds={"train": time.perf_counter() - started},
        notices=[],
    )
    run = Model(
        predictor, estimates, result.history, record, Census.of(predictor, estimates, given)
    )
    fallbacks, places = source.accelerator.report()
    warnings = [*fit_warnings(run, design), *estimates.warnings, *fallbacks]
    record.notices = [
        *warnings,
        *eventless.notices,
        *weight_notices(weights),
        *estimates.notices,
        *places,
    ]
    return Fit(run, warnings, solved.validation)


def _with_chosen_formula(settings: Spec, source: Source, schema: Schema, weights: Weights) -> Spec:
    free_link = settings.family is None and not (schema.labels or schema.offset_columns)
    family = family_for(schema, settings.family)
    with blas_threads(1):
        chosen = choose_formula(weights.apply(source), schema, family, weights, free_link)
    return replace(settings, formula=chosen)


def _eventless(settings: Spec, source: Source, schema: Schema, family: Family) -> Eventless:
    """Only an exact fit without a penalty has to set levels aside."""
    is_free = settings.alpha == 0 and settings.solver == "auto"
    if not (is_free and schema.levels and family.link == "log" and family.allows(np.zeros(1))[0]):
        return Eventless(source, schema, {})
    return Eventless.of(source, schema, settings.terms(schema))


def answering_family(settings: Spec, fitted: Family, design: Design, coef: np.ndarray) -> Family:
    """Return the family that predicts in the target's units, even if its log was fitted."""
    if not settings.logs_target:
        return fitted
    return Logged(fitted).corrected(predicted_rows(design, coef))
