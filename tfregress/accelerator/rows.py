"""A fit's numbers in a device's memory. They are copied once, and serve every fold of a "cv".

A faulty device may not raise, so its first results are held to the host's, on a sample of the rows.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfregress.accelerator.device import Device
from tfregress.accelerator.device_passes import DevicePasses, by_block, weights_on
from tfregress.families import Family
from tfregress.linalg.scaling import Moments
from tfregress.process.forks import cached_property
from tfregress.rows import sizes
from tfregress.rows.block import Block, Matrix, dense
from tfregress.rows.runtime import Accelerator
from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.solvers.design import Design
from tfregress.terms.basis import Basis
from tfregress.terms.term import Term

_DIFFERS = "failed (its sums over a sample of the rows differ from the CPU's)"
_SAMPLED_ROWS = 256
# Far above the rounding of float64, and below that of float32.
_TOLERANCE = 1e-9


class DeviceRows(Accelerator):
    """The numbers of some rows, from which the device makes their moments and design matrices.

    Args:
        width: About how many columns a design matrix will have.
    """

    def __init__(self, device: Device, source: Source, width: int, family: Family) -> None:
        self.device = device
        self._family = family
        self._is_used = False
        self._source = source.cut(sizes.to_copy(width))
        self._rows_per_block = sizes.on_device(width)

    def __bool__(self) -> bool:
        return True

    def report(self) -> tuple[list[str], list[str]]:
        device = self.device
        if self._is_used and not device.failure:
            return [], [f"The passes over the rows ran on the device {device.name}."]
        failure = device.failure or "ran out of memory"
        return [f"The device {device.name} {failure}, so the CPU finished the fit."], []

    def has_room(self, width: int, outputs: int) -> bool:
        """Tell whether so many more columns fit, with the temporaries of a block and of a loss."""
        rows = sum(self._source.sizes)
        cells = rows * (width + 16 * outputs) + 4 * min(rows, self._rows_per_block) * width
        return 8 * cells < self.device.free_bytes

    def moments(self, rows: Source) -> Moments | None:
        return self.device.run(lambda: self._moments_of(rows), on_host=lambda: None)

    def hold(self, design: Design) -> Design:
        passes = self.device.run(lambda: self._passes_over(design), on_host=lambda: None)
        if passes is None:
            return design
        self._is_used = True
        return replace(design, device_passes=passes)

    def _moments_of(self, rows: Source) -> Moments | None:
        if not self._is_used and not _moments_agree(self.device, rows, self._numbers):
            self.device.failure = _DIFFERS
            return None
        weights = by_block(weights_on(self.device, rows), self._numbers)
        each = list(map(_moments, self._numbers, weights))
        merged = Moments(*functools.reduce(Moments.merge, tf.stack(each).numpy()))
        return merged._replace(missing=merged.missing.astype(int))

    def _passes_over(self, design: Design) -> DevicePasses | None:
        basis = design.basis
        if not self.has_room(basis.size, design.schema.outputs):
            return None
        ones = (tf.ones((len(numbers), 1), tf.float64) for numbers in self._numbers)
        terms = (self._columns(basis, term) for term in basis.terms if term.size)
        blocks = [tf.concat(list(parts), 1) for parts in zip(ones, *terms, strict=True)]
        if not self._is_used and not _passes_agree(self.device, design, blocks, self._family):
            self.device.failure = _DIFFERS
            return None
        return DevicePasses(self.device, design, blocks)

    def _columns(self, basis: Basis, term: Term) -> Iterator[tf.Tensor]:
        """Yield a term's scaled values by block. The host computes those that are not plain."""
        copy = self.device.copy

        def plain(numbers: tf.Tensor) -> tf.Tensor:
            if not basis.complete:
                numbers = tf.where(tf.math.is_nan(numbers), copy(basis.fill), numbers)
            return tf.gather(numbers, term.numbers, axis=1)

        def computed(block: Block) -> Matrix:
            return term.values(*basis.inputs(term, block))

        blocks = map(plain, self._numbers) if term.plain else self._copied(computed)
        scaling = term.scaling
        for values in blocks:
            yield (values - copy(scaling.center)) / copy(scaling.scale) if scaling else values

    @cached_property
    def _numbers(self) -> list[tf.Tensor]:
        return list(self._copied(lambda block: block.numbers))

    def _copied(self, pick: Callable[[Block], Matrix]) -> Iterator[tf.Tensor]:
        """Copy small blocks, which spares the host's memory, and join them into large ones."""
        pieces: list[tf.Tensor] = []
        for piece in self._source.each(lambda block: self.device.copy(pick(block))):
            if sum(map(len, pieces)) >= self._rows_per_block:
                yield tf.concat(pieces, 0)
                pieces = []
            pieces.append(piece)
        yield tf.concat(pieces, 0)


def _moments(numbers: tf.Tensor, weight: tf.Tensor) -> tf.Tensor:
    """Stack a block's `Moments`. Correcting the mean once gives a constant column no variance."""
    known = tf.cast(tf.math.is_finite(numbers), tf.float64)
    missing = tf.reduce_sum(tf.cast(tf.math.is_nan(numbers), tf.float64), 0)
    infinite = len(numbers) - tf.reduce_sum(known, 0) - missing

    def weighted_sum(values: tf.Tensor) -> tf.Tensor:
        return tf.matmul(weight, tf.math.multiply_no_nan(values, known), transpose_a=True)[0]

    total = weighted_sum(known)
    mean = tf.math.divide_no_nan(weighted_sum(numbers), total)
    mean += tf.math.divide_no_nan(weighted_sum(numbers - mean), total)
    return tf.stack([total, mean, weighted_sum(tf.square(numbers - mean)), missing, infinite])


def _moments_agree(device: Device, source: Source, numbers: Sequence[tf.Tensor]) -> bool:
    """Compare the raw sums of squares, which hold the mean and have no cancellation."""
    rows, copied = _sampled(source, numbers)
    theirs = Moments(*_moments(copied, device.copy(rows.weight[:, None])).numpy())
    ours = Moments.of(rows.numbers, rows.weight)
    with np.errstate(all="ignore"):
        found, squares = (each.squares + each.weight * each.mean**2 for each in (theirs, ours))
        size = np.sqrt(squares / ours.weight)
        return _agree(found, squares, squares) and _agree(theirs.mean, ours.mean, size)


def _passes_agree(
    device: Device, design: Design, blocks: Sequence[tf.Tensor], family: Family
) -> bool:
    """Compare a loss and its gradient, and for least squares the normal equations too."""
    rows, copied = _sampled(design.source, blocks)
    small = replace(design, source=Source.of_block(rows))
    passes = DevicePasses(device, small, [copied])
    matrix = _plain_matrix(design.basis, rows)
    weight = rows.weight[:, None]
    size = design.basis.size
    coef = np.random.default_rng(0).normal(size=(size, family.outputs)) / (10 * size)
    with np.errstate(all="ignore"):
        eta = np.where(weight > 0, rows.plus_offset(matrix @ coef), 0)
        losses, slopes = family.loss_and_slope(rows.target, family.eta(eta))
        factors = [(weight.T, losses[:, None]), (matrix.T, weight * slopes.reshape(eta.shape))]
        sums = passes.loss_and_gradient(family, coef)
        if family.quadratic and size <= MAX_MATRIX_SIDE:
            target = small.centred_target(rows)[:, None]
            factors += [(matrix.T, weight * matrix), (matrix.T, weight * target)]
            sums += passes.normal_equations(small.source, small.target_shift)[:2]
        return all(
            _agree(total, left @ right, (abs(left) @ abs(right)).max())
            for total, (left, right) in zip(sums, factors, strict=True)
        )


def _sampled(source: Source, blocks: Sequence[tf.Tensor]) -> tuple[Block, tf.Tensor]:
    """Take the same rows from a source and from a device's blocks of them."""
    total = sum(source.sizes)
    positions = np.linspace(0, total - 1, min(total, _SAMPLED_ROWS)).astype(np.int64)
    parts = []
    start = 0
    for block in blocks:
        own = positions[(start <= positions) & (positions < start + len(block))]
        parts.append(tf.gather(block, own - start))
        start += len(block)
    return source.take(positions), tf.concat(parts, 0)


def _plain_matrix(basis: Basis, rows: Block) -> np.ndarray:
    columns = [np.ones((len(rows), 1))]
    for term in basis.terms:
        if term.size:
            values = dense(term.values(*basis.inputs(term, rows)))
            scaling = term.scaling_or_identity
            columns.append((values - scaling.center) / scaling.scale)
    return np.hstack(columns)


def _agree(theirs: np.ndarray, ours: np.ndarray, size: np.ndarray) -> bool:
    """Sums that overflow on the host say nothing about the device."""
    return bool(np.all((abs(theirs - ours) <= _TOLERANCE * size) | ~np.isfinite(ours + size)))
