"""The derivatives of a loss that is written in TensorFlow operations, by a `GradientTape`."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from tfregress.errors import SettingError
from tfregress.families.arrays import Array
from tfregress.process.forks import refuse_after_fork


class Tape:
    """Calls `loss` on NumPy arrays, in float64, through graphs that serve any number of rows.

    A row's loss depends on its own `eta` alone, so the gradient of the sum holds each row's slope,
    and the gradient of the summed slopes holds each row's curvature.
    """

    def __init__(self, loss: Callable[[Array, Array], Array], name: str) -> None:
        self._loss = loss
        self._name = name
        self._graphs: tuple[Any, Any] | None = None
        self._tracing = threading.Lock()

    def __call__(self, target: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses and the slopes."""
        losses, slopes = self._run(0, target, eta)
        if losses.shape != eta.shape:
            raise SettingError(
                f"{self._name}.loss must return one loss for each row, but it gave shape "
                f"{losses.shape} for {len(eta):,} rows."
            )
        return losses, slopes

    def curvature(self, target: np.ndarray, eta: np.ndarray) -> np.ndarray:
        # Where a second derivative overflows, as that of `abs(x) ** 1.5` at 0, it has no use.
        return np.nan_to_num(self._run(1, target, eta)[0], posinf=0, neginf=0)

    def _run(self, graph: int, *arrays: np.ndarray) -> list[np.ndarray]:
        refuse_after_fork("fit a family that is written in TensorFlow operations")
        import tensorflow as tf

        with self._tracing:
            if self._graphs is None:
                self._graphs = self._trace()
        with tf.device("CPU"):
            tensors = [tf.constant(np.asarray(array, np.float64)) for array in arrays]
            return [result.numpy() for result in self._graphs[graph](*tensors)]

    def _trace(self) -> tuple[Any, Any]:
        import tensorflow as tf

        rows = tf.TensorSpec([None], tf.float64)

        def first(target: tf.Tensor, eta: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(eta)
                losses = self._loss(target, eta)
            return [losses, tape.gradient(losses, eta)]

        def second(target: tf.Tensor, eta: tf.Tensor) -> list[tf.Tensor]:
            with tf.GradientTape() as tape:
                tape.watch(eta)
                _, slopes = traced(target, eta)
            return [tape.gradient(slopes, eta, unconnected_gradients="zero")]

        try:
            traced = tf.function(first, autograph=False).get_concrete_function(rows, rows)
        except SettingError:
            raise
        except (TypeError, ValueError, NotImplementedError) as error:
            raise SettingError(
                f"{self._name}.loss must be written in TensorFlow operations on float64 tensors: "
                f"{error}"
            ) from error
        if traced.structured_outputs[1] is None:
            raise SettingError(f"{self._name}.loss has no gradient in eta.")
        return traced, tf.function(second, autograph=False).get_concrete_function(rows, rows)
