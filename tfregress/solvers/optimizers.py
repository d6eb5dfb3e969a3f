"""Keras optimizers that keep float64 exact and lasso coefficients at zero."""

from typing import Any

import keras
import tensorflow as tf
from keras.optimizers.schedules import LearningRateSchedule

from tfregress.errors import SettingError


@keras.saving.register_keras_serializable("tfregress")
class InverseScaling(LearningRateSchedule):
    """The rate `initial / t ** power` at step t = 1, 2, ...; constant at power 0.

    Keras rounds a plain learning rate to float32. A schedule's is used as it is.
    """

    def __init__(self, initial: float, power: float = 0.0) -> None:
        self.initial, self.power = initial, power

    def __call__(self, step: tf.Tensor) -> tf.Tensor:
        rate = tf.constant(self.initial, tf.float64)
        return rate / (tf.cast(step, tf.float64) + 1) ** self.power if self.power else rate

    def get_config(self) -> dict[str, Any]:
        return {"initial": self.initial, "power": self.power}


@keras.saving.register_keras_serializable("tfregress")
class ProximalSGD(keras.optimizers.SGD):
    """Plain descent that shrinks kernels by an L1 penalty, instead of following its slope.

    Following the slope would leave coefficients jittering around zero.
    """

    def __init__(self, l1: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.l1 = l1

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        l1 = self.l1 if len(variable.shape) > 1 else 0.0
        rate = tf.cast(learning_rate, variable.dtype)
        moved = variable - rate * (gradient - l1 * tf.sign(variable))
        self.assign(variable, tf.sign(moved) * tf.maximum(tf.abs(moved) - rate * l1, 0))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "l1": self.l1}


def is_plain(optimizer: keras.Optimizer) -> bool:
    return isinstance(optimizer, keras.optimizers.SGD) and not optimizer.momentum


def fresh_optimizer(
    optimizer: str | keras.Optimizer, rate: float | LearningRateSchedule, l1: float
) -> keras.Optimizer:
    """Make an optimizer with no state. A name gets `rate`; an instance keeps its own."""
    schedule = rate if callable(rate) else InverseScaling(rate)
    if l1:
        if not (isinstance(optimizer, str) and optimizer.lower() == "sgd"):
            raise SettingError("Gradient descent with an L1 penalty needs optimizer='sgd'.")
        return ProximalSGD(l1, learning_rate=schedule)
    if not isinstance(optimizer, str):
        return type(optimizer).from_config(optimizer.get_config())
    try:
        return keras.optimizers.get(
            {"class_name": optimizer, "config": {"learning_rate": schedule}}
        )
    except (TypeError, ValueError) as error:
        raise SettingError(f"Keras has no optimizer called {optimizer!r}.") from error
