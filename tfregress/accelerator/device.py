"""A TensorFlow device: copying to it, its free memory, and what happens when it fails."""

import functools
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import psutil
import tensorflow as tf

from tfregress.errors import gist
from tfregress.rows.block import Matrix

Result = TypeVar("Result")

# TensorFlow takes an array without copying it only if its address is a multiple of this.
_ALIGNMENT = 64


class Device:
    """A device, for the length of one fit.

    Attributes:
        failure: What went wrong on it, if anything has. The CPU then makes all further passes.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.failure = ""

    def run(self, on_device: Callable[[], Result], on_host: Callable[[], Result]) -> Result:
        """Compute on the device. If it fails, or has failed before, compute on the host."""
        if not self.failure:
            try:
                with tf.device(self.name):
                    return on_device()
            except tf.errors.OpError as error:
                self.failure = failure_of(error)
        return on_host()

    def copy(self, values: Matrix) -> tf.Tensor:
        """Return numbers as a dense float64 tensor on the device."""
        with tf.device(self.name):
            if not isinstance(values, np.ndarray):
                cells = values.tocoo()
                places = np.column_stack(cells.coords).astype(np.int64)
                return tf.scatter_nd(places, self.copy(cells.data), np.int64(cells.shape))
            if values.ndim == 2 and values.strides[0] < values.strides[1] and len(values) > 1:
                return tf.transpose(self.copy(values.T))  # The host would take far longer.
            dtype = np.float32 if values.dtype == np.float32 else np.float64
            flat = np.require(values, dtype, ["C", "ALIGNED", "WRITEABLE"]).ravel()
            # `tf.constant` copies on the host first, which takes 3.6 times as long as DLPack.
            head, body = np.split(flat, [-flat.ctypes.data % _ALIGNMENT // flat.itemsize])
            if len(body) > 2**12:
                view = tf.experimental.dlpack.from_dlpack(body.__dlpack__())
                flat = tf.concat([head, view], 0) if len(head) else tf.identity(view)
            return tf.cast(tf.reshape(flat, values.shape), tf.float64)

    @property
    def free_bytes(self) -> float:
        if self.name.startswith("CPU"):
            return psutil.virtual_memory().available / 2
        in_use = tf.config.experimental.get_memory_info(self.name)["current"]
        return _memory_limit(self.name) - in_use


def failure_of(error: Exception) -> str:
    """Say what a device did, in TensorFlow's words."""
    is_full = isinstance(error, tf.errors.ResourceExhaustedError)
    return f"{'ran out of memory' if is_full else 'failed'} ({gist(error).rstrip('.')})"


@functools.cache
def _memory_limit(name: str) -> int:
    """Return the most that TensorFlow will allocate on a GPU, which only a session tells."""
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        limits = (one for one in session.list_devices() if one.name.endswith(f"/device:{name}"))
        return next(limits).memory_limit_bytes
