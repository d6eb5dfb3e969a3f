"""Fitting by gradient descent. This needs TensorFlow, so the estimators import it on use."""

from dataclasses import replace

import numpy as np

from tfregress.blocks.source import Source
from tfregress.blocks.splits import hold_out
from tfregress.errors import DataError
from tfregress.estimators.settings import Settings
from tfregress.history import FitResult
from tfregress.model import LinearModel
from tfregress.objectives import CrossEntropy, ElasticNet, Loss, SquaredError
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.tables.schema import Schema
from tfregress.terms.design import Design
from tfregress.terms.scaling import Scaling


def loss_for(schema: Schema) -> Loss:
    return SquaredError() if schema.classes is None else CrossEntropy()


def fit_by_descent(
    settings: Settings, descent: GradientDescent, source: Source, schema: Schema
) -> tuple[Design, FitResult]:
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
    if not settings.penalty(design).alpha:
        result = replace(result, coef=_from_references(result.coef, design))
    return design, result


def untrained_model(
    settings: Settings, source: Source, schema: Schema
) -> tuple[Design, LinearModel]:
    """Build the layers that descent steps on: only the columns are scaled, and only if asked."""
    design = settings.design(source, schema)
    basis, penalty = design.basis, settings.penalty(design)
    if not (settings.standardize and basis.monomials.linear):
        basis = replace(basis, term_scaling=Scaling.identity(basis.monomials.count))
    zeros = np.zeros((basis.size, schema.outputs))
    regularizer = ElasticNet(penalty.alpha, penalty.l1_ratio) if penalty.alpha else None
    model = LinearModel.from_basis(basis, zeros, design.intercept, regularizer)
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
