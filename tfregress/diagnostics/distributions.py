"""How the training rows are spread over a few bins of each column, to compare new rows with."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.rows.block import Block
from tfregress.rows.schema import Schema
from tfregress.tables.columns import MISSING_LEVEL

DECILES = np.arange(1, 10) / 10
#: A number's bins: one for each tenth, and the last for a missing value.
NUMBER_BINS = len(DECILES) + 2
_MOST_LEVELS = 50


@dataclass(frozen=True)
class Distributions:
    """Each bin's share of the training weight.

    Attributes:
        edges: `[numeric columns, 9]`. A number's bin is the count of the edges below it.
        number_shares: `[numeric columns, NUMBER_BINS]`, with NaN for a column that is not known.
        levels: By category, the positions of the levels that have a bin of their own.
        level_shares: By category, the shares of those levels, and last that of all the others.
    """

    edges: np.ndarray
    number_shares: np.ndarray
    levels: dict[str, list[int]]
    level_shares: dict[str, list[float]]

    @classmethod
    def of(cls, schema: Schema, rows: Block) -> Self | None:
        """Count some rows. Sparse ones have too many columns for this."""
        if not isinstance(rows.numbers, np.ndarray):
            return None
        weight = rows.weight / rows.weight.sum()
        columns = np.ascontiguousarray(rows.numbers.T, np.float64)
        edges = _edges(columns, weight)
        cells = number_bins(columns, edges) + NUMBER_BINS * np.arange(len(edges))[:, None]
        shares = np.bincount(cells.ravel(), np.tile(weight, len(edges)), NUMBER_BINS * len(edges))
        by_level = {
            name: np.bincount(codes + 1, weight, len(levels) + 1)[1:]
            for (name, levels), codes in zip(schema.levels.items(), rows.codes.T, strict=True)
        }
        return cls.pooling(schema, edges, shares.reshape(-1, NUMBER_BINS), by_level)

    @classmethod
    def pooling(
        cls,
        schema: Schema,
        edges: np.ndarray,
        number_shares: np.ndarray,
        by_level: dict[str, np.ndarray],
    ) -> Self:
        """Give bins to each category's commonest levels and its missing one, and pool the rest."""
        levels, level_shares = {}, {}
        for name, shares in by_level.items():
            is_kept = np.zeros(len(shares), bool)
            is_kept[np.argsort(-shares, kind="stable")[:_MOST_LEVELS]] = True
            if MISSING_LEVEL in schema.level_codes[name]:
                is_kept[schema.level_codes[name][MISSING_LEVEL]] = True
            levels[name] = np.flatnonzero(is_kept).tolist()
            level_shares[name] = np.append(shares[is_kept], shares[~is_kept].sum()).tolist()
        return cls(edges, number_shares, levels, level_shares)


def number_bins(columns: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return the bin of each of `[columns, rows]` numbers."""
    bins = np.isnan(columns) * np.uint8(NUMBER_BINS - 1)
    for edge in edges.T:
        bins += (columns > edge[:, None]).view(np.uint8)
    return bins


def _edges(columns: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Put an edge halfway from each decile to the next value, so that no row's number is kept.

    A value that is several deciles, as 0 often is, gets a bin to itself.
    """
    order = np.argsort(columns, axis=1)
    ordered = np.take_along_axis(columns, order, axis=1)
    so_far = np.cumsum(weight[order] * ~np.isnan(ordered), axis=1)
    places = [(so_far < (share - 1e-9) * so_far[:, -1:]).sum(axis=1) for share in DECILES]
    deciles = np.take_along_axis(ordered, np.column_stack(places), axis=1)
    nexts = [(ordered <= decile[:, None]).sum(axis=1) for decile in deciles.T]
    above = np.take_along_axis(ordered, np.column_stack(nexts).clip(max=len(weight) - 1), axis=1)
    halfway = deciles / 2 + np.fmax(above, deciles) / 2
    repeats = np.diff(deciles, prepend=np.nan, append=np.nan) == 0
    starts_a_run = repeats[:, 1:] & ~repeats[:, :-1]
    return np.where(starts_a_run, np.nextafter(deciles, -np.inf), halfway)
