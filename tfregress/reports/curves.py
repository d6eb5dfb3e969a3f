"""Each column's effect over a grid of its values, with a confidence band. Nothing here draws.

At a point of the grid, the effect is `l @ coef`, where `l` is that point's row of the design matrix
in the panel's coefficients alone. Its variance is `l @ covariance @ l`. So a band is pointwise, and
as in `explain` the effect is measured from a central training row.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from tfregress.errors import SettingError, listing
from tfregress.families.logged import Logged
from tfregress.rows.block import Block
from tfregress.rows.source import Source
from tfregress.runs.run import Run
from tfregress.solvers.sums import Split
from tfregress.statistics.axes import Axis, Line, Names
from tfregress.statistics.covariance import Covariance
from tfregress.statistics.estimates import check_level
from tfregress.statistics.histograms import level_shares
from tfregress.statistics.panels import Panel, borrowed, panels_of
from tfregress.terms.basis import Basis

MOST_EFFECTS = 12
# Of a wide model, only so many panels are measured to find the largest effects.
_MOST_MEASURED = 100
# A smooth of two columns that is smaller than this beside their own terms would be lost in them.
_VISIBLE = 1 / 3


@dataclass(frozen=True)
class Effect:
    """What one or two columns add to the linear predictor.

    Attributes:
        terms: The labels of the terms whose sum it is.
        axes: How each column is laid out.
        table: A row for each point of the grid, and for each class of a softmax. It has `x`, a
            second column's value `by`, `class`, `effect`, the band's `low` and `high` or NaN,
            the `share` of the training rows that lie there or NaN, and whether the point is
            `apart` from the curve, as a spike or a missing number is.
        shares: Each bin's share of the training rows, if the run has them.
        identified: Whether the rows tell it apart from the other effects.
    """

    terms: list[str]
    axes: list[Axis]
    table: pd.DataFrame
    shares: np.ndarray | None
    identified: bool

    def size(self, without_margins: bool = False) -> float:
        """Return its standard deviation over the training rows, or else over the grid.

        Args:
            without_margins: First take away, by backfitting, what either column does alone.
        """
        table = self.table
        weight = table["share"] if table["share"].sum() > 0 else pd.Series(1.0, table.index)
        left, weight = table["effect"].to_numpy(), weight.to_numpy()
        if not len(left):
            return 0.0
        classes = pd.factorize(table["class"], use_na_sentinel=False)[0]
        groups = [classes]
        if without_margins:
            groups = [
                pd.factorize(table[n])[0] * (classes.max() + 1) + classes for n in ("x", "by")
            ]
        for group in groups * (20 if without_margins else 1):
            totals = np.maximum(np.bincount(group, weight), 1e-300)
            left = left - (np.bincount(group, weight * left) / totals)[group]
        return float(np.sqrt(np.average(left**2, weights=weight)))


def effect_unit(run: Run) -> str:
    """Name the scale of the linear predictor."""
    schema, family = run.predictor.schema, run.predictor.family
    if schema.outputs > 1:
        return "log odds (centred)"
    if schema.labels:
        return f"log odds of {run.as_reported().predictor.schema.labels[1]}"
    if isinstance(family, Logged) or family.link == "log":
        return f"log({schema.target})"
    return schema.target if family.link == "identity" else f"{family.link}({schema.target})"


class Curves:
    """The effects of a run's panels."""

    def __init__(self, run: Run) -> None:
        self.run = run.as_reported()
        self.panels = panels_of(self.run.predictor)
        self._sizes: dict[str, float] = {}

    def leading(self, level: float = 0.95, most: int = MOST_EFFECTS) -> list[Effect]:
        """Return the largest effects, in order of size."""
        sizes = [self.size(panel) for panel in self.panels[:_MOST_MEASURED]]
        order = np.argsort(np.negative(sizes), kind="stable")[: np.count_nonzero(sizes) or None]
        return [self.whole(self.panels[at], level) for at in order[:most]]

    def named(self, names: Iterable[str], level: float = 0.95) -> list[Effect]:
        """Return the effects of some terms or columns, in that order."""
        found = {panel.key: panel for name in names for panel in self._find(name)}
        if not found:
            raise SettingError("There is no term to plot: the list of terms is empty.")
        return [self.whole(panel, level) for panel in found.values()]

    def size(self, panel: Panel) -> float:
        """Measure an effect. How much a fixed product shares with its factors is mere coding."""
        if panel.key not in self._sizes:
            self._sizes[panel.key] = self.alone(panel).size(without_margins=panel.is_product)
        return self._sizes[panel.key]

    def alone(self, panel: Panel) -> Effect:
        """Return a panel's effect without a band, and for two columns without their own terms."""
        is_pair = len(panel.columns) > 1
        return self._effect(panel, [], np.empty(0, np.intp) if is_pair else self._borrowed(panel))

    def whole(self, panel: Panel, level: float) -> Effect:
        """Return a panel's effect, and for two columns with their own terms added."""
        check_level("level", level)
        lower = [p for p in self.panels if not p.cycle and set(p.columns) < set(panel.columns)]
        largest = 0 if panel.is_product else max(map(self.size, lower), default=0)
        if largest and self.size(panel) < _VISIBLE * largest:
            return self._effect(panel, [], np.empty(0, np.intp), level)
        return self._effect(panel, lower, self._borrowed(panel), level)

    def _find(self, name: str) -> list[Panel]:
        """Find a term's panels, or a column's own, or failing that any that have the column."""
        basis, spelled = self.run.predictor.basis, "".join(str(name).split())
        labels = [label for label in basis.parts if "".join(label.split()) == spelled]
        if name in basis.columns:
            having = [panel for panel in self.panels if name in panel.columns]
            return [panel for panel in having if len(panel.columns) == 1] or having
        if not labels:
            raise SettingError(
                f"The model has no term or column {name!r}. Its terms are {listing(basis.parts)}."
            )
        used = basis.powers[basis.parts[labels[0]]].sum(axis=0)
        columns = [(column,) for column, at in basis.columns.items() if used[at]]
        own = [panel for panel in self.panels if labels[0] in panel.terms][:MOST_EFFECTS]
        return own or [panel for panel in self.panels if panel.columns in columns]

    def _borrowed(self, panel: Panel) -> np.ndarray:
        return borrowed(self.run.predictor.basis, panel)

    def _effect(
        self, panel: Panel, lower: list[Panel], crossed: np.ndarray, level: float | None = None
    ) -> Effect:
        predictor, histograms = self.run.predictor, self.run.census.histograms
        axes, shares = histograms.axes(predictor, panel), histograms.shares.get(panel.key)
        if len(axes) == 1 and isinstance(names := axes[0], Names):
            counted = level_shares(predictor, names.column)
            shares = shares if counted is None else counted[names.grid]
        grids = [g.ravel() for g in np.meshgrid(*(axis.grid for axis in axes), indexing="ij")]
        own = np.array([at for one in (*lower, panel) for at in one.positions], np.intp)
        contrasts = _Contrasts(self.run, own, crossed, dict(zip(panel.columns, grids, strict=True)))
        effect, reach = contrasts.effects(), contrasts.reach(level)

        points = {n: axis.shown(g) for n, axis, g in zip(("x", "by"), axes, grids, strict=False)}
        share, apart = _point_shares(axes, grids, shares), np.zeros(len(effect), bool)
        if isinstance(line := axes[0], Line) and line.apart:
            apart[-len(line.apart) :] = True
        never_missing = pd.isna(grids[0]) & ~(share > 0)
        kept = np.isfinite(effect).all(axis=1) & ~never_missing
        tables = [
            pd.DataFrame(
                {**points, "class": label, "effect": one, "low": one - wide, "high": one + wide}
                | {"share": share, "apart": apart}
            )[kept]
            for label, one, wide in zip(self._classes, effect.T, reach.T, strict=True)
        ]
        terms = [label for one in (*lower, panel) for label in one.labels]
        dependent = self.run.estimates.dependent
        identified = dependent is None or not dependent[own].any()
        table = pd.concat(tables, ignore_index=True)
        return Effect(list(dict.fromkeys(terms)), axes, table, shares, identified)

    @property
    def _classes(self) -> list[object]:
        schema = self.run.predictor.schema
        return schema.labels if schema.outputs > 1 else [None]


@dataclass(frozen=True)
class _Contrasts:
    """A grid's rows of the design matrix.

    Attributes:
        own: The positions of the coefficients that involve only the grid's columns.
        crossed: Those of their products with other columns, which are held at a typical row.
    """

    run: Run
    own: np.ndarray
    crossed: np.ndarray
    grid: dict[str, np.ndarray]

    def effects(self) -> np.ndarray:
        """Return `[points, outputs]`."""
        return _against_average(self._rows @ self.run.predictor.coef[self._positions])

    def reach(self, level: float | None) -> np.ndarray:
        """Return half the width of the band, or NaN if there is none."""
        covariance, freedom = _covariance(self.run)
        if level is None or covariance is None:
            return np.full((len(self._rows), self.run.predictor.schema.outputs), np.nan)
        return special.stdtrit(freedom, (1 + level) / 2) * np.sqrt(self._variances(covariance))

    def _variances(self, covariance: Covariance) -> np.ndarray:
        basis, outputs = self.run.predictor.basis, self.run.predictor.schema.outputs
        output, position = np.divmod(covariance.positions, basis.size)
        used = np.isin(position, self._positions)
        root = np.zeros((len(self._positions), covariance.root.shape[1], outputs))
        place = np.searchsorted(self._positions, position[used])
        root[place, :, output[used]] = covariance.root[used]
        spread = np.tensordot(self._rows, _against_average(root), 1)
        if (absorbed := covariance.levels) is None:
            return np.square(spread).sum(axis=1)
        # A level's coefficient is its own mean, less what the other terms explain of that.
        span, others = basis.levels[absorbed.which].span, Split(basis, absorbed.which).positions
        levels = self._rows[:, (span.start <= self._positions) & (self._positions < span.stop)]
        if not levels.size:
            return np.square(spread).sum(axis=1)
        root = np.zeros((len(others), covariance.root.shape[1]))
        root[np.isin(others, covariance.positions)] = covariance.root
        spread = spread[:, :, 0] - levels @ absorbed.means.times(root)
        return (np.square(spread).sum(axis=1) + np.square(levels) @ absorbed.inverse)[:, None]

    @functools.cached_property
    def _positions(self) -> np.ndarray:
        return np.union1d(self.own, self.crossed)

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        rows = self._matrix(self.grid)
        if len(self.crossed):
            rows -= self._matrix({}) * np.isin(self._positions, self.crossed)
        average = np.zeros(self.run.predictor.basis.size)
        for levels in self.run.predictor.basis.levels:
            average[levels.span] = levels.shares
        rows -= average[self._positions]
        return rows

    def _matrix(self, given: dict[str, np.ndarray]) -> np.ndarray:
        """Hold the other numbers at their means. An unseen level stands for the average one."""
        schema, basis = self.run.predictor.schema, self.run.predictor.basis
        count = max(map(len, given.values()), default=1)
        numbers = np.tile(basis.fill, (count, 1))
        codes = np.full((count, len(schema.levels)), -1, np.int32)
        for name, values in given.items():
            if name in schema.levels:
                codes[:, list(schema.levels).index(name)] = values
            else:
                numbers[:, schema.number_names.index(name)] = values
        needed, chosen = _restricted(basis, self._positions)
        source = Source.of_block(replace(Block.of(numbers), codes=codes)).cut_for(needed.made)
        parts = source.each(lambda block: needed.matrix(block).select(chosen).to_array()[:, 1:])
        return np.concatenate(list(parts))


def _restricted(basis: Basis, positions: np.ndarray) -> tuple[Basis, np.ndarray]:
    """Keep the terms that have some coefficients, and find those and the intercept among them."""
    wanted = np.isin(np.arange(basis.size), positions)
    kept = [(term, wanted[span]) for span, term in basis.placed() if wanted[span].any()]
    terms, masks = zip(*kept, strict=True)
    return replace(basis, terms=terms), np.flatnonzero(np.concatenate([[True], *masks]))


def _covariance(run: Run) -> tuple[Covariance | None, float]:
    """Return that of the standard errors, or else a penalised fit's posterior, and its freedom."""
    estimates = run.estimates
    if estimates.covariance is None and estimates.noise:
        return estimates.noise.covariance, estimates.noise.freedom
    return estimates.covariance, estimates.freedom


def _against_average(by_output: np.ndarray) -> np.ndarray:
    """Take away what all of a softmax's classes share, since it moves no probability."""
    if by_output.shape[-1] == 1:
        return by_output
    return by_output - by_output.mean(axis=-1, keepdims=True)


def _point_shares(
    axes: list[Axis], grids: list[np.ndarray], shares: np.ndarray | None
) -> np.ndarray:
    """Divide each bin's share among the points that are in it."""
    if shares is None:
        return np.full(len(grids[0]), np.nan)
    located = [axis.locate(grid) for axis, grid in zip(axes, grids, strict=True)]
    bins = np.ravel_multi_index(located, shares.shape, mode="clip")
    return shares.ravel()[bins] / np.bincount(bins)[bins]
