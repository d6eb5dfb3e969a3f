"""The design matrix of a block, which is multiplied without being formed."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfregress.blocks.block import Matrix, Rows, dense
from tfregress.terms.scaling import Scaling


@dataclass(frozen=True)
class Terms:
    """The matrix `[1, scaling(numbers), indicators]`.

    The scaling is applied to the small operand of each product, so the user's array is read in
    place and a sparse one stays sparse.
    """

    numbers: Matrix
    scaling: Scaling
    indicators: sparse.csr_array | None = None

    def __matmul__(self, coef: np.ndarray) -> np.ndarray:
        split = 1 + self.numbers.shape[1]
        raw = self.scaling.absorb(coef[:split])
        product = _times(self.numbers, raw[1:])
        product += raw[0]
        if self.indicators is not None:
            product += self.indicators @ coef[split:]
        return product

    def weighted_sums(self, weights: np.ndarray) -> np.ndarray:
        """Return `terms.T @ weights`, for weights of shape `[rows, outputs]`."""
        sums = [np.ones(len(weights)) @ weights, *((weights.T @ part).T for part in self._parts)]
        return self.scaling.standardize_sums(np.vstack(sums))

    def weighted_squares(self, weights: np.ndarray) -> np.ndarray:
        """Return `(terms ** 2).T @ weights`."""
        center, scale = self.scaling.center[:, None], self.scaling.scale[:, None]
        total = weights.sum(axis=0)
        first, second = self.numbers.T @ weights, (self.numbers**2).T @ weights
        squares = [total, (second - 2 * center * first + center**2 * total) / scale**2]
        if self.indicators is not None:
            squares.append(self.indicators.T @ weights)
        return np.vstack(squares)

    def gram(self, weight: np.ndarray) -> np.ndarray:
        """Return `terms.T @ diag(weight) @ terms`, for weights that are not negative."""
        if not weight.all():
            rows = np.flatnonzero(weight)
            return self.take(rows).gram(weight[rows])
        parts, root = self._parts, np.ones(len(weight))
        if not (plain := (weight == 1).all()):
            root = np.sqrt(weight)
        parts = [root[:, None], *(part if plain else part * root[:, None] for part in parts)]
        edges = np.cumsum([0, *(part.shape[1] for part in parts)])
        gram = np.empty((edges[-1], edges[-1]))
        for i, left in enumerate(parts):
            for j, right in enumerate(parts[: i + 1]):
                rows_, columns = slice(*edges[i : i + 2]), slice(*edges[j : j + 2])
                gram[rows_, columns] = dense(left.T @ right)
                if i != j:
                    gram[columns, rows_] = gram[rows_, columns].T
        return self.scaling.standardize_sums(self.scaling.standardize_sums(gram).T)

    def to_array(self) -> np.ndarray:
        numbers, *rest = map(dense, self._parts)
        scaled = (numbers - self.scaling.center) / self.scaling.scale
        return np.column_stack([np.ones(len(scaled)), scaled, *rest])

    def take(self, rows: Rows) -> "Terms":
        indicators = None if self.indicators is None else self.indicators[rows]
        return Terms(self.numbers[rows], self.scaling, indicators)

    def select(self, terms: np.ndarray) -> "Terms":
        """Keep the terms that are true in a mask. The intercept always stays."""
        numbers, levels = np.split(terms[1:], [self.numbers.shape[1]])
        indicators = None
        if self.indicators is not None and levels.any():
            indicators = self.indicators if levels.all() else self.indicators[:, levels]
        if numbers.all():
            return Terms(self.numbers, self.scaling, indicators)
        scaling = Scaling(self.scaling.center[numbers], self.scaling.scale[numbers])
        return Terms(self.numbers[:, numbers], scaling, indicators)

    @property
    def _parts(self) -> list[Matrix]:
        return [self.numbers] if self.indicators is None else [self.numbers, self.indicators]


def _times(matrix: Matrix, coef: np.ndarray) -> np.ndarray:
    if sparse.issparse(matrix):
        return matrix @ coef
    return (coef.T @ matrix.T).T  # For a few outputs, BLAS is half again as fast this way round.
