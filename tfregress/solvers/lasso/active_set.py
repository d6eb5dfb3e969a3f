"""The exact minimum of a quadratic plus an L1 penalty, by an active-set method.

With the signs fixed, the minimum is one linear solve. Each round frees the zeros that violate
the optimality (KKT) condition `|gradient| <= l1`, and steps towards that minimum, pinning at zero
each coefficient that gets there (Osborne, Presnell and Turlach, 2000). Unlike coordinate descent,
this is not slowed by correlated columns.
"""

import numpy as np
from scipy.linalg import lapack

from tfregress.rows.threads import threads_to_factor
from tfregress.solvers.factor import JITTERS, add_to_diagonal


class Inverse:
    """The inverse Hessian in the coefficients that are in use, as `K.T @ (I - U.T @ U) @ K`.

    `K` is the inverse of the Cholesky factor, and gains a row for each coefficient that joins. One
    that leaves is pinned by a row of the orthonormal `U`, as in the method of Goldfarb and Idnani
    (1983). Either change costs a product with `K`, where a new factor would cost `size` of them.

    Attributes:
        slots: The coefficient that each column of `K` stands for.
        live: Masks the slots that are not pinned.
    """

    def __init__(self) -> None:
        self._roots = np.zeros((0, 0))
        self._pins = np.zeros((0, 0))
        self.clear()

    def clear(self) -> None:
        self._pins.fill(0)
        self._pinned = 0
        self.slots = np.empty(0, np.intp)
        self.live = np.empty(0, bool)

    def restrict(self, hessian: np.ndarray, wanted: np.ndarray) -> None:
        """Become the inverse of the rows and columns in a mask."""
        leaving = np.flatnonzero(self.live & ~wanted[self.slots])
        if self._pinned + len(leaving) > len(self.slots) / 3:
            self.clear()
        else:
            for slot in leaving.tolist():
                self.pin(slot)
        joining = wanted.copy()
        joining[self.slots[self.live]] = False
        if joining.any():
            self._join(hessian, np.flatnonzero(joining))

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """Apply `(I - U.T @ U) @ K` to each row, which has a number for each slot."""
        return self._projected(vectors @ self._root.T)

    def unwhiten(self, whitened: np.ndarray) -> np.ndarray:
        """Apply `K.T`. After `whiten`, that completes a product with the inverse."""
        return whitened @ self._root * self.live

    def pin(self, slot: int) -> np.ndarray:
        """Fix a coefficient. Return its constraint's unit normal, in whitened coordinates."""
        normal = self._projected(self._projected(self._root[:, slot]))  # Reorthogonalised.
        normal /= np.sqrt(normal @ normal)
        self._pins = with_room(self._pins, self._pinned + 1, len(normal))
        self._pins[self._pinned, : len(normal)] = normal
        self._pinned += 1
        self.live[slot] = False
        return normal

    def _join(self, hessian: np.ndarray, new: np.ndarray) -> None:
        """Border `K` with `inv(L) @ [-C @ K, I]`, where `L @ L.T` is the Schur complement."""
        old = len(self.slots)
        size = old + len(new)
        rows = hessian[new]
        corner = rows.take(new, axis=1)
        diagonal = corner.diagonal().copy()
        border = np.empty((len(new), 0))
        if old:
            border = self.whiten(rows.take(self.slots, axis=1) * self.live)
            corner -= border @ border.T
            border = self.unwhiten(border)
        corner = _inverse_factor(corner, diagonal)
        self._roots = with_room(self._roots, size, size)
        self._pins = with_room(self._pins, self._pinned, size)
        self._roots[old:size, :old] = corner @ -border
        self._roots[old:size, old:size] = corner
        self.slots = np.concatenate([self.slots, new])
        self.live = np.concatenate([self.live, np.ones(len(new), bool)])

    @property
    def _root(self) -> np.ndarray:
        return self._roots[: len(self.slots), : len(self.slots)]

    def _projected(self, vectors: np.ndarray) -> np.ndarray:
        pins = self._pins[: self._pinned, : len(self.slots)]
        return vectors - vectors @ pins.T @ pins if self._pinned else vectors.copy()


def with_room(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Return a matrix that is large enough, or else a copy padded with zeros to spare."""
    if rows <= len(matrix) and columns <= matrix.shape[1]:
        return matrix
    larger = np.zeros(np.maximum(matrix.shape, [rows * 3 // 2 + 8, columns * 3 // 2 + 8]))
    larger[: len(matrix), : matrix.shape[1]] = matrix
    return larger


def _inverse_factor(matrix: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Invert the lower Cholesky factor, with as small a multiple of `sizes` added as will do.

    Dependent columns then give a huge step, which ends where the first of them reaches zero.
    """
    diagonal = matrix.diagonal().copy()
    sizes = np.abs(sizes) + 1e-200
    with threads_to_factor(len(matrix)):
        for jitter in JITTERS:
            np.fill_diagonal(matrix, diagonal + jitter * sizes)
            factor, failed = lapack.dpotrf(matrix.T)
            if not failed:
                return lapack.dtrtri(factor, overwrite_c=True)[0].T
    return np.diag(sizes**-0.5)


class Quadratic:
    """A Hessian, which may grow. Its inverse is kept from one minimisation to the next."""

    def __init__(self, hessian: np.ndarray) -> None:
        self.hessian = hessian
        self._room = hessian
        self._inverse = Inverse()

    def extend(self, rows: np.ndarray) -> None:
        """Add coefficients, given their `[new, old + new]` rows of the Hessian."""
        old = len(self.hessian)
        size = rows.shape[1]
        self._room = with_room(self._room, size, size)
        self.hessian = self._room[:size, :size]
        self.hessian[old:] = rows
        self.hessian[:, old:] = rows.T

    def add_ridge(self, ridge: np.ndarray) -> None:
        add_to_diagonal(self.hessian, ridge)
        self._inverse.clear()

    def minimize(
        self, gradient: np.ndarray, l1: np.ndarray, start: np.ndarray, negligible: float
    ) -> tuple[np.ndarray, float]:
        """Minimise `gradient @ d + d @ hessian @ d / 2 + l1 @ abs(start + d)`.

        Return `start + d`, and how much lower the function is there than at `start`.

        Args:
            negligible: A round that gains no more than this is the last.
        """
        scale = np.sqrt(np.abs(self.hessian.diagonal())) + 1e-100
        has_no_l1 = l1 == 0
        coef = start
        slope = gradient
        total = 0.0
        solved = False
        for _ in range(50 + len(coef)):
            active = (coef != 0) | has_no_l1
            violation = np.abs(slope) - l1 * (1 + 1e-10)
            freed = np.flatnonzero((violation > 0) & ~active)
            signs = np.sign(coef) * ~has_no_l1
            # After a step through dependent columns, rounding leaves some slope to refine away.
            left = ((slope + l1 * signs) / scale)[active]
            if solved and not len(freed) and left @ left <= negligible:
                break
            most = 10 + np.count_nonzero(active)
            freed = freed[np.argsort(-violation[freed] / scale[freed])[:most]]
            signs[freed] = -np.sign(slope[freed])
            active[freed] = True
            was_updated = len(self._inverse.slots) > 0
            self._inverse.restrict(self.hessian, active)

            moved = self._descend(coef, -(slope + l1 * signs), signs)
            move = moved - coef
            change = self.hessian @ move
            gain = l1 @ (np.abs(coef) - np.abs(moved)) - move @ (slope + change / 2)
            if not gain >= -negligible:  # Rounding has spoilt the inverse.
                if not was_updated:
                    break
                self._inverse.clear()
                continue
            coef = moved
            slope = slope + change
            total += gain
            if solved and gain <= negligible:
                break
            solved = True
        return coef, float(total)

    def _descend(self, coef: np.ndarray, descent: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Follow Newton's step to its end, projecting it anew whenever a coefficient hits zero."""
        inverse = self._inverse
        slots = inverse.slots
        now = coef[slots]
        signs = signs[slots]
        whitened = inverse.whiten(descent[slots] * inverse.live)
        while True:
            step = inverse.unwhiten(whitened)
            crossing = ((now + step) * signs < 0).nonzero()[0]
            if not len(crossing):
                break
            lengths = -now[crossing] / step[crossing]
            length = max(lengths.min(), 0.0)
            now += length * step
            whitened *= 1 - length
            for slot in crossing[lengths <= length]:
                now[slot] = 0
                normal = inverse.pin(slot)
                whitened -= normal * (normal @ whitened)
        moved = np.zeros_like(coef)
        moved[slots[inverse.live]] = (now + step)[inverse.live]
        return moved
