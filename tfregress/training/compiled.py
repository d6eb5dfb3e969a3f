"""A run's loss, optimizer and metrics, as the `compile` settings that Keras applies."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import keras
import tensorflow as tf

from tfregress.errors import DataError, SettingError
from tfregress.layers import internals
from tfregress.training.optimizers import as_optimizer


@dataclass(frozen=True)
class Compiled:
    """How a model is compiled for one run. Outside `applied`, it keeps its own settings.

    Attributes:
        arguments: What `compile` takes to give these settings.
        state: The model's attributes that follow from them.
    """

    model: keras.Model
    arguments: dict[str, Any]
    state: dict[str, Any]

    @classmethod
    def of(cls, model: keras.Model) -> Self:
        """Take the settings that a model has."""
        return cls(model, internals.compile_arguments(model), internals.compile_state(model))

    @classmethod
    def changed(
        cls, model: keras.Model, output: Any, loss: Any, metrics: Sequence[Any], **others: Any
    ) -> Self:
        """Take the settings that a model has, with the arguments of `train` in their place.

        Args:
            output: The model's output for one batch, or `None` if it cannot be called.
            others: More arguments of `compile`.
        """
        arguments = {"optimizer": None} | internals.compile_arguments(model) | others
        if isinstance(arguments["optimizer"], str):
            arguments["optimizer"] = as_optimizer(arguments["optimizer"])
        types = {getattr(part, "dtype", None) for part in tf.nest.flatten(output)}
        is_float64 = loss is not None and types == {tf.float64}
        if loss is not None:
            convert = functools.partial(_as_loss, dtype="float64" if is_float64 else None)
            arguments["loss"] = keras.tree.map_structure(convert, loss)
            if isinstance(arguments["loss"], FunctionLoss):
                arguments["loss"].takes_all_outputs = tf.nest.is_nested(output)
        if metrics:
            convert = functools.partial(_as_metric, loss=arguments.get("loss"), output=output)
            arguments["metrics"] = keras.tree.map_structure(convert, metrics)

        twin = _compiled_copy(model, arguments)
        if is_float64 and not overrides(model, "compute_loss"):
            internals.compute_in_float64(twin)
        saved = arguments | {"optimizer": twin.optimizer} | ({"loss": loss} if loss else {})
        internals.save_compiled_as(twin, _Loadable(saved))
        return cls(model, arguments, internals.compile_state(twin))

    @property
    def optimizer(self) -> keras.Optimizer | None:
        return self.state.get("optimizer")

    @property
    def loss(self) -> Any:
        return self.arguments.get("loss")

    @property
    def loss_name(self) -> str:
        losses = [loss for loss in keras.tree.flatten(self.loss) if loss is not None]
        return " + ".join(map(_name_of, losses)) or "the model's own"

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        own = internals.compile_state(self.model)
        internals.set_compile_state(self.model, self.state)
        try:
            yield
        finally:
            internals.set_compile_state(self.model, own)

    def copy(self) -> keras.Model:
        """Return a copy of the model, with the same layers, that Keras has compiled afresh."""
        return _compiled_copy(self.model, self.arguments | {"optimizer": self.optimizer})


def overrides(model: keras.Model, method: str) -> bool:
    """Tell whether a model has a version of its own of one of `keras.Model`'s methods."""
    own = getattr(model, method)
    return getattr(own, "__func__", own) is not getattr(keras.Model, method)


class FunctionLoss(keras.Loss):
    """A user's function as a Keras loss. Class numbers stay integers, unlike in `compile`."""

    takes_all_outputs = False

    def __init__(self, function: Callable[..., tf.Tensor], dtype: str | None) -> None:
        super().__init__(name=_name_of(function), dtype=dtype)
        self.function = function

    def __call__(self, y: Any, output: Any, sample_weight: Any = None) -> tf.Tensor:
        self._types = tf.nest.map_structure(lambda part: getattr(part, "dtype", None), y)
        self._has_weights = sample_weight is not None
        return super().__call__(y, output, sample_weight)

    def call(self, y: Any, output: Any) -> tf.Tensor:
        if tf.is_tensor(y) and tf.is_tensor(output):
            y, output = internals.squeeze_or_expand_to_same_rank(y, output)
            if self._types.is_integer and not y.shape.is_compatible_with(output.shape):
                y = tf.cast(y, self._types)
        else:
            y = tf.nest.map_structure(tf.cast, y, self._types)
        losses = self.function(y, output)
        if losses.shape.rank:
            return losses
        if self._has_weights:
            raise DataError("The batches have weights, so the loss must give a value for each row.")
        return losses[None]  # Keras shares a loss among devices only if it has an axis.


def broadcasts(loss: Any, y: Any, output: Any) -> bool:
    """Tell whether a loss, called directly, would set `[rows]` against `[rows, 1]`."""
    if not (callable(loss) and tf.is_tensor(y) and tf.is_tensor(output)):
        return False
    if {y.shape.rank, output.shape.rank} != {1, 2} or tf.size(y) != tf.size(output):
        return False
    varied = tf.reshape(tf.cast(tf.linspace(0.1, 0.9, tf.size(y)), output.dtype), output.shape)
    labels = tf.round(varied)
    try:
        meant = tf.reduce_mean(loss(labels, varied))
        as_it_is = tf.reduce_mean(loss(tf.reshape(labels, y.shape), varied))
    except (TypeError, ValueError, tf.errors.OpError):
        return False
    return bool(abs(as_it_is - meant) > 1e-3 * abs(as_it_is))


def _compiled_copy(model: keras.Model, arguments: dict[str, Any]) -> keras.Model:
    twin = internals.shallow_copy(model)
    keras.Model.compile(twin, **arguments)  # A subclass's `compile` may take other arguments.
    if getattr(arguments.get("loss"), "takes_all_outputs", False):
        internals.give_all_outputs_to(twin, arguments["loss"])
    return twin


def _as_loss(loss: Any, dtype: str | None) -> Any:
    if loss is None or loss in ("ce", "crossentropy"):
        return loss
    found = _look_up(keras.losses.get, loss, "loss")
    if isinstance(found, keras.Loss):
        return found
    if not _is_from_keras(found):
        return FunctionLoss(found, dtype)
    return internals.LossFunctionWrapper(found, name=_name_of(loss), dtype=dtype) if dtype else loss


def _as_metric(metric: Any, loss: Any, output: Any) -> Any:
    if metric in ("accuracy", "acc"):
        is_logit = _is_one_logit(output, loss)
        return keras.metrics.BinaryAccuracy(metric, threshold=0.0) if is_logit else metric
    found = _look_up(keras.metrics.get, metric, "metric")
    if isinstance(found, keras.Metric) or _is_from_keras(found):
        return metric

    def measure(y: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
        return found(*internals.squeeze_or_expand_to_same_rank(tf.cast(y, output.dtype), output))

    measure.__name__ = _name_of(found)
    return measure


def _is_one_logit(output: Any, loss: Any) -> bool:
    """For label 0, only a loss of logits goes on falling below an output of 0."""
    if not (tf.is_tensor(output) and callable(loss)) or hasattr(output, "_keras_logits"):
        return False
    if output.shape.rank > 1 and output.shape[-1] > 1:
        return False
    zeros = tf.zeros_like(output)
    return bool(tf.reduce_mean(loss(zeros, zeros - 1)) < tf.reduce_mean(loss(zeros, zeros)))


def _name_of(function: Any) -> str:
    if isinstance(function, str):
        return function
    function = getattr(function, "func", function)  # That of a partial.
    name = getattr(function, "name", None) or getattr(function, "__name__", type(function).__name__)
    return name.strip("<>")


def _is_from_keras(function: Any) -> bool:
    return getattr(function, "__module__", "").startswith("keras.")


def _look_up(get: Callable[[Any], Any], name: Any, what: str) -> Any:
    try:
        return get(name)
    except (TypeError, ValueError) as error:
        raise SettingError(f"Keras has no {what} called {name!r}.") from error


@dataclass(frozen=True)
class _Loadable:
    """The settings for `model.keras`: those that Keras can load without the user's code."""

    config: dict[str, Any]

    def serialize(self) -> dict[str, Any]:
        saved = {}
        for name, value in self.config.items():
            with (
                warnings.catch_warnings(action="ignore"),
                contextlib.suppress(NotImplementedError, TypeError, ValueError),
            ):
                written = keras.saving.serialize_keras_object(value)
                keras.saving.deserialize_keras_object(written)
                saved[name] = written
        return saved if saved.get("optimizer") else {}
