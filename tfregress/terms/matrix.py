"""The design matrix of a block, which is multiplied without being formed."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfregress.rows.block import Matrix, Rows, dense
from tfregress.terms.scaling import Scaling


@dataclass(frozen=True)
class DesignMatrix:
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
        rows = slice(None) if weight.all() else np.flatnonzero(weight)
        root = np.sqrt(weight[rows], dtype=self.numbers.dtype)[:, None]
        parts = [root, *(_scaled_rows(part, rows, root) for part in self._parts)]
        edges = np.cumsum([0, *(part.shape[1] for part in parts)])
        gram = np.empty((edges[-1], edges[-1]))
        for i, left in enumerate(parts):
            for j, right in enumerate(parts[: i + 1]):
                these, those = slice(*edges[i : i + 2]), slice(*edges[j : j + 2])
                gram[these, those] = dense(left.T @ right)
                if i != j:
                    gram[those, these] = gram[these, those].T
        return self.scaling.standardize_sums(self.scaling.standardize_sums(gram).T)

    def signed_gram(self, weight: np.ndarray) -> np.ndarray:
        """Return `gram` for weights of either sign."""
        if weight.min(initial=0) == 0:
            return self.gram(weight)
        if weight.max() <= 0:
            return -self.gram(-weight)
        return self.gram(np.maximum(weight, 0)) - self.gram(np.maximum(-weight, 0))

    def to_array(self) -> np.ndarray:
        array = np.column_stack([np.ones(self.numbers.shape[0]), *map(dense, self._parts)])
        numbers = array[:, 1 : 1 + self.numbers.shape[1]]
        numbers -= self.scaling.center
        numbers /= self.scaling.scale
        return array

    def select(self, terms: np.ndarray) -> "DesignMatrix":
        """Keep the terms at some ascending positions, of which the first is the intercept's."""
        width = self.numbers.shape[1]
        numbers, levels = np.split(terms[1:] - 1, [np.searchsorted(terms, width, "right") - 1])
        indicators = _columns(self.indicators, levels - width) if len(levels) else None
        scaling = Scaling(self.scaling.center[numbers], self.scaling.scale[numbers])
        return DesignMatrix(_columns(self.numbers, numbers), scaling, indicators)

    def rounded(self) -> "DesignMatrix":
        """Standardise dense numbers into float32, whose products are twice as fast."""
        if sparse.issparse(self.numbers):
            return self
        scaled = np.subtract(self.numbers, self.scaling.center, np.empty(self.numbers.shape, "f4"))
        scaled *= (1 / self.scaling.scale).astype(np.float32)
        return DesignMatrix(scaled, Scaling.identity(scaled.shape[1]), self.indicators)

    def row_squares(self, weights: np.ndarray) -> np.ndarray:
        """Return `terms ** 2 @ weights`, for `[terms]` weights."""
        center, scale = self.scaling.center, self.scaling.scale
        first, numeric, levels = np.split(weights, [1, 1 + len(scale)])
        numeric = numeric / scale**2
        squares = self.numbers**2 @ numeric - self.numbers @ (2 * center * numeric)
        squares += first + center**2 @ numeric
        return squares if self.indicators is None else squares + self.indicators @ levels

    @property
    def _parts(self) -> list[Matrix]:
        return [self.numbers] if self.indicators is None else [self.numbers, self.indicators]


Terms = DesignMatrix


def _columns(matrix: Matrix, columns: np.ndarray) -> Matrix:
    """Take columns, without a copy if they are adjacent."""
    if len(columns) == matrix.shape[1]:
        return matrix
    adjacent = len(columns) and columns[-1] - columns[0] == len(columns) - 1
    return matrix[:, columns[0] : columns[-1] + 1] if adjacent else matrix[:, columns]


def _scaled_rows(matrix: Matrix, rows: Rows, factors: np.ndarray) -> Matrix:
    if sparse.issparse(matrix):
        return sparse.diags_array(factors[:, 0]) @ matrix[rows]
    if isinstance(rows, slice):
        return matrix if (factors == 1).all() else matrix * factors
    taken = matrix[rows]
    taken *= factors
    return taken


def _times(matrix: Matrix, coef: np.ndarray) -> np.ndarray:
    if sparse.issparse(matrix):
        return matrix @ coef
    return (coef.T @ matrix.T).T  # For a few outputs, BLAS is half again as fast this way round.
