"""Inner loops that NumPy cannot express, compiled by Numba.

Numba takes a third of a second to import, so other packages import a kernel only when they use it.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np

from tfregress.kernels.cache import OptionalCache


def kernel(function: Callable[..., Any], *liberties: str) -> Callable[..., Any]:
    """Compile a function at its first call, to run without the GIL, and keep the result on disk."""
    compiled: Any = numba.njit(nogil=True, error_model="numpy", fastmath={"contract", *liberties})(
        function
    )
    if compiled is function:  # NUMBA_DISABLE_JIT is set.
        return np.errstate(all="ignore")(function)
    with suppress(RuntimeError):  # No folder is writable, as in a read-only container.
        compiled._cache = OptionalCache(function)  # `enable_caching` takes no class.
    return compiled


def summing_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `kernel` that may add in any order, as BLAS does, to use vector instructions."""
    return kernel(function, "reassoc")
