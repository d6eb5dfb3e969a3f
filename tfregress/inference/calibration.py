"""Learning a fit's `Spread` from the residuals that its rows would have if they were left out.

Those follow from the leverages, so nothing is fitted again.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from tfregress.families import Family
from tfregress.families.logged import Logged
from tfregress.inference.additive import PREDICTION, Additive, Features
from tfregress.inference.drift import Drift
from tfregress.inference.estimates import Noise
from tfregress.inference.flattery import flattery
from tfregress.inference.intervals import unlearnt_variance
from tfregress.inference.shapes import Shapes
from tfregress.inference.spread import Spread, above_zero_and_centre, features_of
from tfregress.prediction.predictor import Predictor
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block
from tfregress.rows.source import Source, sample
from tfregress.rows.splitter import Splitter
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
# A target's steps matter if they are over this share of the mean error.
_COARSE = 0.25


@dataclass(frozen=True, repr=False)
class LazySpread:
    """A sample of the rows, from which a `Spread` is learnt when first needed.

    A pickle or a copy of this is that `Spread`, so the sample never leaves the process.

    Attributes:
        family, rows: As they were fitted: with any log of the target, and with amounts as rates.
        flattery: The factor by which choosing the terms has shrunk the squared residuals.
        are_held_out: Whether the rows' offsets make their predictions out-of-fold ones already.
    """

    predictor: Predictor
    noise: Noise
    family: Family
    weights: Weights
    rows: Block
    flattery: float
    are_held_out: bool = False

    @classmethod
    def of(
        cls,
        solution: Solution,
        predictor: Predictor,
        noise: Noise,
        weights: Weights,
        splitter: Splitter,
        held: Block | None = None,
    ) -> Self:
        """Take a sample of the fit's rows.

        Args:
            held: With a network, rows whose offsets make up the out-of-fold predictions.
        """
        design = solution.problem.design
        most = _CELLS // max(len(design.schema.columns), 1)
        most = min(max(most, _FEWEST_SAMPLED), _MOST_SAMPLED)
        if held is not None:
            formula, rows = replace(predictor, correction=None), sample(Source.of_block(held), most)
            return cls(formula, noise, solution.problem.family, weights, rows, 1.0, True)
        rows = sample_with_weight(splitter.marked(design.source), design.rows, most)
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


class _LeftOut(NamedTuple):
    """The rows that have a residual, each as if the fit had not seen it.

    Attributes:
        copies: How many independent observations each stands for.
        odds: The variance of its prediction, over that of its noise.
    """

    target: np.ndarray
    eta: np.ndarray
    copies: np.ndarray
    odds: np.ndarray
    features: Features

    def take(self, mask: np.ndarray) -> "_LeftOut":
        features = {name: values[mask] for name, values in self.features.items()}
        return _LeftOut(
            self.target[mask], self.eta[mask], self.copies[mask], self.odds[mask], features
        )


def _leave_out(fit: LazySpread) -> tuple[_LeftOut, np.ndarray]:
    """Take one Newton step for each row. Return too all rows' residuals, on the scale of `eta`."""
    predictor, noise, family, rows = fit.predictor, fit.noise, fit.family, fit.rows
    each = fit.weights.each(rows)
    precision = each * fit.weights.count / fit.weights.total
    blocks = Source.of_block(rows).cut_for(predictor.basis.made)
    eta, variance = np.hstack(list(blocks.each(lambda b: _eta_and_variance(predictor, noise, b))))
    information = np.maximum(family.information(rows.target, eta), 1e-300)
    leverage = variance * information * precision / noise.dispersion
    is_high = leverage > _HIGH
    exact = _variance(predictor, noise, rows.take(np.flatnonzero(is_high)))
    leverage[is_high] *= exact / variance[is_high]

    working = -family.slope(rows.target, eta) / information
    odds = leverage / np.maximum(1 - leverage, 1 - _EXACT)
    without: np.ndarray = eta
    if fit.are_held_out:
        # An interval adds the variance of a new level, so the noise must not hold it too.
        unlearnt = blocks.column(
            lambda b: unlearnt_variance(predictor, noise, b) - _omitted(predictor, noise, b)
        )
        odds += unlearnt * information * precision / noise.dispersion
    else:
        without = eta - _damped(odds * working, family.link)
    # Where many rows share a prediction, their left-out ones would sort them by their targets.
    features = features_of(predictor, rows, np.where(is_high, without, eta), precision)
    target = rows.target.astype(np.float64)
    if isinstance(predictor.family, Logged):
        target = np.exp(target)
    residuals, copies = _damped(working, family.link), rows.weight / each
    copies /= _design_effect(rows, copies * residuals)
    left_out = _LeftOut(target, without, copies, odds, features)
    return left_out.take(leverage < _EXACT), residuals


def _design_effect(rows: Block, residuals: np.ndarray) -> float:
    """Return how many rows tell as much as one independent row, if those of a group err alike."""
    together, apart = np.sum(rows.sums_by_group(residuals) ** 2), np.sum(residuals**2)
    return float(together / apart) if together > apart else 1.0


def _learn(fit: LazySpread) -> Spread | None:
    """Return `None` if too few rows have a residual."""
    family = fit.predictor.family
    is_log = family.link == "log"
    rows, own_residuals = _leave_out(fit)
    if np.count_nonzero(rows.target) < _FEWEST_RESIDUALS:
        return None
    errors = rows.target - family.mean(rows.eta)
    step = _step(
        rows.target, errors, is_count=fit.family.link == "log" and not family.has_dispersion
    )

    events = None
    if rows.target.min() == 0:
        events = _events(rows.features, rows.target > 0, rows.copies)
        rows = rows.take(rows.target > 0)
    features, copies = rows.features, rows.copies

    target = rows.target + step * _evenly_spread(rows.eta)
    _, centre = above_zero_and_centre(events, is_log, features, rows.eta)
    residuals = (np.log(target) if is_log else target) - centre
    if not np.ptp(residuals):
        return None
    shift = None
    if events:
        shift = _shift(features, residuals, copies)
        residuals -= shift(features)
    residuals /= np.sqrt(1 + rows.odds)

    scale, log_scales = _scale(features, residuals, copies)
    shapes = Shapes.of(features[PREDICTION], residuals / np.exp(log_scales), copies)
    scale = replace(scale, intercept=scale.intercept + math.log(fit.flattery) / 2)
    drift = Drift.of(fit.predictor, fit.rows, own_residuals)
    return Spread(scale, shapes, drift, is_log, step, events, shift)


def _step(target: np.ndarray, errors: np.ndarray, is_count: bool) -> float:
    """Return the step of targets such as counts or ratings, or 0 if the noise hides any steps.

    Many rows then lie on each value, so a bound just past one would leave them all out.
    """
    values = np.unique(target)
    least = float(f"{np.diff(values).min():.9g}") if len(values) > 1 else 1.0
    for step in (least, 1.0):
        matters = step > _COARSE * np.abs(errors).mean() or (is_count and step % 1 == 0)
        multiples = np.rint(values / step)
        if matters and np.allclose(values / step, multiples, rtol=1e-8, atol=0):
            return step
    return 0.0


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


def _damped(steps: np.ndarray, link: str) -> np.ndarray:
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
    return Additive.fit(features, scores, start, sweeps=6)[0]


def _shift(features: Features, residuals: np.ndarray, copies: np.ndarray) -> Additive:
    """Fit least squares, in units of the residuals' deviation."""
    unit = residuals.std()
    values = residuals / unit
    found, _ = Additive.fit(features, lambda eta: (copies * (values - eta), copies), values.mean())
    effects = {name: unit * effects for name, effects in found.effects.items()}
    return Additive(unit * found.intercept, found.knots, effects)


def _scale(
    features: Features, residuals: np.ndarray, copies: np.ndarray
) -> tuple[Additive, np.ndarray]:
    """Fit a gamma model of the absolute residuals. Return too each row's left-out log scale."""
    sizes = np.abs(residuals) * np.sqrt(np.pi / 2)

    def scores(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = np.minimum(sizes * np.exp(-eta), _WILD) - 1
        dispersion = max(copies @ errors**2 / copies.sum(), 0.1)
        return copies * errors / dispersion, copies / dispersion

    return Additive.fit(features, scores, np.log(np.average(sizes, weights=copies)))
