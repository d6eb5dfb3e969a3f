"""Rows together with the basis that was learnt from them."""

import functools
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tfregress.linalg.design_matrix import Columns, DesignMatrix
from tfregress.linalg.scaling import Moments, Scaling
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source
from tfregress.solvers.passes import HostPasses, KeptPasses, Passes, Storage, centred_target
from tfregress.terms.basis import Basis, with_intercept
from tfregress.terms.learning import Marginals, run_passes
from tfregress.terms.monotone import Constraints
from tfregress.terms.term import Term

# For wider rows, a pass for the moments costs nothing beside the Gram matrix.
_MOST_COLUMNS = 1024


class _IncompleteError(Exception):
    """A row has a gap, an infinity or no weight."""


@dataclass(frozen=True)
class RawSums:
    """The weighted Gram matrix of `[1, numbers, target - shift]`."""

    gram: np.ndarray
    shift: float

    @classmethod
    def of(cls, source: Source, terms: Sequence[Term]) -> Self | None:
        """Sum a large array, unless it needs filling or centring. Some of its rows go first."""
        rows = sum(source.sizes)
        if rows <= 2 * source.rows_per_block or len(terms) > 1 or not terms[0].plain:
            return None
        is_one_array = len(source.parts) == 1 and source.is_all_in_memory
        if not is_one_array or source.is_sparse or source.accelerator:
            return None
        some = source.take(slice(0, rows, rows // 128 + 1))
        columns = some.numbers.shape[1]
        takes_all = np.array_equal(terms[0].numbers, np.arange(columns))
        if not takes_all or columns > _MOST_COLUMNS or some.offset is not None:
            return None
        shift = float(some.target.mean())

        def step(block: Block) -> Arrays:
            parts = block.numbers.astype(np.float64, copy=False), (block.target - shift)[:, None]
            with np.errstate(over="ignore", invalid="ignore"):
                gram = DesignMatrix(len(block), list(map(Columns, parts))).gram(block.weight)
            if not (block.all_count and (gram.diagonal() < 1e300).all()):
                raise _IncompleteError
            return (gram,)

        try:
            if not cls(step(some)[0], shift)._keeps_digits:
                return None
            sums = cls(source.cut_for_gram(columns).fold(step)[0], shift)
        except _IncompleteError:
            return None
        return sums if sums._keeps_digits else None

    @property
    def moments(self) -> Moments:
        """Those of the numbers."""
        weight = self.gram[0, 0]
        mean = self.gram[0, 1:-1] / weight
        none = np.zeros(len(mean), np.int64)
        return Moments(np.full(len(mean), weight), mean, self._centred_squares[:-1], none, none)

    def normal_equations(self, scaling: Scaling, target_shift: float) -> Arrays:
        """Return `Design.sums_over` all rows, for the numbers so scaled."""
        center = np.append(scaling.center, target_shift - self.shift)
        scale = np.append(scaling.scale, 1)
        gram = self.gram.copy()
        for side in (gram, gram.T):
            Scaling(center, scale).of_sums(side[1:], side[0])
        return gram[:-1, :-1], gram[:-1, -1:], gram[-1, -1]

    @property
    def _centred_squares(self) -> np.ndarray:
        sums = self.gram[0, 1:]
        return self.gram.diagonal()[1:] - sums * (sums / self.gram[0, 0])

    @property
    def _keeps_digits(self) -> bool:
        """Whether subtracting the means cancels at most three digits of each column's squares."""
        return bool((self._centred_squares >= 1e-3 * self.gram.diagonal()[1:]).all())


class NormalEquations(NamedTuple):
    """`matrix.T @ matrix`, `matrix.T @ y` and `y @ y`, where y is the `centred_target`."""

    gram: np.ndarray
    moment: np.ndarray
    square: float

    def squared_errors(self, coef: np.ndarray) -> np.ndarray:
        """Return the squared error of each column of `coef` as a prediction of y."""
        return np.maximum(self.square + np.sum(coef * (self.gram @ coef - 2 * self.moment), 0), 0)


@dataclass(frozen=True)
class Design:
    """The rows of a fit, and the basis that was learnt from them.

    Attributes:
        rows: How many rows have weight.
        weight: The sum of the weights.
        target_mean: The mean target, or each class's share of the weight.
        mean_square: That of each column of the matrix, or zero if it cannot be estimated.
        missing: How many numbers are missing in each column.
        density: The share of the numbers that are stored, which is 1 unless they are sparse.
        offset_mean: The mean of the rows' offsets.
        known_sums: What `sums_over` would give for these rows, if that is known without a pass.
        device_passes: Those over a device's copy of the matrix. The rows or the basis may have
            changed since it was made.
        keeps_matrix: Whether passes over rows in memory keep the matrix that they compute.
    """

    source: Source
    schema: Schema
    basis: Basis
    intercept: bool
    rows: int
    weight: float
    target_mean: np.ndarray
    mean_square: np.ndarray
    missing: np.ndarray
    density: float
    offset_mean: float = 0.0
    known_sums: Arrays = ()
    device_passes: Passes | None = None
    keeps_matrix: bool = False

    @property
    def passes(self) -> Passes:
        """The device's passes if it holds these very rows and this basis, and else the host's."""
        on_device = self.device_passes
        if on_device is not None and on_device.covers(self.source, self.basis):
            return on_device
        return self.host_passes

    @cached_property
    def host_passes(self) -> HostPasses:
        kind = KeptPasses if self.keeps_matrix and self.source.is_all_in_memory else HostPasses
        return kind(self.source, self.basis, self.rows, self.storage)

    @cached_property
    def storage(self) -> Storage:
        return Storage.of(self.basis, self.density)

    @property
    def cells(self) -> int:
        """How many numbers a row of the matrix stores."""
        return self.storage.cells

    def for_reading(self, outputs: int) -> Source:
        """Cut the rows for a pass that only multiplies them."""
        return self.host_passes.for_reading(outputs)

    @cached_property
    def normal_equations(self) -> NormalEquations:
        """Means over all rows. A pass computes them when they are first needed."""
        sums = self.known_sums
        if not sums:
            sums = self.sums_over(self.source)
        return NormalEquations(*(total / self.weight for total in sums))

    @cached_property
    def constraints(self) -> Constraints:
        """Those that keep the schema's monotone columns so."""
        return Constraints.of(self.basis, self.schema, self.mean_square)

    def sums_over(self, rows: Source) -> Arrays:
        """Return the normal equations as sums, over these rows under any weights."""
        return self.passes.normal_equations(rows, self.target_shift)

    def sample_for_rank(self, terms: int, longest_stride: int = sys.maxsize) -> "Design | None":
        """Take a systematic sample that stands for all rows. If it has full rank, so do they.

        It has at least 4 rows a term and 3,000 in all. Over an eighth of the rows, it is `None`.
        """
        step = min(self.rows // max(4 * terms, 3000), longest_stride)
        if step < 8:
            return None

        def shrink(block: Block) -> Block:
            return block.take(slice(0, None, step)).reweighted(np.array(step))

        some = self.source.collect(shrink, self.cells)
        return replace(self, source=some, rows=self.rows // step, known_sums=())

    def with_target(self, source: Source) -> "Design":
        """Take the same rows with another numeric target. Their Gram matrix is not formed again."""
        (total,) = source.fold(lambda block: (block.weight @ block.target,))
        design = replace(self, source=source, target_mean=np.array([total / self.weight]))

        def step(block: Block) -> Arrays:
            target = design.centred_target(block)
            weighted = block.weight * target
            return self.basis.matrix(block).weighted_sums(weighted[:, None]), weighted @ target

        gram = self.normal_equations.gram * self.weight
        return replace(design, known_sums=(gram, *source.fold(step)))

    def range_of_smooths(self, coef: np.ndarray) -> tuple[float, float]:
        """Return the least and the most that the smooth terms add up to in any row."""
        smooth = coef * self.basis.is_smooth[:, None]

        def step(block: Block) -> Arrays:
            total = self.basis.matrix(block.weighted_rows()) @ smooth
            return (np.array([-total.min(initial=0), total.max(initial=0)]),)

        ((below, above),) = self.source.fold(step, lambda a, b: (np.maximum(*a, *b),))
        return -float(below), float(above)

    def without_smooths(self) -> "Design":
        terms = tuple(term for term in self.basis.terms if not term.is_smooth)
        basis = replace(self.basis, terms=terms)
        squares = self.mean_square[~self.basis.is_smooth]
        return replace(self, basis=basis, mean_square=squares, known_sums=())

    @property
    def has_own_ridge(self) -> np.ndarray:
        """Mask the coefficients that their term penalises itself, whatever `alpha` is."""
        return self.basis.is_smooth

    @property
    def held(self) -> list[int]:
        """The coefficients that stay at zero without a penalty, such as the reference levels."""
        basis = self.basis
        references = [one.span.start + one.first for one in basis.with_references(self.intercept)]
        return references + basis.redundant

    @property
    def constant(self) -> np.ndarray:
        """Mask the columns of the matrix that do not vary. A level without rows is not one."""
        constant = (self.mean_square == 0) & ~self.basis.is_level & ~self.has_own_ridge
        constant[0] = False
        return constant

    @property
    def precedence(self) -> np.ndarray:
        """Rank the coefficients: of several that depend on each other, the last is not identified.

        The intercept is first, then the categories from the most levels to the fewest, and then
        the rest. So what is fixed within each person gives way to the persons' own effects.
        """
        ranks = np.append(-np.inf, np.zeros(self.basis.size - 1))
        for levels in self.basis.levels:
            ranks[levels.span] = -len(levels.shares)
        return ranks

    @property
    def rounding(self) -> np.ndarray:
        """How much of each column, relative to its spread, may be rounding in the raw numbers."""
        return np.finfo(np.float64).eps * (4 + np.append(0, self.basis.scaling.distances) / 16)

    def recentred(
        self, coef: np.ndarray, weight_of: Callable[[Block], np.ndarray]
    ) -> tuple["Design", np.ndarray]:
        """Standardise the terms under other weights, and restate `coef` to predict the same."""

        def scaling_of(term: Term, values: Callable[[Matrix, np.ndarray], Matrix]) -> Scaling:
            def step(block: Block) -> Arrays:
                return Moments.of(values(*self.basis.inputs(term, block)), weight_of(block))

            moments = Moments(*self.source.fold(step, Moments.merge))
            return moments.scaling(moments.weight.max(initial=0) or 1, self.intercept)

        terms = []
        restated = coef.copy()
        for span, term in self.basis.placed():
            own = with_intercept(span)
            new, restated[own] = term.recentred(restated[own], functools.partial(scaling_of, term))
            terms.append(new)
        return replace(self, basis=replace(self.basis, terms=tuple(terms))), restated

    @property
    def target_shift(self) -> float:
        """The part of a numeric target that the intercept takes before any solving."""
        return float(self.target_mean[0]) - self.offset_mean if self.intercept else 0.0

    def centred_target(self, block: Block) -> np.ndarray:
        """Return what least squares has left to fit: the target, less its shift and any offset."""
        return centred_target(block, self.target_shift)


def learn_design(
    source: Source, schema: Schema, terms: Sequence[Term], intercept: bool, for_gram: bool = False
) -> Design:
    """Learn some terms: in one pass, and in as many more as the most demanding of them needs.

    Args:
        for_gram: Whether the normal equations will be needed. That pass may then give them too.
    """
    raw = RawSums.of(source, terms) if for_gram else None
    marginals = Marginals.of(source, schema, intercept, raw.moments if raw else ())
    found = run_passes(source, [term.learn(marginals) for term in terms])
    learnt, mean_squares = zip(*found, strict=True)
    basis = Basis(learnt, marginals.moments.mean, len(schema.levels), marginals.fill is None)
    design = Design(
        source.cut_for(basis.made) if basis.made else source,
        schema,
        basis,
        intercept,
        marginals.rows,
        marginals.weight,
        marginals.target_mean,
        np.concatenate([[float(intercept)], *mean_squares]),
        marginals.moments.missing,
        marginals.density,
        marginals.offset_mean,
    )
    if raw:
        return replace(design, known_sums=raw.normal_equations(basis.scaling, design.target_shift))
    return source.accelerator.hold(design)
