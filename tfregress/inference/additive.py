"""A small additive model, by which the noise follows the prediction and the columns.

Each feature is binned, and the bins' effects are random: independent for levels, and a random walk
along a number. Their variance maximises the marginal likelihood, and a feature whose gain is within
chance gets no effect. So a fit costs a few counts of each feature, however many there are.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from scipy import linalg, special

#: By name, each row's number, or the code of its level in an array of integers.
Features: TypeAlias = Mapping[str, np.ndarray]
#: Gives each row's score and information, in units of log-likelihood, at some linear predictors.
Scores: TypeAlias = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

#: The feature that is fitted first, and is never doubted for being one of many.
PREDICTION = "prediction"

# A number's knots are at these quantiles, which are closer together in the tails.
_KNOTS = special.ndtr(np.linspace(-2.4, 2.4, 13))
# So many rows lie past each end knot, since its effect also holds beyond the data.
_OUTSIDE = 12
_VARIANCES = 2.0 ** np.arange(-12, 8)
_LONGEST_STEP = 2.0
_ALIKE = 0.8


@dataclass(frozen=True)
class Additive:
    """An intercept, and an effect for each of the features that matter.

    Attributes:
        knots: For each number, where its `effects` are. They are joined by lines, and flat outside.
        effects: For each level there is one. An unknown level has none.
    """

    intercept: float
    knots: dict[str, np.ndarray]
    effects: dict[str, np.ndarray]

    @classmethod
    def fit(
        cls, features: Features, scores: Scores, start: float, sweeps: int = 3
    ) -> tuple[Self, np.ndarray]:
        """Take a step of Fisher scoring in each feature in turn, a few times over.

        Returns:
            The model, and about the linear predictor that each row would have if it were left out.
        """
        binned = {name: _Binned.of(values) for name, values in features.items()}
        effects: dict[str, np.ndarray] = {}
        variances: dict[str, np.ndarray] = {}
        intercept = start
        eta = np.full(len(features[PREDICTION]), start)
        for sweep in range(sweeps):
            for _ in range(2):
                score, information = scores(eta)
                step = np.clip(score.sum() / information.sum(), -_LONGEST_STEP, _LONGEST_STEP)
                intercept += step
                eta += step
            score, information = scores(eta)
            # Later sweeps only refine the features that the first two found.
            for name in binned if sweep < 2 else list(effects):
                feature = binned[name]
                before = effects.get(name, np.zeros(feature.size))
                is_doubted = name != PREDICTION and name not in effects
                least_gain = np.log(len(features)) if is_doubted else 0.0
                after, variance = feature.shrunk(score, information, before, least_gain)
                if after.any() or before.any():
                    change = np.clip(after - before, -_LONGEST_STEP, _LONGEST_STEP)
                    effects[name] = before + change
                    variances[name] = variance
                    eta += feature.at_rows(change)
                    score, information = scores(eta)
        knots = {name: binned[name].knots for name in effects if len(binned[name].knots)}
        own = sum(variance[binned[name].bins] for name, variance in variances.items())
        return cls(float(intercept), knots, effects), eta - np.clip(own * score, -1, 1)

    def __call__(self, features: Features) -> np.ndarray:
        eta = np.full(len(features[PREDICTION]), self.intercept)
        for name, effects in self.effects.items():
            values = features[name]
            if name in self.knots:
                eta += np.interp(values, self.knots[name], effects)
            else:
                eta += np.append(effects, 0)[np.where(values < len(effects), values, -1)]
        return eta


@dataclass(frozen=True)
class _Binned:
    """A feature of some rows, each of which is in the bin of its level or of its nearest knot."""

    values: np.ndarray
    knots: np.ndarray
    bins: np.ndarray
    size: int

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        if values.dtype.kind == "i":
            return cls(values, np.empty(0), values.astype(np.intp), int(values.max()) + 1)
        outside = min(_OUTSIDE, (len(values) - 1) // 2)
        places = np.clip(_KNOTS * len(values), outside, len(values) - 1 - outside)
        knots = np.unique(np.sort(values)[places.astype(np.intp)])
        bins = np.zeros(len(values), np.int8)
        for edge in knots[:-1] + np.diff(knots) / 2:  # This is faster than a binary search.
            bins += values > edge
        return cls(values, knots, bins.astype(np.intp), len(knots))

    def at_rows(self, effects: np.ndarray) -> np.ndarray:
        if len(self.knots):
            return np.interp(self.values, self.knots, effects)
        return effects[self.bins]

    def shrunk(
        self, score: np.ndarray, information: np.ndarray, effects: np.ndarray, least_gain: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the bins' posterior means and variances, given the rows' scores at `effects`."""
        weights = np.bincount(self.bins, information, self.size)
        sums = np.bincount(self.bins, score, self.size) + weights * effects
        sums -= weights * sums.sum() / weights.sum()
        if not len(self.knots):
            return _posterior(sums, weights, least_gain)
        # A walk is a sum of steps, and those that are near each other tend the same way.
        steps = linalg.toeplitz(_ALIKE ** np.arange(self.size - 1))
        walk = np.tri(self.size, self.size - 1, -1) @ steps / self.size
        walk -= weights @ walk / weights.sum()
        precisions, directions = np.linalg.eigh((walk.T * weights) @ walk)
        modes = walk @ directions
        means, variances = _posterior(sums @ modes, np.maximum(precisions, 0), least_gain)
        return modes @ means, modes**2 @ variances


def _posterior(
    sums: np.ndarray, precisions: np.ndarray, least_gain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the means and variances of independent effects, estimated as `sums / precisions`."""
    spread = 1 + _VARIANCES[:, None] * precisions
    gains = (_VARIANCES[:, None] * sums**2 / spread - np.log(spread)).sum(axis=1) / 2
    best = gains.argmax()
    variances = _VARIANCES[best] / spread[best] * (gains[best] > least_gain + 1e-9)
    return variances * sums, variances
