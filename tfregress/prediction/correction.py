"""A trained network as plain arrays. It adds to a formula's linear predictor what that misses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfregress.prediction.embedding import Embedding
from tfregress.rows.block import Block

# The members' hidden units for so many rows stay in the cache.
_ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Correction:
    """The mean output of some small networks, its members, less a share of the formula's.

    Both are taken with each number held within its range in training. So past that range the
    correction is what it was at the edge, and only the formula goes on.

    Attributes:
        kernels: `[members, inputs, units]` for each layer. All but the last have a ReLU.
        biases: `[members, 1, units]` for each.
        replaced: The share of the formula whose place the members take.
    """

    embedding: Embedding
    kernels: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    replaced: float = 0.0

    def __call__(self, block: Block, formula: Callable[[Block], np.ndarray]) -> np.ndarray:
        """Return the `[rows, outputs]` that it adds, given what computes the formula's `eta`."""
        added = np.empty((len(block), self.biases[-1].shape[-1]))
        for start in range(0, len(block), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            added[rows] = self.outputs(self.embedding(block.take(rows))).mean(axis=0)
        if self.replaced:
            inside = replace(block, numbers=self.embedding.clipped(block.numbers), offset=None)
            added -= self.replaced * formula(inside)
        return added

    def outputs(self, inputs: np.ndarray, members: int | slice = slice(None)) -> np.ndarray:
        """Return `[members, rows, outputs]` for some members, or `[rows, outputs]` for one."""
        for kernel, bias in zip(self.kernels[:-1], self.biases, strict=False):
            inputs = inputs @ kernel[members]
            inputs += bias[members]
            np.maximum(inputs, 0, out=inputs)
        return inputs @ self.kernels[-1][members] + self.biases[-1][members]

    def rescaled(self, factor: float, shift: np.ndarray | float = 0.0) -> Self:
        """Multiply the members' outputs by a factor, and then add a shift."""
        return replace(
            self,
            kernels=(*self.kernels[:-1], factor * self.kernels[-1].astype(np.float64)),
            biases=(*self.biases[:-1], factor * self.biases[-1].astype(np.float64) + shift),
        )
