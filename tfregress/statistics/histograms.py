"""Where the training rows lie in each panel, which is all that a run keeps of them."""

import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tfregress.rows.block import Block, dense
from tfregress.rows.runtime import Arrays
from tfregress.rows.source import Source
from tfregress.statistics.axes import Axis, Cycle, Extent, Line, Names
from tfregress.statistics.panels import Panel, panels_of
from tfregress.tables.columns import Kind
from tfregress.terms.polynomial import Polynomial
from tfregress.terms.predictor import Predictor

_MOST_PANELS = 200
# The sample has as many rows as fill so many cells, within these limits.
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**16, 200, 8192
# The most levels that an axis has, alone and beside another.
_MOST_LEVELS, _MOST_PAIRED_LEVELS = 1000, 20


@dataclass(frozen=True)
class Histograms:
    """Those of the leading panels. An older run folder has none.

    Attributes:
        extents: By numeric column.
        levels: By categorical column, the codes of its commonest levels, in that order.
        shares: By panel, each bin's share of the weight.
    """

    extents: dict[str, Extent] = field(default_factory=dict)
    levels: dict[str, list[int]] = field(default_factory=dict)
    shares: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, predictor: Predictor, rows: Block) -> Self:
        schema, panels = predictor.schema, panels_of(predictor)[:_MOST_PANELS]
        if not len(rows := rows.weighted_rows()):
            return cls()
        wanted, weight = {n for panel in panels for n in panel.columns}, rows.weight
        numeric = {name: at for at, name in enumerate(schema.number_names) if name in wanted}
        numbers = dense(rows.numbers[:, list(numeric.values())]).astype(np.float64)
        values, counted = dict(zip(numeric, numbers.T, strict=True)), cls()
        counted.extents.update({name: Extent.of(cells) for name, cells in values.items()})
        for name, codes in zip(schema.levels, rows.codes.T, strict=True):
            values[name] = codes
            counted.levels[name] = _commonest(np.bincount(codes, weight))[:_MOST_LEVELS].tolist()
        for panel in panels:
            axes = counted.axes(predictor, panel)
            bins = np.array([axis.locate(values[axis.column]) for axis in axes])
            shares, inside = np.zeros([axis.bins for axis in axes]), (bins >= 0).all(axis=0)
            np.add.at(shares, tuple(bins[:, inside]), weight[inside] / weight.sum())
            counted.shares[panel.key] = shares.astype(np.float32)
        return counted

    def axes(self, predictor: Predictor, panel: Panel) -> list[Axis]:
        schema, is_pair = predictor.schema, len(panel.columns) > 1

        def axis(name: str) -> Axis:
            if name in schema.levels:
                most = _MOST_PAIRED_LEVELS if is_pair else _MOST_LEVELS
                return Names(name, schema.levels[name], self._codes(predictor, name)[:most])
            extent = self.extents.get(name) or _likely_extent(predictor, name)
            if panel.cycle:
                return Cycle(name, panel.cycle, extent.whole)
            line = Line(name, extent, schema.columns[schema.names.index(name)].kind == Kind.DATE)
            if is_pair:
                return replace(line, coarse=panel.columns[1] not in schema.levels)
            return replace(line, apart=(*panel.spikes, np.nan))

        return list(map(axis, panel.columns))

    def _codes(self, predictor: Predictor, name: str) -> np.ndarray:
        if (shares := level_shares(predictor, name)) is not None:
            return _commonest(shares)
        return np.array(self.levels.get(name) or range(len(predictor.schema.levels[name])))

    def to_arrays(self) -> dict[str, Any]:
        index = {"extents": self.extents, "levels": self.levels, "panels": list(self.shares)}
        arrays = {f"histogram_{at}": shares for at, shares in enumerate(self.shares.values())}
        return arrays | {"histograms": np.array(json.dumps(index).encode())}

    @classmethod
    def from_arrays(cls, saved: Mapping[str, Any]) -> Self:
        if "histograms" not in saved:
            return cls()
        index = json.loads(saved["histograms"].item())
        extents = {name: Extent(*extent) for name, extent in index["extents"].items()}
        shares = {key: saved[f"histogram_{at}"] for at, key in enumerate(index["panels"])}
        return cls(extents, index["levels"], shares)


class Census:
    """Histograms that are counted when they are first needed, so that a fit does not wait.

    Until then it holds a sample of the rows. A pickle or a copy holds only the histograms.
    """

    def __init__(self, count: Callable[[], Histograms] = Histograms) -> None:
        self._count = count

    @classmethod
    def of(cls, predictor: Predictor, source: Source) -> Self:
        rows = _CELLS // max(len(predictor.schema.columns), 1)
        if not predictor.basis.is_plain:
            rows = _MOST_ROWS  # Surfaces need more, and such a fit takes longer anyway.
        sample = _sample(source, min(max(rows, _FEWEST_ROWS), _MOST_ROWS))
        return cls(functools.partial(Histograms.of, predictor, sample))

    @functools.cached_property
    def histograms(self) -> Histograms:
        counted, self._count = self._count(), Histograms
        return counted

    def __getstate__(self) -> dict[str, Any]:
        return {"histograms": self.histograms}


def level_shares(predictor: Predictor, name: str) -> np.ndarray | None:
    """Return the shares of a category's levels in all the rows, if some term has counted them."""
    return next((one.shares for one in predictor.basis.levels if one.column == name), None)


def _commonest(weights: np.ndarray) -> np.ndarray:
    return np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]


def _sample(source: Source, most: int) -> Block:
    """Take a row from each of `most` equal runs, the same however the workers share them.

    The place in the run moves by the golden ratio, since a fixed stride may meet one weekday only.
    """
    total, own = source.place_in_team()
    if total <= most:
        chosen = np.arange(total)
    else:
        chosen = (_places(most) * total).astype(np.intp)
        chosen[-1] = total - 1
    if source.runtime.team.size == 1:
        return source.take(chosen)
    chosen = chosen[(own.start <= chosen) & (chosen < own.stop)] - own.start

    def take() -> Arrays:
        if not len(chosen):
            return ()
        rows = source.take(chosen)
        return dense(rows.numbers), rows.codes, np.zeros(len(rows)), rows.weight

    return Block.concatenate([Block(*part) for part in source.runtime.team.share(take) if part])


@functools.lru_cache(4)
def _places(count: int) -> np.ndarray:
    runs = np.arange(count)
    return (runs + runs * (5**0.5 - 1) / 2 % 1) / count


def _likely_extent(predictor: Predictor, name: str) -> Extent:
    """Without a histogram, reach two deviations from the mean, or else half the mean."""
    mean = predictor.basis.fill[predictor.schema.number_names.index(name)]
    reach = abs(mean) / 2 or 1
    for term in predictor.basis.terms:
        scaling = term.column_scaling if isinstance(term, Polynomial) else term.scaling
        if scaling and name in term.columns and (term.plain or isinstance(term, Polynomial)):
            reach = 2 * scaling.scale[list(term.columns).index(name)]
    return Extent(float(mean - reach), float(mean + reach))
