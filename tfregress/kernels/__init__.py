"""Inner loops that NumPy cannot express, compiled by Numba.

Numba takes a third of a second to import, so other packages import a kernel only when they use it.
"""

from collections.abc import Callable
from typing import Any

import numba


def kernel(function: Callable[..., Any], *liberties: str) -> Callable[..., Any]:
    """Compile a function at its first call, to run without the GIL, and keep the result on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", *liberties})(
        function
    )
    try:
        compiled.enable_caching()
    except RuntimeError:  # No folder is writable, as in a read-only container.
        return compiled
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `kernel` that may add in any order, as BLAS does, to use vector instructions."""
    return kernel(function, "reassoc")
