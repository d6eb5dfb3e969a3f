"""A linear model's trainer, which is kept for the next fit of the same shape.

XLA never frees a compiled program, so a grid search must not compile one for each fit. The rate
and the penalty are therefore variables, and one program serves all their values.
"""

import contextlib
import json
from collections.abc import Hashable, Iterator
from typing import Any

import tfregress.process.backend  # noqa: F401

import keras
import numpy as np
import tensorflow as tf

from tfregress.errors import SettingError
from tfregress.families import Family
from tfregress.layers.internals import scale_loss_for_distribution
from tfregress.model import LinearModel
from tfregress.solvers.problem import Penalty
from tfregress.training.compiled import Compiled
from tfregress.training.gradient_descent import GradientDescent
from tfregress.training.optimizers import ProximalSGD, as_optimizer
from tfregress.training.snapshots import read, write
from tfregress.training.step import Step
from tfregress.training.trainer import Trainer

_MOST_KEPT = 16
_MOST_KEPT_WEIGHTS = 10**6
#: The idle trainers, the longest idle first, each with the state of its unused optimizer.
_idle: dict[Hashable, tuple[Trainer, list[np.ndarray]]] = {}


class Penalised(keras.Model):
    """A linear model whose loss is a family's weighted mean loss, plus a penalty on the kernels.

    Its `y` is the target, `[rows]`, or the target and the offset, `[rows, 2]`.
    """

    def __init__(self, linear: LinearModel, family: Family, penalty: Penalty) -> None:
        super().__init__(autocast=False, name="penalised")
        self.linear, self.built = linear, True
        self.family, self.penalty = family, penalty
        self.rate, self.l1, self.l2 = (
            self.add_weight((), "zeros", "float64", trainable=False, autocast=False)
            for _ in range(3)
        )

    def call(self, inputs: Any) -> tf.Tensor:
        return self.linear(inputs)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        family, penalty, eta = self.family, self.penalty, y_pred
        if y.shape.rank == 2:
            y, eta = y[:, 0], eta + tf.cast(y[:, 1:], eta.dtype)
        value = tf.reduce_mean(sample_weight * family.loss(y, family.eta(eta)))
        for position, kernel in enumerate(layer.kernel for layer in self.linear.layout.effects):
            if position in penalty.ridges:
                value += tf.reduce_sum(tf.square(kernel) * penalty.ridges[position]) / 2
                continue
            if penalty.l2:
                value += self.l2 / 2 * tf.reduce_sum(tf.square(kernel))
            if penalty.l1:  # `ProximalSGD` applies this part.
                value += tf.stop_gradient(self.l1 * tf.reduce_sum(tf.abs(kernel)))
        return scale_loss_for_distribution(value)  # Keras wants each device's share.


def linear_step(
    model: LinearModel, family: Family, penalty: Penalty, descent: GradientDescent
) -> Step:
    penalised = Penalised(model, family, penalty)
    # Keras would round a plain rate to float32.
    rate = (
        descent.learning_rate if callable(descent.learning_rate) else lambda: penalised.rate.value
    )
    if penalty.l1:
        if str(descent.optimizer).lower() != "sgd":
            raise SettingError("Gradient descent with an L1 penalty needs optimizer='sgd'.")
        smooth = {id(model.layout.effects[position].kernel) for position in penalty.ridges}
        spared = [at for at, weight in enumerate(model.trainable_variables) if id(weight) in smooth]
        optimizer = ProximalSGD(penalised.l1, spared, learning_rate=rate)
    elif isinstance(descent.optimizer, keras.Optimizer):
        optimizer = type(descent.optimizer).from_config(descent.optimizer.get_config())
    else:
        optimizer = as_optimizer(descent.optimizer, learning_rate=rate)
    first = model.layout.effects[0]
    tracked = [weight for weight in (first.bias, first.kernel) if weight is not None]
    penalised.compile(optimizer, jit_compile=False)
    optimizer.build(penalised.trainable_variables)
    step = Step(Compiled.of(penalised), tracked=tracked if descent.track_weights else ())
    _set_hyperparameters(step, penalty, descent)
    return step


@contextlib.contextmanager
def linear_trainer(
    model: LinearModel,
    family: Family,
    penalty: Penalty,
    descent: GradientDescent,
    rows: Hashable,
    device: str = "auto",
) -> Iterator[Trainer]:
    """Lend a trainer whose own linear model has the weights of `model`.

    Args:
        rows: What the batches' shapes depend on: how many rows, and whether they have offsets.
    """
    key = _trainer_key(model, family, penalty, descent, (rows, device))
    if (kept := _idle.pop(key, None)) is None:
        trainer = Trainer(linear_step(model, family, penalty, descent), descent.mode, device)
        kept = trainer, read(trainer.step.optimizer.variables)
    trainer, unused = kept
    write(trainer.step.model.linear.variables, read(model.variables))
    write(trainer.step.optimizer.variables, unused)
    _set_hyperparameters(trainer.step, penalty, descent)
    try:
        yield trainer
    finally:
        if key is not None:
            _idle[key] = kept
        for oldest in list(_idle)[:-_MOST_KEPT]:
            _idle.pop(oldest, None)


def _set_hyperparameters(step: Step, penalty: Penalty, descent: GradientDescent) -> None:
    rate = 0 if callable(descent.learning_rate) else descent.learning_rate
    variables = [step.model.rate, step.model.l1, step.model.l2]
    write(variables, np.array([rate, penalty.l1, penalty.l2], np.float64))


def _trainer_key(
    model: LinearModel, family: Family, penalty: Penalty, descent: GradientDescent, rows: Hashable
) -> Hashable | None:
    """Return all that a traced program depends on, or `None` if it should not be kept."""
    settings = descent.to_json()
    if (
        tf.distribute.has_strategy()
        or penalty.ridges
        # The loss of a user's own family may depend on anything.
        or not type(family).__module__.startswith("tfregress.")
        or model.count_params() > _MOST_KEPT_WEIGHTS
        or "learning_rate" not in settings
    ):
        return None
    if not callable(descent.learning_rate):
        del settings["learning_rate"]
    del settings["seed"], settings["min_delta"]
    layers: list[Hashable] = [
        (type(layer), json.dumps(getattr(layer, "training_constants", None) or layer.get_config()))
        for layer in model.layers
    ]
    weights = [tuple(weight.shape) for weight in model.weights]
    parts = bool(penalty.l1), bool(penalty.l2), tf.config.functions_run_eagerly()
    return (
        family,
        json.dumps(settings),
        json.dumps(model.layout.reads),
        *layers,
        *weights,
        parts,
        rows,
    )
