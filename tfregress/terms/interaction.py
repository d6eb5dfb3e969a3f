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
from tfregress.rows.block import Matrix
from tfregress.rows.schema import Schema
from tfregress.terms.category import level_names
from tfregress.terms.learning import Marginals
from tfregress.terms.product import Product
from tfregress.terms.term import Learning, Monomial


@dataclass(frozen=True, kw_only=True, eq=False)
class Interaction(Product):
    """A coefficient for each product of the numbers in each cell, or combination of levels.

    The coefficients are a table, `[products, *counts]`. An unseen level gets the table's average
    along its own axis.

    Attributes:
        counts: How many levels each category has.
        shares: Each level's share of the training weight, category after category.
        units: What each product is divided by. If they are not given, they are its root mean
            square over all cells, so that a penalty shrinks a rare cell as it does a rare level.
    """

    counts: Sequence[int]
    shares: np.ndarray = field(default_factory=lambda: np.empty(0))
    units: np.ndarray | None = None

    follows_standardize = False

    @property
    def size(self) -> int:
        return self.nonzeros * self._cells

    @property
    def nonzeros(self) -> int:
        return math.prod(self.degrees)

    def names(self, schema: Schema) -> list[str]:
        levels = [level_names(schema, name) for name in self.columns[len(self.numbers) :]]
        parts = [super().names(schema), *levels] if len(self.numbers) else levels
        return list(map(":".join, itertools.product(*parts)))

    @property
    def powers(self) -> sparse.csr_array:
        powers = [[*row, *[1] * len(self.counts)] for row in super().powers.toarray()]
        return sparse.csr_array(np.repeat(powers, self._cells, axis=0), dtype=np.float64)

    @property
    def tables(self) -> list[tuple[Monomial, dict[str, int]]]:
        axes = dict(zip(self.columns[len(self.numbers) :], self.counts, strict=True))
        return [(monomial, axes) for monomial, _ in super().tables]

    @property
    def redundant(self) -> list[int]:
        """A margin fixes the cells in which every other category is at its reference level.

        With all margins that is treatment coding, and with any it leaves independent columns.
        """
        held = np.zeros((self.nonzeros, *self.counts), bool)
        references = [int(np.argmax(shares > 0)) for shares in self._shares]
        for product, *axes in self.margins:
            cells = (slice(None) if axis in axes else at for axis, at in enumerate(references))
            held[product, *cells] = True
        return np.flatnonzero(held).tolist()

    def learn(self, marginals: Marginals) -> Learning:
        shares = np.concatenate([marginals.shares[at] for at in self.categories])
        term = replace(self.centred(marginals), shares=shares)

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
        levels = [lookup[own] for lookup, own in zip(self._lookups, codes.T, strict=True)]
        unseen = any((own == count).any() for own, count in zip(levels, self.counts, strict=True))
        shape = [count + 1 if unseen else count for count in self.counts]
        cells = math.prod(shape)
        positions = np.ravel_multi_index(levels, shape)[:, None] + cells * np.arange(self.nonzeros)
        stored = products.ravel(), positions.ravel(), np.arange(len(codes) + 1) * self.nonzeros
        values = sparse.csr_array(stored, shape=(len(codes), cells * self.nonzeros))
        return values @ self._averaging if unseen else values

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        positions = tf.range(self.nonzeros)[None]
        for axis, (lookup, count) in enumerate(zip(self._lookups, self.counts, strict=True)):
            own = codes[:, axis : axis + 1]
            level = tf.gather(lookup, tf.where((own < 0) | (own > count), count, own))
            positions = positions * (count + 1) + level
        return positions, super().tensor_values(numbers, codes) / self._units

    def tensor_slopes(self, slopes: Any) -> Any:
        import tensorflow as tf

        before = self.nonzeros
        outputs = slopes.shape[1]
        for shares in self._shares:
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
    def _shares(self) -> list[np.ndarray]:
        return np.split(self.shares, np.cumsum(self.counts)[:-1])

    @cached_property
    def _lookups(self) -> list[np.ndarray]:
        """By category, map -1 and each level without rows to one more level: the average."""
        return [
            np.where(np.append(shares, 0) > 0, np.arange(count + 1), count).astype(np.int32)
            for shares, count in zip(self._shares, self.counts, strict=True)
        ]

    @cached_property
    def _averaging(self) -> sparse.csr_array:
        """The matrix that takes the table to one with the average level added on each axis."""
        axes = [
            sparse.vstack([sparse.eye_array(len(shares)), sparse.csr_array(shares[None])])
            for shares in self._shares
        ]
        kron = functools.partial(sparse.kron, format="csr")
        return functools.reduce(kron, axes, sparse.eye_array(self.nonzeros))
