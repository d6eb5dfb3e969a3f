"""What a fit has to tell its user."""

import numpy as np

from tfregress.errors import listing
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.runs.run import Run
from tfregress.solvers.history import StopReason
from tfregress.terms.design import Design
from tfregress.terms.predictor import filled_notice

#: The share by which a predicted total may miss the actual one without a warning.
_TOTAL_TOLERANCE = 0.1


def fit_warnings(run: Run, design: Design) -> list[str]:
    """List imputed values, constant and dependent columns, a solver's failure, a missed total."""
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
    return notices + _missed_total(run, design)


def _missed_total(run: Run, design: Design) -> list[str]:
    """Warn if amounts with an exposure do not add up to the actual total.

    An offset weighs each row's rate by `exposure ** (2 - power)`, and only Poisson's power of 1
    makes that the exposure itself.
    """
    predictor, exposure = run.predictor, design.schema.exposure
    if exposure is None or not predictor.family.has_dispersion:
        return []

    def totals(block: Block) -> Arrays:
        block = block.weighted_rows()
        predicted = predictor.family.mean(design.basis.eta(block, predictor.coef)[:, 0])
        return np.dot(block.weight, predicted), np.dot(block.weight, block.target)

    predicted, actual = design.source.fold(totals)
    if not actual or abs(predicted / actual - 1) <= _TOTAL_TOLERANCE:
        return []
    return [
        f"On the training rows, the predicted total is {predicted / actual:.2f} times the actual "
        f"one. In this family, rows with a small {exposure!r} have much weight. To match the "
        f"total, fit the target divided by {exposure!r}, with {exposure!r} as the weights and "
        "not as the exposure."
    ]


def weight_notices(weights: Weights) -> list[str]:
    """Say how the weights that the user gave were read. That is no cause for a warning."""
    notices = []
    if weights.uneven:
        notices.append(
            "The weights are relative, so each row is one observation. If they count copies of "
            "their rows, set weight_kind='counts' (--weight-kind counts)."
        )
    if weights.class_factors is not None:
        notices.append(
            "Balancing or weighting the classes shifts the probabilities towards the classes that "
            "gain weight, so they no longer match how often each class occurs."
        )
    return notices
