"""A schedule, an optimizer for the lasso, and optimizers by name."""

from collections.abc import Sequence
from typing import Any

import tfregress.process.backend  # noqa: F401

import keras
import tensorflow as tf
from keras.optimizers.schedules import LearningRateSchedule

from tfregress.errors import SettingError


@keras.saving.register_keras_serializable("tfregress")
class InverseScaling(LearningRateSchedule):
    """The rate `initial / t ** power` at step t = 1, 2, ...; constant at power 0.

    Keras rounds a plain learning rate to float32. A schedule's is used as it is.

    Args:
        initial: The rate at the first step.
        power: How fast the rate falls.
    """

    def __init__(self, initial: float, power: float = 0.0) -> None:
        self.initial, self.power = initial, power

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        rate = tf.constant(self.initial, tf.float64)
        return rate / (tf.cast(step, tf.float64) + 1) ** self.power if self.power else rate

    def get_config(self) -> dict[str, Any]:
        return {"initial": self.initial, "power": self.power}


class ProximalSGD(keras.optimizers.SGD):
    """Proximal gradient descent (ISTA): a plain step, then soft thresholding of each kernel.

    A subgradient step instead would leave coefficients jittering around zero.

    Args:
        spared: The positions, among the variables, of kernels that have no such penalty.
    """

    def __init__(self, l1: keras.Variable, spared: Sequence[int] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._l1 = lambda: l1  # As an attribute, Keras would count it among the optimizer's state.
        self._spared = frozenset(spared)

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        rate = tf.cast(learning_rate, variable.dtype)
        moved = variable - rate * gradient
        if len(variable.shape) > 1 and self._get_variable_index(variable) not in self._spared:
            moved = tf.sign(moved) * tf.maximum(tf.abs(moved) - rate * self._l1(), 0)
        self.assign(variable, moved)


def as_optimizer(optimizer: str | keras.Optimizer, **config: Any) -> keras.Optimizer:
    """Return an optimizer as it is, or make the one that Keras knows by a name."""
    if isinstance(optimizer, keras.Optimizer):
        return optimizer
    try:
        return keras.optimizers.get({"class_name": optimizer, "config": config})
    except (AttributeError, TypeError, ValueError) as error:
        raise SettingError(f"Keras has no optimizer called {optimizer!r}.") from error


def rate_of(optimizer: keras.Optimizer | None) -> float | None:
    """Return the present learning rate, if there is one optimizer and it has one rate."""
    try:
        return float(optimizer.learning_rate)  # type: ignore[union-attr]
    except (AttributeError, TypeError):
        return None


def schedule_of(optimizer: keras.Optimizer) -> LearningRateSchedule | None:
    rate = getattr(getattr(optimizer, "inner_optimizer", optimizer), "_learning_rate", None)
    return rate if isinstance(rate, LearningRateSchedule) else None


def is_plain(optimizer: keras.Optimizer) -> bool:
    return isinstance(optimizer, keras.optimizers.SGD) and not optimizer.momentum
