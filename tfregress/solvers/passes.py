"""The costly passes over a design matrix. The host makes them, unless a GPU holds the matrix.

A GPU takes over passes, and no solver. Its implementation is in `accelerator/device_passes.py`.
"""

import abc
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from tfregress.families import Family
from tfregress.linalg.design_matrix import DesignMatrix
from tfregress.process.forks import cached_property
from tfregress.rows import sizes
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Result, Source, add
from tfregress.rows.threads import parallel_map
from tfregress.solvers.costs import PassCosts
from tfregress.terms.basis import Basis

# The most cells of a design matrix that are kept between passes, which is about 500 MB.
_MOST_KEPT = 40_000_000

#: Gives, for two outputs, each row's weighted second derivative in both.
PairWeights: TypeAlias = Callable[[int, int], np.ndarray]


class Passes(abc.ABC):
    """Weighted sums over the rows of `source`, as `basis` turns them into a design matrix.

    A `damping` is that of `Problem`, and coefficients are `[terms, outputs]`.

    Attributes:
        rows: How many rows have weight.
    """

    #: Whether a pass over a sample saves more than it costs to draw the sample.
    samples_pay: bool

    def __init__(self, source: Source, basis: Basis, rows: int) -> None:
        self.source = source
        self.basis = basis
        self.rows = rows

    def covers(self, source: Source, basis: Basis) -> bool:
        """Tell whether these are the passes over some rows and basis, however the rows are cut."""
        return source.parts is self.source.parts and basis is self.basis

    @abc.abstractmethod
    def costs(self, outputs: int) -> PassCosts: ...

    @abc.abstractmethod
    def normal_equations(self, rows: Source, shift: float) -> Arrays:
        """Return `X.T @ X`, `X.T @ y` and `y @ y`, where y is the `centred_target`.

        Args:
            rows: The rows of `source`, under any weights.
        """

    @abc.abstractmethod
    def loss_and_gradient(self, family: Family, coef: np.ndarray) -> Arrays: ...

    @abc.abstractmethod
    def hessian(
        self, family: Family, coef: np.ndarray, damping: float, chosen: np.ndarray
    ) -> np.ndarray:
        """Return the loss's Hessian in the coefficients of a mask, taken output by output."""

    @abc.abstractmethod
    def hessian_blocks(
        self, family: Family, coef: np.ndarray, damping: float, groups: list[slice], share: float
    ) -> Arrays:
        """Estimate, for each group, each output's own Hessian in `[intercept, group]`.

        Args:
            share: Each output need use only about this share of the rows.
        """


@dataclass(frozen=True)
class Storage:
    """How the host stores a row of a design matrix.

    Attributes:
        dense: How many columns are dense, apart from the intercept's.
        scattered: How many cells a row stores in the sparse columns.
        is_rotated: Whether some columns are held only as a rotation of a few cells. They are slow
            to write out, so a method that needs the columns themselves does not suit them.
    """

    dense: int
    scattered: float
    is_rotated: bool

    @classmethod
    def of(cls, basis: Basis, density: float) -> Self:
        """Describe a basis, on numbers of which a share `density` is stored."""
        dense = 0
        scattered = 0.0
        for term in basis.terms:
            if term.plain and density < 1:
                scattered += term.size * density
            elif term.nonzeros is None:
                dense += term.size
            else:
                scattered += term.nonzeros
        return cls(dense, scattered, basis.has_smooths)

    @property
    def cells(self) -> int:
        """How many numbers a row stores. A category takes only one."""
        return 1 + self.dense + round(self.scattered)


class HostPasses(Passes):
    """Each pass is a fold: the family differentiates the loss in `eta`, and BLAS does the rest."""

    samples_pay = True

    def __init__(self, source: Source, basis: Basis, rows: int, storage: Storage) -> None:
        super().__init__(source, basis, rows)
        self._storage = storage

    def costs(self, outputs: int) -> PassCosts:
        storage = self._storage
        categories = len(self.basis.levels)
        return PassCosts.on_host(
            self.rows, self.basis.size, outputs, storage.dense, storage.scattered, categories
        )

    def normal_equations(self, rows: Source, shift: float) -> Arrays:
        def step(block: Block) -> Arrays:
            block = block.weighted_rows()
            matrix = self.basis.matrix(block)
            target = centred_target(block, shift)
            weighted = block.weighted(target)
            return (
                matrix.gram(block.weight),
                matrix.weighted_sums(weighted[:, None]),
                np.dot(weighted, target),
            )

        return self._for_gram(rows, self.basis.size).fold(step)

    def loss_and_gradient(self, family: Family, coef: np.ndarray) -> Arrays:
        def step(block: Block, matrix: DesignMatrix) -> Arrays:
            eta = np.asfortranarray(linear_predictors(block, matrix, coef))
            # A step that overflows gives no finite loss, and the line search shortens it.
            with np.errstate(over="ignore", invalid="ignore"):
                losses, slopes = family.loss_and_slope(block.target, family.eta(eta))
                slopes = block.weighted(slopes.reshape(eta.shape))
                return np.dot(block.weight, losses), matrix.weighted_sums(slopes)

        return self._fold(self.for_reading(family.outputs), step)

    def hessian(
        self, family: Family, coef: np.ndarray, damping: float, chosen: np.ndarray
    ) -> np.ndarray:
        if family.outputs > 1 and self._storage.is_rotated and not coef[1:].any():
            return self._first_hessian(family, coef[:1], chosen)

        def second_derivatives(block: Block, matrix: DesignMatrix) -> PairWeights:
            own = weighted_curvatures(family, damping, block, matrix, coef)
            if family.outputs == 1:
                return lambda a, b: own[:, 0]
            coupling = family.coupling(linear_predictors(block, matrix, coef))

            def of_pair(a: int, b: int) -> np.ndarray:
                if a == b:
                    return own[:, a]
                return -block.weight * coupling[:, a] * coupling[:, b]

            return of_pair

        return self.paired_gram(chosen, second_derivatives)

    def _first_hessian(self, family: Family, eta: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """While all rows have one `eta`, the outputs' blocks are multiples of one Gram matrix."""
        used = np.asarray(chosen.any(axis=1))
        gram = self.paired_gram(used[:, None], lambda block, _: lambda a, b: block.weight)
        coupling = family.coupling(eta)[0]
        factors = -np.outer(coupling, coupling)
        np.fill_diagonal(factors, family.curvature(np.zeros(1, np.intp), eta))
        outputs, terms = np.nonzero(chosen[used].T)
        return factors[np.ix_(outputs, outputs)] * gram[np.ix_(terms, terms)]

    def hessian_blocks(
        self, family: Family, coef: np.ndarray, damping: float, groups: list[slice], share: float
    ) -> Arrays:
        """Each output draws its own rows, favouring high curvature. The products are in float32."""
        alike = not coef[1:].any()  # Before the first step, the outputs differ only by a factor.

        def step(block: Block) -> Arrays:
            matrix = self.basis.matrix(block)
            curvatures = weighted_curvatures(family, damping, block, matrix, coef).T
            totals = curvatures.sum(axis=1)[:, None, None]
            weights = np.zeros((1 if alike else len(curvatures), len(block)))
            for weight, curvature in zip(weights, curvatures, strict=False):
                kept, factors = draw_by(curvature, share * len(block))
                weight[kept] = curvature[kept] * factors

            def grams(group: slice) -> np.ndarray:
                rounded = matrix.select(np.r_[0, group]).rounded()
                stack = np.stack(list(parallel_map(rounded.gram, list(weights))))
                return stack * (totals / (totals[0] or 1)) if alike else stack

            return tuple(parallel_map(grams, groups))

        return self.source.cut(sizes.for_sampling(self.basis.size)).fold(step)

    def paired_gram(
        self, chosen: np.ndarray, weights_of: Callable[[Block, DesignMatrix], PairWeights]
    ) -> np.ndarray:
        """Sum `weight(a, b) * x xᵀ` as block `(a, b)` of a matrix in the coefficients of a mask."""
        used = np.flatnonzero(np.append(True, chosen[1:].any(axis=1)))
        # Leaving out the reference levels and a few more terms costs more than it saves.
        if len(used) + len(self.basis.levels) > 0.9 * len(chosen):
            used = np.arange(len(chosen))
        outputs = np.flatnonzero(chosen.any(axis=0)).tolist()
        if not outputs:
            outputs = [0]
        pairs = list(itertools.combinations_with_replacement(range(len(outputs)), 2))

        def step(block: Block, matrix: DesignMatrix) -> Arrays:
            weight = weights_of(block, matrix)
            if len(used) < len(chosen):
                matrix = matrix.select(used)
            if chosen.shape[1] == 1:
                return (matrix.signed_gram(weight(0, 0)),)
            blocks = np.empty((len(outputs), len(used), len(outputs), len(used)))
            each = matrix.signed_grams(weight(outputs[i], outputs[j]) for i, j in pairs)
            for (i, j), gram in zip(pairs, each, strict=True):
                blocks[i, :, j] = blocks[j, :, i] = gram
            return (blocks.reshape(len(outputs) * len(used), -1),)

        (total,) = self._fold(self._for_gram(self.source, len(used), len(pairs)), step)
        wanted = chosen[used][:, outputs].T.ravel()
        return total if wanted.all() else total[wanted].compress(wanted, axis=1)

    def for_reading(self, outputs: int) -> Source:
        """Cut the rows for a pass that only multiplies them, and so has little to do in a block."""
        source = self.source
        if not self.basis.reads_in_place or self.rows < source.rows_per_block // 4:
            return source
        return source.cut_for_reading(self._storage.cells, outputs, self._storage.scattered > 0)

    def _fold(self, rows: Source, step: Callable[[Block, DesignMatrix], Arrays]) -> Arrays:
        """Add up a step over the blocks of all rows, cut as `rows` is, each with its matrix."""
        return rows.fold(lambda block: step(block, self.basis.matrix(block)))

    def _for_gram(self, rows: Source, terms: int, grams: int = 1) -> Source:
        """Cut some rows for a pass that forms some Gram matrices of so many terms."""
        if self._storage.is_rotated:
            return rows.cut(sizes.for_sparse_gram(sum(rows.sizes), terms, self.basis.made))
        return rows.cut_for_gram(terms, min(terms, self._storage.cells), grams)


class KeptPasses(HostPasses):
    """Passes over rows in memory that keep the cells of their smooth terms, as far as they fit.

    Evaluating the splines takes three times as long as multiplying by them.
    """

    def each(self, step: Callable[[Block, DesignMatrix], Result]) -> Iterator[Result]:
        """Apply a step to each block and its matrix, on all cores."""

        def apply(kept: tuple[Block, DesignMatrix | None]) -> Result:
            block, matrix = kept
            result = step(block, matrix or self.basis.matrix(block))
            self.source.runtime.progress.rows_done(len(block))
            return result

        yield from parallel_map(apply, self._kept)
        self.source.runtime.progress.pass_done()

    def _fold(self, rows: Source, step: Callable[[Block, DesignMatrix], Arrays]) -> Arrays:
        return functools.reduce(add, self.each(step))

    @cached_property
    def _kept(self) -> list[tuple[Block, DesignMatrix | None]]:
        blocks = self._for_gram(self.source, self.basis.size).gather(lambda block: block)
        fitting = len(blocks) * _MOST_KEPT // (sum(self.source.sizes) * self._storage.cells)
        matrices = parallel_map(self.basis.matrix, blocks[:fitting])
        return list(itertools.zip_longest(blocks, matrices))


def centred_target(block: Block, shift: float) -> np.ndarray:
    """Return what least squares has left to fit: the target, less a shift and any offset."""
    target = block.target - shift
    return target if block.offset is None else target - block.offset


def linear_predictors(block: Block, matrix: DesignMatrix, coef: np.ndarray) -> np.ndarray:
    """Return the `[rows, outputs]` values of `eta`, with any offset.

    A row without weight gets 0, since its own might overflow, and 0 times infinity is NaN.
    """
    eta = block.plus_offset(matrix @ coef)
    if not block.all_count:
        eta *= (block.weight > 0)[:, None]
    return eta


def weighted_curvatures(
    family: Family, damping: float, block: Block, matrix: DesignMatrix, coef: np.ndarray
) -> np.ndarray:
    """Return the loss's weighted second derivatives in the linear predictors."""
    if family.quadratic:
        return block.weight[:, None]
    eta = family.eta(linear_predictors(block, matrix, coef))
    curvatures = family.curvature(block.target, eta)
    if damping:
        curvatures = np.maximum(curvatures, damping * family.secant(block.target, eta))
    return block.weighted(curvatures.reshape(len(block), family.outputs))


def draw_by(importance: np.ndarray, rows: float) -> tuple[np.ndarray, np.ndarray]:
    """Keep about `rows` rows by Poisson sampling, with chances in proportion to `importance`.

    Return their positions, and their Horvitz-Thompson weights, `1 / chance`.
    """
    chance = importance * (rows / (importance.sum() or 1))
    kept = np.flatnonzero(_uniform(len(chance)) < chance)
    return kept, 1 / np.minimum(chance[kept], 1)


@functools.lru_cache(4)
def _uniform(count: int) -> np.ndarray:
    return np.random.default_rng(count).random(count)
