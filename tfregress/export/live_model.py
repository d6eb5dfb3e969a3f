"""Calling a user's model without changing it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from tfregress.errors import SettingError

PASS_A_PART = "Pass the part of it that you want to serve: run.export(path, model=...)."


@contextmanager
def restoring(variables: Iterable[tf.Variable]) -> Iterator[None]:
    """Put back what a call may change, such as seeds and a recurrent layer's state."""
    saved = [(variable, variable.read_value()) for variable in variables if not variable.trainable]
    try:
        yield
    finally:
        for variable, value in saved:
            variable.assign(value)


def reason(error: Exception) -> str:
    """Shorten one of Keras's errors to a line."""
    text = str(error).replace("\x1b[1m", "").replace("\x1b[0m", "")
    return " ".join(text.partition("Arguments received by")[0].split())[:300]


class LiveModel:
    """A model whose every call starts from the same state.

    Raises:
        SettingError: If the model has no `call`, or cannot take the batch.
    """

    def __init__(self, model: keras.Model, batch: Any) -> None:
        self.model = model
        try:
            # Tracing runs nothing, and finds also the variables that Keras does not track.
            trace = tf.function(lambda: model(batch, training=False), autograph=False)
            self._variables = trace.get_concrete_function().variables
            self(batch)
        except Exception as error:  # A user's layers may raise anything.
            raise SettingError(
                f"{type(model).__name__} cannot be exported, since it cannot be called on a "
                f"batch. {PASS_A_PART} The call failed with: {reason(error)}"
            ) from error

    def __call__(self, x: Any) -> Any:
        with restoring(self._variables):
            return self.model(x, training=False)

    def answer(self, x: Any) -> Any:
        """Return the model's output, or `None` if it refuses the input."""
        tf.get_logger().addFilter(_is_news)
        try:
            return self(x)
        except Exception:
            return None
        finally:
            tf.get_logger().removeFilter(_is_news)


def _is_news(record: logging.LogRecord) -> bool:
    """A recurrent layer that refuses its input logs the arrays that it had prepared."""
    return "Object was never used" not in record.getMessage()
