"""Numba's cache of compiled kernels, made harmless when its disk is full or its files are cut."""

from contextlib import suppress
from typing import Any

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
