"""Scoring a candidate term from a fit's working residuals, summed by the term's cells.

Each cell's effect is taken as random, with the variance that suits the residuals best. The gain is
then in the log of the marginal likelihood, so it charges for the number of cells, and a gain of
more than a few is seldom chance. With each cell's summed slope `g` and curvature `h`, and the
variance `v`, it is `Σ (v g² / (1 + v h) - log(1 + v h)) / 2`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.rows.block import Block
from tfregress.solvers.problem import Problem
from tfregress.solvers.smoothed import SmoothResult

# The variances that are tried, in units of the variance of the mean of all rows.
_VARIANCES = 5.0 ** np.arange(8)


@dataclass
class WorkingResiduals:
    """Each row's slope and curvature, in units of log-likelihood.

    Attributes:
        values: `[rows, 2 * outputs]`, the slope and then the curvature of each output in turn.
        events: Masks the rows whose target is above 0, if a log link can never predict 0.
        found: The sum of the effects that have been absorbed, `[rows, outputs]`.
        edf: Their effective degrees of freedom.
    """

    values: np.ndarray
    events: np.ndarray | None
    found: np.ndarray
    edf: float = 0.0

    @classmethod
    def of(
        cls, problem: Problem, result: SmoothResult, rows: Block, eta: np.ndarray, count: float
    ) -> Self:
        family, events = problem.family, None
        if family.is_likelihood:
            curvatures = family.information(rows.target, family.eta(eta)).reshape(eta.shape)
        else:
            curvatures = np.maximum(family.curvature(rows.target, eta[:, 0]), 0).mean() + 0 * eta
        scale = (rows.weight / problem.design.weight / result.noise)[:, None]
        slopes, dispersion = problem.slopes(rows, eta), result.noise * count
        # Half of each row's variance is its own squared slope, so that an outlier gains little.
        curvatures = (curvatures + slopes**2 / dispersion) / 2
        values = np.stack([slopes * scale, curvatures * scale], axis=2).reshape(len(rows), -1)
        if np.isfinite(family.lowest_mean) and not problem.design.schema.labels:
            events = rows.target > family.lowest_mean
        return cls(values, events, np.zeros(eta.shape))

    def sums(self, cells: np.ndarray) -> np.ndarray:
        """Return `[cells, 2 * outputs]` sums, given each row's cell."""
        return np.column_stack([np.bincount(cells, column) for column in self.values.T])

    def gain(self, cells: np.ndarray) -> float:
        return float(gains(self.sums(cells)[None])[0].max())

    def separates(self, cells: np.ndarray) -> bool:
        """Tell whether one of two cells has no events, so that its plain effect has no optimum."""
        return self.events is not None and cells.max() == 1 and np.ptp(cells[self.events]) == 0

    def absorb(self, cells: np.ndarray) -> None:
        """Take the cells' shrunken effects out of the slopes, so that no other term finds them."""
        sums = self.sums(cells)
        slopes, curvatures = sums[:, ::2], sums[:, 1::2]
        ridge = curvatures.sum(axis=0).mean() / _VARIANCES[gains(sums[None])[0].argmax()]
        effects = (-slopes / (curvatures + ridge))[cells]
        self.values[:, ::2] += self.values[:, 1::2] * effects
        self.found += effects
        self.edf += np.sum(curvatures / (curvatures + ridge))


def gains(sums: np.ndarray, charged: np.ndarray | float = 1.0) -> np.ndarray:
    """Return the `[tables, variances]` gains of `[tables, cells, 2 * outputs]` sums.

    Args:
        charged: The share of each table's cells that it is charged for.
    """
    total = sums[0, :, 1::2].sum(axis=0).mean()
    squares = (sums[..., ::2] ** 2 / total).reshape(len(sums), -1).astype(np.float32)
    curvatures = (sums[..., 1::2] / total).reshape(len(sums), -1).astype(np.float32)
    each = []
    for variance in _VARIANCES.tolist():
        spread = 1 + variance * curvatures
        each.append((variance * np.sum(squares / spread, 1) - charged * np.log(spread).sum(1)) / 2)
    return np.column_stack(each)
