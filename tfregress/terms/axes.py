"""How one column enters a smooth term: as a curve, a cycle or a set of levels.

An axis gives each row a few cells that add up to 1, such as the B-splines that cover its value.
Its `modes` mix those into shapes for which the penalties are diagonal. Mode 0 is the constant.
"""

import abc
from dataclasses import dataclass, fields, replace
from typing import Any, Self, TypeAlias

import numpy as np
from scipy import linalg, sparse

from tfregress.process.forks import cached_property
from tfregress.rows.block import Matrix
from tfregress.terms.form import Form, piece_of

#: Positions and values, each `[rows, cells in a row]`.
Cells: TypeAlias = tuple[Any, Any]


@dataclass(frozen=True, eq=False)
class Axis(abc.ABC):
    """Its fields are numbers and arrays, and are saved with the term."""

    @property
    @abc.abstractmethod
    def modes(self) -> Matrix:
        """`[positions, modes]`."""

    @property
    @abc.abstractmethod
    def roughness(self) -> np.ndarray:
        """`[penalties, modes]`. The first penalty spares only the constant."""

    @property
    @abc.abstractmethod
    def nonzeros(self) -> int:
        """How many cells a row has."""

    @abc.abstractmethod
    def cells(self, column: np.ndarray) -> Cells: ...

    @abc.abstractmethod
    def tensor_cells(self, column: Any) -> Cells:
        """Return `cells` in TensorFlow operations."""

    @abc.abstractmethod
    def tensor_modes_times(self, stack: Any) -> Any:
        """Return `modes @ stack` for a `[stack, modes, columns]` tensor."""

    @abc.abstractmethod
    def form(self, column: Form) -> tuple[Form, ...]:
        """Return the index of a row's piece, and then the variable of its polynomial, if any."""

    def polynomials(self, table: np.ndarray) -> np.ndarray:
        """Turn `[positions, ...]` coefficients into `[pieces, ...]`, with any powers last."""
        return table

    def to_json(self) -> dict[str, Any]:
        saved = {one.name: np.asarray(getattr(self, one.name)).tolist() for one in fields(self)}
        return {"axis": type(self).__name__, **saved}

    @staticmethod
    def from_json(saved: dict[str, Any]) -> "Axis":
        kind: Any = {one.__name__: one for one in (Curve, Cycle, Codes, Values)}[saved["axis"]]
        given = {one.name: saved[one.name] for one in fields(kind)}
        return kind(**{k: np.array(v) if np.ndim(v) else v for k, v in given.items()})


@dataclass(frozen=True, eq=False)
class Curve(Axis):
    """B-splines with two difference penalties, as in P-splines (Eilers and Marx, 1996).

    One is on first differences. The other is on second divided differences, and spares a straight
    line however the knots are spaced. Beyond the end knots the cells stay as they are.

    Attributes:
        shapes: The `modes`, which are the generalised eigenvectors of the two penalties.
        penalties: Their `roughness`.
    """

    knots: np.ndarray
    degree: int
    shapes: np.ndarray
    penalties: np.ndarray

    @classmethod
    def through(cls, knots: np.ndarray, degree: int) -> Self:
        if len(knots) < 2:  # A constant column.
            knots = knots.sum() + np.array([0, max(abs(knots.sum()), 1)])
        degree = min(degree, len(knots) - 1)
        # A straight line has the Greville abscissae as its coefficients, and these are their gaps.
        padded = _padded(knots, degree)
        gaps = (padded[degree + 1 : -1] - padded[1 : -degree - 1]) / np.ptp(knots)
        gaps = np.maximum(gaps, 1e-12)
        bends = np.diff(np.diag(1 / gaps), axis=0) * np.median(gaps)
        _, singular, steps = linalg.svd(bends) if len(bends) else (None, [], np.eye(1))
        shapes = np.cumsum(np.vstack([np.zeros(len(steps)), steps[::-1].T]), axis=0)
        shapes = (shapes - shapes.mean(axis=0)) * np.where(shapes[-1] < 0, -1, 1)
        squares = np.mean(shapes**2, axis=0)
        penalties = np.array([np.ones(len(steps)), np.append(singular, 0)[::-1] ** 2]) / squares
        modes = np.column_stack([np.ones(len(shapes)), shapes / np.sqrt(squares)])
        return cls(knots, degree, modes, np.pad(penalties, [(0, 0), (1, 0)]))

    def centred(self, values: np.ndarray, weights: np.ndarray) -> Self:
        """Centre the modes on some values, so that a product of two has no main effect."""
        positions, cells = self.cells(values)
        shares = np.bincount(positions.ravel(), (cells.T * weights).T.ravel(), len(self.shapes))
        means = shares @ self.shapes[:, 1:] / (weights.sum() or 1)
        return replace(self, shapes=self.shapes - np.append(0, means))

    @property
    def modes(self) -> np.ndarray:
        return self.shapes

    @property
    def roughness(self) -> np.ndarray:
        return self.penalties

    @property
    def nonzeros(self) -> int:
        return self.degree + 1

    def cells(self, column: np.ndarray) -> Cells:
        from tfregress.linalg.kernels import cubic_cells

        shape = len(column), self.nonzeros
        cells = np.empty(shape, np.int32), np.empty(shape)
        cubic_cells(np.array(self._argument(column)), self.knots, self._pieces, *cells)
        return cells

    def tensor_cells(self, column: Any) -> Cells:
        import tensorflow as tf

        x = tf.clip_by_value(self._argument(column), self.knots[0], self.knots[-1])
        interval = tf.reduce_sum(tf.cast(x[:, None] >= self.knots[1:-1], tf.int32), axis=1)
        t = (x - tf.gather(self.knots, interval)) / tf.gather(np.diff(self.knots), interval)
        powers = tf.stack([tf.ones_like(t), t, t * t, t * t * t], axis=1)
        cells = tf.reduce_sum(tf.gather(self._pieces, interval) * powers[:, None], axis=2)
        return interval[:, None] + tf.range(self.nonzeros), cells

    def tensor_modes_times(self, stack: Any) -> Any:
        import tensorflow as tf

        return tf.matmul(self.modes, stack)

    def form(self, column: Form) -> tuple[Form, ...]:
        return piece_of(self._argument(column), self.knots)

    def polynomials(self, table: np.ndarray) -> np.ndarray:
        covering = np.lib.stride_tricks.sliding_window_view(table, self.nonzeros, axis=0)
        return np.einsum("i...c,icp->i...p", covering, self._pieces[:, :, : self.degree + 1])

    def _argument(self, column: Any) -> Any:
        return column

    @cached_property
    def _pieces(self) -> np.ndarray:
        """Return each interval's B-splines as cubics in `t` from 0 to 1 (Cox-de Boor recursion)."""
        padded = _padded(self.knots, self.degree)
        start = self.knots[:-1]
        length = np.diff(self.knots)
        pieces = np.zeros((len(start), self.nonzeros, 4))
        pieces[:, 0, 0] = 1
        for degree in range(1, self.nonzeros):
            lower = pieces
            pieces = np.zeros_like(pieces)
            for at in range(degree):
                last = self.nonzeros + at + np.arange(len(start))
                low = padded[last - degree]
                span = padded[last] - padded[last - degree]
                rising = ((start - low) / span)[:, None] * lower[:, at]
                rising[:, 1:] += (length / span)[:, None] * lower[:, at, :-1]
                pieces[:, at] += lower[:, at] - rising
                pieces[:, at + 1] += rising
        return pieces


def _padded(knots: np.ndarray, degree: int) -> np.ndarray:
    """Continue the knots at each end, with the spacing that they have there."""
    steps = np.arange(1, degree + 1)
    before = (knots[1] - knots[0]) * steps[::-1]
    after = (knots[-1] - knots[-2]) * steps
    return np.concatenate([knots[0] - before, knots, knots[-1] + after])


@dataclass(frozen=True, eq=False)
class Cycle(Curve):
    """A cubic spline that repeats. Its knots span one period, and its modes are sine waves."""

    @classmethod
    def of_period(cls, period: float, intervals: int) -> Self:
        frequency = 2 * np.pi * ((np.arange(intervals) + 1) // 2) / intervals
        waves = np.cos(
            np.outer(np.arange(intervals + 3), frequency)
            - np.pi / 2 * (np.arange(intervals) % 2 == 0) * (frequency > 0)
        )
        waves /= np.sqrt(np.mean(waves[:intervals] ** 2, axis=0))
        steps = 2 - 2 * np.cos(frequency)
        return cls(np.linspace(0, period, intervals + 1), 3, waves, np.array([steps, steps**2]))

    def _argument(self, column: Any) -> Any:
        return column % self.knots[-1]


@dataclass(frozen=True, eq=False)
class Codes(Axis):
    """The levels of a category: what they share, and each one's own difference from that.

    A level that training did not have is one more position, which has only the shared part.
    """

    count: int

    @cached_property
    def modes(self) -> Matrix:
        if self.count <= 64:  # A sparse matrix would spend longer on its checks.
            return np.column_stack([np.ones(self.count + 1), np.eye(self.count + 1, self.count)])
        shared = sparse.csr_array(np.ones((self.count + 1, 1)))
        return sparse.hstack([shared, sparse.eye_array(self.count + 1, self.count)], format="csr")

    @property
    def roughness(self) -> np.ndarray:
        return np.append(0, np.ones(self.count))[None]

    @property
    def nonzeros(self) -> int:
        return 1

    def cells(self, column: np.ndarray) -> Cells:
        positions = np.where(column < 0, self.count, column).astype(np.int32)
        return positions[:, None], np.ones((len(column), 1))

    def tensor_cells(self, column: Any) -> Cells:
        import tensorflow as tf

        positions = tf.where((column < 0) | (column > self.count), self.count, column)[:, None]
        return positions, tf.ones_like(positions, tf.float64)

    def tensor_modes_times(self, stack: Any) -> Any:
        import tensorflow as tf

        return stack[:, :1] + tf.pad(stack[:, 1:], [[0, 0], [0, 1], [0, 0]])

    def form(self, column: Form) -> tuple[Form, ...]:
        return (column,)


@dataclass(frozen=True, eq=False)
class Values(Codes):
    """A numeric column whose distinct `values`, in ascending order, are taken as levels."""

    values: np.ndarray

    def cells(self, column: np.ndarray) -> Cells:
        codes = np.searchsorted(self.values[:-1], column)
        return super().cells(np.where(self.values[codes] == column, codes, -1))

    def tensor_cells(self, column: Any) -> Cells:
        import tensorflow as tf

        codes = tf.minimum(tf.searchsorted(self.values, column), self.count - 1)
        return super().tensor_cells(tf.where(tf.gather(self.values, codes) == column, codes, -1))

    def form(self, column: Form) -> tuple[Form, ...]:
        return (column.position(self.values),)
