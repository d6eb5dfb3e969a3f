"""Losses and metrics, in the forms that Keras's `compile` takes."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfregress.errors import DataError, SettingError


class Objective:
    """The mean loss of a batch, plus the model's regularizers.

    Args:
        loss: A Keras loss, its name, or a function of `(y, output)` that gives each row's loss or
            their mean. For a model of several outputs, also a list or dict of those.
    """

    #: Any settings that a traced step reads from variables.
    variables: Sequence[keras.Variable] = ()

    def __init__(self, model: keras.Model, loss: Any) -> None:
        self._model, self._losses = model, tf.nest.map_structure(_as_function, loss)
        self._is_own = callable(loss) and not isinstance(loss, keras.Loss)
        names = (
            getattr(part, "name", None) or getattr(part, "__name__", "loss")
            for part in tf.nest.flatten(self._losses)
        )
        self.name = " + ".join(names)

    def __call__(self, y: Any, output: Any, weight: tf.Tensor | None = None) -> tf.Tensor:
        value = self.loss(y, output, weight)
        return sum((tf.cast(penalty, value.dtype) for penalty in self._model.losses), value)

    def loss(self, y: Any, output: Any, weight: tf.Tensor | None = None) -> tf.Tensor:
        """Return the mean loss alone. The losses of several outputs are added."""
        if self._is_own or not tf.nest.is_nested(output):
            return _mean_loss(tf.nest.flatten(self._losses)[0], y, output, weight)
        keys = list(output) if isinstance(output, dict) else range(len(output))
        losses = self._losses if tf.nest.is_nested(self._losses) else dict.fromkeys(keys)
        return tf.add_n(
            [_mean_loss(losses[key] or self._losses, y[key], output[key], weight) for key in keys]
        )

    def metrics(self, metrics: Sequence[Any], y: Any, output: Any) -> list[keras.Metric]:
        """Make Keras metrics of names and functions, given one batch's targets and outputs."""
        if metrics and tf.nest.is_nested(output):
            raise SettingError("metrics are for a model of one output.")
        made = []
        for metric in metrics:
            if metric in ("accuracy", "acc"):
                found = self._accuracy(y, output)
            else:
                found = _look_up(keras.metrics.get, metric, "metric")
            if not isinstance(found, keras.Metric):
                found = keras.metrics.MeanMetricWrapper(found, name=found.__name__)
            found.name = metric if isinstance(metric, str) else found.name
            made.append(found)
        return made

    def _accuracy(self, y: tf.Tensor, output: tf.Tensor) -> keras.Metric:
        if output.shape.rank > 1 and output.shape[-1] > 1:
            if y.shape == output.shape:
                return keras.metrics.CategoricalAccuracy()
            return keras.metrics.SparseCategoricalAccuracy()
        # A loss of logits is the same for both labels at an output of 0, and the cut lies there.
        no, yes = (
            self.loss(label, tf.zeros_like(output)) for label in (tf.zeros_like(y), tf.ones_like(y))
        )
        return keras.metrics.BinaryAccuracy(threshold=0.0 if abs(no - yes) < 1e-6 else 0.5)


def _look_up(get: Callable[[Any], Any], name: Any, what: str) -> Any:
    try:
        return get(name)
    except (TypeError, ValueError) as error:
        raise SettingError(f"Keras has no {what} called {name!r}.") from error


def _as_function(loss: Any) -> Callable[..., tf.Tensor]:
    found = _look_up(keras.losses.get, loss, "loss")
    if not callable(found):
        raise SettingError("loss must be a Keras loss, its name, or a function of (y, output).")
    return found


def _mean_loss(loss: Callable[..., tf.Tensor], y: Any, output: Any, weight: Any) -> tf.Tensor:
    if isinstance(loss, keras.Loss):
        return tf.reduce_mean(loss(y, output, weight))
    losses = _call(loss, y, output) if tf.is_tensor(y) and tf.is_tensor(output) else loss(y, output)
    if weight is None:
        return tf.reduce_mean(losses)
    if losses.shape.rank == 0:
        raise DataError("The batches have weights, so the loss must give a value for each row.")
    by_row = tf.reshape(weight, [-1] + [1] * (losses.shape.rank - 1))
    return tf.reduce_mean(losses * tf.cast(by_row, losses.dtype))


def _call(loss: Callable[..., tf.Tensor], y: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    """Give the targets the outputs' type, and keep `[rows]` from broadcasting with `[rows, 1]`."""
    if y.shape.rank == 1 and output.shape[1:] in ([], [1]):
        y, output = y[:, None], tf.reshape(output, [-1, 1])
    elif output.shape.rank == 1 and y.shape[1:] == [1]:
        output = output[:, None]
    if not y.dtype.is_floating and not y.shape.is_compatible_with(output.shape):
        return loss(y, output)  # Class numbers stay integers.
    return loss(tf.cast(y, output.dtype), output)
