"""How good a model is on some rows, and how good its baseline is. All that scores calls these."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfregress.diagnostics.scores import classification_scores, regression_scores, target_means
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.solvers.null import best_constant


@dataclass(frozen=True)
class Assessment:
    """A model's scores on some rows. It keeps both, for whatever else is to be asked of them.

    Attributes:
        class_shares: Those that told the rare class, unless these rows did.
        confusion: For a classifier, the weight of each `[true, predicted]` pair of classes.
        rare_class: The label whose recall and precision are among the scores.
    """

    predictor: Predictor
    rows: Source
    scores: dict[str, float]
    class_shares: Sequence[float] | None = None
    confusion: np.ndarray | None = None
    rare_class: Any = None


def assess(
    predictor: Predictor, rows: Source, class_shares: Sequence[float] | None = None
) -> Assessment:
    """Score a model in one pass. To score a part of the rows, give `rows.where(...)`.

    Args:
        class_shares: Those of the training rows, so that every file has the same rare class. By
            default the rare class is that of these rows.
    """
    scored = rows.cut_for(predictor.basis.made).map(Block.weighted_rows)
    if predictor.schema.classes is None:
        return Assessment(predictor, rows, regression_scores(predictor, scored))
    scores, confusion, rare = classification_scores(predictor, scored, class_shares)
    rare_class = predictor.schema.labels[rare]
    return Assessment(predictor, rows, scores, class_shares, confusion, rare_class)


def assess_baseline(
    like: Predictor,
    rows: Source,
    class_shares: Sequence[float] | None = None,
    train: Source | None = None,
) -> Assessment:
    """Score the model that has the family and any offset of `like`, and only an intercept.

    Args:
        train: The rows to which the intercept is fitted. By default, those that are scored.
    """
    baseline = _intercept_only(like, rows if train is None else train)
    return assess(baseline, rows.map(_without_numbers), class_shares)


def _intercept_only(like: Predictor, rows: Source) -> Predictor:
    schema = like.schema
    rows = rows.map(_without_numbers).map(Block.weighted_rows).map(like.family.as_fitted)
    mean = target_means(rows, schema)
    # Rows without some class, or without any event, would have an infinite intercept.
    if schema.labels:
        mean = mean.clip(1e-12, 1 - 1e-12)
    with np.errstate(divide="ignore"):
        constant = best_constant(like.family, rows, mean, bool(schema.offset_columns))
    coef = np.zeros_like(like.coef)
    coef[0] = np.nan_to_num(constant, neginf=-100)
    return replace(like, coef=coef, correction=None)


def _without_numbers(block: Block) -> Block:
    """An intercept reads no columns, so they need not be copied with their rows."""
    return replace(block, numbers=block.numbers[:, :0])
