"""`tfregress.train`."""

import contextlib
import functools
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

from tfregress.errors import DataError, SettingError, TFRegressWarning
from tfregress.process.forks import refuse_after_fork
from tfregress.reports.progress import ProgressBar
from tfregress.rows.checkpoints import Checkpoints
from tfregress.rows.runtime import Journal, Runtime, Team
from tfregress.training.cluster import current_team
from tfregress.training.feeds import Data, feed_of
from tfregress.training.loop import Plan, Scorer
from tfregress.training.objective import Objective
from tfregress.training.optimizers import as_optimizer
from tfregress.training.recognition import arrays_of
from tfregress.training.run import TrainingRun
from tfregress.training.step import Step
from tfregress.training.trainer import Trainer


def train(
    model: keras.Model,
    data: tf.data.Dataset,
    loss: Any,
    optimizer: keras.Optimizer | str,
    epochs: int = 1,
    *,
    step: Callable[..., tf.Tensor] | None = None,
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
        model: Any Keras model. It need not be built or compiled.
        data: Batches of `(x, y)` or `(x, y, weight)`. It is iterated afresh for each epoch.
        loss: A Keras loss, its name, or a function of `(y, output)` that gives each row's loss
            or their mean. The model's regularizers are added to it.
        optimizer: A Keras optimizer, with any schedule, or its name.
        epochs: How many times to go through `data`.
        step: Your own function of a batch's `x` and `y`, and its `weight` if it has one. It
            updates the model and returns the loss.
        validation: A Dataset to score as `val_loss` and so on, or several by their prefixes.
        metrics: Keras metrics, their names, or functions of `(y, output)`.
        callbacks: Keras callbacks. They are called for each epoch, and not for each batch.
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
        DivergenceError: If the loss runs away. The model is then as it was before the call.
    """
    refuse_after_fork("train")
    started, team = time.perf_counter(), current_team()
    if not isinstance(model, keras.Model):
        raise SettingError("model must be a keras.Model. Put layers in a keras.Sequential.")
    held_out = (
        {"val": validation} if not isinstance(validation, Mapping | None) else validation or {}
    )
    for name, dataset in {"data": data, **held_out}.items():
        _check_dataset(dataset, "validation" if name == "val" else name, team)
    metrics, callbacks = ([*tf.nest.flatten(given or [])] for given in (metrics, callbacks))

    feed = feed_of(data)
    x, y, *_ = feed.sample()
    output = model(x, training=False)  # This builds the model.
    objective = Objective(model, loss)
    one_step = Step(
        model,
        objective,
        as_optimizer(optimizer),
        own=getattr(step, "python_function", step),
        metrics=objective.metrics(metrics, y, output),
        tracked=model.trainable_variables if track_weights else (),
    )
    if step and objective.broadcasts(y, output):
        warnings.warn(
            f"In your step, y has shape {y.shape} and the model's output {output.shape}, so the "
            "loss would set every row against every other. Reshape one of them to match.",
            TFRegressWarning,
            stacklevel=2,
        )
    trainer, arrays = Trainer(one_step, mode, device), arrays_of(data) if team.size == 1 else None
    validated = {f"{name}_": rows for name, rows in held_out.items()}
    scored = {"": arrays.in_long_batches() if arrays else data} if score_start else {}

    with ProgressBar("training") as bar, _journal(checkpoint, one_step, data, team) as journal:
        plan = Plan(
            epochs,
            validate=_scorer(trainer, validated, team),
            score=_scorer(trainer, scored, team),
            validate_every=validate_every,
            patience=patience,
            min_delta=min_delta,
            callbacks=callbacks,
            say=bar.say if verbose else None,
        )
        outcome = trainer.run(data, feed, plan, Runtime(team, journal, bar))
    if outcome.stop.failed:
        warnings.warn(f"The descent {outcome.stop.value}.", TFRegressWarning, stacklevel=2)
    return TrainingRun(trainer, data, outcome, time.perf_counter() - started, team)


def _check_dataset(dataset: Any, name: str, team: Team) -> None:
    if not isinstance(dataset, tf.data.Dataset):
        raise DataError(f"{name} must be a tf.data.Dataset. tfregress.batches(x, y) makes one.")
    spec, length = dataset.element_spec, int(dataset.cardinality())
    if not (isinstance(spec, tuple) and len(spec) in (2, 3)):
        raise DataError(f"{name} must give batches of (x, y) or (x, y, weight), not {spec}.")
    if any(field.shape.rank is None for field in tf.nest.flatten(spec)):
        raise DataError(f"{name} has tensors of unknown rank. Give their shapes: tf.ensure_shape.")
    if any(field.shape.rank == 0 for field in tf.nest.flatten(spec)):
        raise DataError(f"{name} gives single rows. Call its batch method.")
    if length == tf.data.INFINITE_CARDINALITY:
        raise DataError(f"{name} never ends. Leave out repeat, or give an epoch's length by take.")
    if team.size > 1 and (len(set(team.all_gather(length))) > 1 or length < 0):
        raise DataError(
            f"On several workers, {name} needs the same known length on each. Use take."
        )


def _scorer(trainer: Trainer, by_prefix: Mapping[str, Data], team: Team) -> Scorer | None:
    # A feed starts reading when it is made, so each waits until it is first scored.
    feed = functools.cache(lambda prefix: feed_of(by_prefix[prefix]))

    def score() -> dict[str, float]:
        return {
            prefix + name: value
            for prefix in by_prefix
            for name, value in trainer.score(feed(prefix)).items()
        }

    return (lambda: team.watch(score)) if by_prefix else None


@contextlib.contextmanager
def _journal(folder: Any, step: Step, data: tf.data.Dataset, team: Team) -> Iterator[Journal]:
    """Open the checkpoints. Arrays are identified by hash, other Datasets by shape and length."""
    if folder is None:
        yield Journal()
        return
    optimizer, arrays = step.optimizer, arrays_of(data)
    settings = [type(optimizer).__name__, float(optimizer.learning_rate), step.objective.name]
    settings.append([variable.shape for variable in step.state])

    def identify() -> tuple[Any, Any]:
        tensors = tf.nest.flatten(arrays.tensors) if arrays else []
        digests = [hashlib.sha256(tf.io.serialize_tensor(t).numpy()).hexdigest() for t in tensors]
        return [data.element_spec, int(data.cardinality()), digests], settings

    with Checkpoints(Path(folder), identify, team) as checkpoints:
        checkpoints.resume()
        yield checkpoints
