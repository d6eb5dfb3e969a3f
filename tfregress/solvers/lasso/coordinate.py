"""A wide lasso or elastic net by coordinate descent (Friedman, Hastie and Tibshirani, 2010).

It forms no Hessian, and reads only the columns that pass a screening rule. It gives five or six
digits of the objective. That is enough for a path, and Newton's method finishes in a step or two.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.process.forks import cached_property
from tfregress.rows.block import Matrix, dense
from tfregress.solvers.line_search import ROUNDING
from tfregress.solvers.problem import Problem

if TYPE_CHECKING:
    from tfregress.linalg.kernels import Stored

# With fewer coefficients a Hessian is cheap.
_FEWEST_COEFFICIENTS = 512
# Fewer products do not repay importing Numba.
_LEAST_WORK = 2_000_000
# The most numbers that are copied, which is 1 GB if they are dense.
_MOST_CELLS = 2**28
# Nearly dependent columns can need any number of sweeps. Past this many, a Hessian is faster.
_MOST_SWEEPS = 500

# A block's parts, and what is still to be subtracted from each column.
_Scaled: TypeAlias = tuple[list[Matrix], np.ndarray]


@dataclass(frozen=True)
class ByColumns:
    """The matrix `stored - centers`, in float32, which halves the memory that each sweep reads.

    Attributes:
        stored: Its `cells`, `rows` and `starts`, as the kernels take them.
        centers: Zero, but for sparse columns, which centring would fill.
    """

    stored: "Stored"
    centers: np.ndarray

    @classmethod
    def if_cheaper(cls, problem: Problem, solves: int = 1) -> Self | None:
        """Copy the matrix of a large lasso or elastic net, if one process has it in memory."""
        design = problem.design
        source = design.source
        size = problem.free.size
        if not (problem.penalty.l1 and problem.family.strictly_convex):
            return None
        if size <= _FEWEST_COEFFICIENTS or design.rows * size * solves < _LEAST_WORK:
            return None
        if problem.has_normal_equations or design.storage.is_rotated:
            return None
        is_dense = design.cells > design.basis.size / 4
        rows = sum(source.sizes)
        cells = rows * (design.basis.size if is_dense else design.cells)
        if cells > _MOST_CELLS or not source.is_all_in_memory:
            return None
        blocks = source.each(lambda block: _scaled(design.basis.matrix(block)))
        stored, centers = _dense(blocks, design.basis.size, rows) if is_dense else _sparse(blocks)
        copy = cls(stored, centers)
        if design.rows < copy.rows:  # A row without weight may be too large for float32.
            np.nan_to_num(copy.stored[0], copy=False)
        return copy

    @property
    def rows(self) -> int:
        return int(self.stored[2][1])  # The intercept's column is full.

    def times(self, terms: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return `matrix[:, terms] @ coef`, for one output."""
        from tfregress.linalg.kernels import add_columns

        product = np.full(self.rows, -self.centers[terms] @ coef)
        add_columns(self.stored, terms[coef != 0], coef[coef != 0], product)
        return product

    def moments(self, terms: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted means and variances of some columns."""
        means, squares = self._powers(terms, weight / weight.sum())
        return means - self.centers[terms], np.maximum(squares - means**2, 0)

    @cached_property
    def norms(self) -> np.ndarray:
        means, variances = self.moments(np.arange(len(self.centers)), np.ones(self.rows))
        return np.sqrt(self.rows * (variances + means**2))

    def sums(self, terms: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Return `weight @ matrix[:, terms]`."""
        scaled, unit = in_float32(weight)
        return self._powers(terms, scaled)[0] * unit - self.centers[terms] * weight.sum()

    def _powers(self, terms: np.ndarray, weight: np.ndarray) -> np.ndarray:
        from tfregress.linalg.kernels import sum_powers

        sums = np.empty((2, len(terms)))
        sum_powers(self.stored, terms, weight, sums)
        return sums


def in_float32(vector: np.ndarray) -> tuple[np.ndarray, float]:
    """Return a vector in float32, in a unit that keeps it within that range, and that unit."""
    unit = float(np.abs(vector).sum()) or 1.0
    return (vector / unit).astype(np.float32), unit


@np.errstate(over="ignore")
def _scaled(matrix: DesignMatrix) -> _Scaled:
    """Standardise the dense parts, and only scale the sparse ones."""
    parts: list[Any] = [np.ones((matrix.rows, 1), np.float32)]
    centers = [np.zeros(1)]
    for values, scaling in matrix.rounded().parts:
        parts.append(values @ sparse.diags_array(1 / scaling.scale) if scaling else values)
        centers.append(scaling.center / scaling.scale if scaling else np.zeros(values.shape[1]))
    return [part.astype(np.float32, copy=False) for part in parts], np.concatenate(centers)


def _dense(blocks: Iterator[_Scaled], terms: int, rows: int) -> tuple["Stored", np.ndarray]:
    columns = np.empty((terms, rows), np.float32)
    start = 0
    for parts, centers in blocks:  # noqa: B007
        stop = start + len(parts[0])
        np.concatenate([dense(part).T for part in parts], out=columns[:, start:stop])
        start = stop
    return (columns.ravel(), np.empty(0, np.uint32), np.arange(terms + 1) * rows), centers


def _sparse(blocks: Iterator[_Scaled]) -> tuple["Stored", np.ndarray]:
    each, (centers, *_) = zip(*blocks, strict=True)
    rows = [sparse.hstack(list(map(sparse.csr_array, parts))) for parts in each]
    whole = sparse.vstack(rows).tocsc()
    whole.sum_duplicates()
    return (whole.data, whole.indices.astype(np.uint32), whole.indptr.astype(np.intp)), centers


class SafeScreen:
    """Finds the gradient `X.T @ slopes` wherever it may exceed the L1 penalty.

    Along a path, the rows' slopes are nearly a combination `S @ c` of some earlier ones, whose
    gradients `G` are known. By Cauchy and Schwarz, the gradient of a column `x` is then within
    `|x| * |slopes - S @ c|` of `G @ c`. It is a safe rule, in the sense of El Ghaoui et al. (2012).
    """

    def __init__(self, columns: ByColumns) -> None:
        self._columns = columns
        self._known: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=4)

    def gradient(self, slopes: np.ndarray, limits: np.ndarray) -> np.ndarray:
        """Return `[terms, outputs]` gradients. Those proven within their limits are estimates."""
        if self._known:
            earlier, gradients = map(np.vstack, zip(*self._known, strict=True))
            mix = np.linalg.lstsq(earlier.T, slopes, rcond=1e-3)[0]
            errors = np.linalg.norm(slopes - earlier.T @ mix, axis=0)
            gradient = gradients.T @ mix
            doubtful = np.abs(gradient) + np.outer(self._columns.norms, errors) > limits
            if doubtful.mean() < 0.4:
                for output, own in enumerate(map(np.flatnonzero, doubtful.T)):
                    gradient[own, output] = self._columns.sums(own, slopes[:, output])
                return gradient
        terms = np.arange(len(limits))
        gradient = np.column_stack([self._columns.sums(terms, own) for own in slopes.T])
        self._known.append((slopes.T, gradient.T))
        return gradient


def warm_start(problem: Problem, columns: ByColumns) -> np.ndarray:
    """Come close to the optimum, by a short and rough path from the model without terms."""
    descent = CoordinateDescent(problem, columns, problem.start())
    goal = problem.penalty.alpha
    top = max(descent.entries.max(), goal)
    alphas = np.geomspace(top, goal, 2 + min(int(1.5 * np.log(top / goal)), 20))
    path = [problem.start()]
    for alpha in alphas[1:]:
        coef = descent.solve(alpha, extrapolated(path, alphas), 1e-3)
        if coef is None:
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
        source = problem.design.source
        self._columns = columns
        self._problem = problem
        self._target = source.column(lambda block: block.target)
        self._weight = source.column(lambda block: block.weight) / problem.design.weight
        self._offset = source.column(lambda block: block.plus_offset(np.zeros(len(block))))
        self._per_unit = problem.free / np.where(problem.unit, problem.unit, np.inf)
        self._screen = SafeScreen(columns)
        self._random = np.random.default_rng(0)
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
        threshold = min(2 * alpha - self._alpha, alpha)
        self._alpha = alpha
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
            before = self._value
            enough = tolerance * abs(before)
            for output, own in enumerate(terms):
                self._search(output, np.append(0, own), self._newton_step(output, own, enough))
            if self._problem.family.quadratic or before - self._value <= enough:
                return

    def _newton_step(self, output: int, terms: np.ndarray, enough: float) -> np.ndarray:
        """Return the step of the intercept and some terms to the quadratic model's minimum.

        Each sweep has a new random order, since a fixed one is slow if all columns share a
        factor (Lee and Wright, 2019).
        """
        from tfregress.linalg.kernels import sweep

        problem = self._problem
        columns = self._columns
        family = problem.family
        slope = self._weighted(family.slope)[:, output]
        curvature = self._weighted(family.curvature)[:, output] + 1e-100 * self._weight
        means, variances = columns.moments(terms, curvature)
        total = curvature.sum()
        shift = -slope.sum() / total
        if not problem.design.intercept:  # Then the columns cannot be centred.
            variances = variances + means**2
            means = np.zeros_like(means)
            shift = 0.0
        penalty = problem.l1[terms, 0], problem.l2[terms, 0]
        model = (
            means + columns.centers[terms],
            (variances + 1e-20) * total,
            in_float32(curvature),
            in_float32(slope),
        )

        coef = self._coef[terms, output]
        gains = []
        while self._sweeps_left > 0:
            self._sweeps_left -= 1
            order = self._random.permutation(len(terms))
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
        coef = self._coef[terms, output]
        eta = self._eta[:, output].copy()
        moved = self._columns.times(terms, step) * (self._weight > 0)
        for halvings in range(20):
            self._coef[terms, output] = coef + step / 2**halvings
            self._eta[:, output] = eta + moved / 2**halvings
            value = self._objective()
            if value <= self._value + ROUNDING * abs(self._value):
                self._value = value
                return
        self._sweeps_left = 0

    def _start_at(self, coef: np.ndarray) -> None:
        """A row without weight gets an `eta` of 0, since its own might overflow."""
        used = np.flatnonzero(coef.any(axis=1))
        eta = np.array([self._columns.times(used, own) for own in coef[used].T]) + self._offset
        self._coef = coef.copy()
        self._eta = (eta * (self._weight > 0)).T
        self._value = self._objective()

    def _update_entries(self) -> None:
        slopes = self._weighted(self._problem.family.slope)
        gradient = self._screen.gradient(slopes, self._problem.l1)
        self.entries = np.abs(gradient) * self._per_unit / self._problem.penalty.l1_ratio

    def _objective(self) -> float:
        family = self._problem.family
        losses = family.numpy_loss(self._target, family.eta(self._eta))
        return float(self._weight @ losses) + self._problem.penalty_at(self._coef)

    def _weighted(self, derivative: Callable[..., np.ndarray]) -> np.ndarray:
        values = derivative(self._target, self._problem.family.eta(self._eta))
        return values.reshape(self._eta.shape) * self._weight[:, None]
