"""The rows on which a formula is searched: a stratified sample of those that have weight.

Each class is a stratum. A numeric target has two, its zeros and the rest, since that is how rare
claims and rare counts look. A rare stratum gives more than its share of the rows, and their weights
are lowered to match, so the sample's loss still estimates that of all rows.
"""

from dataclasses import replace

import numpy as np

from tfregress.errors import DataError
from tfregress.rows.block import Block, dense
from tfregress.rows.schema import Schema
from tfregress.rows.source import Source, systematic
from tfregress.rows.weights import Weights

# The strata that are too rare for their share divide up to this much of a sample more among them.
_FOR_RARE = 0.2


def search_sample(
    source: Source, schema: Schema, weights: Weights, most: int
) -> tuple[Block, float]:
    """Give every worker the same rows, about `most` of them, in their order and as dense float64.

    Args:
        source: The rows, with `weights` applied.

    Returns:
        The rows, and the number of observations in a plain sample that would tell as much.
    """

    def strata_of(block: Block) -> np.ndarray:
        strata = block.target if schema.labels else block.target != 0
        return np.where(block.weight > 0, strata, -1).astype(np.int32)

    strata = source.column(strata_of)
    own = np.bincount(strata + 1, minlength=1 + max(len(schema.labels), 2))[1:]
    sizes, before = source.tally(own)
    if not sizes.any():
        raise DataError("Every sample weight is zero, so there is nothing to fit.")
    share = min(most / sizes.sum(), 1)
    drawn = np.ceil(np.clip(_FOR_RARE * most / len(sizes), share * sizes, sizes)).astype(np.intp)

    chosen = []
    for stratum in range(len(sizes)):
        ranks = systematic(sizes[stratum], drawn[stratum]) - before[stratum]
        ranks = ranks[(ranks >= 0) & (ranks < own[stratum])]
        chosen.append(np.flatnonzero(strata == stratum)[ranks])
    _, place = source.place_in_team()
    rows = source.take_from_all(place.start + np.sort(np.concatenate(chosen)))
    rows = replace(rows, numbers=dense(rows.numbers).astype(np.float64, copy=False))
    count = float(np.sum(rows.weight / weights.each(rows)))
    if np.array_equal(drawn, np.ceil(share * sizes)):
        return rows, count

    stands_for = (sizes / np.maximum(drawn, 1))[strata_of(rows)]
    # The sample tells as much as it has of the rows that make the loss's gradient vary.
    weight = rows.weight * stands_for
    if schema.labels:
        errors = 1 - np.bincount(rows.target, weight)[rows.target] / weight.sum()
    else:
        errors = rows.target - np.average(rows.target, weights=weight)
    factors = stands_for / np.average(stands_for, weights=weight * errors**2)
    count = float(factors @ (rows.weight / weights.each(rows)))
    return rows.reweighted(factors), count
