"""What only the commands do to their process: set TensorFlow's flags, and speed up imports."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# A loop over less than a megabyte spends nine tenths of its time between kernels.
_ONE_KERNEL_FOR_SMALL_LOOPS = (
    "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
)


def configure_tensorflow() -> None:
    """Call before TensorFlow is imported. Only commands do: these hold for the whole process."""
    os.environ["KERAS_BACKEND"] = "tensorflow"  # It overrides keras.json too.
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Lower levels report the lack of CUDA.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It prints a banner at every level.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    os.environ.setdefault("XLA_FLAGS", _ONE_KERNEL_FOR_SMALL_LOOPS)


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
