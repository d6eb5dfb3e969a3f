"""What splines, seasons and shrunk levels share: coefficients with penalties of their own."""

import abc
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from tfregress.errors import DataError, SettingError
from tfregress.linalg.rotated import Rotated, Rotation
from tfregress.linalg.scaling import Scaling
from tfregress.process.forks import cached_property
from tfregress.rows.block import Block, Matrix, dense
from tfregress.rows.runtime import Arrays
from tfregress.rows.schema import Schema
from tfregress.rows.source import add
from tfregress.terms.axes import Axis, Codes, Values
from tfregress.terms.call import Call, Quota
from tfregress.terms.category import level_names
from tfregress.terms.form import Form, polynomial
from tfregress.terms.learning import Marginals, Pass, Tally
from tfregress.terms.term import Learning, ScalingOf, Term

_PAIRS = Quota("smooth terms of two columns", 500)


@dataclass(frozen=True, kw_only=True, eq=False)
class Smooth(Term):
    """The product of an `Axis` for each of one or two columns, centred on the training rows.

    With two columns it has three components, as in an analysis of variance: each column alone,
    and their interaction. Each component has its own penalties (Gu, 2013), and a coefficient for
    each product of modes. So every penalty is diagonal, and to a solver it is just a ridge.

    Attributes:
        text: The term as the formula spells it.
        axes: One for each of `columns`, once they are learnt.
        covered: The columns whose effect alone is left to another term.
        ridge: Once it is fitted, its penalties add up to `ridge / 2 * coef²`. Older run folders
            do not have this.
    """

    text: str
    axes: Sequence[Axis] = ()
    covered: Sequence[str] = ()
    ridge: np.ndarray | None = None

    follows_standardize = False
    is_smooth = True

    def __post_init__(self) -> None:
        axes = [Axis.from_json(axis) if isinstance(axis, dict) else axis for axis in self.axes]
        object.__setattr__(self, "axes", tuple(axes))

    @classmethod
    def demands(cls, call: Call) -> dict[Quota, int]:
        return {_PAIRS: 1 if len(call.columns) > 1 else 0}

    @property
    def state(self) -> dict[str, Any]:
        return super().state | {"axes": [axis.to_json() for axis in self.axes]}

    @property
    def label(self) -> str:
        return self.text

    @property
    def title(self) -> str:
        """Its label without the number of knots, to head a chart."""
        return self.text

    @property
    def size(self) -> int:
        return len(self.rotation.kept) if self.axes else 0

    def names(self, schema: Schema) -> list[str]:
        """Name a coefficient by its levels, and by the number of its mode along each curve."""

        def modes(column: str, axis: Axis) -> list[str]:
            if isinstance(axis, Values):
                return [f"{column}={value:.15g}" for value in axis.values]
            if isinstance(axis, Codes):
                return level_names(schema, column)
            return list(map(str, range(1, axis.modes.shape[1])))

        each = [["all", *modes(*pair)] for pair in zip(self.columns, self.axes, strict=True)]
        names = list(map(", ".join, itertools.product(*each)))
        return [f"{self.text}[{names[at]}]" for at in self.rotation.kept]

    def beside(self, others: Sequence[Term]) -> Self:
        if len(self.columns) == 1:
            return self
        alone = {name for other in others for name in other.covers}
        return replace(self, covered=[name for name in self.columns if name in alone])

    @property
    def covers(self) -> Sequence[str]:
        return self.columns if len(self.columns) == 1 else ()

    # Its columns of the design matrix.

    @cached_property
    def rotation(self) -> Rotation:
        kept = np.flatnonzero(np.any(self._components, axis=0))
        return Rotation([axis.modes for axis in self.axes], kept)

    @cached_property
    def penalties(self) -> np.ndarray:
        """An interaction has the product of its axes' first penalties, and each later one too."""
        rows = []
        for mask, varies in zip(self._components, self._varying, strict=True):
            each = [
                axis.roughness if own else np.ones((1, axis.modes.shape[1]))
                for axis, own in zip(self.axes, varies, strict=True)
            ]
            for chosen in itertools.product(*(range(len(one)) for one in each)):
                if sum(chosen) <= 1:
                    rows.append(
                        mask * _outer([one[at] for one, at in zip(each, chosen, strict=True)])
                    )
        return np.array([row[self.rotation.kept] for row in rows])

    def unlearnt_variance(
        self, numbers: np.ndarray, codes: np.ndarray, prior: np.ndarray, omitted: np.ndarray
    ) -> np.ndarray:
        """Return the variance of the effects that training had no rows for, such as new levels'.

        Args:
            prior: Each coefficient's variance before any row is seen.
            omitted: As much of its variance afterwards as the covariance leaves out.
        """

        def squares(axis: Axis) -> Matrix:
            if not isinstance(axis, Codes):
                return axis.modes**2
            average = np.append(1, np.full(axis.count, 1 / axis.count))
            return sparse.vstack([axis.modes[:-1], sparse.csr_array([average])], format="csr")

        known = self.values(numbers, codes).bound_on_squares()
        rotation = replace(known.rotation, factors=list(map(squares, self.axes)))
        before = replace(known, rotation=rotation) @ prior[:, None]
        return (before - known @ (prior - omitted)[:, None])[:, 0]

    def with_ridge(self, ridge: np.ndarray) -> Self:
        return replace(self, ridge=ridge)

    @property
    def _varying(self) -> list[tuple[bool, ...]]:
        """For each component, whether it varies along each axis."""
        return [
            varies
            for varies in itertools.product([False, True], repeat=len(self.axes))
            if all(varies) or (any(varies) and self.columns[varies.index(True)] not in self.covered)
        ]

    @property
    def _components(self) -> list[np.ndarray]:
        """For each component, a mask of the products of modes."""
        moving = [np.arange(axis.modes.shape[1]) > 0 for axis in self.axes]
        return [
            _outer([modes == own for modes, own in zip(moving, varies, strict=True)])
            for varies in self._varying
        ]

    @property
    def nonzeros(self) -> int:
        return math.prod(axis.nonzeros for axis in self.axes)

    def values(self, numbers: Matrix, codes: np.ndarray) -> Rotated:
        (positions, cells), *others = (
            axis.cells(column)
            for axis, column in zip(self.axes, [*numbers.T, *codes.T], strict=True)
        )
        widths = [axis.modes.shape[0] for axis in self.axes]
        shape = len(codes), self.nonzeros
        if others:
            from tfregress.linalg.kernels import crossed_cells

            first = positions, cells
            positions = np.empty(shape, np.int32)
            cells = np.empty(shape)
            crossed_cells(first, others[0], widths[1], positions, cells)
        starts = np.arange(0, cells.size + 1, self.nonzeros, dtype=np.int32)
        stored = cells.ravel(), positions.ravel(), starts
        return Rotated(sparse.csr_array(stored, (len(codes), math.prod(widths))), self.rotation)

    def form(self, numbers: Sequence[Form], levels: Sequence[Form], slopes: np.ndarray) -> Form:
        """It is one polynomial in each cell of the grid that the axes' pieces make."""
        widths = [axis.modes.shape[0] for axis in self.axes]
        table = (self.rotation @ slopes[:, None]).reshape(widths)
        indices: list[Form] = []
        variables: list[Form] = []
        for axis, column in zip(self.axes, [*numbers, *levels], strict=True):
            # The table's axes are the pieces so far, the positions still to come, and the powers.
            own = axis.polynomials(np.moveaxis(table, len(indices), 0))
            table = np.moveaxis(own, 0, len(indices))
            index, *variable = axis.form(column)
            indices.append(index)
            variables += variable
        return polynomial(table, indices, variables)

    def tensor_values(self, numbers: Any, codes: Any) -> Any:
        import tensorflow as tf

        columns = self.tensor_columns(numbers, codes)
        (positions, cells), *others = (
            axis.tensor_cells(column) for axis, column in zip(self.axes, columns, strict=True)
        )
        for more_positions, more_cells in others:
            positions = (
                positions[:, :, None] * self.axes[1].modes.shape[0] + more_positions[:, None]
            )
            cells = cells[:, :, None] * more_cells[:, None]
        return tf.reshape(positions, [-1, self.nonzeros]), tf.reshape(cells, [-1, self.nonzeros])

    def tensor_columns(self, numbers: Any, codes: Any) -> list[Any]:
        """Return the column of each axis."""
        columns = [numbers[:, at] for at in range(len(self.numbers))]
        return columns + [codes[:, at] for at in range(len(self.categories))]

    def tensor_slopes(self, slopes: Any) -> Any:
        import tensorflow as tf

        before = 1
        outputs = slopes.shape[1]
        kept = self.rotation.kept
        sources = np.full(math.prod(axis.modes.shape[1] for axis in self.axes), len(kept), np.int32)
        sources[kept] = np.arange(len(kept))
        table = tf.gather(tf.pad(slopes, [[0, 1], [0, 0]]), sources)
        for axis in self.axes:
            table = axis.tensor_modes_times(tf.reshape(table, [before, axis.modes.shape[1], -1]))
            before *= axis.modes.shape[0]
        return tf.reshape(table, [before, outputs])

    # How it is learnt.

    @abc.abstractmethod
    def axes_for(self, marginals: Marginals, tallies: Sequence[Tally]) -> list[Axis]:
        """Make the axes, given a tally of each numeric column."""

    #: How many distinct values of a numeric column are told apart.
    tallied = 2048

    def learn(self, marginals: Marginals) -> Learning:
        """One pass tallies the numeric columns, and a second finds the means of the values."""

        def centre(tallies: Sequence[Tally]) -> Learning:
            return replace(self, axes=self.axes_for(marginals, tallies))._centred(marginals)

        return self._tally(centre) if len(self.numbers) and self.tallied else centre([])

    def level_axes(self, marginals: Marginals, tallies: Sequence[Tally], most: int) -> list[Axis]:
        """Make an axis of levels of each of the last numeric columns, and of each category."""
        axes: list[Axis] = []
        for name, tally in zip(self.columns[len(self.numbers) - len(tallies) :], tallies):  # noqa: B905
            if tally.dropped or len(tally.values) > most:
                raise DataError(
                    f"{self.text} takes the values of {name!r} as levels, but there are more than "
                    f"{most:,}. For a number that varies freely, use a spline of it."
                )
            values = tally.values if len(tally.values) else np.zeros(1)
            axes.append(Values(len(values), values))
        return axes + [Codes(len(marginals.shares[at])) for at in self.categories]

    def _tally(
        self,
        then: Callable[[Sequence[Tally]], Learning],
        coarse: Sequence[tuple[Tally, np.ndarray]] = (),
    ) -> Pass:
        """Junk of many sizes can use up a tally, so its crowded groups get further passes.

        Args:
            coarse: Each column's tally so far, and a mask of the groups to count again.
        """

        def apart(flat: Arrays) -> list[Tally]:
            width = len(Tally._fields)
            return [Tally(*flat[at : at + width]) for at in range(0, len(flat), width)]

        def step(block: Block) -> Arrays:
            tallies: Arrays = ()
            for at, column in enumerate(dense(self.inputs(block, None)[0]).T):
                weight = block.weight
                if coarse:
                    tally, again = coarse[at]
                    weight = weight * np.append(again, False)[tally.group_of(column)]
                tallies += Tally.of(column, weight, self.tallied)
            return tallies

        def merge(left: Arrays, right: Arrays) -> Arrays:
            return sum(map(Tally.merge, apart(left), apart(right)), ())

        def finish(totals: Arrays) -> Learning:
            if coarse:
                pairs = zip(coarse, apart(totals), strict=True)
                found = [tally.refined(again, finer) for (tally, again), finer in pairs]
            else:
                found = [(tally, tally.crowded) for tally in apart(totals)]
            if any(again.any() for _, again in found):
                return self._tally(then, found)
            return then([tally for tally, _ in found])

        return Pass(step, merge, finish)

    def _centred(self, marginals: Marginals) -> Pass:
        def step(block: Block) -> Arrays:
            return (block.weight @ self.values(*self.inputs(block, marginals.fill)).cells,)

        def finish(totals: Arrays) -> Learning:
            shares = totals[0][:, None] / marginals.weight
            means = self.rotation.transposed_times(shares)[:, 0]
            squares = self.rotation.squared().transposed_times(shares)[:, 0]
            variances = np.where(squares - means**2 > 1e-12 * squares, squares - means**2, 0)
            return replace(self, scaling=Scaling(means, np.ones(self.size))), variances

        return Pass(step, add, finish)

    def on_seen_levels(self, mean_square: np.ndarray) -> np.ndarray:
        """Mask its coefficients, less those of a level that only rows of weight zero have."""
        modes = np.unravel_index(self.rotation.kept, [axis.modes.shape[1] for axis in self.axes])
        return np.all([np.bincount(own, mean_square)[own] > 0 for own in modes], axis=0)

    def recentred(self, coef: np.ndarray, scaling_of: ScalingOf) -> tuple[Self, np.ndarray]:
        return self, coef


def distinct_columns(call: Call) -> list[str]:
    if len(set(call.columns)) < len(call.columns):
        raise SettingError(f"{call} needs two different columns.")
    return call.columns


def _outer(vectors: Sequence[np.ndarray]) -> np.ndarray:
    return functools.reduce(np.multiply.outer, vectors).ravel()
