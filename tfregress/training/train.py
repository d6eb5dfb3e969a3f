"""`tfregress.train`."""

import contextlib
import hashlib
import os
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tfregress.process.backend  # noqa: F401

import keras
import tensorflow as tf
from keras.utils import unpack_x_y_sample_weight as unpack

from tfregress.errors import DataError, SettingError, TFRegressWarning, check_counts
from tfregress.layers.internals import running_state
from tfregress.process.forks import refuse_after_fork
from tfregress.reports.terminal.progress import ProgressBar
from tfregress.rows.checkpoints import Checkpoints
from tfregress.rows.runtime import Journal, Runtime, Team
from tfregress.training.batching import Batch
from tfregress.training.cluster import current_team
from tfregress.training.compiled import Compiled, broadcasts, overrides
from tfregress.training.dataset_feed import check_dataset
from tfregress.training.feeds import Feed
from tfregress.training.loop import Loop, Plan
from tfregress.training.optimizers import rate_of
from tfregress.training.recognition import arrays_of, feed_of
from tfregress.training.snapshots import preserved
from tfregress.training.step import Step
from tfregress.training.step_logs import Logs
from tfregress.training.trainer import Trainer
from tfregress.training.training_run import TrainingRun


def train(
    model: keras.Model,
    data: tf.data.Dataset,
    loss: Any = None,
    optimizer: keras.Optimizer | str | None = None,
    epochs: int = 1,
    *,
    step: Callable[..., Any] | None = None,
    steps_per_epoch: int | None = None,
    validation: tf.data.Dataset | Mapping[str, tf.data.Dataset] | None = None,
    metrics: Sequence[Any] = (),
    callbacks: Sequence[keras.callbacks.Callback] = (),
    validate_every: int = 1,
    patience: int | None = None,
    min_delta: float = 0.0,
    score_start: bool = False,
    track_weights: bool = False,
    verbose: bool = False,
    checkpoint: str | os.PathLike[str] | None = None,
    mode: str = "auto",
    device: str = "auto",
) -> TrainingRun:
    """Train a Keras model in place, with many `GradientTape` steps in each compiled call.

    Args:
        model: Any Keras model. If it is compiled, those settings are the defaults here.
        data: Batches of `x`, `(x, y)` or `(x, y, weight)`. It is iterated afresh for each epoch.
        loss: A Keras loss, its name, or a function of `(y, output)` that gives each row's loss
            or their mean. The model's regularizers are added to it.
        optimizer: A Keras optimizer, with any schedule, or its name.
        epochs: How many times to go through `data`.
        step: Your own function of a batch's fields. It updates the model, and returns the loss or
            a dict of values to average.
        steps_per_epoch: The length of an epoch. Each then goes on where the last one ended.
        validation: A Dataset to score as `val_loss` and so on, or several by their prefixes.
        metrics: Keras metrics, their names, or functions of `(y, output)`.
        callbacks: Keras callbacks. One that acts on each batch makes the calls one step long.
        validate_every: The epochs between two checks. Validation, the metrics and `patience`
            happen at each check, and after the last epoch.
        patience: Stop when this many checks in a row lower the loss by less than `min_delta`.
            With validation that is `val_loss`, and the best weights are restored.
        min_delta: The least fall in the loss that counts as progress.
        score_start: Also score all of `data` before the first step and after the last. The
            history then starts at epoch 0. If an epoch is one batch, row k has the loss after k
            updates.
        track_weights: Put the trainable weights, at most 1,000, in the history.
        verbose: Print the loss ten times as it falls.
        checkpoint: A folder in which to save the state every ten seconds, at the end of an
            epoch. The same call goes on from there after a break.
        mode: `"xla"` compiles the loop, `"graph"` only traces it, and `"eager"` runs it line by
            line for debugging. `"auto"` takes XLA where it can compile the step and would pay.
        device: `"cpu"`, `"gpu"`, a name such as `"GPU:1"`, or `"auto"` to choose by the work.

    Returns:
        The run, which has the history and can plot, compare and export the model.

    Raises:
        DivergenceError: If the loss runs away. The model then has its last good weights, and the
            error has the `history` and the `run`. So has a `KeyboardInterrupt`.
    """
    refuse_after_fork("train")
    started, team = time.perf_counter(), current_team()
    if not isinstance(model, keras.Model):
        raise SettingError("model must be a keras.Model. Put layers in a keras.Sequential.")
    check_counts(epochs=epochs, steps_per_epoch=1 if steps_per_epoch is None else steps_per_epoch)
    held_out = validation if isinstance(validation, Mapping) else {"val": validation}
    held_out = {name: rows for name, rows in held_out.items() if rows is not None}
    _check_dataset(data, "data", team, steps_per_epoch)
    for name, dataset in held_out.items():
        _check_dataset(dataset, "validation" if name == "val" else name, team)

    feed = feed_of(data, steps_per_epoch)
    compiled = _compile(model, feed.sample(), loss, optimizer, metrics, step)
    with compiled.applied(), ProgressBar("training") as bar:
        own = getattr(step, "python_function", step)
        one_step = Step(compiled, own, model.trainable_variables if track_weights else ())
        trainer, listed = Trainer(one_step, mode, device), None
        if callbacks:
            params = {"epochs": epochs, "steps": feed.steps, "verbose": 0}
            listed = keras.callbacks.CallbackList(tf.nest.flatten(callbacks), model=model, **params)
        validated = {f"{name}_": feed_of(rows) for name, rows in held_out.items()}
        scored = {"": _all_rows(data, steps_per_epoch, team)} if score_start else {}
        plan = Plan(
            epochs,
            validate=_scorer(trainer, validated, team),
            score=_scorer(trainer, scored, team),
            validate_every=validate_every,
            patience=patience,
            min_delta=min_delta,
            callbacks=listed,
            say=bar.say if verbose else None,
        )
        with _journal(checkpoint, one_step, data, team) as journal:
            loop = Loop(trainer, feed, plan, Runtime(team, journal, bar))
            return TrainingRun.of(loop, data, started)


def _check_dataset(dataset: Any, name: str, team: Team, steps: int | None = None) -> None:
    if not isinstance(dataset, tf.data.Dataset):
        raise DataError(f"{name} must be a tf.data.Dataset. tfregress.batches(x, y) makes one.")
    cure = "pass steps_per_epoch" if name == "data" else "call its take method"
    check_dataset(dataset, name, None if steps else cure)
    length = steps or int(dataset.cardinality())
    if team.size > 1 and (len(set(team.all_gather(length))) > 1 or length < 0):
        raise DataError(f"On several workers, {name} needs the same known length on each: {cure}.")


def _compile(
    model: keras.Model, batch: Batch, loss: Any, optimizer: Any, metrics: Any, step: Any
) -> Compiled:
    """Return the model's own settings, with the arguments of `train` in their place."""
    is_default = step is None and not overrides(model, "train_step")
    if step is None and optimizer is None and not model.compiled:
        raise SettingError("train needs a loss and an optimizer, a compiled model, or a step.")
    x, y, _ = unpack(batch)
    if y is None and loss is not None and is_default:
        raise DataError("A loss needs targets, so data must give batches of (x, y).")
    # A model with a step of its own may have no `call`, or one that takes something else.
    output: Any = None
    with contextlib.nullcontext() if is_default else contextlib.suppress(Exception):
        output = _output_for(model, x)
    if is_default and not model.trainable_variables:
        raise SettingError(
            "The model has no trainable weights. Keras finds those that add_weight makes, "
            "and not a plain tf.Variable."
        )
    if step and broadcasts(loss, y, output):
        warnings.warn(
            f"In your step, y has shape {y.shape} and the model's output {output.shape}, so the "
            "loss would set every row against every other. Reshape one of them to match.",
            TFRegressWarning,
            stacklevel=3,
        )
    others = {} if optimizer is None else {"optimizer": optimizer, "auto_scale_loss": step is None}
    metrics = metrics if isinstance(metrics, dict | list | tuple) else [metrics] if metrics else []
    return Compiled.changed(model, output, loss, metrics, **others)


def _output_for(model: keras.Model, x: Any) -> Any:
    """Build a model and call it, without moving the state of a stateful RNN."""
    if not model.built:
        with contextlib.suppress(Exception):  # Some layers need real values. The call builds them.
            model(keras.tree.map_structure(lambda t: keras.KerasTensor(t.shape, t.dtype.name), x))
    with preserved(running_state(model)):
        return model(x, training=False)


def _all_rows(data: tf.data.Dataset, steps: int | None, team: Team) -> Feed:
    arrays = arrays_of(data) if team.size == 1 else None
    return feed_of(arrays.in_long_batches()) if arrays else feed_of(data, steps)


def _scorer(trainer: Trainer, feeds: Mapping[str, Feed], team: Team) -> Callable[..., Logs] | None:
    """Return a function that scores each feed, and puts its prefix before the scores' names."""

    def score(callbacks: Any) -> Logs:
        return {
            prefix + name: value
            for prefix, feed in feeds.items()
            for name, value in trainer.score(feed, callbacks).items()
        }

    return (lambda callbacks=None: team.watch(lambda: score(callbacks))) if feeds else None


@contextlib.contextmanager
def _journal(folder: Any, step: Step, data: tf.data.Dataset, team: Team) -> Iterator[Journal]:
    """Open the checkpoints. Arrays are identified by hash, other Datasets by shape and length."""
    if folder is None:
        yield Journal()
        return
    optimizer, arrays = step.optimizer, arrays_of(data)
    settings: list[Any] = [type(optimizer).__name__, rate_of(optimizer), step.compiled.loss_name]
    settings.append([variable.shape for variable in step.model.variables])

    def identify() -> tuple[Any, Any]:
        tensors = tf.nest.flatten(arrays.tensors) if arrays else []
        digests = [hashlib.sha256(tf.io.serialize_tensor(t).numpy()).hexdigest() for t in tensors]
        return [data.element_spec, int(data.cardinality()), digests], settings

    with Checkpoints(Path(folder), identify, team) as checkpoints:
        checkpoints.resume()
        yield checkpoints
