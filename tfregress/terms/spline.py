"""Penalised splines: `s(a)`, `s(a, by=c)` and `s(a, b)`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tfregress.errors import DataError, SettingError
from tfregress.process.forks import cached_property
from tfregress.rows.schema import Schema
from tfregress.terms.axes import Axis, Curve
from tfregress.terms.call import Call, Quota
from tfregress.terms.form import Form, lookup, total
from tfregress.terms.learning import Marginals, Tally
from tfregress.terms.smooth import Smooth, distinct_columns

#: The knots on each axis, by default and at most, of a curve, of curves by level and of a surface.
KNOTS = {"curve": (20, 200), "by": (12, 200), "surface": (12, 50)}
_MOST_CURVES = 1000
_ALL_KNOTS = Quota("knots in its smooth terms", 50_000)


def knots_of(call: Call, default: int, most: int) -> int:
    """Read a call's option `k`."""
    knots = call.options.get("k", default)
    if knots not in range(2, most + 1):
        raise SettingError(f"In {call}, k must be a whole number from 2 to {most}.")
    return int(knots)


def _knots_on_axis(call: Call) -> int:
    if len(call.arguments) == 2:
        shape = "surface"
    elif len(call.columns) == 2:
        shape = "by"
    else:
        shape = "curve"
    return knots_of(call, *KNOTS[shape])


@dataclass(frozen=True, kw_only=True, eq=False)
class Spline(Smooth):
    """A cubic spline of one number, one for each level of another column, or a surface of two.

    With two columns the pieces are straight, which fits as well and takes a quarter of the time.

    Attributes:
        knots: The most that a column gets. They are at its quantiles, and include both its ends.
        curves: How many of the columns are curves. Any other gives the levels.
        reach: `[curves, 2]`: how far past its first and its last knot each goes on. Until it is
            fitted, and in older run folders, it has none and is flat there.
        rises: `[curves, 2, levels, outputs]`: what it has gained by the end of each reach.
    """

    knots: int
    curves: int
    reach: np.ndarray | None = None
    rises: np.ndarray | None = None

    usages = "s(a)", "s(a, by=c)", "s(a, b)", "s(a, k=10)", "s(a, by=c, k=10)", "s(a, b, k=10)"

    @classmethod
    def from_call(cls, schema: Schema, call: Call, standardize: bool) -> Self:
        columns = distinct_columns(call)
        curves = len(call.arguments)
        for name in columns[:curves]:
            if name in schema.levels:
                raise DataError(
                    f"{call} needs numbers, but {name!r} is a category. Write s(a, by=c) for a "
                    "curve for each level, or shrunk(c) for the levels alone."
                )
        return cls.on(schema, columns, text=call.text, knots=_knots_on_axis(call), curves=curves)

    @classmethod
    def demands(cls, call: Call) -> dict[Quota, int]:
        """A surface has a knot for each point of its grid."""
        return super().demands(call) | {_ALL_KNOTS: _knots_on_axis(call) ** len(call.arguments)}

    @property
    def title(self) -> str:
        return self.text.removesuffix(")").removesuffix(f", k={self.knots}") + ")"

    def axes_for(self, marginals: Marginals, tallies: Sequence[Tally]) -> list[Axis]:
        degree = 3 if len(self.columns) == 1 else 1
        if any((tally.values % 1).any() for tally in tallies[self.curves :]):
            raise DataError(
                f"{self.text} takes the values of {self.columns[-1]!r} as levels, but they are not "
                "whole numbers. For two numbers that vary freely, write s(a, b)."
            )
        curves = [
            Curve.through(one.quantiles(self.knots), degree).centred(one.values, one.weights)
            for one in tallies[: self.curves]
        ]
        return [*curves, *self.level_axes(marginals, tallies[self.curves :], _MOST_CURVES)]

    def increments(self, column: str, order: np.ndarray) -> np.ndarray | None:
        """A curve never falls if the coefficients of its B-splines do not (de Boor, 1978)."""
        if len(self.columns) > 1:
            return None
        if not self.axes:
            return np.empty((0, 0))
        return np.diff(self.curve_axes[0].modes[:, self.rotation.kept], axis=0)

    # Past the training rows, as `continuation` chooses.

    @property
    def goes_on(self) -> bool:
        return self.rises is not None

    def beyond(self, numbers: Any, codes: np.ndarray) -> np.ndarray:
        assert self.reach is not None and self.rises is not None
        own = numbers[:, : self.curves]
        rows = np.flatnonzero(((own < self._ends[:, 0]) | (own > self._ends[:, 1])).any(axis=1))
        past = (own[rows, :, None] - self._ends) * [-1, 1]
        gone = past.clip(0, self.reach) / self.reach
        levels = np.zeros(len(rows), np.intp)
        if self.by is not None:
            levels = self.by.cells([*numbers.T, *codes.T][1][rows])[0][:, 0]
        added = np.zeros((len(numbers), self.rises.shape[-1]))
        added[rows] = np.einsum("rce,cero->ro", gone, self.rises[:, :, levels])
        return added

    def form_beyond(self, numbers: Sequence[Form], levels: Sequence[Form], output: int) -> Form:
        assert self.reach is not None and self.rises is not None
        by = () if self.by is None else self.by.form([*numbers, *levels][1])
        parts = []
        for curve, x in enumerate(numbers[: self.curves]):
            first, last = self._ends[curve]
            for end, past in enumerate([first - x, x - last]):
                reach = self.reach[curve, end]
                rises = self.rises[curve, end, :, output]
                if rises.any():
                    parts.append(past.clip(0, reach) * lookup(rises / reach, *by))
        return total(parts)

    def tensor_beyond(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        assert self.reach is not None and self.rises is not None
        past = (numbers[:, : self.curves, None] - self._ends) * np.array([-1.0, 1.0])
        gone = tf.minimum(tf.nn.relu(past), self.reach) / self.reach
        rises = np.moveaxis(self.rises, 2, 0)
        if self.by is not None:
            levels, _ = self.by.tensor_cells(self.tensor_columns(numbers, codes)[1])
            rises = tf.gather(rises, levels[:, 0])
        return tf.reduce_sum(gone[:, :, :, None] * rises, axis=[1, 2])

    @property
    def curve_axes(self) -> list[Curve]:
        return [axis for axis in self.axes if isinstance(axis, Curve)]

    @property
    def by(self) -> Axis | None:
        """The axis of its levels, if it has a curve for each."""
        return self.axes[-1] if len(self.axes) > self.curves else None

    @cached_property
    def _ends(self) -> np.ndarray:
        """`[curves, 2]`: the first and the last knots."""
        return np.array([curve.knots[[0, -1]] for curve in self.curve_axes])
