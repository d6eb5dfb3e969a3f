"""A copy of the design matrix that coordinate descent can read one column at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from scipy import sparse

from tfregress.process.caching import cached_property
from tfregress.rows.block import Matrix, dense
from tfregress.solvers.problem import Problem
from tfregress.terms.matrix import DesignMatrix

if TYPE_CHECKING:
    from tfregress.kernels.descent import Stored

# With fewer coefficients a Hessian is cheap, and fewer products do not repay importing Numba.
_FEWEST_COEFFICIENTS, _LEAST_WORK = 512, 2_000_000
# The most numbers that are copied, which is 1 GB if they are dense.
_MOST_CELLS = 2**28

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
        design, source, size = problem.design, problem.design.source, problem.free.size
        suits = problem.penalty.l1 and problem.family.strictly_convex
        is_large = size > _FEWEST_COEFFICIENTS and design.rows * size * solves >= _LEAST_WORK
        if not (suits and is_large) or problem.has_normal_equations or design.basis.has_smooths:
            return None
        is_dense = design.cells > design.basis.size / 4
        cells = sum(source.sizes) * (design.basis.size if is_dense else design.cells)
        if source.on_disk or source.runtime.team.size > 1 or cells > _MOST_CELLS:
            return None
        blocks = source.each(lambda block: _scaled(design.basis.matrix(block)))
        copy = cls(
            *(_dense(blocks, design.basis.size, sum(source.sizes)) if is_dense else _sparse(blocks))
        )
        if design.rows < copy.rows:  # A row without weight may be too large for float32.
            np.nan_to_num(copy.stored[0], copy=False)
        return copy

    @property
    def rows(self) -> int:
        return int(self.stored[2][1])  # The intercept's column is full.

    def times(self, terms: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Return `matrix[:, terms] @ coef`, for one output."""
        from tfregress.kernels.descent import add_columns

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
        from tfregress.kernels.descent import sum_powers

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
    columns, row = np.empty((terms, rows), np.float32), 0
    for parts, centers in blocks:  # noqa: B007
        own = columns[:, row : (row := row + len(parts[0]))]
        np.concatenate([dense(part).T for part in parts], out=own)
    return (columns.ravel(), np.empty(0, np.uint32), np.arange(terms + 1) * rows), centers


def _sparse(blocks: Iterator[_Scaled]) -> tuple["Stored", np.ndarray]:
    each, (centers, *_) = zip(*blocks, strict=True)
    rows = [sparse.hstack(list(map(sparse.csr_array, parts))) for parts in each]
    whole = sparse.vstack(rows).tocsc()
    whole.sum_duplicates()
    return (whole.data, whole.indices.astype(np.uint32), whole.indptr.astype(np.intp)), centers
