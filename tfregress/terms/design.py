"""Rows together with the basis that was learnt from them."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfregress.errors import DataError
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source, add
from tfregress.tables.schema import Schema
from tfregress.terms.basis import Basis
from tfregress.terms.monomials import Monomials
from tfregress.terms.scaling import Moments, Scaling


class NormalEquations(NamedTuple):
    """`terms.T @ terms`, `terms.T @ y` and `y @ y`, where y is the `centred_target`."""

    gram: np.ndarray
    moment: np.ndarray
    square: float

    def squared_errors(self, coef: np.ndarray) -> np.ndarray:
        """Return the squared error of each column of `coef` as a prediction of y."""
        return np.maximum(self.square + np.sum(coef * (self.gram @ coef - 2 * self.moment), 0), 0)


@dataclass(frozen=True)
class Design:
    """The rows of a fit, on a basis whose numeric terms are standardised.

    Attributes:
        rows: How many rows have weight.
        weight: The sum of the weights.
        target_mean: The mean target, or each class's share of the weight.
        mean_square: Each term's mean square, which is zero for a term that cannot be estimated.
        missing: How many numbers are missing in each column.
        density: The share of the numbers that are stored, which is 1 unless they are sparse.
        offset_mean: The mean of the rows' offsets.
        known_sums: What `sums_over` would give for these rows, if that is known without a pass.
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

    @functools.cached_property
    def normal_equations(self) -> NormalEquations:
        """Means over all rows. A pass computes them when they are first needed."""
        sums = self.known_sums or self.sums_over(self.source)
        return NormalEquations(*(total / self.weight for total in sums))

    def sums_over(self, rows: Source) -> Arrays:
        """Return the normal equations of some rows as sums."""

        def step(block: Block) -> Arrays:
            block = block.weighted_rows()
            terms, target = self.basis.matrix(block), self.centred_target(block)
            weighted = block.weight * target
            return (
                terms.gram(block.weight),
                terms.weighted_sums(weighted[:, None]),
                weighted @ target,
            )

        return rows.cut_for_gram(self.basis.size).fold(step)

    def long_blocks(self, outputs: int) -> Source:
        """Cut the rows for a pass that copies none of them, and so gains from fewer calls."""
        source = self.source
        if not (source.parts and self.basis.reads_in_place) or source.is_sparse:
            return source
        if source.parts[0](slice(0)).numbers.dtype != np.float64:
            return source.cut(3 * source.rows_per_block)
        most = min(2**18 // outputs, 2**20 // (len(self.basis.shares) + 1))
        rows = min(most, max(sum(source.sizes) // 8 + 1, 4 * source.rows_per_block))
        halves = max(sum(source.sizes) // 2 + 1, source.rows_per_block)
        return source.cut(min(rows, halves))

    @property
    def reference_levels(self) -> list[int]:
        """Each category's first level. Without an intercept, the first category keeps its own."""
        starts = zip(self.basis.edges, self.basis.shares, strict=False)
        firsts = [start + int(np.argmax(shares > 0)) for start, shares in starts]
        return firsts if self.intercept else firsts[1:]

    @property
    def precedence(self) -> np.ndarray:
        """Rank the terms: of several that depend on each other, the last is not identified.

        The intercept is first, then the categories from the most levels to the fewest, and then
        the numbers. So what is fixed within each person gives way to the persons' own effects.
        """
        counts = np.diff(self.basis.edges)
        levels = np.repeat(-counts, counts)
        return np.concatenate([[-np.inf], np.zeros(self.basis.monomials.count), levels])

    @property
    def rounding(self) -> np.ndarray:
        """How much of each term, relative to its spread, may be the rounding of the raw numbers."""
        basis, distance = self.basis, np.zeros(self.basis.size)
        distance[1 : basis.edges[0]] = np.abs(basis.term_scaling.center) / basis.term_scaling.scale
        return np.finfo(np.float64).eps * (4 + distance / 16)

    @property
    def target_shift(self) -> float:
        """The part of a numeric target that the intercept takes before any solving."""
        return float(self.target_mean[0]) - self.offset_mean if self.intercept else 0.0

    offset = target_shift

    def centred_target(self, block: Block) -> np.ndarray:
        """Return what least squares has left to fit: the target, less its shift and any offset."""
        target = block.target - self.target_shift
        return target if block.offset is None else target - block.offset


def learn_design(
    source: Source, schema: Schema, degree: int, intercept: bool, scale_columns: bool
) -> Design:
    """Learn a basis in one pass, or in two for a polynomial.

    Args:
        scale_columns: Whether products are taken of standardised columns or of raw ones.
    """
    monomials = Monomials(len(schema.number_names), degree)
    moments, (rows, stored, cells, weight, offset, target_sum, *level_weights) = _survey(
        source, schema
    )
    if not weight:
        raise DataError("Every sample weight is zero, so there is nothing to fit.")
    _check_finite(moments, schema.number_names, "Column")
    missing = moments.missing
    identity, scaling = Scaling.identity(monomials.columns), moments.scaling(weight, intercept)
    shares = tuple(levels / weight for levels in level_weights)
    basis = Basis(moments.mean, identity, monomials, scaling, shares, not missing.any())
    if not monomials.linear:
        source = source.cut_for(monomials.count)
        varies = moments.deviation(weight) > 0
        basis = replace(basis, column_scaling=scaling if scale_columns else identity)
        moments = Moments(
            *source.fold(
                lambda block: Moments.of(basis.products(block.numbers), block.weight), Moments.merge
            )
        )
        _check_finite(moments, monomials.names(schema.number_names), "Term")
        if intercept:  # A product with a constant column only repeats another term.
            moments.squares[~np.append(varies, True)[monomials.factors].all(axis=0)] = 0
        basis = replace(basis, term_scaling=moments.scaling(weight, intercept))

    center, scale = basis.term_scaling.center, basis.term_scaling.scale
    numeric = (moments.deviation(weight) / scale) ** 2 + ((moments.mean - center) / scale) ** 2
    mean_square = np.concatenate([[float(intercept)], numeric, *shares])
    mean, density = target_sum / weight, stored / cells if cells else 1.0
    return Design(
        source,
        schema,
        basis,
        intercept,
        int(rows),
        weight,
        mean,
        mean_square,
        missing,
        density,
        offset / weight,
    )


def _survey(source: Source, schema: Schema) -> tuple[Moments, Arrays]:
    split = len(Moments._fields)

    def step(block: Block) -> Arrays:
        weight = block.weight
        if schema.classes is None:
            target_sum = np.array([weight @ block.target])
        else:
            target_sum = np.bincount(block.target, weight, len(schema.classes))
        levels = zip(block.codes.T, schema.levels.values(), strict=True)
        return (
            *Moments.of(block.numbers, weight),
            np.count_nonzero(weight),
            block.numbers.size,
            len(block) * block.numbers.shape[1],
            weight.sum(),
            0.0 if block.offset is None else weight @ block.offset,
            target_sum,
            *(np.bincount(codes, weight, len(names)) for codes, names in levels),
        )

    def merge(left: Arrays, right: Arrays) -> Arrays:
        return (*Moments.merge(left[:split], right[:split]), *add(left[split:], right[split:]))

    totals = source.fold(step, merge)
    return Moments(*totals[:split]), totals[split:]


def _check_finite(moments: Moments, names: list[str], what: str) -> None:
    if moments.infinite.any():
        raise DataError(f"{what} {names[moments.infinite.argmax()]!r} holds an infinity.")
    if not (finite := np.isfinite(moments.squares)).all():
        raise DataError(f"{what} {names[finite.argmin()]!r} is too large to square in float64.")
