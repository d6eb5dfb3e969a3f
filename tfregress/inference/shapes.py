"""The distribution of standardised residuals, and how it changes with the prediction."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

# Quantiles are held at these normal scores, and go on in straight lines beyond them.
_SCORES = np.linspace(-4, 4, 81)
# With this many rows, the predictions are cut into tenths and not into fifths.
_ROWS_FOR_TENTHS = 4000
_FEWEST_IN_A_GROUP = 30
# A quantile's standard error counts for at most this much of a normal score.
_MOST_DOUBT = 0.3


@dataclass(frozen=True)
class Shapes:
    """Quantiles `[groups, scores]`, for groups of rows whose mean predictions are `centres`."""

    centres: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def of(cls, predictions: np.ndarray, values: np.ndarray, copies: np.ndarray) -> Self:
        """All rows move Student's distribution, and each group then moves that of all rows."""
        student = special.stdtrit(max(copies.sum() - 1, 2), special.ndtr(_SCORES))
        pooled = _moved(student, values, copies, errors=0.5)
        count = 10 if len(values) >= _ROWS_FOR_TENTHS else 5
        shares = np.arange(1, count) / count
        edges = np.quantile(predictions, shares, method="inverted_cdf", weights=copies)
        groups = np.searchsorted(edges, predictions)
        centres, quantiles = [], []
        for group in np.flatnonzero(np.bincount(groups, copies) >= _FEWEST_IN_A_GROUP):
            own = groups == group
            centres.append(np.average(predictions[own], weights=copies[own]))
            quantiles.append(_moved(pooled, values[own], copies[own], errors=0.7))
        return cls(np.array(centres or [0.0]), np.array(quantiles or [pooled]))

    def at(self, predictions: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
        """Return each row's quantile at a normal score."""
        place = (scores - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
        left = np.clip(np.floor(place), 0, len(_SCORES) - 2).astype(np.intp)

        def of_group(group: np.ndarray) -> np.ndarray:
            start = self.quantiles[group, left]
            return start + (place - left) * (self.quantiles[group, left + 1] - start)

        between = np.interp(predictions, self.centres, np.arange(len(self.centres)))
        lower = of_group(np.floor(between).astype(np.intp))
        upper = of_group(np.ceil(between).astype(np.intp))
        return lower + between % 1 * (upper - lower)


def _moved(prior: np.ndarray, values: np.ndarray, copies: np.ndarray, errors: float) -> np.ndarray:
    """Move each quantile until it is within so many standard errors of the values' own."""
    order = np.argsort(values)
    values, copies = values[order], copies[order]
    count = copies.sum()
    # A new value lies below the i-th of n with chance i / (n + 1).
    scores = special.ndtri((np.cumsum(copies) - copies / 2 + 0.5) / (count + 1))
    chances = special.ndtr(_SCORES)
    density = np.exp(-(_SCORES**2) / 2) / np.sqrt(2 * np.pi)
    error = np.sqrt(chances * (1 - chances) / count) / density
    doubt = np.minimum(errors * error, _MOST_DOUBT)

    def own(at: np.ndarray) -> np.ndarray:
        above = _tail(scores, values, at)
        below = _tail(-scores[::-1], -values[::-1], -at)
        return np.interp(at, scores, values) + above - below

    return np.maximum.accumulate(np.clip(prior, own(_SCORES - doubt), own(_SCORES + doubt)))


def _tail(scores: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Return how far quantiles lie past the last of some ascending values, if they do.

    The tail is exponential, with the mean excess of the largest few values.
    """
    largest = values[-11:]
    excess = np.sum(largest - largest[0]) / max(len(largest) - 1, 1)
    return excess * np.maximum(special.log_ndtr(-scores[-1]) - special.log_ndtr(-at), 0)
