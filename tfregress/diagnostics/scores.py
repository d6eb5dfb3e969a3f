"""Scores of a model on some rows, each in one pass."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from tfregress.linalg.scaling import Moments
from tfregress.prediction.predictor import Predictor, probabilities
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source, add
from tfregress.solvers.null import best_constant

#: What a report calls each score, in the order of its table.
NAMES = {
    "mean_deviance": "deviance",
    "huber_loss": "Huber loss",
    "pinball_loss": "pinball loss",
    "coverage": "coverage",
    "mean_loss": "loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "accuracy",
    "recall": "recall",
    "precision": "precision",
    "log_loss": "log loss",
    "auc": "AUC",
}

# AUC is counted on a histogram of log odds, so that it needs no sorting of all rows. The bins are
# even in asinh(log odds), about 0.0002 wide near zero; fewer serve when there are many classes.
_AUC_BINS = 2**16
_MOST_AUC_BINS = 2**19  # Of all classes together. Each block in flight has its own histogram.
_AUC_RANGE = 7.0


class Scores(NamedTuple):
    values: dict[str, float]
    #: For a classifier, the weight of each `[true, predicted]` pair of classes.
    confusion: np.ndarray | None = None
    #: The label whose recall and precision are among the values.
    rare_class: Any = None


def score(predictor: Predictor, source: Source, shares: Sequence[float] | None = None) -> Scores:
    """Score a model on some rows.

    Args:
        shares: The classes' shares, which tell the rare one. The default is those of these rows.
    """
    source = source.cut_for(predictor.basis.made).map(Block.weighted_rows)
    if predictor.schema.classes is None:
        return _regression_scores(predictor, source)
    return _classification_scores(predictor, source, shares)


def main_score(predictor: Predictor) -> str:
    """Name the score by which a model is compared with its baseline. Lower is better."""
    return "log_loss" if predictor.schema.labels else predictor.family.score or "rmse"


def baseline_name(predictor: Predictor) -> str:
    """Say what the model that has only an intercept predicts."""
    if predictor.schema.offset_columns:
        return "one rate for all" if predictor.schema.exposure else "the offset and a constant"
    return "class shares" if predictor.schema.labels else predictor.family.baseline


def baseline_scores(
    predictor: Predictor, train: Source, scored: Source, shares: Sequence[float] | None = None
) -> Scores:
    """Fit the model that has only an intercept to `train`, and score it."""
    coef = np.zeros_like(predictor.coef)
    schema, train = predictor.schema, train.map(_without_numbers).map(Block.weighted_rows)
    train = train.map(predictor.family.as_fitted)
    mean = target_means(train, schema)
    coef[0] = best_constant(predictor.family, train, mean, bool(schema.offset_columns))
    return score(replace(predictor, coef=coef), scored.map(_without_numbers), shares)


def target_means(source: Source, schema: Schema) -> np.ndarray:
    """Return the mean target, or the classes' shares."""

    def step(block: Block) -> Arrays:
        if schema.labels:
            return np.bincount(block.target, block.weight, len(schema.labels)), block.weight.sum()
        return block.target[None] @ block.weight, block.weight.sum()

    return np.divide(*source.fold(step))


def count_impossible(predictor: Predictor, source: Source) -> int:
    """Count the predictions below zero, beyond rounding, of an amount that is never negative."""
    if predictor.family.link != "identity":
        return 0
    negatives, total, weight = source.fold(
        lambda block: (
            block.weight @ (block.target < 0),
            block.weight @ block.target,
            block.weight.sum(),
        )
    )
    if negatives:
        return 0

    def step(block: Block) -> Arrays:
        predicted = predictor.decide(predictor.block_eta(block.weighted_rows()))
        return (np.count_nonzero(predicted < -1e-6 * total / weight),)

    return int(source.cut_for(predictor.basis.made).fold(step)[0])


def _without_numbers(block: Block) -> Block:
    return replace(block, numbers=block.numbers[:, :0])


def _regression_scores(predictor: Predictor, source: Source) -> Scores:
    """Return RMSE, MAE and R² in the target's units, and the family's own scores."""
    family, split = predictor.family, len(Moments._fields)
    names = list(family.scores(np.ones(1), np.zeros(1)))

    def step(block: Block) -> Arrays:
        eta = predictor.block_eta(block)[:, 0]
        with np.errstate(over="ignore", invalid="ignore"):
            error = family.mean(eta) - block.target
            rows = family.as_fitted(replace(block, offset=eta))
            own = family.scores(rows.target, np.asarray(rows.offset)).values()
            sums = [np.dot(block.weight, part) for part in (error**2, np.abs(error))]
            sums += [rows.weight.sum(), *(np.dot(rows.weight, part) for part in own)]
        return *Moments.of(block.target[:, None], block.weight), *sums

    def merge(left: Arrays, right: Arrays) -> Arrays:
        return *Moments.merge(left[:split], right[:split]), *add(left[split:], right[split:])

    totals = source.fold(step, merge)
    (weight,), _, (variation,), *_ = totals[:split]
    squared, absolute, own_weight, *own = totals[split:]
    values = {name: float(total / own_weight) for name, total in zip(names, own, strict=True)} | {
        "rmse": math.sqrt(squared / weight),
        "mae": float(absolute / weight),
        "r2": float(1 - squared / variation) if variation else math.nan,
    }
    return Scores(values)


def _classification_scores(
    predictor: Predictor, source: Source, shares: Sequence[float] | None
) -> Scores:
    """Return accuracy, the positive or rare class's recall and precision, log loss and AUC.

    With more than two classes, AUC is the mean of each class against the rest.
    """
    outputs = predictor.coef.shape[1]
    classes = max(outputs, 2)
    bins = min(max(_AUC_BINS // outputs, 2**11), _MOST_AUC_BINS // outputs)

    def step(block: Block) -> Arrays:
        eta, target = predictor.block_eta(block), block.target.astype(np.intp)
        chances = probabilities(eta)
        odds = eta if outputs == 1 else special.logit(chances)
        position = np.clip(np.arcsinh(odds) / (2 * _AUC_RANGE) + 0.5, 0, 1) * (bins - 1)
        positive = target[:, None] == np.arange(classes)[-outputs:]
        cell = (np.arange(outputs) * 2 + positive) * bins + position.astype(np.intp)
        hit = np.maximum(chances[np.arange(len(target)), target], np.finfo(float).tiny)
        return (
            np.bincount(target * classes + predictor.schema.choose(eta), block.weight, classes**2),
            -block.weight @ np.log(hit),
            np.bincount(cell.ravel(), block.weight.repeat(outputs), outputs * 2 * bins),
        )

    confusion, log_loss, histogram = source.fold(step)
    confusion, weight = confusion.reshape(classes, classes), confusion.sum()
    actual, predicted = confusion.sum(axis=1), confusion.sum(axis=0)
    sizes = np.where(actual > 0, actual, np.inf) if shares is None else np.array(shares)
    positive = predictor.schema.positive
    rare = rarest(sizes) if positive is None else predictor.schema.labels.index(positive)
    caught = confusion[rare, rare]
    scores = {
        "accuracy": float(confusion.trace() / weight),
        "recall": float(caught / actual[rare]) if actual[rare] else math.nan,
        "precision": float(caught / predicted[rare]) if predicted[rare] else math.nan,
        "log_loss": float(log_loss / weight),
        "auc": _area_under_curve(histogram.reshape(outputs, 2, bins)),
    }
    return Scores(scores, confusion, predictor.schema.labels[rare])


def rarest(shares: Sequence[float] | np.ndarray) -> int:
    """Find the smallest class. Of equals it is the last, which of two is the positive one."""
    return len(shares) - 1 - int(np.argmin(shares[::-1]))


def _area_under_curve(histogram: np.ndarray) -> float:
    negatives, positives = histogram[:, 0], histogram[:, 1]
    ranked_right = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
    pairs = negatives.sum(axis=1) * positives.sum(axis=1)
    return float(np.mean(ranked_right[pairs > 0] / pairs[pairs > 0])) if pairs.any() else math.nan
