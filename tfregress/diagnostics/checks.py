"""Small summaries of how a model fits some rows. They hold counts, means and quantiles, no row."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from tfregress.diagnostics.assessment import Assessment, assess, assess_baseline
from tfregress.diagnostics.leaks import leaks
from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.inference.estimates import Estimates
from tfregress.prediction.predictor import Predictor, probabilities
from tfregress.rows.block import Block, are_ones
from tfregress.rows.source import Source

# A chance is kept this far from 0 and 1, which is about seven standard deviations.
_LEAST_CHANCE = 1e-12


class Residuals(NamedTuple):
    """Each row's residual, in its own units and on the scale of a standard normal.

    Attributes:
        kind: `"plain"`, `"log"`, `"quantile"` or `"deviance"`.
    """

    kind: str
    values: np.ndarray
    standardised: np.ndarray


def residuals(
    family: Family,
    target: np.ndarray,
    eta: np.ndarray,
    weight: np.ndarray,
    dispersion: Any = None,
) -> Residuals:
    """Return the residuals that suit a family.

    Counts and amounts get randomised quantile residuals (Dunn and Smyth, 1996): `Φ⁻¹(u)`, with `u`
    drawn evenly between `P(Y < target)` and `P(Y <= target)`.

    Args:
        dispersion: One for all rows, or one for each. By default it is 1, or Pearson's estimate if
            the family has a dispersion.
    """
    if isinstance(family, Logged):
        return _scaled("log", np.log(target) - eta, weight)
    if family.link == "identity":
        return _scaled("plain", target - family.mean(eta), weight)
    if dispersion is None and family.has_dispersion:
        pearson = family.slope(target, eta) ** 2 / family.information(target, eta)
        dispersion = float(np.average(pearson, weights=weight))
    if not np.any(dispersion):
        dispersion = 1.0
    chances = family.cumulative(target, eta, dispersion)
    if chances is None:
        losses = family.numpy_loss(target, eta)
        perfect = np.fmin(family.numpy_loss(target, family.start(target + _LEAST_CHANCE)), losses)
        roots = np.sign(target - family.mean(eta)) * np.sqrt(2 * (losses - perfect))
        return _scaled("deviance", roots, weight)
    below, at_most = chances
    drawn = below + (at_most - below) * np.random.default_rng(0).random(len(target))
    normal = special.ndtri(np.clip(drawn, _LEAST_CHANCE, 1 - _LEAST_CHANCE))
    return Residuals("quantile", normal, normal)


def _scaled(kind: str, values: np.ndarray, weight: np.ndarray) -> Residuals:
    centred = values - np.average(values, weights=weight)
    deviation = np.sqrt(np.average(centred**2, weights=weight))
    return Residuals(kind, values, centred / (deviation or 1))


#: Lists of numbers by name. Each function below says which it gives.
Summary = dict[str, Any]

_CELLS = 64, 44
_MOST_POINTS = 200
# A group's mean is of at least so many rows, so that it tells nobody's target.
_FEWEST_ROWS = 5
# The most classes that get curves, and a row of the confusion matrix.
_MOST_CURVES = 8
_MOST_CLASSES = 20


@dataclass(frozen=True)
class Checks:
    """What a report shows of a model's errors. A summary that does not apply is empty.

    Attributes:
        rows: How many rows were summarised. An older run folder has none.
        scores, baseline, rare_class, leaks: On those rows, unless the run's record has its own.
        by_class: For each of the leading classes its `label`, `calibration` and ranking curves.
    """

    rows: int = 0
    scores: dict[str, float] = field(default_factory=dict)
    baseline: dict[str, float] = field(default_factory=dict)
    rare_class: Any = None
    leaks: list[str] = field(default_factory=list)
    residuals: Summary = field(default_factory=dict)
    quantiles: Summary = field(default_factory=dict)
    calibration: Summary = field(default_factory=dict)
    confusion: Summary = field(default_factory=dict)
    by_class: list[Summary] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        predictor: Predictor,
        estimates: Estimates,
        rows: Block,
        assessment: Assessment | None = None,
    ) -> Self:
        """Summarise some rows, and score them too, unless they are a sample of an assessment's."""
        rows = rows.weighted_rows()
        if not len(rows):
            return cls()
        checks = cls(len(rows))
        eta = _eta(predictor, rows)
        if assessment is None:
            source = Source.of_block(rows)
            assessment = assess(predictor, source)
            checks = replace(
                checks,
                scores=assessment.scores,
                baseline=assess_baseline(predictor, source).scores,
                rare_class=assessment.rare_class,
                leaks=leaks(predictor, rows),
            )
        if predictor.schema.labels:
            return replace(checks, **_classification(predictor, rows, eta, assessment))
        dispersion = _dispersion(predictor, estimates, rows)
        with np.errstate(all="ignore"):
            return replace(checks, **_regression(predictor, rows, eta[:, 0], dispersion))


def _eta(predictor: Predictor, rows: Block) -> np.ndarray:
    blocks = Source.of_block(rows).cut_for(predictor.basis.made)
    return np.concatenate(list(blocks.each(predictor.block_eta)))


def _dispersion(predictor: Predictor, estimates: Estimates, rows: Block) -> Any:
    """Return the fit's dispersion, unless weights make it that of a row of weight 1."""
    noise = estimates.noise
    if not (noise and predictor.family.has_dispersion and are_ones(rows.weight)):
        return None
    if noise.rates and noise.dispersion:
        return noise.of_amounts(predictor.family, rows)
    return noise.dispersion


def _regression(
    predictor: Predictor, rows: Block, eta: np.ndarray, dispersion: np.ndarray | float | None
) -> dict[str, Any]:
    family = predictor.family
    target = rows.target.astype(np.float64)
    weight = rows.weight
    predicted = np.asarray(family.mean(eta))
    kind, values, standardised = residuals(family, target, eta, weight, dispersion)
    is_log = family.link == "log"
    along = np.log10(predicted) if is_log else predicted
    if not np.isfinite([np.ptp(along), np.ptp(values), np.ptp(standardised)]).all():
        return {}
    trend = means_by_tenth(along, values, weight)
    is_quantile = (family.base if isinstance(family, Logged) else family).kink
    return {
        "residuals": {"kind": kind, "log": is_log, "trend": trend} | density(along, values, weight),
        "quantiles": normal_quantiles(standardised, weight),
        "calibration": {} if is_quantile else _calibration(predictor, rows, predicted),
    }


def _calibration(predictor: Predictor, rows: Block, predicted: np.ndarray) -> Summary:
    """Give `means_by_tenth` of the target, or of its rate `per` unit of an exposure.

    Sorted by their predicted counts, rows would fall into groups by exposure and not by risk.
    """
    schema = predictor.schema
    family = predictor.family
    if rows.offset is None or family.link != "log":
        return means_by_tenth(predicted, rows.target, rows.weight)
    exposure = np.exp(rows.offset)
    eta = _eta(predictor, replace(rows, offset=None))
    rate = np.asarray(family.mean(eta[:, 0]))
    means = means_by_tenth(rate, rows.target / exposure, rows.weight * exposure)
    if not means:
        return {}
    factors = []
    if schema.exposure:
        factors.append(schema.exposure)
    if schema.offset:
        factors.append(f"exp({schema.offset})")
    return means | {"per": " * ".join(factors)}


def _classification(
    predictor: Predictor, rows: Block, eta: np.ndarray, assessment: Assessment
) -> dict[str, Any]:
    counts = assessment.confusion
    assert counts is not None
    labels = predictor.schema.labels
    chances = probabilities(eta)
    commonest = np.argsort(-counts.sum(axis=1), kind="stable")
    if len(labels) > 2:
        curved = sorted(commonest[:_MOST_CURVES])
    else:
        curved = [labels.index(assessment.rare_class)]
    by_class = []
    for at in curved:
        is_one = rows.target == at
        if 0 < np.count_nonzero(is_one) < len(rows):
            calibration = means_by_tenth(chances[:, at], is_one, rows.weight)
            curves = ranking_curves(chances[:, at], is_one, rows.weight)
            by_class.append({"label": labels[at], "calibration": calibration} | curves)
    kept = np.sort(commonest[:_MOST_CLASSES])
    confusion = {
        "labels": [labels[at] for at in kept],
        "counts": counts[np.ix_(kept, kept)].tolist(),
        "totals": counts[kept].sum(axis=1).tolist(),
    }
    return {"confusion": confusion, "by_class": by_class}


def means_by_tenth(predicted: np.ndarray, actual: np.ndarray, weight: np.ndarray) -> Summary:
    """Group the rows by prediction, in tenths or in fewer groups if the rows are few.

    Returns:
        Each group's mean `predicted` and `actual`, and the standard `error` of the latter.
    """
    groups = min(10, len(predicted) // (2 * _FEWEST_ROWS))
    edges = np.quantile(predicted, np.arange(1, groups) / max(groups, 1))
    _, group = np.unique(np.searchsorted(edges, predicted), return_inverse=True)
    share = weight / np.bincount(group, weight)[group]
    means = {"predicted": np.bincount(group, share * predicted)}
    means["actual"] = np.bincount(group, share * actual)
    means["error"] = np.sqrt(np.bincount(group, (share * (actual - means["actual"][group])) ** 2))
    kept = np.bincount(group) >= _FEWEST_ROWS
    return {name: values[kept].tolist() for name, values in means.items()} if kept.any() else {}


def density(x: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Summary:
    """Count points on a grid, and give the `x`, `y` and `share` of each cell that has some."""
    starts, steps, cells = [], [], []
    for values, count in zip((x, y), _CELLS, strict=True):
        starts.append(values.min())
        steps.append(np.ptp(values) / count)
        cells.append(np.minimum((values - starts[-1]) // (steps[-1] or 1), count - 1).astype(int))
    shares = np.bincount(np.ravel_multi_index(cells, _CELLS), weight) / weight.sum()
    filled = np.unravel_index(np.flatnonzero(shares), _CELLS)
    across, up = (a + b * (cell + 0.5) for a, b, cell in zip(starts, steps, filled, strict=True))
    return {"x": across.tolist(), "y": up.tolist(), "share": shares[shares > 0].round(7).tolist()}


def normal_quantiles(values: np.ndarray, weight: np.ndarray) -> Summary:
    """Give the points of a QQ plot: a standard `normal`'s quantiles, and the `observed` ones."""
    order = np.argsort(values)
    chances = (np.cumsum(weight[order]) - weight[order] / 2) / weight.sum()
    own = special.ndtri(np.clip(chances, 1e-12, 1 - 1e-12))
    even = np.linspace(own[0], own[-1], _MOST_POINTS)
    kept = np.unique(np.minimum(np.searchsorted(own, even), len(own) - 1))
    return {
        "normal": own[kept].round(3).tolist(),
        "observed": values[order[kept]].round(2).tolist(),
    }


def ranking_curves(chance: np.ndarray, is_positive: np.ndarray, weight: np.ndarray) -> Summary:
    """Lower the threshold through the rows, for the ROC and precision-recall curves.

    Returns:
        The `false_positive_rate`, `recall` and `precision` at some thresholds. The `auc`, the
        `average_precision` and the positive rows' `share` are those of all thresholds.
    """
    order = np.argsort(-chance)
    last_of_ties = np.append(np.flatnonzero(np.diff(chance[order])), len(order) - 1)
    caught = np.cumsum((weight * is_positive)[order])[last_of_ties]
    false = np.cumsum((weight * ~is_positive)[order])[last_of_ties]
    recall = caught / caught[-1]
    rate = false / false[-1]
    precision = caught / (caught + false)
    even = np.linspace(0, 2, _MOST_POINTS)
    kept = np.unique(np.searchsorted(recall + rate, even))
    return {
        "false_positive_rate": rate[kept].round(4).tolist(),
        "recall": recall[kept].round(4).tolist(),
        "precision": precision[kept].round(4).tolist(),
        "auc": float(np.trapezoid(np.append(0, recall), np.append(0, rate))),
        "average_precision": float(np.diff(recall, prepend=0) @ precision),
        "share": float(precision[-1]),
    }
