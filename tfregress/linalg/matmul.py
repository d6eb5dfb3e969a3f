"""Matrix products that let other threads run.

NumPy's `@` keeps the GIL when its result is small, however long the sums are. `np.dot` releases
it, but first copies an operand that is strided, as a block of a Fortran-ordered array is.
"""

from typing import Any

import numpy as np

# `@` releases the GIL if its result has more numbers than this.
_SMALL_RESULT = 500


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return `left @ right`, for two dense matrices."""
    cells = len(left) * right.shape[1]
    # `@` does not hand BLAS a product whose sums have only one term.
    if left.flags.forc and right.flags.forc and (cells <= _SMALL_RESULT or len(right) == 1):
        return np.dot(left, right)
    if cells > _SMALL_RESULT or not cells:
        return left @ right
    # Cut the sums into equal runs. The stack of their results is large enough.
    runs = _SMALL_RESULT // cells + 1
    length = len(right) // runs
    if length < 16:
        return left @ right
    end = runs * length
    lefts = left[:, :end].reshape(len(left), runs, length).swapaxes(0, 1)
    stack = lefts @ right[:end].reshape(runs, length, -1)
    return stack.sum(axis=0) + left[:, end:] @ right[end:]


def column_products(left: np.ndarray, right: Any) -> np.ndarray:
    """Return `left.T @ right`, where `right` may be sparse."""
    return product(left.T, right) if isinstance(right, np.ndarray) else left.T @ right
