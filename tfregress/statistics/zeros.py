"""The dispersion of amounts that are often zero, from how often they are."""

import numpy as np

from tfregress.families.summaries import find_root
from tfregress.rows.block import Block
from tfregress.rows.runtime import Arrays
from tfregress.rows.weights import Weights
from tfregress.solvers.null import predicted_block
from tfregress.solvers.problem import Problem

_SAMPLED_ROWS = 50_000
# Fewer zeros than this, or a smaller share, say less of the dispersion than the residuals do.
_FEWEST_ZEROS, _LEAST_SHARE = 20, 0.05


def matching_zeros(problem: Problem, coef: np.ndarray, weights: Weights, pearson: float) -> float:
    """Return the dispersion at which the family expects as many zeros as the rows have.

    A few huge claims can make Pearson's estimate many times too large. It would then put nearly
    all the probability on zero, and a 99% interval would be 0 to 0.

    Args:
        pearson: The estimate for a row of average weight, which stands if there are few zeros.
    """
    design, family = problem.design, problem.family
    if family.chance_of_zero(np.zeros(1), 1.0) is None or not pearson > 0:
        return pearson
    stride = design.rows // _SAMPLED_ROWS + 1

    def sampled(block: Block) -> Block:
        block = block.weighted_rows()
        return predicted_block(design, coef, block.take(np.arange(0, len(block), stride)))

    rows = design.source.collect(sampled, 16)

    def counted(block: Block) -> np.ndarray:
        return block.weight / weights.each(block)

    zeros, total = rows.fold(lambda b: (np.dot(counted(b), b.target == 0), counted(b).sum()))
    if not max(_FEWEST_ZEROS, _LEAST_SHARE * total) <= zeros < total:
        return pearson

    def surplus(log_dispersion: float) -> float:
        def step(block: Block) -> Arrays:
            precision = weights.each(block) * weights.count / weights.total
            assert block.offset is not None
            chances = family.chance_of_zero(block.offset, np.exp(log_dispersion) / precision)
            return (np.dot(counted(block), np.asarray(chances)),)

        return float(rows.fold(step)[0] - zeros)

    return float(np.exp(find_root(surplus, np.log(pearson), 0.5)))
