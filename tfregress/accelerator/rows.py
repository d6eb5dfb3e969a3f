"""A fit's numbers in a device's memory. They are copied once, and serve every fold of a "cv"."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import tensorflow as tf

from tfregress.accelerator.device import Device, on_device
from tfregress.accelerator.device_matrix import DeviceMatrix, by_block
from tfregress.accelerator.trial import DIFFERS, moments_agree, passes_agree, sampled
from tfregress.families import Family
from tfregress.linalg.scaling import Moments
from tfregress.process.forks import cached_property
from tfregress.rows import sizes
from tfregress.rows.block import Block, Matrix
from tfregress.rows.runtime import Accelerator, Arrays
from tfregress.rows.source import Source
from tfregress.solvers.design import Design
from tfregress.terms.basis import Basis
from tfregress.terms.term import Term


class DeviceRows(Accelerator):
    """The numbers of some rows, from which the device makes their moments and design matrices.

    Args:
        width: About how many columns a design matrix will have.
    """

    def __init__(self, device: Device, source: Source, width: int, family: Family) -> None:
        self.device, self._family, self._is_used = device, family, False
        self._source = source.cut(sizes.to_copy(width))
        self._rows_per_block = sizes.on_device(width)

    def __bool__(self) -> bool:
        return True

    def report(self) -> tuple[list[str], list[str]]:
        name, failure = self.device.name, self.device.failure
        if self._is_used and not failure:
            return [], [f"The passes over the rows ran on the device {name}."]
        return [
            f"The device {name} {failure or 'ran out of memory'}, so the CPU finished the fit."
        ], []

    def has_room(self, width: int, outputs: int) -> bool:
        """Tell whether so many more columns fit, with the temporaries of a block and of a loss."""
        rows = sum(self._source.sizes)
        cells = rows * (width + 16 * outputs) + 4 * min(rows, self._rows_per_block) * width
        return 8 * cells < self.device.free_bytes

    @on_device
    def moments(self, rows: Source) -> Arrays:
        if not self._is_used:
            some, copied = sampled(rows, self._numbers)
            found = _moments(copied, self.device.copy(some.weight[:, None])).numpy()
            if not moments_agree(Moments(*found), some):
                self.device.failure = DIFFERS
                return ()
        weight = self.device.copy(rows.column(lambda block: block.weight)[:, None])
        each = list(map(_moments, self._numbers, by_block(weight, self._numbers)))
        merged = Moments(*functools.reduce(Moments.merge, tf.stack(each).numpy()))
        return merged._replace(missing=merged.missing.astype(int))

    def hold(self, design: Design) -> Design:
        if not (made := self._matrix(design)):
            return design
        self._is_used = True
        return replace(design, copy=made[0])

    @on_device
    def _matrix(self, design: Design) -> Arrays:
        basis = design.basis
        if not self.has_room(basis.size, design.schema.outputs):
            return ()
        ones = (tf.ones((len(numbers), 1), tf.float64) for numbers in self._numbers)
        terms = (self._columns(basis, term) for term in basis.terms if term.size)
        blocks = [tf.concat(list(parts), 1) for parts in zip(ones, *terms, strict=True)]
        if not (self._is_used or passes_agree(self.device, design, blocks, self._family)):
            self.device.failure = DIFFERS
            return ()
        return (DeviceMatrix(self.device, design, blocks),)

    def _columns(self, basis: Basis, term: Term) -> Iterator[tf.Tensor]:
        """Yield a term's scaled values by block. The host computes those that are not plain."""
        copy = self.device.copy

        def plain(numbers: tf.Tensor) -> tf.Tensor:
            if not basis.complete:
                numbers = tf.where(tf.math.is_nan(numbers), copy(basis.fill), numbers)
            return tf.gather(numbers, term.numbers, axis=1)

        def computed(block: Block) -> Matrix:
            return term.values(*basis.inputs(term, block))

        for values in map(plain, self._numbers) if term.plain else self._copied(computed):
            scaling = term.scaling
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
