"""A device's first passes, made on a sample and held to the host's. A faulty one may not raise."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import tensorflow as tf

from tfregress.accelerator.device import Device
from tfregress.accelerator.device_matrix import DeviceMatrix
from tfregress.families import Family
from tfregress.linalg.scaling import Moments
from tfregress.rows.block import Block, dense
from tfregress.rows.source import Source
from tfregress.solvers.design import Design
from tfregress.terms.basis import Basis

DIFFERS = "failed (its sums over a sample of the rows differ from the CPU's)"

_ROWS = 256
# Far above the rounding of float64, and below that of float32.
_TOLERANCE = 1e-9
# No solver forms the Gram matrix of more terms.
_MOST_TERMS = 4096


def sampled(source: Source, blocks: Sequence[tf.Tensor]) -> tuple[Block, tf.Tensor]:
    """Take the same rows from a source and from a device's blocks of them."""
    total, start, parts = sum(source.sizes), 0, []
    positions = np.linspace(0, total - 1, min(total, _ROWS)).astype(np.int64)
    for block in blocks:
        own = positions[(start <= positions) & (positions < start + len(block))]
        parts.append(tf.gather(block, own - start))
        start += len(block)
    return source.take(positions), tf.concat(parts, 0)


def moments_agree(theirs: Moments, rows: Block) -> bool:
    """Compare the raw sums of squares, which hold the mean and have no cancellation."""
    ours = Moments.of(rows.numbers, rows.weight)
    with np.errstate(all="ignore"):
        found, squares = (each.squares + each.weight * each.mean**2 for each in (theirs, ours))
        size = np.sqrt(squares / ours.weight)
        return _agree(found, squares, squares) and _agree(theirs.mean, ours.mean, size)


def passes_agree(
    device: Device, design: Design, blocks: Sequence[tf.Tensor], family: Family
) -> bool:
    """Compare a loss and its gradient, and for least squares the normal equations too."""
    rows, copied = sampled(design.source, blocks)
    small = replace(design, source=Source.of_block(rows))
    theirs, matrix = DeviceMatrix(device, small, [copied]), _matrix(design.basis, rows)
    size, weight = design.basis.size, rows.weight[:, None]
    coef = np.random.default_rng(0).normal(size=(size, family.outputs)) / (10 * size)
    with np.errstate(all="ignore"):
        eta = np.where(weight > 0, rows.plus_offset(matrix @ coef), 0)
        losses, slopes = family.loss_and_slope(rows.target, family.eta(eta))
        factors = [(weight.T, losses[:, None]), (matrix.T, weight * slopes.reshape(eta.shape))]
        sums = theirs.loss_and_gradient(family, coef)
        if family.quadratic and size <= _MOST_TERMS:
            target = small.centred_target(rows)[:, None]
            factors += [(matrix.T, weight * matrix), (matrix.T, weight * target)]
            sums += theirs.normal_equations(small, small.source)[:2]
        return all(
            _agree(total, left @ right, (abs(left) @ abs(right)).max())
            for total, (left, right) in zip(sums, factors, strict=False)  # A failure gives none.
        )


def _matrix(basis: Basis, rows: Block) -> np.ndarray:
    columns = [np.ones((len(rows), 1))]
    for term in basis.terms:
        if term.size:
            values, scaling = (
                dense(term.values(*basis.inputs(term, rows))),
                term.scaling_or_identity,
            )
            columns.append((values - scaling.center) / scaling.scale)
    return np.hstack(columns)


def _agree(theirs: np.ndarray, ours: np.ndarray, size: np.ndarray) -> bool:
    """Sums that overflow on the host say nothing about the device."""
    return bool(np.all((abs(theirs - ours) <= _TOLERANCE * size) | ~np.isfinite(ours + size)))
