"""A block of encoded rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from scipy import sparse

from tfregress.process.forks import cached_property
from tfregress.rows.threads import parallel_map

Matrix: TypeAlias = np.ndarray | sparse.csr_array
Rows: TypeAlias = slice | np.ndarray


_ONES = np.ones(2**17)
_ONES.flags.writeable = False


def ones(count: int) -> np.ndarray:
    """Return read-only weights of 1, which take no memory of their own."""
    if count <= len(_ONES):
        return _ONES[:count]
    return np.broadcast_to(1.0, count)


def are_ones(weight: np.ndarray) -> bool:
    """Tell whether all weights are 1. The first one often settles that."""
    if not weight.size:
        return True
    if weight.item(0) != 1:
        return False
    return _is_broadcast(weight) or bool((weight == 1).all())


def _is_broadcast(array: np.ndarray) -> bool:
    """Tell whether an array is one number in memory, repeated."""
    return not any(array.strides)


def dense(matrix: Matrix) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def without_zeros(array: np.ndarray) -> sparse.csr_array:
    """Return a block's numbers as sparse float64, in half the time that SciPy takes."""
    rows, width = array.shape
    cells = array.ravel()
    places = np.flatnonzero(cells != 0).astype(np.int32)
    starts = np.searchsorted(places, np.arange(rows + 1) * width).astype(np.int32)
    return sparse.csr_array((cells[places].astype(np.float64), places % width, starts), array.shape)


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Concatenate, on all cores if there is much to copy."""
    if sum(array.size for array in arrays) < 2**21:
        return np.concatenate(arrays)
    edges = np.cumsum([0, *map(len, arrays)])
    whole = np.empty((edges[-1], *arrays[0].shape[1:]), np.result_type(*{a.dtype for a in arrays}))

    def copy(at: int) -> None:
        whole[edges[at] : edges[at + 1]] = arrays[at]

    list(parallel_map(copy, range(len(arrays))))
    return whole


def _take(values: Matrix, rows: Rows) -> Matrix:
    if not isinstance(rows, slice):
        # `take` is the faster, but it first copies the whole of any other layout.
        in_order = isinstance(values, np.ndarray) and values.flags.c_contiguous
        return values.take(rows, 0) if in_order else values[rows]
    if isinstance(values, np.ndarray) or rows.step is not None:
        return values[rows]
    return _run_of_rows(values, *rows.indices(values.shape[0])[:2])


def _run_of_rows(matrix: sparse.csr_array, start: int, stop: int) -> sparse.csr_array:
    """Slice rows without copying. SciPy's own slicing takes longer than a product with them."""
    starts = matrix.indptr[start : stop + 1]
    cells = slice(starts[0], starts[-1])
    # SciPy would copy a small view of a large array, but it cannot see through a memoryview.
    data, indices = (np.asarray(whole[cells].data) for whole in (matrix.data, matrix.indices))
    # SciPy sorts and merges cells in place, which must not happen to the user's matrix.
    is_canonical = matrix.has_canonical_format
    shape = (stop - start, matrix.shape[1])
    run = sparse.csr_array((data, indices, starts - starts[0]), shape, copy=not is_canonical)
    run.has_canonical_format = is_canonical
    return run


@dataclass(frozen=True)
class Block:
    """Rows as a model sees them.

    Attributes:
        numbers: `[rows, columns]` of any numeric type, with NaN for a missing number.
        codes: `[rows, categorical columns]`, each a level's position, or -1 for an unseen one.
        target: `[rows]`, a number or a class's position.
        weight: `[rows]`. A row of weight zero takes no part in a fit.
        offset: `[rows]`, added to the linear predictor. It includes the log of any exposure.
        log_exposure: `[rows]`, that part of the offset.
        group: `[rows, ways]`, the number of each row's cluster, which is the same on every worker.
            If there are two ways to cluster, a third column numbers their pairs. A sample may
            have the user's groups here instead, with -1 for a row that is in none.
    """

    numbers: Matrix
    codes: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    offset: np.ndarray | None = None
    log_exposure: np.ndarray | None = None
    group: np.ndarray | None = None

    @classmethod
    def of(cls, numbers: Matrix, target: np.ndarray | None = None) -> Self:
        """Wrap a matrix, without copying it, as rows of equal weight."""
        rows = numbers.shape[0]
        target = np.zeros(rows) if target is None else target
        return cls(numbers, np.empty((rows, 0), np.int32), target, ones(rows))

    @classmethod
    def concatenate(cls, blocks: Sequence[Self]) -> Self:
        joined = {}
        for name, first in blocks[0].arrays.items():
            parts = [getattr(block, name) for block in blocks]
            if name != "numbers":
                joined[name] = np.concatenate(parts)
            elif sparse.issparse(first):
                joined[name] = sparse.vstack(parts)
            else:
                joined[name] = _stacked(parts)
        return cls(**joined)

    @property
    def arrays(self) -> dict[str, Matrix]:
        """The fields that these rows have."""
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: values for name, values in fields.items() if values is not None}

    def __len__(self) -> int:
        return len(self.weight)

    def take(self, rows: Rows) -> "Block":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self
        taken = {name: _take(values, rows) for name, values in self.arrays.items()}
        if not (_is_broadcast(self.weight) and self.is_unweighted):
            return Block(**taken)
        taken["weight"] = ones(len(taken["weight"]))  # BLAS needs them contiguous.
        block = Block(**taken)
        vars(block)["is_unweighted"] = True  # Reading them again would slow a narrow fit.
        return block

    @cached_property
    def is_unweighted(self) -> bool:
        """Whether every weight is 1."""
        return are_ones(self.weight)

    @property
    def all_count(self) -> bool:
        """Whether every row has weight."""
        return self.is_unweighted or bool(self.weight.all())

    def sums_by_group(self, values: np.ndarray) -> np.ndarray:
        """Add up `[rows]` values within each group, since only those sums are independent."""
        if self.group is None:
            return values
        groups = self.group[:, 0]
        in_one = groups >= 0
        return np.append(np.bincount(groups[in_one], values[in_one]), values[~in_one])

    def weighted(self, values: np.ndarray) -> np.ndarray:
        """Weight `[rows]` or `[rows, outputs]` values. The result may be `values` itself."""
        return values if self.is_unweighted else (values.T * self.weight).T

    def plus_offset(self, eta: np.ndarray) -> np.ndarray:
        """Add any offset to linear predictors, `[rows]` or `[rows, models]`."""
        return eta if self.offset is None else (eta.T + self.offset).T

    def reweighted(self, factor: np.ndarray) -> Self:
        return replace(self, weight=self.weight * factor)

    def as_rates(self) -> Self:
        """Divide each target by its exposure, if it has one, and weight the row by that instead."""
        if self.offset is None or self.log_exposure is None:
            return self
        exposure = np.exp(self.log_exposure)
        offset = self.offset - self.log_exposure
        return replace(self.reweighted(exposure), target=self.target / exposure, offset=offset)

    def weighted_rows(self) -> "Block":
        """Leave out the rows of weight zero."""
        return self if self.all_count else self.take(np.flatnonzero(self.weight > 0))
