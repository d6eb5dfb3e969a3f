"""A wide lasso or elastic net by coordinate descent (Friedman, Hastie and Tibshirani, 2010).

It forms no Hessian, and reads only the columns that pass a screening rule. It gives five or six
digits of the objective. That is enough for a path, and Newton's method finishes in a step or two.
"""

from collections.abc import Callable

import numpy as np

from tfregress.solvers.by_columns import ByColumns, in_float32
from tfregress.solvers.line_search import ROUNDING
from tfregress.solvers.problem import Problem
from tfregress.solvers.screening import Screen

# Nearly dependent columns can need any number of sweeps. Past this many, a Hessian is faster.
_MOST_SWEEPS = 500


def warm_start(problem: Problem, columns: ByColumns) -> np.ndarray:
    """Come close to the optimum, by a short and rough path from the model without terms."""
    descent, goal = CoordinateDescent(problem, columns, problem.start()), problem.penalty.alpha
    top = max(descent.entries.max(), goal)
    alphas = np.geomspace(top, goal, 2 + min(int(1.5 * np.log(top / goal)), 20))
    path = [problem.start()]
    for alpha in alphas[1:]:
        if (coef := descent.solve(alpha, extrapolated(path, alphas), 1e-3)) is None:
            return path[-1]
        path.append(coef)
    coef = descent.solve(goal, path[-1], 1e-8)
    return path[-1] if coef is None else coef


def extrapolated(path: list[np.ndarray], alphas: np.ndarray) -> np.ndarray:
    """Predict a path's next point. A lasso's follows a line until a term enters or leaves."""
    if len(path) < 2:
        return path[-1]
    before, last, following = alphas[len(path) - 2 : len(path) + 1]
    ahead = path[-1] + (path[-1] - path[-2]) * ((following - last) / (last - before))
    return np.where(ahead * path[-1] > 0, ahead, 0)


class CoordinateDescent:
    """Solves one problem at each of a falling sequence of penalties.

    Attributes:
        entries: `[terms, outputs]`. By the last gradient, the `alpha` at which each coefficient
            would leave zero: `|gradient| / (l1_ratio * unit)`.
    """

    _value: float

    def __init__(self, problem: Problem, columns: ByColumns, start: np.ndarray) -> None:
        source, self._columns, self._problem = problem.design.source, columns, problem
        self._target = source.column(lambda block: block.target)
        self._weight = source.column(lambda block: block.weight) / problem.design.weight
        self._offset = source.column(lambda block: block.plus_offset(np.zeros(len(block))))
        self._per_unit = problem.free / np.where(problem.unit, problem.unit, np.inf)
        self._screen, self._random = Screen(columns), np.random.default_rng(0)
        self._start_at(start)
        self._update_entries()
        self._alpha = self.entries.max()

    def solve(self, alpha: float, start: np.ndarray, tolerance: float) -> np.ndarray | None:
        """Come within a share `tolerance` of the optimum, or return `None` if that is too slow.

        The strong rule (Tibshirani et al., 2012) expects a coefficient to stay at zero if its
        entry was below `2 * alpha - last alpha`. A pass over all columns then checks that.
        """
        self._problem = self._problem.with_alpha(alpha)
        self._sweeps_left = _MOST_SWEEPS * start.shape[1]
        self._start_at(start)
        threshold, self._alpha = min(2 * alpha - self._alpha, alpha), alpha
        chosen = np.zeros(start.shape, bool)
        while True:
            chosen |= self._screened(threshold)
            with np.errstate(over="ignore", invalid="ignore"):  # Such a step is not taken.
                self._converge(chosen, tolerance)
            if not self._sweeps_left:
                return None
            self._update_entries()
            if not (self.entries[~chosen] > alpha).any():
                return self._coef
            threshold = max(threshold, 0.95 * alpha)

    def _screened(self, threshold: float) -> np.ndarray:
        """Mask the active coefficients, and up to about as many zeros that enter above this."""
        chosen = self._coef != 0
        near = np.flatnonzero((self.entries > max(threshold, 0)) & ~chosen)
        most = np.count_nonzero(chosen) + 200
        chosen.flat[near[np.argsort(-self.entries.flat[near])[:most]]] = True
        return chosen

    def _converge(self, chosen: np.ndarray, tolerance: float) -> None:
        """Take a Newton step in each output, until a round of them gains next to nothing."""
        terms = [1 + np.flatnonzero(own) for own in chosen[1:].T]
        while self._sweeps_left > 0:
            before, enough = self._value, tolerance * abs(self._value)
            for output, own in enumerate(terms):
                self._search(output, np.append(0, own), self._newton_step(output, own, enough))
            if self._problem.family.quadratic or before - self._value <= enough:
                return

    def _newton_step(self, output: int, terms: np.ndarray, enough: float) -> np.ndarray:
        """Return the step of the intercept and some terms to the quadratic model's minimum.

        Each sweep has a new random order, since a fixed one is slow if all columns share a
        factor (Lee and Wright, 2019).
        """
        from tfregress.kernels.descent import sweep

        problem, columns, family = self._problem, self._columns, self._problem.family
        slope = self._weighted(family.slope)[:, output]
        curvature = self._weighted(family.curvature)[:, output] + 1e-100 * self._weight
        means, variances = columns.moments(terms, curvature)
        shift = -slope.sum() / (total := curvature.sum())
        if not problem.design.intercept:
            means, variances, shift = 0 * means, variances + means**2, 0.0
        penalty = problem.l1[terms, 0], problem.l2[terms, 0]
        model = (
            means + columns.centers[terms],
            (variances + 1e-20) * total,
            in_float32(curvature),
            in_float32(slope),
        )

        coef, gains = self._coef[terms, output], []
        while self._sweeps_left > 0:
            order, self._sweeps_left = self._random.permutation(len(terms)), self._sweeps_left - 1
            gains.append(sweep(columns.stored, terms, order, coef, *penalty, *model))
            # If the gains go on falling at this rate, `gain / (1 - rate)` is left.
            rate = min(gains[-1] / gains[-2], 0.999) if len(gains) > 1 else 0.95
            wanted = enough if family.quadratic else max(enough, sum(gains) / 30)
            if gains[-1] <= wanted / problem.outputs * (1 - rate):
                break
        step = coef - self._coef[terms, output]
        return np.append(shift - means @ step, step)

    def _search(self, output: int, terms: np.ndarray, step: np.ndarray) -> None:
        """Take a step, halved until it does not raise the objective, or else give up."""
        coef, eta = self._coef[terms, output], self._eta[:, output].copy()
        moved = self._columns.times(terms, step) * (self._weight > 0)
        for halvings in range(20):
            self._coef[terms, output] = coef + step / 2**halvings
            self._eta[:, output] = eta + moved / 2**halvings
            if (value := self._objective()) <= self._value + ROUNDING * abs(self._value):
                self._value = value
                return
        self._sweeps_left = 0

    def _start_at(self, coef: np.ndarray) -> None:
        """A row without weight gets an `eta` of 0, since its own might overflow."""
        used = np.flatnonzero(coef.any(axis=1))
        eta = np.array([self._columns.times(used, own) for own in coef[used].T]) + self._offset
        self._coef, self._eta = coef.copy(), (eta * (self._weight > 0)).T
        self._value = self._objective()

    def _update_entries(self) -> None:
        gradient = self._screen.gradient(
            self._weighted(self._problem.family.slope), self._problem.l1
        )
        self.entries = np.abs(gradient) * self._per_unit / self._problem.penalty.l1_ratio

    def _objective(self) -> float:
        family = self._problem.family
        losses = family.numpy_loss(self._target, family.eta(self._eta))
        return float(self._weight @ losses) + self._problem.penalty_at(self._coef)

    def _weighted(self, derivative: Callable[..., np.ndarray]) -> np.ndarray:
        values = derivative(self._target, self._problem.family.eta(self._eta))
        return values.reshape(self._eta.shape) * self._weight[:, None]
