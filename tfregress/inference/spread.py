"""How new targets spread around their predictions, as the residuals of unseen rows show it.

A target is zero with some chance, if it can be. Otherwise it is a centre, plus a scale times a
standardised residual. Under a log link that holds for its log. The chance, the centre and the scale
are additive models, and the standardised residuals' distribution is the one that they have.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from scipy import special

from tfregress.inference.additive import PREDICTION, Additive, Features
from tfregress.inference.drift import Drift
from tfregress.inference.shapes import Shapes
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, dense

# An interval of counts may miss this many times as often as its level allows, and no more.
_MOST_MISSES = 1.2
# The log of a bound is at most this far from its centre, so that a wild row does not overflow.
_LONGEST_LOG = 50.0


@dataclass(frozen=True)
class Spread:
    """The parts of that model. They are summaries, and hold no row.

    Attributes:
        scale: The log of the scale, which is the standard deviation if the noise is normal.
        is_log: Whether the residuals are those of the target's log.
        step: What all targets are multiples of, as counts are of 1. Otherwise it is 0.
        events: If some targets are zero and none is less, the log odds of one above zero.
        shift: With `events`, how far the centre of the other targets is from the prediction.
    """

    scale: Additive
    shapes: Shapes
    drift: Drift
    is_log: bool
    step: float
    events: Additive | None = None
    shift: Additive | None = None

    @property
    def features(self) -> set[str]:
        models = filter(None, [self.scale, self.events, self.shift])
        return {name for model in models for name in model.effects}

    def columns(self, predictor: Predictor) -> set[str]:
        """Name the columns that it reads, which may include some that no prediction depends on."""
        schema, features = predictor.schema, self.features
        followed = {name for name in schema.names if _feature_of(name) in features}
        return followed | {schema.number_names[at] for at in self.drift.columns}

    def ends(
        self,
        level: float,
        rows: Block,
        features: Features,
        leverage: np.ndarray,
        unlearnt: np.ndarray,
    ) -> np.ndarray:
        """Return `[rows, 2]` bounds. Where zero is within them, all the misses are above.

        Args:
            leverage: The variance of each prediction, over that of the noise.
            unlearnt: The variance of the effects that training had no rows for.
        """
        eta = features[PREDICTION]
        above_zero, centre = above_zero_and_centre(self.events, self.is_log, features, eta)
        if self.shift:
            centre = centre + self.shift(features)
        scale = np.exp(self.scale(features))
        unknown = unlearnt + self.drift.variance(rows, scale**2)
        median = self.shapes.at(eta, 0.0)
        centre = centre + scale * median
        scale *= np.sqrt(1 + leverage)

        def exceeded(chance: np.ndarray) -> np.ndarray:
            """Return the value that each target exceeds with some chance."""
            score = -special.ndtri(np.clip(chance / above_zero, 1e-15, 1 - 1e-15))
            reach = np.hypot(scale * (self.shapes.at(eta, score) - median), score * unknown**0.5)
            if self.is_log:
                reach = np.fmin(reach, _LONGEST_LOG)
            value = centre + np.sign(score) * reach
            return np.where(chance < above_zero, np.exp(value) if self.is_log else value, 0)

        tail = np.full(len(rows), (1 - level) / 2)
        low = exceeded(1 - tail)
        misses = np.where(1 - tail < above_zero, tail, 2 * tail)
        high = exceeded(misses)
        if not self.step:
            return np.column_stack([low, high])

        # A multiple stands for the values that round to it, and is in if over half of them are.
        low = np.ceil(low / self.step)
        needed = np.rint(exceeded(misses + (_MOST_MISSES - 1) * (1 - level)) / self.step)
        high = np.maximum(np.floor(high / self.step), needed)
        ends = np.column_stack([np.minimum(low, high), high]) * self.step
        if self.step % 1:  # Three tenths may be a little more or less than 3 * 0.1.
            ends += 1e-7 * np.abs(ends) * [-1, 1]
        return ends


def above_zero_and_centre(
    events: Additive | None, is_log: bool, features: Features, eta: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the chance that a target is not a zero, and the centre of such targets, unshifted."""
    if events is None:
        return np.ones(len(eta)), eta
    chance = special.expit(events(features))
    return chance, eta - np.log(chance) if is_log else eta


def features_of(
    predictor: Predictor,
    rows: Block,
    eta: np.ndarray,
    precision: np.ndarray,
    only: Collection[str] | None = None,
) -> Features:
    """List what the noise may follow.

    A missing number counts as the mean, as it does in a fit. All new levels count as one more.

    Args:
        precision: Each row's weight, or its exposure, over that of an average observation.
    """
    schema = predictor.schema
    features = {PREDICTION: eta, "precision": np.log(precision)}
    for at, (name, levels) in enumerate(schema.levels.items()):
        codes = rows.codes[:, at].astype(np.intp)
        features[_feature_of(name)] = np.where(codes < 0, len(levels), codes)
    for at, name in enumerate(map(_feature_of, schema.number_names)):
        if only is None or name in only:
            cells = dense(rows.numbers[:, at : at + 1])[:, 0].astype(np.float64)
            features[name] = np.where(np.isnan(cells), predictor.basis.fill[at], cells)
    return features


def _feature_of(column: str) -> str:
    return f"column {column}"
