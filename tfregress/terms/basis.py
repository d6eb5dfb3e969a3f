"""Everything that is learnt from the columns before the coefficients."""

import functools
import operator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tfregress.rows.block import Block, Matrix, dense
from tfregress.terms.compensated import Doubled, Numbers
from tfregress.terms.matrix import DesignMatrix
from tfregress.terms.monomials import Monomials
from tfregress.terms.scaling import Scaling

# A product with uncentred columns loses log10(mean / deviation) digits, and a Gram matrix twice
# that. Past this ratio the columns are centred in a copy first.
_FAR_FROM_ZERO = 32


@dataclass(frozen=True)
class Basis:
    """Fill, scale, multiply out, scale again, and add an indicator for each level.

    Attributes:
        fill: What stands in for a missing number in each column.
        column_scaling: Applied before products are taken. A linear basis does not use it.
        term_scaling: Applied to the products, or to the columns of a linear basis.
        shares: For each categorical column, each level's share of the training weight.
        complete: Whether the rows are known to have no gaps, which saves looking for them.
    """

    fill: np.ndarray
    column_scaling: Scaling
    monomials: Monomials
    term_scaling: Scaling
    shares: tuple[np.ndarray, ...] = ()
    complete: bool = False

    @functools.cached_property
    def edges(self) -> np.ndarray:
        """The positions in `coef` where each category's levels start, and the length of `coef`."""
        return np.cumsum([1 + self.monomials.count, *map(len, self.shares)])

    @property
    def size(self) -> int:
        """The number of terms, intercept included."""
        return int(self.edges[-1])

    def matrix(self, block: Block) -> DesignMatrix:
        numbers, scaling = self.products(block.numbers), self.term_scaling
        if self._far_from_zero:
            if sparse.issparse(numbers):  # Only the far columns, which are nearly full already.
                shift = scaling.center * (np.abs(scaling.center) > _FAR_FROM_ZERO * scaling.scale)
                numbers = numbers - sparse.csr_array([shift])[np.zeros(len(block), int)]
            else:
                numbers = numbers - (shift := scaling.center)
            scaling = Scaling(scaling.center - shift, scaling.scale)
        return DesignMatrix(
            numbers, scaling, self._indicators(block.codes) if self.shares else None
        )

    terms = matrix

    def doubled_terms(self, block: Block) -> Doubled:
        """Return the transposed matrix of `terms`, `[terms, rows]`, in double-double precision."""
        terms, columns = Doubled.of(self.terms(block).to_array().T), self._filled(block.numbers)
        numbers = Doubled.of(dense(columns).T)
        if not self.monomials.linear:
            padded = Doubled.of(np.ones((self.monomials.columns + 1, len(block))))
            padded[:-1] = _scaled(numbers, self.column_scaling)
            numbers = functools.reduce(operator.mul, (padded[f] for f in self.monomials.factors))
        terms[1 : self.edges[0]] = _scaled(numbers, self.term_scaling)
        return terms

    def eta(self, block: Block, coef: np.ndarray) -> np.ndarray:
        """Return `matrix(block) @ coef` plus any offset. An intercept alone reads no columns."""
        eta = self.matrix(block) @ coef if coef[1:].any() else coef[:1].repeat(len(block), axis=0)
        return block.plus_offset(eta)

    def products(self, numbers: Matrix) -> Matrix:
        """Return the numeric terms before their own scaling."""
        numbers = self._filled(numbers)
        if self.monomials.linear:
            return numbers
        scaling = self.column_scaling
        return self.monomials.expand((numbers - scaling.center) / scaling.scale)

    def average_effects(self, coef: np.ndarray) -> np.ndarray:
        """Return each category's effect averaged over the training rows, `[columns, outputs]`."""
        effects = np.split(coef, self.edges)[1:-1]
        return np.array(
            [share @ effect for share, effect in zip(self.shares, effects, strict=True)]
        )

    def with_unseen_averaged(self, coef: np.ndarray) -> np.ndarray:
        """Give the average effect to each level that only rows of weight zero have."""
        coef = coef.copy()
        for start, shares, average in zip(
            self.edges, self.shares, self.average_effects(coef), strict=False
        ):
            coef[start + np.flatnonzero(shares == 0)] = average
        return coef

    def in_own_units(self, coef: Numbers) -> Numbers:
        """Convert coefficients to those of the raw columns and their products."""
        raw = coef.copy() if isinstance(coef, Doubled) else coef.astype(np.float64)
        numeric = self.term_scaling.absorb(raw[: self.edges[0]])
        if not self.monomials.linear:
            numeric = self.monomials.absorb(self.column_scaling, numeric)
        raw[: self.edges[0]] = numeric
        return raw

    def cancels(self, coef: np.ndarray, by: float) -> bool:
        """Tell whether `in_own_units` adds numbers that are `by` times as large as their sum."""
        columns, terms = (
            Scaling(-np.abs(scaling.center), scaling.scale)
            for scaling in (self.column_scaling, self.term_scaling)
        )
        sizes = replace(self, column_scaling=columns, term_scaling=terms).in_own_units(np.abs(coef))
        return bool((sizes > by * np.abs(self.in_own_units(coef))).any())

    @property
    def reads_in_place(self) -> bool:
        """Whether the terms of float64 rows are a view of them."""
        return self.monomials.linear and self.complete and not self._far_from_zero

    @property
    def cancellation(self) -> float:
        """By what factor leaving the terms uncentred may magnify rounding in a Gram matrix."""
        return 1.0 if self._far_from_zero else 1 + self._distance_from_zero**2

    @functools.cached_property
    def _distance_from_zero(self) -> float:
        return float(np.max(np.abs(self.term_scaling.center) / self.term_scaling.scale, initial=0))

    @property
    def _far_from_zero(self) -> bool:
        return self._distance_from_zero > _FAR_FROM_ZERO

    def _filled(self, numbers: Matrix) -> Matrix:
        may_have_gaps = isinstance(numbers, np.ndarray) and numbers.dtype.kind == "f"
        numbers = numbers.astype(np.float64, copy=False)
        if may_have_gaps and not self.complete and (gaps := np.isnan(numbers)).any():
            return np.where(gaps, self.fill, numbers)
        return numbers

    def _indicators(self, codes: np.ndarray) -> sparse.csr_array:
        """One-hot rows. An unseen level leaves its columns at zero."""
        starts = (self.edges - self.edges[0]).astype(np.int32)
        columns = (np.maximum(codes, 0) + starts[:-1]).ravel()
        row_starts = np.arange(0, codes.size + 1, codes.shape[1], dtype=np.int32)
        present = (codes >= 0).ravel().astype(np.float64)
        return sparse.csr_array((present, columns, row_starts), shape=(len(codes), starts[-1]))


def _scaled(by_column: Doubled, scaling: Scaling) -> Doubled:
    return (by_column - scaling.center[:, None]) / scaling.scale[:, None]
