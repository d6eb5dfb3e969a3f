"""A design matrix in a device's memory, and the passes over it.

The operations run eagerly. A pass is a few dozen of them on large blocks, so the device works while
Python queues the next, and nothing is traced. The host waits only for a pass's result.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfregress.accelerator.device import Device
from tfregress.families import Family
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.solvers.costs import PassCosts
from tfregress.solvers.design import Design
from tfregress.solvers.factor import submatrix
from tfregress.solvers.passes import Passes
from tfregress.terms.basis import Basis


def loss_and_slope(family: Family, target: tf.Tensor, eta: tf.Tensor) -> list[tf.Tensor]:
    """A row's loss depends on its own `eta` alone, so the sum's gradient holds each row's slope."""
    shaped = eta if family.outputs > 1 else tf.reshape(eta, [-1])
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(shaped)
        losses = family.loss(target, shaped)
    return [losses, tf.reshape(tape.gradient(losses, shaped), eta.shape)]


def curvature(family: Family, target: tf.Tensor, eta: tf.Tensor, damping: float) -> tf.Tensor:
    """Return the second derivative in each `eta`, or `damping` times the secant if that is more."""
    if family.outputs > 1:
        # `p (1 - p)`, with `1 - p` as the other classes' sum to keep its digits.
        chances = family.mean(eta)
        return chances * (chances @ (1 - tf.eye(family.outputs, dtype=tf.float64)))
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(eta)
        _, slopes = loss_and_slope(family, target, eta)
    second = tape.gradient(slopes, eta, unconnected_gradients="zero")
    second = tf.where(tf.math.is_finite(second), second, 0)
    if not damping:
        return second
    return tf.maximum(second, damping * family.secant(target[:, None], eta, slopes))


def _or_on_host(method: Callable[..., Any]) -> Callable[..., Any]:
    """Run a pass on the device. If the device fails, the host's pass of that name answers."""

    @functools.wraps(method)
    def run(self: "DevicePasses", *arguments: Any) -> Any:
        on_host = getattr(self.host, method.__name__)
        return self.device.run(lambda: method(self, *arguments), lambda: on_host(*arguments))

    return run


class DevicePasses(Passes):
    """The passes over a design's dense, standardised matrix, which is in `blocks` of rows."""

    samples_pay = False

    def __init__(self, device: Device, design: Design, blocks: Sequence[tf.Tensor]) -> None:
        super().__init__(design.source, design.basis, design.rows)
        self.device = device
        self.host = design.host_passes
        self._blocks = blocks
        self._target = device.copy(design.source.column(lambda block: block.target))
        self._weight = weights_on(device, design.source)
        self._offset = 0.0
        if design.schema.offset_columns:
            self._offset = device.copy(design.source.column(lambda block: block.offset)[:, None])

    def covers(self, source: Source, basis: Basis) -> bool:
        return not self.device.failure and super().covers(source, basis)

    def costs(self, outputs: int) -> PassCosts:
        return PassCosts.on_device(self.rows, self.basis.size, outputs)

    @_or_on_host
    def normal_equations(self, rows: Source, shift: float) -> Arrays:
        weight = weights_on(self.device, rows)
        target = self._target[:, None] - self._offset - shift
        weighted = weight * target
        gram = _gram(self._blocks, weight)
        moment = self._transposed_times(weighted)
        return self._fetch(gram, moment, tf.reduce_sum(weighted * target))

    @_or_on_host
    def loss_and_gradient(self, family: Family, coef: np.ndarray) -> Arrays:
        losses, slopes = loss_and_slope(family, self._target, self._eta(coef))
        total = tf.reduce_sum(self._weight * losses[:, None])
        return self._fetch(total, self._transposed_times(self._weight * slopes))

    @_or_on_host
    def hessian(
        self, family: Family, coef: np.ndarray, damping: float, chosen: np.ndarray
    ) -> np.ndarray:
        used = chosen.any(axis=1)
        if not 0 < used.mean() < 0.5:  # Leaving out a few terms costs more than it saves.
            used = np.ones(len(chosen), bool)
        blocks = self._columns(np.flatnonzero(used))
        eta = self._eta(coef)
        own = curvature(family, self._target, eta, damping)
        chances = family.mean(eta) if family.outputs > 1 else None

        def gram(a: int, b: int) -> tf.Tensor:
            second = own[:, a] if a == b else -chances[:, a] * chances[:, b]  # type: ignore[index]
            return _gram(blocks, self._weight * second[:, None])

        outputs = range(family.outputs)
        pairs = {(a, b): gram(a, b) for a, b in itertools.combinations_with_replacement(outputs, 2)}
        bands = [tf.concat([pairs[min(a, b), max(a, b)] for b in outputs], 1) for a in outputs]
        (whole,) = self._fetch(tf.concat(bands, 0))
        return submatrix(whole, chosen[used].T.ravel())

    @_or_on_host
    def hessian_blocks(
        self, family: Family, coef: np.ndarray, damping: float, groups: list[slice], share: float
    ) -> Arrays:
        """Use all rows, whatever the `share`."""
        own = self._weight * curvature(family, self._target, self._eta(coef), damping)
        weights = tf.split(own, family.outputs, axis=1)

        def grams(group: slice) -> tf.Tensor:
            blocks = self._columns(np.r_[0, group])
            return tf.stack([_gram(blocks, weight) for weight in weights])

        return self._fetch(*map(grams, groups))

    def _eta(self, coef: np.ndarray) -> tf.Tensor:
        """A row without weight gets 0, as in `linear_predictors`."""
        copied = self.device.copy(coef)
        eta = tf.concat([block @ copied for block in self._blocks], 0) + self._offset
        return tf.where(self._weight > 0, eta, 0)

    def _transposed_times(self, columns: tf.Tensor) -> tf.Tensor:
        pairs = zip(self._blocks, by_block(columns, self._blocks), strict=True)
        return tf.add_n([tf.matmul(block, own, transpose_a=True) for block, own in pairs])

    def _columns(self, positions: np.ndarray) -> Sequence[tf.Tensor]:
        if len(positions) == self.basis.size:
            return self._blocks
        return [tf.gather(block, positions, axis=1) for block in self._blocks]

    def _fetch(self, *sums: tf.Tensor) -> Arrays:
        """End a pass: wait for its results, and copy them to the host."""
        arrays = tuple(total.numpy() for total in sums)
        self.source.runtime.progress.pass_done()
        return arrays


def weights_on(device: Device, rows: Source) -> tf.Tensor:
    """Copy some rows' weights, as a column."""
    return device.copy(rows.column(lambda block: block.weight)[:, None])


def by_block(column: tf.Tensor, blocks: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """Cut values for all rows as some blocks are cut."""
    return tf.split(column, [len(block) for block in blocks])


def _gram(blocks: Sequence[tf.Tensor], weight: tf.Tensor) -> tf.Tensor:
    """Return `matrix.T @ (weight * matrix)`, made exactly symmetric."""
    pairs = zip(blocks, by_block(weight, blocks), strict=True)
    gram = sum(tf.matmul(block, own * block, transpose_a=True) for block, own in pairs)
    return (gram + tf.transpose(gram)) / 2
