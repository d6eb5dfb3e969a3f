"""Training the members of a network on the loop, side by side, each on its own rows."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import tfregress.process.backend  # noqa: F401

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

from tfregress.families import Family
from tfregress.layers.ensemble import Ensemble
from tfregress.rows.runtime import Runtime
from tfregress.training.batches import batches
from tfregress.training.compiled import Compiled
from tfregress.training.loop import Loop, Plan
from tfregress.training.recognition import feed_of
from tfregress.training.step import Step
from tfregress.training.trainer import Trainer

_HIDDEN = 64, 32
_RATE = 0.01
# The weight decay up to so many rows. It then falls with the root of their number.
_DECAY, _DECAY_ROWS = 0.6, 750
# The hidden kernels' orthogonal steps are this many times the rate.
_ORTHOGONAL = 4.0
# A group lasso on each input's weights.
_SPARSITY = 2e-4
# A check follows about so many steps. It keeps this share of the running mean of the weights.
_STEPS_A_CHECK, _MEMORY = 25, 0.6
_PATIENCE, _LEAST_GAIN = 4, 7e-4
_MOST_EPOCHS, _MOST_STEPS = 100, 3000
# Past so many rows the batches are twice as large, and past twice as many XLA repays its compiling.
_BATCH, _MANY_ROWS = 128, 4000


@dataclass(frozen=True)
class TrainingTask:
    """What the members learn: `start + scale * output` is to have a low loss.

    Attributes:
        inputs: `[rows, width]`, in float32.
        start: `[rows, members, outputs]`, the linear predictors to which the outputs are added.
        weight: `[rows, members]`, which is 0 for the rows that a member must not see.
        ordinary: The share of the loss that is not due to outliers, and so could be gained.
    """

    family: Family
    inputs: np.ndarray
    target: np.ndarray
    start: np.ndarray
    weight: np.ndarray
    scale: float
    ordinary: float


class Members(keras.Model):
    """An ensemble whose loss is the mean of its members' own losses."""

    def __init__(self, ensemble: Ensemble, family: Family, scale: float) -> None:
        super().__init__(autocast=False, name="members")
        self.ensemble = ensemble
        self.family = family
        self.scale = scale
        self.built = True

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.ensemble(inputs)

    def compute_loss(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        target, start = y
        members, _, outputs = y_pred.shape
        eta = start + self.scale * tf.cast(tf.transpose(y_pred, [1, 0, 2]), tf.float64)
        eta = self.family.eta(tf.reshape(eta, [-1, outputs]))
        losses = self.family.loss(tf.repeat(target, members), eta)
        norms = tf.sqrt(1e-8 + tf.reduce_sum(tf.square(self.ensemble.kernels[0]), axis=2))
        penalty = tf.cast(_SPARSITY * tf.reduce_sum(norms) / members, tf.float64)
        return tf.reduce_mean(losses * tf.reshape(sample_weight, [-1])) + penalty


class Muon(keras.optimizers.Optimizer):
    """Muon for the hidden kernels of an ensemble, and Adam for its other weights.

    Muon steps along the momentum made orthogonal. Keras's own takes only single matrices, and its
    Adam is so many operations that tracing them takes as long as training on a small table. All
    weights but the gates decay.
    """

    def __init__(self, ensemble: Ensemble, decay: float) -> None:
        super().__init__(learning_rate=_RATE)
        self._decay = decay
        places = {id(weight): at for at, weight in enumerate(ensemble.trainable_variables)}
        self._hidden = frozenset(places[id(kernel)] for kernel in ensemble.kernels[:-1])
        self._gates = places[id(ensemble.gates)]
        self.build(ensemble.trainable_variables)

    def build(self, variables: list[keras.Variable]) -> None:
        super().build(variables)
        self._means, self._squares = self.add_optimizer_variables(variables, ["mean", "square"])

    def update_step(self, gradient: tf.Tensor, variable: Any, learning_rate: Any) -> None:
        at = self._get_variable_index(variable)
        decay = 0.0 if at == self._gates else _RATE * self._decay
        if at in self._hidden:
            momentum = 0.9 * self._means[at].value + gradient
            self.assign(self._means[at], momentum)
            step = _RATE * _ORTHOGONAL * _orthogonal(gradient + 0.9 * momentum)
            self.assign(variable, (1 - decay) * variable - step)
            return
        if decay:
            self.assign(variable, (1 - decay) * variable)
        count = tf.cast(self.iterations.value + 1, tf.float32)
        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self._means[at].value.handle,
            v=self._squares[at].value.handle,
            beta1_power=0.9**count,
            beta2_power=0.95**count,
            lr=learning_rate,
            beta1=0.9,
            beta2=0.95,
            epsilon=1e-7,
            grad=gradient,
        )


def _orthogonal(matrices: tf.Tensor) -> tf.Tensor:
    """Take the singular values of each matrix towards 1, by Newton-Schulz iterations."""
    matrices = tf.math.l2_normalize(matrices, [1, 2], epsilon=1e-20)
    is_wide = matrices.shape[1] < matrices.shape[2]
    for _ in range(3):
        gram = tf.matmul(matrices, matrices, transpose_a=not is_wide, transpose_b=is_wide)
        factor = 2.0315 * tf.matmul(gram, gram) - 4.775 * gram
        matrices = 3.4445 * matrices + (factor @ matrices if is_wide else matrices @ factor)
    return matrices


def train_members(
    task: TrainingTask,
    judge: Callable[[list[np.ndarray], list[np.ndarray]], float],
    seed: int,
    device: str,
    runtime: Runtime,
) -> pd.DataFrame:
    """Train until the held-out loss stops falling, and return the history.

    Args:
        judge: Gives that loss, near 1, for some kernels and biases. At each check it is shown
            their running means, which are less noisy than the weights themselves.
    """
    if tf.distribute.has_strategy():  # So small a network is fastest on one device.
        with ThreadPoolExecutor(1) as outside:
            return outside.submit(train_members, task, judge, seed, device, runtime).result()
    rows, members, outputs = task.start.shape
    sizes = [task.inputs.shape[1], *_HIDDEN, outputs]
    ensemble = Ensemble(members, sizes, seed, dtype="float32", name="ensemble")
    model = Members(ensemble, task.family, task.scale)
    decay = _DECAY * min(_DECAY_ROWS / rows, 1) ** 0.5
    model.compile(Muon(ensemble, decay), jit_compile=False, auto_scale_loss=False)

    # A few rows come twice, so that no batch is short.
    steps = math.ceil(rows / (2 * _BATCH if rows > _MANY_ROWS else _BATCH))
    size = math.ceil(rows / steps)
    taken = np.arange(steps * size) % rows
    y = task.target[taken], task.start[taken]
    data = batches(task.inputs[taken], y, size, seed, weight=task.weight[taken])

    means: list[Any] = [0.0] * 2 * len(ensemble.kernels)
    checks = 0

    def validate(_: Any) -> dict[str, float]:
        nonlocal checks
        checks += 1
        pace = max(1 - _MEMORY, 1 / checks)
        for at, weight in enumerate([*ensemble.gated_kernels, *ensemble.biases]):
            means[at] = (1 - pace) * means[at] + pace * weight.numpy()
        return {"val_loss": judge(means[: len(sizes) - 1], means[len(sizes) - 1 :])}

    plan = Plan(
        min(_MOST_EPOCHS, math.ceil(_MOST_STEPS / steps)),
        validate,
        validate_every=max(round(_STEPS_A_CHECK / steps), 1),
        patience=_PATIENCE,
        min_delta=_LEAST_GAIN * task.ordinary,
    )
    trainer = Trainer(
        Step(Compiled.of(model)), "auto" if rows > 2 * _MANY_ROWS else "graph", device
    )
    return Loop(trainer, feed_of(data), plan, runtime).run().history
