"""The linear inequalities under which a prediction only rises, or only falls, with some columns.

Every term that reads such a column is held to its direction on its own. The link, the limits and
the floor all keep the order of what they are given, so the prediction then follows.
"""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np

from tfregress.errors import DataError, SettingError, listing
from tfregress.rows.schema import Schema
from tfregress.tables.columns import MISSING_LEVEL
from tfregress.terms.basis import Basis
from tfregress.terms.term import Term

# The constraints are one dense matrix, of at most 256 MB.
_MOST_CELLS = 2**25


def level_order(schema: Schema, column: str, count: int) -> np.ndarray:
    """Return the codes of a column's `count` levels, lowest first, without the missing level."""
    if column not in schema.levels:  # They are a number's bands.
        return np.arange(count)
    codes = schema.level_codes[column]
    levels = [level for level in schema.orders.get(column, codes) if level != MISSING_LEVEL]
    if column in schema.orders:
        return np.array([codes[level] for level in levels if level in codes], np.intp)
    with suppress(ValueError):
        return np.array([codes[level] for level in sorted(levels, key=float)], np.intp)
    raise DataError(
        f"Column {column!r} is to be monotone, but its levels have no order: {listing(levels)}. "
        "Give it one with pd.Categorical(values, levels, ordered=True), which a Parquet file "
        "keeps, or write its levels as numbers."
    )


def direction(schema: Schema, column: str) -> int:
    """Return 1 if the linear predictor must rise with a column, -1 if it must fall, or else 0."""
    asked = schema.monotone.get(column, 0)
    return -asked if schema.positive_is_first else asked


@dataclass(frozen=True)
class Constraints:
    """`rows @ coef >= 0`. Coefficients of zero always meet them.

    Attributes:
        rows: `[constraints, terms]`, each with a largest entry of 1 or -1.
        columns: The column that each one is for.
    """

    rows: np.ndarray
    columns: np.ndarray

    @classmethod
    def of(cls, basis: Basis, schema: Schema, mean_square: np.ndarray) -> Self:
        """Collect them from the terms. They pass over any level that has no rows."""
        blocks = [np.empty((0, basis.size))]
        columns: list[str] = []
        for span, term, column in _constrained(basis, schema):
            order, positions = _levels(span, term, column, schema)
            steps = _increments(term, column, order[mean_square[positions] > 0])
            columns += [column] * len(steps)
            if len(columns) * basis.size > _MOST_CELLS:
                raise DataError(
                    f"{len(columns):,} monotone steps or more are too many for {basis.size:,} "
                    "terms. Constrain fewer columns, or group rare levels."
                )
            block = np.zeros((len(steps), basis.size))
            block[:, span] = direction(schema, column) * steps / term.scaling_or_identity.scale
            blocks.append(block / np.abs(block).max(axis=1, keepdims=True))
        return cls(np.vstack(blocks), np.array(columns, object))

    def __len__(self) -> int:
        return len(self.rows)

    def are_met(self, coef: np.ndarray, rounding: float = 0.0) -> bool:
        return bool((self.rows @ coef >= -rounding).all())

    def binding(self, coef: np.ndarray, rounding: float) -> np.ndarray:
        """Mask the constraints that `[terms, 1]` coefficients meet with nothing to spare."""
        return self.rows @ coef[:, 0] <= rounding

    def without_rounding(self, coef: np.ndarray, free: np.ndarray, rounding: float) -> np.ndarray:
        """Make a slope that is held exactly zero, and the levels that are pooled exactly equal."""
        # Each run of pooled levels takes one value, which is zero if any of them is held there.
        rows = self.rows[self.binding(coef, rounding)]
        counts = np.count_nonzero(rows, axis=1)
        is_zero = ~free[:, 0] | (coef[:, 0] == 0) | rows[counts == 1].any(axis=0)
        pools = np.arange(len(coef))
        for row in rows[(counts == 2) & (rows.sum(axis=1) == 0)]:
            first, second = np.flatnonzero(row)
            pools[pools == pools[second]] = pools[first]
        has_zero = np.bincount(pools, is_zero, len(pools)) > 0
        return np.where(has_zero[:, None], 0.0, coef)[pools]


def with_unseen_in_order(
    basis: Basis, schema: Schema, coef: np.ndarray, mean_square: np.ndarray
) -> np.ndarray:
    """Put each ordered level that had no rows between its neighbours, or level with the last."""
    coef = coef.copy()
    for span, term, column in _constrained(basis, schema):
        _, positions = _levels(span, term, column, schema)
        seen = np.flatnonzero(mean_square[positions] > 0)
        if len(seen):
            effects = coef[positions[seen], 0]
            coef[positions, 0] = np.interp(np.arange(len(positions)), seen, effects)
    return coef


def check_terms(terms: Sequence[Term], schema: Schema) -> None:
    """Refuse a term that cannot keep a monotone column so. It need not be learnt yet."""
    for term, column in itertools.product(terms, schema.monotone):
        if column in term.columns:
            _increments(term, column, np.empty(0, np.intp))


def _increments(term: Term, column: str, order: np.ndarray) -> np.ndarray:
    steps = term.increments(column, order)
    if steps is None:
        raise SettingError(
            f"Column {column!r} is to be monotone, and the term {term.label} cannot promise that. "
            "Use the column alone: as it is, or in s, log, sqrt, bands or clip."
        )
    return steps


def _constrained(basis: Basis, schema: Schema) -> Iterator[tuple[slice, Term, str]]:
    for (span, term), column in itertools.product(basis.placed(), schema.monotone):
        if column in term.columns:
            yield span, term, column


def _levels(span: slice, term: Term, column: str, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes of any levels or bands, lowest first, and their coefficients' positions."""
    own = next((levels.span for levels in term.levels if levels.column == column), None)
    if own is None and column not in schema.levels:
        return np.empty(0, np.intp), np.empty(0, np.intp)
    own = own or slice(0, term.size)
    order = level_order(schema, column, own.stop - own.start)
    return order, span.start + own.start + order
