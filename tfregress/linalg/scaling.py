"""Means and deviations, learnt in one pass."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from tfregress.linalg.double_double import Doubled, Numbers
from tfregress.process.forks import cached_property
from tfregress.rows.block import Matrix, are_ones, dense
from tfregress.rows.runtime import Arrays
from tfregress.rows.threads import product


@dataclass(frozen=True)
class Scaling:
    """The map `(x - center) / scale`."""

    center: np.ndarray
    scale: np.ndarray

    @classmethod
    def identity(cls, width: int) -> Self:
        return cls(np.zeros(width), np.ones(width))

    def absorb(self, coef: Numbers) -> Numbers:
        """Turn coefficients of the scaled columns into those of the raw ones, intercept first."""
        raw = coef.copy()
        slopes = coef[1:] / self.scale[:, None]
        raw[1:] = slopes
        raw[0] -= self.center @ slopes
        return raw

    def restate(self, raw: np.ndarray) -> np.ndarray:
        """Undo `absorb`."""
        return np.concatenate([raw[:1] + self.center @ raw[1:], raw[1:] * self.scale[:, None]])

    def of_sums(self, sums: np.ndarray, totals: np.ndarray) -> None:
        """Turn `x.T @ weights` into that of the scaled columns, in place, given `1.T @ weights`."""
        # A temporary array in the other order would be slow to subtract.
        sums -= np.multiply(self.center[:, None], totals, out=np.empty_like(sums))
        sums /= self.scale[:, None]

    def of_doubled(self, by_column: Doubled) -> Doubled:
        """Scale `[columns, rows]` numbers in double-double precision."""
        return (by_column - self.center[:, None]) / self.scale[:, None]

    @cached_property
    def distances(self) -> np.ndarray:
        """How far each center is from zero, in units of its scale."""
        return np.abs(self.center) / self.scale


def filled(numbers: Matrix, fill: np.ndarray | None) -> Matrix:
    """Return numbers as float64 with `fill` for each NaN. Without one, gaps are not looked for."""
    may_have_gaps = isinstance(numbers, np.ndarray) and numbers.dtype.kind == "f"
    numbers = numbers.astype(np.float64, copy=False)
    if fill is None or not may_have_gaps:
        return numbers
    gaps = np.isnan(numbers)
    return np.where(gaps, fill, numbers) if gaps.any() else numbers


class Moments(NamedTuple):
    """Weighted moments of each column, over the rows where it is not missing."""

    weight: np.ndarray
    mean: np.ndarray
    squares: np.ndarray
    missing: np.ndarray
    infinite: np.ndarray

    @classmethod
    def of(cls, values: Matrix, weight: np.ndarray) -> "Moments":
        total = _total(weight)
        none = np.zeros(values.shape[1], np.int64)
        with np.errstate(invalid="ignore", over="ignore"):
            if sparse.issparse(values):
                mean, squares = _sparse_moments(values, weight)
            else:
                mean, squares = _dense_moments(values, weight)
            moments = cls(none + total, mean, squares, none, none.copy())
            for column in np.flatnonzero(~np.isfinite(mean)):
                cells = dense(values[:, column])
                known = np.isfinite(cells)
                moments.missing[column] = np.isnan(cells).sum()
                moments.infinite[column] = np.isinf(cells).sum()
                moments.weight[column] = weight[known].sum()
                (mean[column],), (squares[column],) = _dense_moments(
                    cells[known, None], weight[known]
                )
        return moments

    @staticmethod
    def merge(left: Arrays, right: Arrays) -> "Moments":
        """The pairwise update of Chan, Golub and LeVeque, accurate however large the mean."""
        a, b = Moments(*left), Moments(*right)
        weight = a.weight + b.weight
        share = np.divide(b.weight, weight, out=np.zeros_like(weight), where=weight > 0)
        gap = b.mean - a.mean
        return Moments(
            weight,
            a.mean + gap * share,
            a.squares + b.squares + gap * (gap * share * a.weight),
            a.missing + b.missing,
            a.infinite + b.infinite,
        )

    def deviation(self, total_weight: float) -> np.ndarray:
        """Return population deviations, with zero for a column that varies by rounding alone."""
        deviation = np.sqrt(self.squares / total_weight)
        return np.where(deviation > 2 * np.spacing(np.abs(self.mean)), deviation, 0)

    def scaling(self, total_weight: float, center: bool = True) -> Scaling:
        deviation = self.deviation(total_weight)
        fallback = 1 if center else np.where(self.mean == 0, 1, np.abs(self.mean))
        return Scaling(self.mean * center, np.where(deviation > 0, deviation, fallback))


def _dense_moments(values: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values = values.astype(np.float64, copy=False)
    total = _total(weight)
    mean, raw = _sums(values, weight, total)
    squares = raw - total * mean**2
    cancelled = np.flatnonzero(squares <= 1e-3 * raw)
    if total and cancelled.size:
        # Over three digits cancelled. Shifting by one row avoids that, and gives a constant 0.
        shifted = values.take(cancelled, axis=1)
        origin = shifted[weight.argmax()].copy()
        shifted -= origin
        offset, raw = _sums(shifted, weight, total)
        mean[cancelled] = origin + offset
        squares[cancelled] = np.maximum(raw - total * offset**2, 0)
    return mean, squares


def _sums(values: np.ndarray, weight: np.ndarray, total: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted mean, and its weighted sum of squares."""
    mean = product(weight[None], values)[0] / (total or 1)
    if are_ones(weight):
        return mean, np.einsum("ij,ij->j", values, values)
    return mean, product(weight[None], np.square(values))[0]


def _total(weight: np.ndarray) -> float:
    return float(len(weight) if are_ones(weight) else weight.sum())


def _sparse_moments(values: sparse.csr_array, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    total = weight.sum()
    mean = weight @ values / (total or 1)
    raw = weight @ values.astype(np.float64, copy=not values.has_canonical_format).power(2)
    squares = raw - total * mean**2
    cancelled = np.flatnonzero(squares < 1e-3 * raw)
    if cancelled.size:  # Such columns are nearly full.
        mean[cancelled], squares[cancelled] = _dense_moments(values[:, cancelled].toarray(), weight)
    return mean, squares
