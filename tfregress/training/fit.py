"""`tfregress.fit`: the arguments of Keras's `Model.fit`, for the loop."""

import functools
import math
import time
import warnings
from typing import Any

import tfregress.process.backend  # noqa: F401

import keras
import tensorflow as tf
from keras.utils import unpack_x_y_sample_weight as unpack

from tfregress.errors import DataError, SettingError
from tfregress.export.raw_model import RawModel
from tfregress.layers import internals
from tfregress.layers.raw_rows import as_rows, by_position, encoder_of, split_off
from tfregress.process.forks import refuse_after_fork
from tfregress.rows.runtime import Runtime
from tfregress.training.batches import dataset_of, with_shuffles
from tfregress.training.batching import InMemory
from tfregress.training.compiled import Compiled, overrides
from tfregress.training.dataset_feed import check_dataset
from tfregress.training.feeds import Feed
from tfregress.training.loop import Loop, Plan
from tfregress.training.recognition import Data, feed_of
from tfregress.training.replicas import KerasReplicas
from tfregress.training.step import Step
from tfregress.training.step_logs import Logs
from tfregress.training.trainer import Trainer
from tfregress.training.training_run import TrainingRun


def fit(
    model: keras.Model,
    x: Any = None,
    y: Any = None,
    batch_size: int | None = None,
    epochs: int = 1,
    verbose: int | str = "auto",
    callbacks: Any = None,
    validation_split: float = 0.0,
    validation_data: Any = None,
    shuffle: bool = True,
    class_weight: Any = None,
    sample_weight: Any = None,
    initial_epoch: int = 0,
    steps_per_epoch: int | None = None,
    validation_steps: int | None = None,
    validation_batch_size: int | None = None,
    validation_freq: int | list[int] = 1,
) -> keras.callbacks.History:
    """Do what `model.fit(...)` does, with many steps in each compiled call.

    Args:
        model: A compiled Keras model. It is trained in place.
        x, y, sample_weight, class_weight: The data, in any form that `model.fit` takes.
        batch_size, shuffle, steps_per_epoch: How an epoch goes through the data.
        epochs, initial_epoch: The epoch at which to stop, and the one at which to begin.
        verbose: 0 is silent, 1 shows a progress bar, and 2 prints a line for each epoch.
        callbacks: Keras callbacks. One that acts on each batch makes the calls one step long.
        validation_split, validation_data: A share of the last rows to validate on, or other data.
        validation_steps, validation_batch_size, validation_freq: How, and when, to validate.

    Returns:
        Keras's `History`. Its `run` can plot, compare and export the model.

    Raises:
        DivergenceError: If the loss runs away. The model then has its last good weights, and
            `model.history` the history. The same holds after a `KeyboardInterrupt`.
    """
    refuse_after_fork("train")
    started = time.perf_counter()
    _check_model(model)
    if (most := keras.config.max_epochs()) and most < epochs:
        warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
        epochs = most
    rows = as_rows((x, y, sample_weight), model)
    class_weight = by_position(class_weight, model)
    if validation_split and validation_data is None:
        split = split_off if encoder_of(model) else internals.train_validation_split
        rows, validation_data = split(rows, validation_split)
    options = {"shuffle": shuffle, "class_weight": class_weight, "named_after": (x, y)}
    data, feed = _read(model, rows, batch_size, steps_per_epoch, **options)
    if not callbacks:  # Otherwise one of them may end the epoch.
        check_dataset(data, "x", None if steps_per_epoch else "pass steps_per_epoch")
    feed.restart()

    replicas = KerasReplicas(model.distribute_strategy)
    trainer = Trainer(Step(Compiled.of(model), as_keras=True, replicas=replicas))
    validate = validate_at = None
    if validation_data is not None:
        if overrides(model, "evaluate") and type(model).evaluate is not RawModel.evaluate:
            raise SettingError("The model has its own evaluate, which only model.fit validates by.")
        size = validation_batch_size or batch_size
        held_rows = as_rows(unpack(validation_data), model)
        held_data, held = _read(model, held_rows, size, validation_steps)
        check_dataset(held_data, "validation_data", None if held.steps else "pass validation_steps")
        validate = functools.partial(_validate, trainer, held)
        validate_at = _validated_epochs(validation_freq, epochs)
    if not isinstance(callbacks, keras.callbacks.CallbackList):
        params = {"verbose": verbose, "epochs": epochs, "steps": steps_per_epoch or feed.steps}
        callbacks = keras.callbacks.CallbackList(
            callbacks, add_history=True, add_progbar=verbose != 0, model=model, **params
        )
    plan = Plan(
        epochs, validate, callbacks=callbacks, initial_epoch=initial_epoch, validate_at=validate_at
    )
    with replicas.scope():
        run = TrainingRun.of(Loop(trainer, feed, plan, Runtime()), data, started)
    history = getattr(model, "history", None) or keras.callbacks.History()
    history.run = run
    return history


def _check_model(model: keras.Model) -> None:
    if not isinstance(model, keras.Model):
        raise SettingError("model must be a keras.Model. Put layers in a keras.Sequential.")
    if not model.compiled:
        raise SettingError("You must call `compile()` before using the model.")
    for method in ("make_train_function", "make_test_function"):
        if overrides(model, method):
            raise SettingError(f"The model has its own {method}, which only model.fit can run.")
    strategy = model.distribute_strategy
    kinds = tf.distribute.MirroredStrategy, tf.distribute.OneDeviceStrategy
    if strategy.num_replicas_in_sync > 1 and not isinstance(strategy, kinds):
        raise SettingError(
            f"tfregress.fit does not run under {type(strategy).__name__}. For several machines, "
            "use tfregress.train."
        )


def _read(
    model: keras.Model,
    rows: tuple[Any, Any, Any],
    size: int | None,
    steps: int | None,
    shuffle: Any = False,
    class_weight: Any = None,
    named_after: tuple[Any, Any] = (None, None),
) -> tuple[Data, Feed]:
    """Let Keras read `(x, y, sample_weight)`. Return them as arrays or a Dataset, with a feed."""
    x = rows[0]
    if isinstance(x, tf.distribute.DistributedDataset):
        raise DataError("tfregress.fit takes no DistributedDataset. Pass the Dataset itself.")
    if (most := keras.config.max_steps_per_epoch()) and most < (steps or math.inf):
        warnings.warn(f"Limiting steps_per_epoch to {most}", stacklevel=3)
        steps = most
    is_dataset = isinstance(x, tf.data.Dataset)
    shuffle = shuffle and not is_dataset  # Keras would warn of its own default.
    adapter = internals.get_data_adapter(*rows, size, steps, shuffle, class_weight)
    if steps:  # Keras finishes the call in which the epoch ends.
        steps = math.ceil(steps / model.steps_per_execution) * model.steps_per_execution
    if (fields := internals.dense_arrays(adapter)) is not None:
        if encoder_of(model) and rows[1] is not None:  # Keras has rounded them to float32.
            fields = (*rows[:2], *fields[2:])
        arrays = InMemory.of(fields, adapter.batch_size).named_after(*named_after)
        if shuffle and shuffle != "batch":  # The order within a batch changes nothing.
            arrays = with_shuffles(arrays, seed=None)
        data = arrays if steps in (None, arrays.steps) else dataset_of(arrays)
        return data, feed_of(data, steps)
    data = adapter.get_tf_dataset()
    return data, feed_of(data, steps, None if is_dataset else adapter)


def _validate(trainer: Trainer, held: Feed, callbacks: Any) -> Logs:
    return {f"val_{name}": value for name, value in trainer.score(held, callbacks).items()}


def _validated_epochs(frequency: int | list[int], epochs: int) -> range | list[int]:
    if isinstance(frequency, list):
        return frequency
    if not (isinstance(frequency, int) and frequency > 0):
        raise SettingError(f"validation_freq must be a list or an int above 0, not {frequency!r}.")
    return range(frequency, epochs + 1, frequency)
