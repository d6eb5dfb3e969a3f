"""Losses and metrics, in the forms that Keras's `compile` takes."""

import functools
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
        self.name = " + ".join(map(_name_of, tf.nest.flatten(self._losses)))

    def __call__(self, y: Any, output: Any, weight: tf.Tensor | None = None) -> tf.Tensor:
        value = self.loss(y, output, weight)
        return sum((tf.cast(penalty, value.dtype) for penalty in self._model.losses), value)

    def loss(self, y: Any, output: Any, weight: tf.Tensor | None = None) -> tf.Tensor:
        """Return the mean loss alone. The losses of several outputs are added."""
        if not tf.nest.is_nested(output):
            return _mean_loss(tf.nest.flatten(self._losses)[0], y, output, weight)
        if callable(self._losses) and not _is_from_keras(self._losses):
            return _mean_loss(self._losses, y, output, weight)  # A user's loss gets them all.
        names = (
            list(output) if isinstance(output, dict) else getattr(self._model, "output_names", [])
        )

        def of_output(parts: Any, position: int) -> Any:
            """Take from a dict by the output's name, or from a list by its position."""
            if isinstance(parts, dict):
                return parts[names[position]]
            return parts[position] if isinstance(parts, list | tuple) else parts

        each = (self._losses, y, output, weight)
        return tf.add_n(
            [_mean_loss(*(of_output(p, at) for p in each)) for at in range(len(output))]
        )

    def broadcasts(self, y: Any, output: Any) -> bool:
        """Tell whether the raw loss would broadcast `[rows]` against `[rows, 1]`."""
        if not (callable(self._losses) and tf.is_tensor(y) and tf.is_tensor(output)):
            return False
        if {y.shape.rank, output.shape.rank} != {1, 2} or tf.size(y) != tf.size(output):
            return False
        varied = tf.reshape(tf.cast(tf.linspace(0.1, 0.9, tf.size(y)), output.dtype), output.shape)
        labels = tf.reshape(tf.round(varied), y.shape)
        try:
            as_it_is = tf.reduce_mean(self._losses(labels, varied))
        except (TypeError, ValueError, tf.errors.OpError):
            return False
        return bool(abs(as_it_is - self.loss(labels, varied)) > 1e-3 * abs(as_it_is))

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
                found = keras.metrics.MeanMetricWrapper(functools.partial(_call, found))
            found.name = metric if isinstance(metric, str) else _name_of(metric)
            made.append(found)
        return made

    def _accuracy(self, y: tf.Tensor, output: tf.Tensor) -> keras.Metric:
        if output.shape.rank > 1 and output.shape[-1] > 1:
            if y.shape == output.shape:
                return keras.metrics.CategoricalAccuracy()
            return keras.metrics.SparseCategoricalAccuracy()
        # For label 0, only a loss of logits goes on falling below an output of 0.
        below, at_zero = (self.loss(tf.zeros_like(y), 0 * output + value) for value in (-1, 0))
        gives_logits = below < at_zero and not hasattr(output, "_keras_logits")
        return keras.metrics.BinaryAccuracy(threshold=0.0 if gives_logits else 0.5)


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # That of a partial.
    return getattr(function, "name", None) or getattr(function, "__name__", type(function).__name__)


def _is_from_keras(loss: Any) -> bool:
    return isinstance(loss, keras.Loss) or getattr(loss, "__module__", "").startswith("keras.")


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
    is_one = tf.is_tensor(y) and tf.is_tensor(output)
    losses = _call(loss, y, output) if is_one else loss(y, output)
    if weight is not None:
        if losses.shape.rank == 0:
            raise DataError("The batches have weights, so the loss must give a value for each row.")
        losses *= _along(weight, losses)
    # As in Keras, the mean leaves out what a layer has masked, such as the padding of a sequence.
    mask = getattr(output, "_keras_mask", None)
    if mask is None or losses.shape.rank < mask.shape.rank:
        return tf.reduce_mean(losses)
    kept = _along(mask, losses)
    return tf.math.divide_no_nan(tf.reduce_mean(losses * kept), tf.reduce_mean(kept))


def _along(factors: tf.Tensor, losses: tf.Tensor) -> tf.Tensor:
    """Line factors up with the first axes of the losses."""
    while factors.shape.rank > losses.shape.rank:
        factors = tf.squeeze(factors, -1)
    while factors.shape.rank < losses.shape.rank:
        factors = factors[..., None]
    return tf.cast(factors, losses.dtype)


def _call(loss: Callable[..., tf.Tensor], y: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    """Give the targets the outputs' type, and keep `[rows]` from broadcasting with `[rows, 1]`."""
    if output.dtype.size < 4:  # A squared error soon overflows float16.
        output = tf.cast(output, tf.float32)
    if y.shape.rank == 1 and output.shape[1:] in ([], [1]):
        y, output = y[:, None], tf.reshape(output, [-1, 1])
    elif output.shape.rank == 1 and y.shape[1:] == [1]:
        output = output[:, None]
    if not y.dtype.is_floating and not y.shape.is_compatible_with(output.shape):
        return loss(y, output)  # Class numbers stay integers.
    return loss(tf.cast(y, output.dtype), output)
