"""Each column's effect over a grid of its values, with a pointwise band. Nothing here draws.

A fit may split an effect in any way between a column's own terms and its interactions. So a curve
is a partial dependence (Friedman, 2001): it includes each smooth interaction's average over the
other column, and each fixed product with the other columns at their means.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import special

from tfregress.diagnostics.grids import Grid, LevelGrid, LineGrid
from tfregress.diagnostics.histograms import level_shares
from tfregress.diagnostics.panels import Panel, borrowed, panels_of
from tfregress.errors import SettingError, listing
from tfregress.inference.contrasts import Contrasts
from tfregress.inference.covariance import Covariance
from tfregress.inference.estimates import check_level
from tfregress.process.forks import cached_property
from tfregress.runs.model import Model

MOST_EFFECTS = 12
# Of a wide model, only so many panels are measured to find the largest effects.
_MOST_MEASURED = 48
# A smooth interaction that is smaller than this beside its columns' effects would be lost in them.
_VISIBLE = 1 / 3
# A column whose effect is this many times that of a pair that it is in is cancelled by the other.
_CANCELLED = 1.5


@dataclass(frozen=True)
class Effect:
    """What one or two columns add to the linear predictor.

    Attributes:
        terms: The titles of the terms whose sum it is.
        axes: How each column is laid out.
        table: A row for each point of the grid, and for each class of a softmax. It has `x`, a
            second column's value `by`, `class`, `effect`, the band's `low` and `high` or NaN,
            the `share` of the training rows that lie there or NaN, and whether the point is
            `apart` from the curve, as a spike or a missing number is.
        shares: Each bin's share of the training rows, if the model has them.
        interaction_only: Whether a pair is shown less what its columns do alone.
        identified: Whether the rows tell it apart from the other effects.
    """

    terms: list[str]
    axes: list[Grid]
    table: pd.DataFrame
    shares: np.ndarray | None
    interaction_only: bool
    identified: bool

    @property
    def is_surface(self) -> bool:
        """Whether it is of two numbers or of two sets of levels."""
        first, last = self.axes[0], self.axes[-1]
        return len(self.axes) == 2 and isinstance(first, LevelGrid) == isinstance(last, LevelGrid)


def effect_unit(model: Model) -> str:
    """Name the scale of the linear predictor."""
    schema = model.as_reported().predictor.schema
    link = model.predictor.family.link
    if schema.labels:
        return "log odds (centred)" if schema.outputs > 1 else f"log odds of {schema.labels[1]}"
    return schema.target if link == "identity" else f"{link}({schema.target})"


class Curves:
    """The effects of a model, each of which is worked out when it is asked for."""

    def __init__(self, model: Model) -> None:
        model = model.as_reported()
        self.model = model
        self.grids = [
            _PanelEffect(self, panel) for panel in panels_of(model.predictor, model.effect_sizes)
        ]
        #: By column, the grid of its own terms, and those of its smooth interactions.
        self.singles: dict[str, _PanelEffect] = {}
        self.pairs: dict[str, list[_PanelEffect]] = {}
        for grid in self.grids:
            panel = grid.panel
            if len(panel.columns) == 1 and not panel.cycle:
                self.singles[panel.columns[0]] = grid
            elif len(panel.columns) == 2 and not panel.is_product:
                for name in panel.columns:
                    self.pairs.setdefault(name, []).append(grid)

    def leading(self, level: float = 0.95, most: int = MOST_EFFECTS) -> list[Effect]:
        """Return the largest effects, in order of size.

        A column is left to its pair if the two cancel each other, as latitude and longitude can.
        """
        measured = self.grids[:_MOST_MEASURED]
        cancelled = [one for grid in measured if grid.cancels for one in grid.lower]
        ranked = sorted((g for g in measured if g not in cancelled), key=lambda grid: -grid.size)
        if any(grid.size for grid in ranked):
            ranked = [grid for grid in ranked if grid.size]
        return [grid.effect(level) for grid in ranked[:most]]

    def named(self, names: Iterable[str], level: float = 0.95) -> list[Effect]:
        """Return the effects of some terms or columns, in that order."""
        found = dict.fromkeys(grid for name in names for grid in self._find(name))
        if not found:
            raise SettingError("There is no term to plot: the list of terms is empty.")
        return [grid.effect(level) for grid in found]

    def _find(self, name: str) -> list["_PanelEffect"]:
        """Find a term's grids, or a column's own, or failing that any that have the column."""
        basis = self.model.predictor.basis
        spelled = "".join(str(name).replace("'", '"').split())
        if name in basis.columns:
            having = [grid for grid in self.grids if name in grid.panel.columns]
            alone = [grid for grid in having if len(grid.panel.columns) == 1]
            return alone if alone else having
        label = next((one for one in basis.parts if "".join(one.split()) == spelled), name)
        if label not in basis.parts:
            raise SettingError(
                f"The model has no term or column {name!r}. Its terms are {listing(basis.parts)}."
            )
        own = [grid for grid in self.grids if label in grid.panel.terms]
        if own:
            return own[:MOST_EFFECTS]
        used = basis.powers[basis.parts[label]].sum(axis=0)
        return [self.singles[column] for column, at in basis.columns.items() if used[at]]


@dataclass(eq=False)
class _PanelEffect:
    """A panel at every combination of its axes' values, the last axis running fastest."""

    curves: Curves
    panel: Panel
    rounded: bool = False

    def effect(self, level: float) -> Effect:
        check_level("level", level)
        model = self.curves.model
        is_lost = self._is_lost_in_its_columns
        contrasts = self._interaction if is_lost else self._whole
        effect = contrasts.estimates()
        covariance, freedom = covariance_for_bands(model)
        reach = np.full_like(effect, np.nan)
        if covariance and not _lacks_errors(model, covariance, contrasts.positions):
            reach = (
                special.stdtrit(freedom, (1 + level) / 2) * contrasts.variances(covariance) ** 0.5
            )

        values = zip(("x", "by"), self._axes, self._points.values(), strict=False)
        points = {name: axis.shown(grid) for name, axis, grid in values}
        share = self._point_shares
        apart = np.zeros(len(effect), bool)
        line = self._axes[0]
        if isinstance(line, LineGrid) and line.apart:
            apart[-len(line.apart) :] = True
        kept = np.isfinite(effect).all(axis=1) & (pd.notna(points["x"]) | (share > 0))
        classes = model.predictor.schema.labels if effect.shape[1] > 1 else [None]
        tables = [
            pd.DataFrame(
                {**points, "class": label, "effect": one, "low": one - wide, "high": one + wide}
                | {"share": share, "apart": apart}
            )[kept]
            for label, one, wide in zip(classes, effect.T, reach.T, strict=True)
        ]
        grids = [self] if is_lost else [self, *self.lower]
        dependent = model.estimates.dependent
        return Effect(
            [label for grid in grids for label in grid.panel.titles],
            self._axes,
            pd.concat(tables, ignore_index=True),
            self._shares,
            is_lost,
            dependent is None or not dependent[self.panel.positions].any(),
        )

    def profile(self) -> tuple[Grid, np.ndarray, np.ndarray, np.ndarray]:
        """Give one column's axis, round values on it, their shares, and the effect at each."""
        grid = replace(self, rounded=True)
        return grid._axes[0], grid._axes[0].grid, grid._weights, grid._whole.estimates()

    @property
    def lower(self) -> list["_PanelEffect"]:
        """Those of a pair's columns alone."""
        columns = self.panel.columns
        singles = self.curves.singles
        return [singles[name] for name in columns if name in singles and len(columns) > 1]

    @cached_property
    def size(self) -> float:
        """The standard deviation of what it adds to the other panels."""
        return self._deviation(
            self._interaction if self.lower and not self.cancels else self._whole
        )

    @cached_property
    def cancels(self) -> bool:
        if self.panel.is_product or not self.lower:
            return False
        return max(grid.size for grid in self.lower) > _CANCELLED * self._deviation(self._whole)

    @property
    def _is_lost_in_its_columns(self) -> bool:
        """Whether a pair's columns would drown it, by being far larger or by being cancelled."""
        if self.panel.is_product or not self.lower or self.cancels:
            return False
        if any(pair.cancels for name in self.panel.columns for pair in self.curves.pairs[name]):
            return True
        is_surface = len(set(map(type, self._axes))) == 1
        return is_surface and self.size < _VISIBLE * max(grid.size for grid in self.lower)

    # Its contrasts.

    @cached_property
    def _whole(self) -> Contrasts:
        """All that its columns do together."""
        predictor = self.curves.model.predictor
        positions = [at for grid in (self, *self.lower) for at in grid.panel.positions]
        whole = Contrasts.at(predictor, np.array(positions, np.intp), self._points)
        if self.panel.cycle:
            return whole
        crossed = borrowed(predictor.basis, self.panel)
        products = Contrasts.at(predictor, crossed, self._points)
        whole += products.with_rows(products.rows - Contrasts.at(predictor, crossed, {}).rows)
        for name, values in self._points.items():
            for pair in self.curves.pairs.get(name, ()):
                if pair is not self:
                    whole += pair._margin(name, values)
        return whole

    @cached_property
    def _own(self) -> Contrasts:
        return Contrasts.at(
            self.curves.model.predictor, np.array(self.panel.positions), self._points
        )

    @property
    def _interaction(self) -> Contrasts:
        """A pair's terms, less the averages that its columns' own panels show."""
        rows = self._own.rows.reshape(*self._weights.shape, -1)
        for grid in self.lower:
            other = 1 - self.panel.columns.index(grid.panel.columns[0])
            rows = rows - np.average(rows, other, self._weights.sum(1 - other), keepdims=True)
        return self._own.with_rows(rows.reshape(self._own.rows.shape))

    def _margin(self, name: str, values: np.ndarray) -> Contrasts:
        """Average a pair's terms over its other column, at some values of one, and centre them."""
        own = self.panel.columns.index(name)
        other = self._axes[1 - own]
        weights = self._weights.sum(own)
        others = other.grid[weights > 0]
        weights = weights[weights > 0]
        distinct, inverse = np.unique(values, return_inverse=True)
        given = {name: distinct.repeat(len(others)), other.column: np.tile(others, len(distinct))}
        rows = Contrasts.at(self._own.predictor, np.array(self.panel.positions), given).rows
        means = weights @ rows.reshape(len(distinct), len(others), -1)
        independent = np.outer(self._weights.sum(1), self._weights.sum(0)).ravel()
        return self._own.with_rows(means[inverse] - independent @ self._own.rows)

    def _deviation(self, contrasts: Contrasts) -> float:
        effect = np.nan_to_num(contrasts.estimates())
        weights = self._weights.ravel()
        return float(np.sqrt(weights @ np.square(effect - weights @ effect).mean(axis=1)))

    # Its points.

    @cached_property
    def _axes(self) -> list[Grid]:
        model = self.curves.model
        axes = model.diagnostics.histograms.axes(model.predictor, self.panel)
        return [replace(a, rounded=self.rounded) if isinstance(a, LineGrid) else a for a in axes]

    @cached_property
    def _points(self) -> dict[str, np.ndarray]:
        grids = np.meshgrid(*(axis.grid for axis in self._axes), indexing="ij")
        return dict(zip(self.panel.columns, map(np.ravel, grids), strict=True))

    @cached_property
    def _shares(self) -> np.ndarray | None:
        model = self.curves.model
        axis, *second = self._axes
        counted = level_shares(model.predictor, axis.column)
        if isinstance(axis, LevelGrid) and not second and counted is not None:
            return counted[axis.grid]
        return model.diagnostics.histograms.shares.get(self.panel.key)

    @cached_property
    def _point_shares(self) -> np.ndarray:
        """Divide each bin's share among the points that are in it."""
        located = [axis.locate(self._points[axis.column]) for axis in self._axes]
        if self._shares is None:
            return np.full(len(located[0]), np.nan)
        bins = np.ravel_multi_index(located, self._shares.shape, mode="clip")
        return self._shares.ravel()[bins] / np.bincount(bins)[bins]

    @cached_property
    def _weights(self) -> np.ndarray:
        """The points' shares as a table that adds up to 1. If they are unknown, all count alike."""
        shares = self._point_shares.reshape([len(axis.grid) for axis in self._axes])
        return shares / shares.sum() if shares.sum() > 0 else np.full(shares.shape, 1 / shares.size)


def _lacks_errors(model: Model, covariance: Covariance, terms: np.ndarray) -> bool:
    """Tell whether the fit withheld the error of some coefficient, as for a level with one row."""
    std_err = model.estimates.std_err
    if std_err is None:
        return False
    withheld = covariance.positions[np.isnan(std_err.T.ravel()[covariance.positions])]
    return bool(np.isin(withheld % len(std_err), terms).any())


def covariance_for_bands(model: Model) -> tuple[Covariance | None, float]:
    """Return that of the standard errors, or else a penalised fit's posterior, and its freedom."""
    estimates = model.estimates
    if estimates.covariance:
        return estimates.covariance, estimates.freedom
    if estimates.posterior:
        return estimates.posterior, estimates.freedom
    if estimates.noise and not model.record.settings["l1_ratio"]:  # A lasso's ignores its choosing.
        return estimates.noise.covariance, estimates.noise.freedom
    return None, np.inf
