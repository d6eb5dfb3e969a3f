"""Learning a fit's `Spread` from the residuals that its rows would have if they were left out.

Those follow from the leverages, so nothing is fitted again.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.inference.additive import PREDICTION, Additive, Features
from tfregress.inference.drift import Drift
from tfregress.inference.estimates import Noise
from tfregress.inference.flattery import flattery
from tfregress.inference.shapes import Shapes
from tfregress.inference.spread import Spread, above_zero_and_centre, features_of
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.source import Source, sample
from tfregress.rows.threads import blas_threads
from tfregress.rows.weights import Weights
from tfregress.solvers.solution import Solution

# The sample fills so many cells, within these numbers of rows.
_CELLS, _FEWEST_SAMPLED, _MOST_SAMPLED = 2**20, 2000, 16_384
# Fewer residuals than this say less than the family's own distribution does.
_FEWEST_RESIDUALS = 8
# Leverages are estimated from so many random directions, and worked out exactly if over `_HIGH`.
_DIRECTIONS, _HIGH = 12, 0.2
# A row with more leverage than this is fitted exactly, and shows nothing of its noise.
_EXACT = 1 - 1e-6
# A residual counts for at most so many scales in the model of the scale.
_WILD = 5.0


@dataclass(frozen=True, repr=False)
class LazySpread:
    """A sample of the rows, from which a `Spread` is learnt when first needed.

    A pickle or a copy of this is that `Spread`, so the sample never leaves the process.

    Attributes:
        family, rows: As they were fitted: with any log of the target, and with amounts as rates.
        flattery: The factor by which choosing the terms has shrunk the squared residuals.
    """

    predictor: Predictor
    noise: Noise
    family: Family
    weights: Weights
    rows: Block
    flattery: float

    @classmethod
    def of(cls, solution: Solution, predictor: Predictor, noise: Noise, weights: Weights) -> Self:
        design = solution.problem.design
        most = _CELLS // max(len(design.schema.columns), 1)
        most = min(max(most, _FEWEST_SAMPLED), _MOST_SAMPLED)
        rows = sample_with_weight(design.source, design.rows, most)
        factor = flattery(solution, noise.dispersion)
        return cls(predictor, noise, solution.problem.family, weights, rows, factor)

    def __call__(self) -> Spread | None:
        return self._learnt

    @cached_property
    def _learnt(self) -> Spread | None:
        with blas_threads(1):
            return _learn(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self._learnt,)


def _learn(fit: LazySpread) -> Spread | None:
    """Return `None` if too few rows have a residual."""
    predictor, noise, family = fit.predictor, fit.noise, fit.family
    weights, rows = fit.weights, fit.rows
    each = weights.each(rows)
    precision = each * weights.count / weights.total
    copies = rows.weight / each
    blocks = Source.of_block(rows).cut_for(predictor.basis.made)
    eta, variance = np.hstack(list(blocks.each(lambda b: _eta_and_variance(predictor, noise, b))))

    # 1. Leave each row out, by one Newton step.
    information = np.maximum(family.information(rows.target, eta), 1e-300)
    leverage = variance * information * precision / noise.dispersion
    high = np.flatnonzero(leverage > _HIGH)
    leverage[high] *= _variance(predictor, noise, rows.take(high)) / variance[high]
    shown = leverage < _EXACT
    if np.count_nonzero(shown) < _FEWEST_RESIDUALS:
        return None
    working = -family.slope(rows.target, eta) / information
    drift = Drift.of(predictor, rows, _on_log_scale(working, family.link))
    odds = leverage / np.maximum(1 - leverage, 1 - _EXACT)
    eta = eta - _on_log_scale(odds * working, family.link)
    rows = rows.take(np.flatnonzero(shown))
    eta, odds, precision, copies = eta[shown], odds[shown], precision[shown], copies[shown]
    features = features_of(predictor, rows, eta, precision)

    # 2. Set the zeros apart.
    target = rows.target.astype(np.float64)
    is_log = family.link == "log"
    is_whole = is_log and not family.has_dispersion and not (target % 1).any()
    is_logged = isinstance(predictor.family, Logged)  # The targets are then logs already.
    has_zeros = target.min() == 0 and not is_logged
    events = _events(features, target > 0, copies) if has_zeros and target.any() else None
    _, centre = above_zero_and_centre(events, is_log, features)
    kept = target > 0 if has_zeros else np.ones(len(target), bool)
    if np.count_nonzero(kept) < _FEWEST_RESIDUALS:
        return None
    features = {name: values[kept] for name, values in features.items()}
    target, copies, widening = target[kept], copies[kept], np.sqrt(1 + odds[kept])

    # 3. Model the other residuals.
    if is_whole:
        target = target + _evenly_spread(features[PREDICTION])
    residuals = (np.log(target) if is_log else target) - centre[kept]
    if not np.ptp(residuals):
        return None
    shift = _shift(features, residuals, copies) if events else None
    if shift:
        residuals = residuals - shift(features)
    residuals /= widening
    scale = _scale(features, residuals, copies)
    shapes = Shapes.of(features[PREDICTION], residuals / np.exp(scale(features)), copies)
    scale = replace(scale, intercept=scale.intercept + math.log(fit.flattery) / 2)
    return Spread(scale, shapes, drift, is_log or is_logged, is_whole, events, shift)


def sample_with_weight(source: Source, weighted: int, most: int) -> Block:
    """Sample the rows that have weight, of which there are `weighted`."""
    total, own = source.place_in_team()
    if weighted == total:
        return sample(source, most)
    positions = np.flatnonzero(source.column(lambda block: block.weight > 0)) + own.start
    if weighted > most:
        drawn = np.random.default_rng(0).choice(weighted, most, replace=False)
        _, before = source.tally(len(positions))
        drawn = np.sort(drawn) - before
        positions = positions[drawn[(drawn >= 0) & (drawn < len(positions))]]
    return source.take_from_all(source.join(positions))


def _eta_and_variance(predictor: Predictor, noise: Noise, block: Block) -> np.ndarray:
    """Return the linear predictors, and rough variances that take a fraction of the time."""
    covariance = noise.covariance
    width = covariance.root.shape[1]
    if width > _DIRECTIONS:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (width, _DIRECTIONS))
        covariance = replace(covariance, root=covariance.root @ signs / np.sqrt(_DIRECTIONS))
    variance = covariance.eta_variance(predictor.basis, block) + _omitted(predictor, noise, block)
    return np.array([predictor.block_eta(block)[:, 0], variance])


def _variance(predictor: Predictor, noise: Noise, rows: Block) -> np.ndarray:
    def step(block: Block) -> np.ndarray:
        own = noise.covariance.eta_variance(predictor.basis, block)
        return own + _omitted(predictor, noise, block)

    blocks = Source.of_block(rows).cut_for(predictor.basis.made + len(noise.covariance.root))
    return np.concatenate([np.empty(0), *blocks.each(step)])


def _omitted(predictor: Predictor, noise: Noise, block: Block) -> np.ndarray | float:
    """Return the variance from the coefficients that a very large fit's covariance leaves out."""
    if noise.prior is None or not noise.prior[1].any():
        return 0.0
    return predictor.basis.unlearnt_variance(block, *noise.prior)


def _on_log_scale(steps: np.ndarray, link: str) -> np.ndarray:
    """Under a log link, damp Newton's steps, which are relative errors and may be huge."""
    return np.arcsinh(steps) if link == "log" else steps


def _evenly_spread(predictions: np.ndarray) -> np.ndarray:
    """Give numbers from -1/2 to 1/2, which are spread evenly among rows of like predictions."""
    ranks = np.argsort(np.argsort(predictions, kind="stable"))
    return (ranks + 1) * (5**0.5 - 1) / 2 % 1 - 0.5


def _events(features: Features, is_event: np.ndarray, copies: np.ndarray) -> Additive:
    """Fit a logistic model."""

    def scores(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = special.expit(eta)
        return copies * (is_event - chance), copies * chance * (1 - chance)

    start = special.logit(np.average(is_event, weights=copies))
    return Additive.fit(features, scores, start, sweeps=6)


def _shift(features: Features, residuals: np.ndarray, copies: np.ndarray) -> Additive:
    """Fit least squares, in units of the residuals' deviation."""
    unit = residuals.std()
    values = residuals / unit
    found = Additive.fit(features, lambda eta: (copies * (values - eta), copies), values.mean())
    effects = {name: unit * effects for name, effects in found.effects.items()}
    return Additive(unit * found.intercept, found.knots, effects)


def _scale(features: Features, residuals: np.ndarray, copies: np.ndarray) -> Additive:
    """Fit a gamma model of the absolute residuals, with a log link."""
    sizes = np.abs(residuals) * np.sqrt(np.pi / 2)

    def scores(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = np.minimum(sizes * np.exp(-eta), _WILD) - 1
        dispersion = max(copies @ errors**2 / copies.sum(), 0.1)
        return copies * errors / dispersion, copies / dispersion

    return Additive.fit(features, scores, np.log(np.average(sizes, weights=copies)))
