"""Finding rows that are copies of each other, by hashing them.

A model that is scored on a copy of a training row looks better than it is, so a split keeps copies
together. But in a table of a few yes/no columns, equal rows are separate observations, and holding
out all rows with one answer would teach the model the opposite. Such a table shows itself by
having the same features with different targets.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from tfregress.rows.block import Block, Matrix
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source

# A larger table is judged on a sample of about this size, which is drawn by the features' hash so
# that it has all of a row's copies or none. Its rows are then grouped in as many buckets.
_MOST_ROWS = 2**19
# Fewer combinations of features than this are the cells of a table of counts.
_FEWEST_DISTINCT = 10
# Rows repeat by chance if this share of a class has features that also occur with another target.
_AMBIGUOUS = 0.25
# A row is too common to keep whole if it has both this many copies and this share of the table.
_MANY_COPIES, _LARGE_SHARE = 10, 0.05


@dataclass(frozen=True)
class Copies:
    """Groups of rows that must stay together. A group has one class.

    Attributes:
        groups: For each block of this worker, each row's group.
        sizes: Each group's rows on all workers, or 0 if its rows may be split.
        classes: Each group's class.
    """

    groups: list[np.ndarray]
    sizes: np.ndarray
    classes: np.ndarray


def find_copies(source: Source, classes: int, rows: int, parts: int) -> Copies | None:
    """Group duplicate rows, unless they repeat by chance or are too few for `parts` parts."""
    if not classes and not _target_repeats(source, rows):  # That saves reading the features.
        return None
    sampled, hashes, features, targets = _distinct_rows(source, rows)
    too_few = len(pd.unique(features)) < max(_FEWEST_DISTINCT, parts)
    if len(hashes) == sampled or too_few or _repeat_by_chance(features, targets, classes):
        return None
    order = np.argsort(hashes)
    ascending = hashes[order]
    strata = max(classes, 1)
    buckets = _MOST_ROWS // strata
    is_small = rows <= _MOST_ROWS
    if is_small:
        class_of = targets if classes else np.zeros(len(hashes))
    else:
        class_of = np.tile(np.arange(strata), buckets)
    weightless = len(class_of)

    def group(block: Block) -> np.ndarray:
        _, own = _hashes(block)
        if is_small:
            found = order.take(np.searchsorted(ascending, own), mode="clip")
        else:
            found = (own % buckets).astype(np.int32) * strata + (block.target if classes else 0)
        return np.where(block.weight > 0, found, weightless).astype(np.int32)

    groups = source.gather(group)
    own_sizes = np.zeros(weightless + 1, np.int64)
    for block in groups:
        np.add.at(own_sizes, block, 1)
    sizes, _ = source.tally(own_sizes[:-1])
    together = (sizes > 1) & (sizes <= max(_MANY_COPIES, _LARGE_SHARE * rows))
    return Copies(groups, np.append(sizes * together, 0), np.append(class_of.astype(np.intp), 0))


def _target_repeats(source: Source, rows: int) -> bool:
    targets = source.map(
        lambda block: Block(block.target[:, None], block.codes[:, :0], block.target, block.weight)
    )
    sampled, hashes, *_ = _distinct_rows(targets, rows)
    return len(hashes) < sampled or not sampled


def _distinct_rows(source: Source, rows: int) -> Arrays:
    """Return the sample's size, and its distinct rows in order: hash, features' hash and target."""
    highest = np.uint64((2**64 - 1) * min(_MOST_ROWS, rows) // max(rows, 1))

    def sample(block: Block) -> Arrays:
        features, hashes = _hashes(block)
        drawn = np.flatnonzero((features <= highest) & (block.weight > 0))
        return joined([(len(drawn), hashes[drawn], features[drawn], block.target[drawn])])

    def joined(samples: list[Arrays]) -> Arrays:
        nothing = 0, np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0)
        counts, *pieces = zip(nothing, *samples, strict=True)
        columns = list(map(np.concatenate, pieces))
        first = ~pd.Index(columns[0]).duplicated()
        return sum(counts), *(column[first] for column in columns)

    own_size, *own_columns = joined(source.gather(sample))
    size, _ = source.tally(own_size)
    return joined([(size, *map(source.join, own_columns))])


def _repeat_by_chance(features: np.ndarray, targets: np.ndarray, classes: int) -> bool:
    """Tell whether equal features often have different targets, as in a table of counts."""
    ambiguous = pd.Series(features).duplicated(keep=False)
    if classes:
        return bool(ambiguous.groupby(targets).mean().max() > _AMBIGUOUS)
    return bool(min(ambiguous.mean(), pd.Index(targets).duplicated(keep=False).mean()) > _AMBIGUOUS)


def _hashes(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Hash each row's features, and each whole row, to 64 bits."""
    features = scramble(scramble(_cell_sums(block.numbers)) + _cell_sums(block.codes))
    if block.offset is not None:
        features = scramble(features + _cell_sums(block.offset[:, None]))
    return features, scramble(features + _cell_sums(block.target[:, None]))


def _cell_sums(cells: Matrix) -> np.ndarray:
    """Multilinear hashing: the sum of each cell's bits times its column's odd factor, modulo 2⁶⁴.

    A zero adds nothing, so a sparse row has the sum of its dense form.
    """
    factors = scramble(np.arange(1, cells.shape[1] + 1, dtype=np.uint64)) | 1
    stored = cells if isinstance(cells, np.ndarray) else cells.data
    bits = stored.astype(np.float64, copy=False).view(np.uint64)
    spread = bits >> 32  # A round number has only high bits, which a product would push out.
    spread ^= bits
    if isinstance(cells, np.ndarray):
        return np.einsum("ij,j->i", spread, factors)
    return sparse.csr_array((spread, cells.indices, cells.indptr), cells.shape) @ factors


def scramble(words: np.ndarray) -> np.ndarray:
    """Apply SplitMix64's finaliser, a one-to-one map in which each bit affects all others."""
    words = (words ^ (words >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> 27)) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> 31)
