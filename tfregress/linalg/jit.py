"""Compiling by Numba, with a cache that is harmless when its disk is full or its files are cut."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache


class OptionalCache(FunctionCache):
    """A cache only saves time, so a kernel that cannot be read or written is compiled instead."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Damaged pickles raise errors of many kinds.
            self._forget()  # So that the next save replaces what is damaged.
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:  # Saving also reads the index, which may still be damaged.
            self._forget()  # The index is written first, and may now name an older kernel's file.

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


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
