"""What a fit has to tell its user."""

import numpy as np

from tfregress.errors import listing
from tfregress.prediction.predictor import filled_notice
from tfregress.rows.weights import Weights
from tfregress.runs.model import Model
from tfregress.solvers.design import Design
from tfregress.solvers.history import StopReason


def fit_warnings(run: Model, design: Design) -> list[str]:
    """List imputed values, constant and dependent columns, and a solver's failure."""
    predictor, dependent, notices = run.predictor, run.estimates.dependent, []

    def terms(mask: np.ndarray) -> str:
        return listing(np.array(predictor.term_names)[mask].tolist())

    if design.missing.any():
        counts = zip(predictor.schema.number_names, design.missing.tolist(), strict=True)
        notices.append(filled_notice(dict(counts)))
    constant = design.constant
    if constant.any() and (predictor.coef[constant] == 0).all():
        notices.append(f"These columns are constant, and get coefficient 0: {terms(constant)}.")
    if dependent is not None and dependent.any():
        notices.append(
            "These terms are linearly dependent on others, so they are not identified and get no "
            f"estimate: {terms(dependent)}."
        )
    unpenalised = np.count_nonzero(~design.basis.is_smooth) - 1 + design.intercept
    if not run.record.alpha and unpenalised > design.rows:
        notices.append(
            "There are more terms than rows, so this is one of many exact fits. "
            "A penalty, such as alpha='cv', will predict better."
        )
    if (stop := StopReason(run.record.stop)).failed:
        notices.append(f"The solver {stop.value}.")
    return notices


def weight_notices(weights: Weights) -> list[str]:
    """Say how the weights that the user gave were read. That is no cause for a warning."""
    notices = []
    if weights.uneven:
        notices.append(
            "The weights were read as relative weights, so each row is one observation. If each "
            "is a count of rows, set weight_kind='counts' (--weight-kind counts)."
        )
    if weights.class_factors is not None:
        notices.append(
            "Balancing or weighting the classes shifts the probabilities towards the classes that "
            "gain weight, so they no longer match how often each class occurs."
        )
    return notices
