"""Sums over the cells of two-way tables."""

import numpy as np

from tfregress.kernels import kernel


@kernel
def add_by_cell(
    tables: np.ndarray, bins: np.ndarray, pairs: np.ndarray, values: np.ndarray
) -> None:
    """Add `[rows, sums]` values to a `[bins, bins, sums]` table for each pair of binned columns."""
    for pair in range(len(pairs)):
        table, down, across = tables[pair], bins[pairs[pair, 0]], bins[pairs[pair, 1]]
        for row in range(len(values)):
            for at in range(0, values.shape[1], 2):
                table[down[row], across[row], at] += values[row, at]
                table[down[row], across[row], at + 1] += values[row, at + 1]
