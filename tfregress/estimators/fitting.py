"""From an estimator's settings and its rows to a finished run."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from tfregress.blocks.source import Source
from tfregress.blocks.splits import hold_out
from tfregress.blocks.threads import blas_threads
from tfregress.errors import DataError, SettingError, listing
from tfregress.export.run import Run
from tfregress.history import FitResult
from tfregress.inference import Estimates
from tfregress.model import LinearModel
from tfregress.objectives import CrossEntropy, ElasticNet, Loss, SquaredError
from tfregress.predictor import Predictor, filled_notice
from tfregress.selection import CrossValidation, cross_validate
from tfregress.solvers.exact import solve_penalised, solve_unpenalised
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.solvers.problem import Problem
from tfregress.tables.schema import Schema
from tfregress.terms.design import Design, learn_design
from tfregress.terms.monomials import Monomials
from tfregress.terms.scaling import Scaling


@dataclass(frozen=True)
class Settings:
    """An estimator's arguments, checked. An `alpha` of `None` is one over the total weight."""

    degree: int = 1
    alpha: float | Literal["cv"] | None = 0.0
    l1_ratio: float = 0.0
    fit_intercept: bool = True
    standardize: bool = True
    solver: Literal["auto"] | GradientDescent = "auto"
    folds: int = 5
    random_state: int = 0
    class_weight: Mapping[Any, float] | Literal["balanced"] | None = None

    def __post_init__(self) -> None:
        number, whole = int | float | np.integer | np.floating, int | np.integer
        alpha, ratio, descends = self.alpha, self.l1_ratio, isinstance(self.solver, GradientDescent)
        is_strength = 0 <= alpha < np.inf if isinstance(alpha, number) else alpha in ("cv", None)
        seed, folds = self.random_state, self.folds
        for name, rule, holds in [
            ("degree", "a whole number", isinstance(self.degree, whole)),
            ("alpha", "'cv' or a number of at least 0", is_strength),
            ("l1_ratio", "from 0 to 1", isinstance(ratio, number) and 0 <= ratio <= 1),
            ("solver", "'auto' or a GradientDescent", descends or self.solver == "auto"),
            ("folds", "from 2 to 100", isinstance(folds, whole) and 2 <= folds <= 100),
            ("random_state", "a whole number of at least 0", isinstance(seed, whole) and seed >= 0),
        ]:
            if not holds:
                raise SettingError(f"{name} must be {rule}, not {getattr(self, name)!r}.")
        if ratio and alpha == 0:
            raise SettingError("l1_ratio does nothing while alpha is 0. Set alpha, or use 'cv'.")
        if descends and alpha == "cv":
            raise SettingError("alpha='cv' needs the exact solvers: use solver='auto'.")

    def check_size(self, schema: Schema) -> None:
        """Refuse too high a degree before any row is read."""
        Monomials(len(schema.number_names), self.degree)

    def to_json(self) -> dict[str, Any]:
        saved = dict(vars(self))
        if isinstance(self.solver, GradientDescent):
            saved["solver"] = self.solver.to_json()
        if isinstance(self.class_weight, Mapping):  # JSON's keys would turn labels into text.
            saved["class_weight"] = list(self.class_weight.items())
        if self.class_weight is None:
            del saved["class_weight"]
        return saved


@dataclass(frozen=True)
class _Solution:
    design: Design
    penalty: ElasticNet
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
        estimates = Estimates.of(result, design, solution.free, solution.penalty.alpha > 0)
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


def loss_for(schema: Schema) -> Loss:
    return SquaredError() if schema.classes is None else CrossEntropy()


def _design(settings: Settings, source: Source, schema: Schema) -> Design:
    if settings.degree > 1 and source.is_sparse:
        raise DataError("Polynomial terms would make a sparse X dense. Pass X.toarray() instead.")
    # Without a penalty the exact optimum is the same on any scale, so take the accurate one.
    scale = settings.standardize or (settings.alpha == 0 and settings.solver == "auto")
    return learn_design(source, schema, settings.degree, settings.fit_intercept, scale)


def _penalty(settings: Settings, design: Design) -> ElasticNet:
    alpha = 1 / design.weight if settings.alpha in (None, "cv") else settings.alpha
    return ElasticNet(float(alpha), float(settings.l1_ratio))


def _solve(settings: Settings, source: Source, schema: Schema, near: Run | None) -> _Solution:
    def pose(rows: Source) -> Problem:
        design = _design(settings, rows, schema)
        return Problem.of(
            design, loss_for(schema), _penalty(settings, design), settings.standardize
        )

    if schema.classes is not None and settings.alpha != 0 and settings.degree == 1:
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
    validation = {}
    if descent.validation_fraction:
        source, validation["val"] = hold_out(
            source, descent.validation_fraction, len(schema.labels), descent.seed
        )
        if not validation["val"].count_rows():
            raise DataError(
                f"The rows are too few to hold out {descent.validation_fraction:.0%} of them. "
                "Raise validation_fraction, or set it to 0."
            )
    design, model = untrained_model(settings, source, schema)
    result = descent.minimize(model, loss_for(schema), design.source, validation)
    penalty = _penalty(settings, design)
    if not penalty.alpha:
        result = replace(result, coef=_from_references(result.coef, design))
    return _Solution(design, penalty, result, np.ones(result.coef.shape, bool))


def untrained_model(
    settings: Settings, source: Source, schema: Schema
) -> tuple[Design, LinearModel]:
    """Build the layers that descent steps on: only the columns are scaled, and only if asked."""
    design = _design(settings, source, schema)
    basis, penalty = design.basis, _penalty(settings, design)
    if not (settings.standardize and basis.monomials.linear):
        basis = replace(basis, term_scaling=Scaling.identity(basis.monomials.count))
    zeros = np.zeros((basis.size, schema.outputs))
    model = LinearModel.from_basis(
        basis, zeros, design.intercept, penalty if penalty.alpha else None
    )
    return replace(design, basis=basis), model


def _from_references(coef: np.ndarray, design: Design) -> np.ndarray:
    """Restate the same predictions with the first class and each first level at zero."""
    coef = coef - coef[:, :1] if coef.shape[1] > 1 else coef.copy()
    edges = design.basis.edges
    for level in design.reference_levels:
        column, shift = np.searchsorted(edges, level, "right") - 1, coef[level].copy()
        coef[edges[column] : edges[column + 1]] -= shift
        coef[slice(1) if design.intercept else slice(*edges[:2])] += shift
    return coef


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
