"""Linear combinations of a model's coefficients, with their variances."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tfregress.inference.covariance import Covariance
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.solvers import MAX_MATRIX_SIDE
from tfregress.terms.basis import Basis
from tfregress.terms.grouping import Pool
from tfregress.terms.interaction import Interaction
from tfregress.terms.season import Season
from tfregress.terms.term import Term


@dataclass(frozen=True)
class Contrasts:
    """Each of `rows` multiplies the coefficients at some ascending `positions`.

    A softmax's contrasts are measured from the average class, since what all classes share moves
    no probability.

    Attributes:
        positions: More coefficients than a covariance can hold are multiplied out at once. The
            product then takes their place in `rows`, at position -1.
        coef: `[positions, outputs]`, the values that `rows` multiply.
    """

    predictor: Predictor
    positions: np.ndarray
    coef: np.ndarray
    rows: np.ndarray

    @classmethod
    def at(
        cls, predictor: Predictor, positions: np.ndarray, given: Mapping[str, np.ndarray]
    ) -> Self:
        """Take rows of the design matrix, centred as `explain` centres them.

        Args:
            given: Some columns' values or codes. Any other number is at its mean, and any other
                category at an unseen level, which stands for the average one. A season takes its
                dates as local times.
        """
        schema, basis = predictor.schema, predictor.basis
        count = max(map(len, given.values()), default=1)
        positions = np.sort(positions)
        coef = predictor.coef[positions]
        if not len(positions):
            return cls(predictor, positions, coef, np.empty((count, 0)))
        numbers = np.tile(basis.fill, (count, 1))
        codes = np.full((count, len(schema.levels)), -1, np.int32)
        for name, values in given.items():
            if name in schema.levels:
                codes[:, list(schema.levels).index(name)] = values
            else:
                numbers[:, schema.number_names.index(name)] = values
        needed, chosen = _restricted(basis, positions)
        source = Source.of_block(replace(Block.of(numbers), codes=codes)).cut_for(needed.made)
        average = np.zeros(basis.size)
        for levels in basis.levels:
            average[levels.span] = levels.shares
        if np.count_nonzero(~basis.is_level[positions]) <= MAX_MATRIX_SIDE:
            parts = source.each(lambda block: needed.matrix(block).select(chosen).to_array()[:, 1:])
            return cls(predictor, positions, coef, np.vstack(list(parts)) - average[positions])
        centred, outputs = np.vstack([-average[positions] @ coef, coef]), coef.shape[1]
        parts = source.each(lambda block: needed.matrix(block).select(chosen) @ centred)
        return cls(predictor, np.full(outputs, -1), np.eye(outputs), np.vstack(list(parts)))

    def with_rows(self, rows: np.ndarray) -> Self:
        return replace(self, rows=rows)

    def __add__(self, other: Self) -> Self:
        """Add contrasts of other coefficients, row by row."""
        if not len(other.positions):
            return self
        positions = np.append(self.positions, other.positions)
        order = np.argsort(positions)
        rows = np.hstack([self.rows, other.rows])[:, order]
        coef = np.vstack([self.coef, other.coef])[order]
        return replace(self, positions=positions[order], coef=coef, rows=rows)

    def estimates(self) -> np.ndarray:
        """Return `[rows, outputs]`."""
        return _against_average(self.rows @ self.coef)

    def variances(self, covariance: Covariance) -> np.ndarray:
        """Return `[rows, outputs]`, with NaN if the covariance lacks an estimated coefficient."""
        basis, outputs = self.predictor.basis, self.predictor.schema.outputs
        if self.coef[~np.isin(self.positions, covariance.terms(basis))].any():
            return np.full((len(self.rows), outputs), np.nan)
        root = covariance.contrast_root(basis, self.positions, self.rows, outputs)
        return np.square(_against_average(root)).sum(axis=1)


def _restricted(basis: Basis, positions: np.ndarray) -> tuple[Basis, np.ndarray]:
    """Keep the terms that have some coefficients, and find those and the intercept among them."""
    wanted = np.zeros(basis.size, bool)
    wanted[positions] = True
    kept = [(term, wanted[span]) for span, term in basis.placed() if wanted[span].any()]
    terms, masks = zip(*kept, strict=True)
    terms = tuple(map(_as_drawn, terms))
    return replace(basis, terms=terms), np.flatnonzero(np.concatenate([[True], *masks]))


def _as_drawn(term: Term) -> Term:
    """Have a season take local times, and an unseen level stand for the average even in a pool."""
    if isinstance(term, Season):
        return replace(term, clock=None)
    if isinstance(term, Interaction):
        grouped = [
            replace(one, takes_new_levels=False) if isinstance(one, Pool) else one
            for one in term.grouped
        ]
        return replace(term, grouped=grouped)
    return term


def _against_average(by_output: np.ndarray) -> np.ndarray:
    if by_output.shape[-1] == 1:
        return by_output
    return by_output - by_output.mean(axis=-1, keepdims=True)
