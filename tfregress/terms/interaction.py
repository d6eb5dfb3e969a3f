"""Interactions that involve categories, such as `town:area` and `town:kind`."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from tfregress.linalg.double_double import Numbers
from tfregress.linalg.scaling import Moments
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import add
from tfregress.tables.columns import shown_level
from tfregress.terms.form import Form, lookup, total
from tfregress.terms.grouping import Grouping
from tfregress.terms.hierarchy import Monomial
from tfregress.terms.learning import Marginals, Pass
from tfregress.terms.product import Product
from tfregress.terms.term import Learning


@dataclass(frozen=True, kw_only=True, eq=False)
class Interaction(Product):
    """A coefficient for each product of the numbers in each cell, or combination of levels.

    The coefficients are a table, `[products, *counts]`. An unseen level gets the table's average
    along its own axis. Its columns are the products' numbers, any that are in bands, and then the
    categories.

    Attributes:
        counts: How many levels each category has.
        grouped: For each category, the `Grouping` that makes its levels, or `None` if they are
            the column's own.
        shares: Each level's share of the training weight, category after category.
        units: What each product is divided by. If they are not given, they are its root mean
            square over all cells, so that a penalty shrinks a rare cell as it does a rare level.
    """

    counts: Sequence[int]
    grouped: Sequence[Grouping | None] = ()
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    units: np.ndarray | None = None

    follows_standardize = False

    def __post_init__(self) -> None:
        given = self.grouped or [None] * len(self.counts)
        grouped = [Grouping.from_json(one) if isinstance(one, dict) else one for one in given]
        object.__setattr__(self, "grouped", grouped)

    @property
    def state(self) -> dict[str, Any]:
        return super().state | {"grouped": [one.to_json() if one else None for one in self.grouped]}

    @property
    def size(self) -> int:
        return self.nonzeros * self._cells

    @property
    def nonzeros(self) -> int:
        return math.prod(self.degrees)

    def names(self, schema: Schema) -> list[str]:
        levels = [
            [f"{column}={shown_level(name)}" for name in names]
            for column, names in self.axis_names(schema)
        ]
        parts = [super().names(schema), *levels] if self.transforms else levels
        return list(map(":".join, itertools.product(*parts)))

    def axis_names(self, schema: Schema) -> list[tuple[str, Sequence[str]]]:
        """List each category's column, and the names of its levels."""
        return [(name, one.names if one else schema.levels[name]) for name, one in self._axes]

    def axis_codes(self, numbers: Matrix, codes: np.ndarray) -> list[np.ndarray]:
        """Return each row's level in each category, with -1 for an unseen one."""
        columns = zip(self.grouped, [*numbers.T[len(self.transforms) :], *codes.T], strict=True)
        return [grouping.codes(column) if grouping else column for grouping, column in columns]

    @property
    def groupings(self) -> dict[str, Grouping]:
        return {name: one for name, one in self._axes if one and self.columns.count(name) == 1}

    @property
    def bounds(self) -> np.ndarray:
        bounds = super().bounds
        bounds[:, len(self.transforms) :] = np.nan
        return bounds

    @property
    def powers(self) -> sparse.csr_array:
        powers = [[*row, *[1] * len(self.counts)] for row in super().powers.toarray()]
        return sparse.csr_array(np.repeat(powers, self._cells, axis=0), dtype=np.float64)

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        labels = [grouping.text if grouping else name for name, grouping in self._axes]
        axes = dict(zip(labels, self.counts, strict=True))
        return [(monomial, axes) for monomial, _ in super().tables]

    @property
    def redundant(self) -> list[int]:
        """A margin fixes the cells in which every other category is at its reference level.

        With all margins that is treatment coding, and with any it leaves independent columns.
        """
        held = np.zeros((self.nonzeros, *self.counts), bool)
        references = [int(np.argmax(shares > 0)) for shares in self.axis_shares]
        for product, *axes in self.margins:
            cells = (slice(None) if axis in axes else at for axis, at in enumerate(references))
            held[product, *cells] = True
        return np.flatnonzero(held).tolist()

    def learn(self, marginals: Marginals) -> Learning:
        if not any(self.grouped):
            return self._with_shares(marginals, [marginals.shares[at] for at in self.categories])

        def step(block: Block) -> Arrays:
            levels = zip(
                self.axis_codes(*self.inputs(block, marginals.fill)), self.counts, strict=True
            )
            return tuple(np.bincount(codes, block.weight, count) for codes, count in levels)

        def finish(totals: Arrays) -> Learning:
            return self._with_shares(marginals, [total / marginals.weight for total in totals])

        return Pass(step, add, finish)

    def _with_shares(self, marginals: Marginals, shares: list[np.ndarray]) -> Learning:
        term = replace(self.centred(marginals), shares=np.concatenate(shares))

        def finish(moments: Moments) -> Learning:
            if self.units is not None:
                return term.standardized(marginals, moments)
            mean_square = moments.squares / marginals.weight + moments.mean**2
            squares = mean_square.reshape(-1, self._cells)
            units = np.sqrt(np.where(squares.any(axis=1), squares.sum(axis=1), 1))
            each = units.repeat(self._cells)
            moments = moments._replace(mean=moments.mean / each, squares=moments.squares / each**2)
            return replace(term, units=units).standardized(marginals, moments)

        return term.measure(marginals, finish)

    def in_own_units(self, coef: Numbers) -> Numbers:
        raw = self.scaling_or_identity.absorb(coef)
        raw[1:] /= self._units.repeat(self._cells)[:, None]
        return raw

    def values(self, numbers: Matrix, codes: np.ndarray) -> Matrix:
        products = super().values(numbers, codes) / self._units
        columns = self.axis_codes(numbers, codes)
        levels = [known[own] for known, own in zip(self._lookups, columns, strict=True)]
        unseen = any((own == count).any() for own, count in zip(levels, self.counts, strict=True))
        shape = [count + 1 if unseen else count for count in self.counts]
        cells = math.prod(shape)
        positions = np.ravel_multi_index(levels, shape)[:, None] + cells * np.arange(self.nonzeros)
        stored = products.ravel(), positions.ravel(), np.arange(len(codes) + 1) * self.nonzeros
        values = sparse.csr_array(stored, shape=(len(codes), cells * self.nonzeros))
        return values @ self._averaging if unseen else values

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        shape = self.nonzeros, *(count + 1 for count in self.counts)
        tables = (self._averaging @ (slopes / self._units.repeat(self._cells))).reshape(shape)
        tables = tables[:, *np.ix_(*self._lookups)]
        columns = zip(self.grouped, [*numbers[len(self.transforms) :], *levels], strict=True)
        indices = [grouping.form(column) if grouping else column for grouping, column in columns]
        products = zip(self.product_forms(numbers), tables, strict=True)
        return total([product * lookup(table, *indices) for product, table in products])

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        positions = tf.range(self.nonzeros)[None]
        columns = [numbers[:, at] for at in range(len(self.transforms), len(self.numbers))]
        columns += [codes[:, at] for at in range(len(self.categories))]
        for column, grouping, known, count in zip(
            columns, self.grouped, self._lookups, self.counts, strict=True
        ):
            own = (grouping.tensor_codes(column) if grouping else column)[:, None]
            level = tf.gather(known, tf.where((own < 0) | (own > count), count, own))
            positions = positions * (count + 1) + level
        return positions, super().tensor_values(numbers, codes) / self._units

    def tensor_slopes(self, slopes: Any) -> Any:
        import tensorflow as tf

        before = self.nonzeros
        outputs = slopes.shape[1]
        for shares in self.axis_shares:
            slopes = tf.reshape(slopes, [before, len(shares), -1])
            average = tf.reduce_sum(slopes * shares[:, None], axis=1, keepdims=True)
            slopes = tf.concat([slopes, average], axis=1)
            before = before * (len(shares) + 1)
        return tf.reshape(slopes, [before, outputs])

    @property
    def _cells(self) -> int:
        return math.prod(self.counts)

    @property
    def _units(self) -> np.ndarray:
        return np.ones(self.nonzeros) if self.units is None else self.units

    @property
    def _axes(self) -> list[tuple[str, Grouping | None]]:
        return list(zip(self.columns[len(self.transforms) :], self.grouped, strict=True))

    @property
    def axis_shares(self) -> list[np.ndarray]:
        return np.split(self.shares, np.cumsum(self.counts)[:-1])

    @cached_property
    def _lookups(self) -> list[np.ndarray]:
        """By category, map -1 and each level without rows to one more level: the average."""
        return [
            np.where(np.append(shares, 0) > 0, np.arange(count + 1), count).astype(np.int32)
            for shares, count in zip(self.axis_shares, self.counts, strict=True)
        ]

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        """The matrix that takes the table to one with the average level added on each axis."""
        axes = [
            sparse.vstack([sparse.eye_array(len(shares)), sparse.csr_array(shares[None])])
            for shares in self.axis_shares
        ]
        kron = functools.partial(sparse.kron, format="csr")
        return functools.reduce(kron, axes, sparse.eye_array(self.nonzeros))
