"""How many rows go into a block. A pass says what it does with them, and the size is decided here.

Short blocks keep their working copies in the processor's cache. Long ones spread the cost of a
call, and of merging its result, over more rows.
"""

import math

#: The longest ordinary block, and the one for a pass that reads only targets, weights or groups.
NARROW = 2**17
#: A `tf.data.Dataset` is regrouped into chunks of this many rows.
DATASET = 2**14


def ordinary(width: int, outputs: int = 0) -> int:
    """About 8 MB, for rows of `width` numbers and a loss that keeps four for each output."""
    return min(max(2**20 // max(width + 4 * outputs, 1), 64), NARROW)


def for_gram(rows: int, terms: int) -> int:
    """Long enough that forming a block's Gram matrix outweighs adding it to the others."""
    return max(rows, min(10 * terms, max(2**23 // terms, 4096)))


def least_for_gram(terms: int, cells: int, grams: int) -> int:
    """The fewest rows whose Gram matrices take a millisecond or two, and so repay a thread."""
    return max(2**26 // ((cells**2 + 2000) * grams), terms)


def for_sparse_gram(total: int, terms: int, cells: int) -> int:
    """Sparse rows cost little beside their Gram matrix, so take many, but up to about 50 MB."""
    wanted = min(max(terms**2 // cells, 2**14), 2**22 // cells)
    return min(wanted, max(total // 2 + 1, 2 * terms))


def for_level_sums(rows: int, columns: int) -> int:
    """Long enough to outweigh merging a block's `columns` sums for each level of a category."""
    return max(rows, 64 * columns)


def for_path(models: int) -> int:
    """For the losses of many models at once, whose matrix product gains from long blocks."""
    return ordinary(models // 4)


def for_double_double(terms: int) -> int:
    """Each operation in double-double precision makes many temporary arrays."""
    return 2**15 // terms


def for_sampling(terms: int) -> int:
    """For a pass that draws a few rows from each block, and works on those in float32."""
    return 2**24 // terms


def for_drawing(rows: int, outputs: int) -> int:
    """For a pass that copies only a few of its rows. What it draws must not depend on the cores."""
    return min(4 * rows, max(2**16 // outputs, 2**11))


def for_reading(cells: int, outputs: int, has_sparse: bool) -> int:
    """For a gradient pass, whose second product should find the block in the processor's cache.

    A sparse product takes longer to set up, and so gets more rows.
    """
    numbers = 2**21 if has_sparse else 2**20
    return max(numbers // (cells + 24 * outputs), 64)


def for_many_cores(rows: int, cores: int) -> int:
    """Starting a block holds the GIL, so with more threads each must do that less often."""
    return min(rows * max(cores // 2, 1), NARROW)


def balanced(total: int, longest: int, shortest: int, cores: int) -> int:
    """Shorten blocks, to no less than `shortest`, until each core gets the same number."""
    count = cores * math.ceil(total / (longest * cores))
    return min(max(math.ceil(total / count), shortest), longest)


def for_answers(width: int) -> int:
    """How many rows of predictions, `width` columns wide, are formatted at once."""
    return 2**21 // width


def to_copy(width: int) -> int:
    """About 32 MB, for one copy to a GPU."""
    return 2**22 // width + 1


def on_device(width: int) -> int:
    """About 512 MB, so that a GPU's work on a block outweighs Python's overhead."""
    return 2**26 // width + 1
