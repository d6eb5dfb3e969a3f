"""The settings of an estimator's gradient descent. Holding them needs no TensorFlow."""

import contextlib
import math
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from tfregress.errors import SettingError, check_counts

if TYPE_CHECKING:
    import keras


@dataclass(frozen=True)
class GradientDescent:
    """The `solver` with which an estimator trains by gradient descent.

    Args:
        learning_rate: A number or a Keras schedule.
        batch_size: The rows in a step. `None` is all of them, so that an epoch is one step.
        epochs: How many times to go through the rows.
        optimizer: A Keras optimizer's name, or an instance, which keeps its own rate.
        shuffle: Whether each epoch takes the rows in a new order.
        seed: Fixes the shuffles and the validation split.
        validation_fraction: The share of rows that an estimator holds out to validate on.
        validate_every: Epochs between two validations, and between two checks of `patience`.
        patience: Stop when this many checks in a row lower the loss by less than `min_delta`.
            With validation that is the validation loss, and the best weights are restored.
        min_delta: The least fall in the loss that counts as progress.
        mode: As for `tfregress.train`. `"eager"` runs step by step, for debugging.
        track_weights: Record the weights of a one-output model in the history.
    """

    learning_rate: "float | keras.optimizers.schedules.LearningRateSchedule" = 0.01
    batch_size: int | None = None
    epochs: int = 1000
    optimizer: "str | keras.Optimizer" = "sgd"
    shuffle: bool = True
    seed: int = 0
    validation_fraction: float = 0.0
    validate_every: int = 1
    patience: int | None = None
    min_delta: float = 0.0
    mode: Literal["auto", "xla", "graph", "eager"] = "auto"
    track_weights: bool = False

    def __post_init__(self) -> None:
        unwrap_numpy_scalars(self)
        rate = self.learning_rate
        if not (callable(rate) or (isinstance(rate, Real) and 0 < float(rate) < math.inf)):
            raise SettingError(f"The learning rate must be above 0, not {rate!r}.")
        optional = {"batch_size": self.batch_size, "patience": self.patience}
        check_counts(epochs=self.epochs, validate_every=self.validate_every)
        check_counts(**{name: value for name, value in optional.items() if value is not None})
        if not 0 <= self.validation_fraction < 1:
            raise SettingError("validation_fraction must be at least 0 and below 1.")
        check_mode(self.mode)

    def to_json(self) -> dict[str, Any]:
        """Spell out the settings. A schedule with no `get_config` is left out."""
        import keras

        saved = {}
        for name, value in vars(self).items():
            with contextlib.suppress(NotImplementedError):
                saved[name] = keras.saving.serialize_keras_object(value)
        return saved

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        """Rebuild the settings. A schedule or optimizer that Keras does not know is left out."""
        settings = {name: value for name, value in saved.items() if not isinstance(value, dict)}
        for name in saved.keys() - settings.keys():
            import keras

            with contextlib.suppress(TypeError, ValueError):
                settings[name] = keras.saving.deserialize_keras_object(saved[name])
        return cls(**settings)


def unwrap_numpy_scalars(settings: object) -> None:
    """Give a frozen dataclass Python's numbers: JSON refuses NumPy's, and a graph keeps int64."""
    for name, value in vars(settings).items():
        if isinstance(value, np.number | np.bool_):
            object.__setattr__(settings, name, value.item())


def check_mode(mode: str) -> None:
    if mode not in ("auto", "xla", "graph", "eager"):
        raise SettingError(f"mode must be 'auto', 'xla', 'graph' or 'eager', not {mode!r}.")
