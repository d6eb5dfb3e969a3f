"""The exact minimum of a quadratic plus an L1 penalty, by an active-set method.

With the signs fixed, the minimum is one linear solve. Each round frees the zeros that violate
the optimality (KKT) condition `|gradient| <= l1`, and steps towards that minimum, pinning at zero
each coefficient that gets there (Osborne, Presnell and Turlach, 2000). Unlike coordinate descent,
this is not slowed by correlated columns.
"""

import numpy as np

from tfregress.solvers.factor import add_to_diagonal
from tfregress.solvers.inverse import Inverse, with_room


class Quadratic:
    """A Hessian, which may grow. Its inverse is kept from one minimisation to the next."""

    def __init__(self, hessian: np.ndarray) -> None:
        self.hessian, self._room, self._inverse = hessian, hessian, Inverse()

    def extend(self, rows: np.ndarray) -> None:
        """Add coefficients, given their `[new, old + new]` rows of the Hessian."""
        old, size = len(self.hessian), rows.shape[1]
        self._room = with_room(self._room, size, size)
        self.hessian = self._room[:size, :size]
        self.hessian[old:], self.hessian[:, old:] = rows, rows.T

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
        coef, slope, total, solved = start, gradient, 0.0, False
        scale, is_smooth = np.sqrt(np.abs(self.hessian.diagonal())) + 1e-100, l1 == 0
        for _ in range(50 + len(coef)):
            active = (coef != 0) | is_smooth
            violation = np.abs(slope) - l1 * (1 + 1e-10)
            freed = np.flatnonzero((violation > 0) & ~active)
            signs = np.sign(coef) * ~is_smooth
            # After a step through dependent columns, rounding leaves some slope to refine away.
            left = ((slope + l1 * signs) / scale)[active]
            if solved and not len(freed) and left @ left <= negligible:
                break
            most = 10 + np.count_nonzero(active)
            freed = freed[np.argsort(-violation[freed] / scale[freed])[:most]]
            signs[freed], active[freed] = -np.sign(slope[freed]), True
            was_updated = len(self._inverse.slots) > 0
            self._inverse.restrict(self.hessian, active)

            moved = self._descend(coef, -(slope + l1 * signs), signs)
            change = self.hessian @ (move := moved - coef)
            gain = l1 @ (np.abs(coef) - np.abs(moved)) - move @ (slope + change / 2)
            if not gain >= -negligible:  # Rounding has spoilt the inverse.
                if not was_updated:
                    break
                self._inverse.clear()
                continue
            coef, slope, total = moved, slope + change, total + gain
            if solved and gain <= negligible:
                break
            solved = True
        return coef, float(total)

    def _descend(self, coef: np.ndarray, descent: np.ndarray, signs: np.ndarray) -> np.ndarray:
        """Follow Newton's step to its end, projecting it anew whenever a coefficient hits zero."""
        inverse, slots = self._inverse, self._inverse.slots
        now, signs = coef[slots], signs[slots]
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
                now[slot], normal = 0, inverse.pin(slot)
                whitened -= normal * (normal @ whitened)
        moved = np.zeros_like(coef)
        moved[slots[inverse.live]] = (now + step)[inverse.live]
        return moved
