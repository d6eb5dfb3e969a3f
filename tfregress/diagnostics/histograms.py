"""Where the training rows lie in each panel of the effects."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from tfregress.diagnostics.distributions import Distributions
from tfregress.diagnostics.grids import CycleGrid, Extent, Grid, LevelGrid, LineGrid
from tfregress.diagnostics.importance import importances
from tfregress.diagnostics.panels import Panel, panels_of
from tfregress.diagnostics.smooth_terms import EffectSize, effect_sizes
from tfregress.prediction.predictor import Predictor
from tfregress.rows.block import Block, dense
from tfregress.tables.columns import Column, Kind
from tfregress.terms.category import Category
from tfregress.terms.grouping import Pool
from tfregress.terms.poly import Poly

_MOST_PANELS = 200
# The most levels that an axis has, alone and beside another.
_MOST_LEVELS, _MOST_PAIRED_LEVELS = 200, 20


@dataclass(frozen=True)
class Histograms:
    """Those of the leading panels. An older run folder has none.

    Attributes:
        extents: By numeric column.
        levels: By column, the positions of its commonest levels, in that order.
        shares: By panel, each bin's share of the weight.
        swings: By smooth term, the size of its effect on the same rows. Run folders have this name.
        importances: By column, its share of the variance on those rows, unless they are too many.
        distributions: Those of every column, from which drift is measured.
    """

    extents: dict[str, Extent] = field(default_factory=dict)
    levels: dict[str, list[int]] = field(default_factory=dict)
    shares: dict[str, np.ndarray] = field(default_factory=dict)
    swings: dict[str, EffectSize] = field(default_factory=dict)
    importances: dict[str, float] = field(default_factory=dict)
    distributions: Distributions | None = None

    @classmethod
    def of(cls, predictor: Predictor, rows: Block) -> Self:
        rows = rows.weighted_rows()
        if not len(rows):
            return cls()
        schema, weight = predictor.schema, rows.weight
        counted = cls(
            swings=effect_sizes(predictor, rows),
            importances=importances(predictor, rows),
            distributions=Distributions.of(schema, rows),
        )
        panels = panels_of(predictor, counted.swings)[:_MOST_PANELS]
        wanted = {name for panel in panels for name in panel.columns}
        numeric = {name: at for at, name in enumerate(schema.number_names) if name in wanted}
        numbers = dense(rows.numbers[:, list(numeric.values())]).astype(np.float64)
        values = dict(zip(numeric, numbers.T, strict=True))
        counted.extents.update({name: Extent.of(cells) for name, cells in values.items()})
        values |= dict(zip(schema.levels, rows.codes.T, strict=True))
        for panel in panels:
            for name in set(panel.columns) - set(counted.levels):
                every = _every_level(predictor, panel, name)
                if every and level_shares(predictor, name) is None:
                    weights = np.bincount(every.locate(values[name]) + 1, weight, every.bins + 1)
                    counted.levels[name] = _commonest(weights[1:])[:_MOST_LEVELS].tolist()
            if panel.cycle:
                (name,) = panel.columns
                whole = Extent.of(panel.local(values[name])).whole
                counted.extents[name] = counted.extents[name]._replace(whole=whole)
            axes = counted.axes(predictor, panel)
            bins = np.array([axis.locate(panel.local(values[axis.column])) for axis in axes])
            shares = np.zeros([axis.bins for axis in axes])
            inside = (bins >= 0).all(axis=0)
            np.add.at(shares, tuple(bins[:, inside]), weight[inside] / weight.sum())
            counted.shares[panel.key] = shares.astype(np.float32)
        return counted

    def axes(self, predictor: Predictor, panel: Panel) -> list[Grid]:
        schema = predictor.schema
        is_pair = len(panel.columns) > 1

        def axis(name: str) -> Grid:
            if every := _every_level(predictor, panel, name):
                most = _MOST_PAIRED_LEVELS if is_pair else _MOST_LEVELS
                return replace(every, grid=every.grid[self._commonest(predictor, every)[:most]])
            extent = self.extents.get(name) or _likely_extent(predictor, name)
            if panel.cycle:
                return CycleGrid(name, panel.cycle, extent.whole)
            line = LineGrid(name, extent, Column(name, Kind.DATE) in schema.columns)
            if is_pair:
                return replace(line, coarse=not _every_level(predictor, panel, panel.columns[1]))
            return replace(line, apart=(*panel.spikes(extent.low, extent.high), np.nan))

        return list(map(axis, panel.columns))

    def _commonest(self, predictor: Predictor, every: LevelGrid) -> np.ndarray:
        shares = level_shares(predictor, every.column)
        if shares is not None:
            return _commonest(shares)
        return np.array(self.levels.get(every.column) or range(every.bins))


def level_shares(predictor: Predictor, name: str) -> np.ndarray | None:
    """Return the shares of a category's levels in all the rows, if some term has counted them."""
    categories = (term for term in predictor.basis.terms if isinstance(term, Category))
    return next(
        (one.shares for term in categories for one in term.levels if one.column == name), None
    )


def _every_level(predictor: Predictor, panel: Panel, name: str) -> LevelGrid | None:
    """Lay out all of a column's levels, if it has levels in this panel."""
    schema = predictor.schema
    if name in predictor.basis.pools:
        return _pooled_levels(name, predictor.basis.pools[name])
    if levels := schema.levels.get(name):
        return LevelGrid(name, np.arange(len(levels)), len(levels), levels)
    values = panel.level_values(name)
    if values is not None:
        return LevelGrid(
            name, values, len(values), is_date=Column(name, Kind.DATE) in schema.columns
        )
    return None


def _pooled_levels(name: str, pool: Pool) -> LevelGrid:
    """Lay out the common levels, and then the first rare one under the name of the pool."""
    codes = np.unique(pool.lookup, return_index=True)[1]
    names = tuple(pool.names[level] for level in pool.lookup[:-1])
    return LevelGrid(name, codes, len(codes), names, stand_ins=codes[pool.lookup])


def _commonest(weights: np.ndarray) -> np.ndarray:
    return np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]


def _likely_extent(predictor: Predictor, name: str) -> Extent:
    """Without a histogram, reach two deviations from the mean, or else half the mean."""
    mean = predictor.basis.fill[predictor.schema.number_names.index(name)]
    reach = abs(mean) / 2 or 1
    for term in predictor.basis.terms:
        scaling = term.column_scaling if isinstance(term, Poly) else term.scaling
        if scaling and name in term.columns and (term.plain or isinstance(term, Poly)):
            reach = 2 * scaling.scale[list(term.columns).index(name)]
    return Extent(float(mean - reach), float(mean + reach))
