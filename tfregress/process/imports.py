"""Importing large libraries sooner. Only commands do this, since it affects the whole process."""

import gc
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector. An import makes up to a million objects, and no garbage."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def meanwhile(load: Callable[[], object]) -> Iterator[None]:
    """Import on one core while the block works on another.

    It waits for the import even after an error, since ending in mid-import can crash the process.
    """
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # Otherwise the block would mostly wait for the GIL.
    try:
        with ThreadPoolExecutor(1) as thread:
            # If the import fails, it fails again in the code that needs the module.
            thread.submit(uncollected()(load))
            yield
    finally:
        sys.setswitchinterval(interval)
