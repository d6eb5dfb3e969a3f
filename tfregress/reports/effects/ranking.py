"""Which columns matter most in a model, and the contrast that sums each one up."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tfregress.diagnostics.grids import Grid, LevelGrid, LineGrid, as_dates
from tfregress.diagnostics.importance import importances_if_uncorrelated
from tfregress.errors import listing
from tfregress.process.forks import cached_property
from tfregress.reports import text
from tfregress.reports.effects.coefficients import (
    LABEL_WIDTH,
    LEVEL_WIDTH,
    CoefficientTable,
    ratio_of,
)
from tfregress.reports.effects.curves import Curves
from tfregress.reports.effects.smooth_table import SmoothTable
from tfregress.runs.model import Model

#: What the linear predictor is, by the family's link.
_SCALES = {
    "identity": "the predictions",
    "log": "the log of the predictions",
    "logit": "the log odds",
    "multinomial logit": "the log odds",
}
# The share of the rows at either end of a curve that is too rare to sum it up.
_TAIL = 0.01
# A category is of groups, such as people or firms, if it has more levels than this, or if no level
# has more than this share of the rows.
_MANY_LEVELS, _SMALL_LEVEL = 100, 1 / 16


@dataclass(frozen=True)
class Contrast:
    """A coefficient, what it compares, and any odds or rate ratio.

    Attributes:
        brief: The meaning without its levels' numbers of rows, if it names levels.
    """

    meaning: str
    coef: float = np.nan
    ratio: Any = np.nan
    p_value: float = np.nan
    std_err: float = np.nan
    brief: str = ""

    def qualified(self, words: str) -> "Contrast":
        """Add some words to the end of its meaning."""
        brief = f"{self.brief}, {words}" if self.brief else ""
        return replace(self, meaning=f"{self.meaning}, {words}", brief=brief)


@dataclass(frozen=True)
class Effects:
    """A model's columns in their order, with the tables and curves that say more of them."""

    model: Model
    _plainest: dict[str, Contrast] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.model)

    @cached_property
    def smooths(self) -> SmoothTable:
        return SmoothTable(self.model)

    @cached_property
    def coefficients(self) -> CoefficientTable:
        return CoefficientTable(self.model, self.smooths.replaced)

    @property
    def shares(self) -> dict[str, float]:
        model = self.model
        if measured := model.diagnostics.histograms.importances:
            return measured
        return importances_if_uncorrelated(model.predictor, model.effect_sizes)

    @cached_property
    def ranking(self) -> pd.Series:
        """The columns' shares, the largest first, but those of `groups` after all the others."""
        shares = pd.Series(self.shares).sort_values(ascending=False, kind="stable")
        return shares.iloc[np.argsort(shares.index.isin(self.groups), kind="stable")]

    def ranking_key(self, shown: int) -> str:
        """Say what the shares of the first few columns are."""
        count = len(self.ranking)
        which = f"Top {shown} of {count:,} columns" if count > shown else "Columns"
        return f"{which} by share of the variance of {self.unit}. {self.groups_key}".strip()

    @cached_property
    def groups(self) -> list[str]:
        """The categories with an effect for each of many small groups, as a panel has.

        They are there to be held still, and no two of their levels sum them up.
        """
        predictor = self.model.predictor
        found = [
            name
            for name in predictor.schema.levels
            if name in predictor.basis.columns
            and (
                self._level_count(name) > _MANY_LEVELS or self._largest_level(name) <= _SMALL_LEVEL
            )
        ]
        return found if len(found) < len(predictor.basis.columns) else []

    def _level_count(self, name: str) -> int:
        """Levels that are pooled count as one."""
        return len(
            self.coefficients.level_names.get(name, self.model.predictor.schema.levels[name])
        )

    def _largest_level(self, name: str) -> float:
        levels = self.coefficients.levels
        return levels[name].shares.max() if name in levels else 1

    @cached_property
    def other_terms(self) -> np.ndarray:
        """The listed terms but for the levels of `groups`, and the intercept, which is one's."""
        table = self.coefficients
        own = [np.r_[table.levels[name].span] for name in self.groups if name in table.levels]
        if not own:
            return table.listed_terms
        return np.setdiff1d(table.listed_terms, np.concatenate([[0], *own]))

    @property
    def groups_key(self) -> str:
        """Say which categories are put last."""

        def spell(name: str) -> str:
            count = self._level_count(name)
            return f"{count:,} levels of {text.cut(name)} (share {self.ranking[name]:.0%})"

        if not self.groups:
            return ""
        return f"The model also has an effect for each of the {listing(self.groups, spell)}."

    @property
    def unit(self) -> str:
        if self.model.diagnostics.histograms.importances:
            return self.scale
        return f"{self.scale}, taking the columns as uncorrelated"

    @property
    def scale(self) -> str:
        return _SCALES.get(self.model.predictor.family.link, "the linear predictor")

    def strongest(self, name: str) -> Contrast:
        """Return the contrast that best sums up a column."""
        if name in self.coefficients.levels:
            return self._for_class(*self._strongest_level(name))
        if label := self.smooths.largest_of(name):
            return Contrast(f"{text.cut(label, 48)}, edf {self.smooths.edf(label)}")
        return self._for_class(*self._strongest_term(name))

    def plainest(self, name: str) -> Contrast:
        """Return the strongest contrast, or for a smooth effect its highest against its lowest."""
        if name in self.groups:
            return Contrast(f"one for each of {self._level_count(name):,} levels")
        if name not in self._plainest:
            is_curve = (
                name not in self.coefficients.levels
                and self.smooths.largest_of(name) is not None
                and name in self.curves.singles
            )
            self._plainest[name] = self._extremes(name) if is_curve else self.strongest(name)
        return self._plainest[name]

    def _extremes(self, name: str) -> Contrast:
        """Compare the ends of an effect, among the values that leave 1% of the rows beyond them.

        If that leaves only one value, as in a column that is nearly always 0, all values count.
        """
        for pair in self.curves.pairs.get(name, ()):
            if pair.cancels:  # Its own curve is then of rows that do not occur.
                (other,) = set(pair.panel.columns) - {name}
                return Contrast(f"only together with {text.cut(other, LEVEL_WIDTH)}")
        axis, values, shares, effect = self.curves.singles[name].profile()
        known = np.isfinite(values) & np.isfinite(effect).all(axis=1)
        if isinstance(axis, LevelGrid):
            usual = known & (shares >= min(_TAIL, shares.max() / 10))
        else:
            order = np.argsort(values)
            values, shares, effect, known = (a[order] for a in (values, shares, effect, known))
            below = np.cumsum(shares)
            usual = known & (below >= _TAIL) & (below - shares <= 1 - _TAIL)
        if np.count_nonzero(usual) < 2:
            usual = known & (shares > 0)
        if np.count_nonzero(usual) < 2:
            return self.strongest(name)
        values, effect = values[usual], effect[usual]
        output = int(np.ptp(effect, axis=0).argmax())
        ends = [effect[:, output].argmax(), effect[:, output].argmin()]
        if ends[0] == ends[1]:  # The effect is flat.
            ends[1] = len(values) - 1
        if not isinstance(axis, LevelGrid):
            ends.sort(reverse=True)
        gap = effect[ends[0], output] - effect[ends[1], output]
        one, other = (_spelled_value(axis, value) for value in values[ends])
        meaning = (
            f"{one} against {other}" if isinstance(axis, LevelGrid) else f"from {other} to {one}"
        )
        if any(grid.panel.cycle and name in grid.panel.columns for grid in self.curves.grids):
            meaning += ", besides its seasons"
        return self._for_class(Contrast(meaning, gap, ratio_of(gap)), output)

    def _for_class(self, contrast: Contrast, output: int) -> Contrast:
        schema = self.model.predictor.schema
        if schema.outputs == 1:
            return contrast
        return contrast.qualified(f"for {text.cut(schema.labels[output], LABEL_WIDTH)}")

    def _strongest_level(self, name: str) -> tuple[Contrast, int]:
        """Of more than two levels, find the one that moves rows most from the commonest."""
        table = self.coefficients
        levels = table.levels[name]
        terms, shares = np.r_[levels.span], levels.shares
        reference = levels.first if len(shares) <= 2 else int(shares.argmax())
        against = table.level_name(name, reference)
        against_briefly = table.level_name(name, reference, counted=False)
        if len(shares) == 1:
            return Contrast(f"always {against}", brief=f"always {against_briefly}"), 0
        gaps = table.coef[terms] - table.coef[terms[reference]]
        pull = np.nan_to_num(shares[:, None] * abs(gaps), nan=-1)
        pull[reference] = -2
        level, output = divmod(int(pull.argmax()), pull.shape[1])
        contrast = Contrast(
            f"{table.level_name(name, level)} against {against}",
            gaps[level, output],
            ratio_of(gaps[level, output]),
            brief=f"{table.level_name(name, level, counted=False)} against {against_briefly}",
        )
        if reference == table.references.get(name):
            p_value, std_err = table.test(terms[level], output)
            contrast = replace(contrast, p_value=p_value, std_err=std_err)
        if len(self.model.predictor.basis.coefficients_of(name)) > len(terms):
            is_banded = name not in self.model.predictor.schema.levels
            contrast = contrast.qualified(
                f"before its {'other terms' if is_banded else 'interactions'}"
            )
        return contrast, output

    def _strongest_term(self, name: str) -> tuple[Contrast, int]:
        """Of the coefficients that involve a column, find the largest in standardised units."""
        predictor = self.model.predictor
        schema = predictor.schema
        terms = predictor.basis.coefficients_of(name)
        row, output = divmod(int(abs(predictor.coef[terms]).argmax()), schema.outputs)
        term = terms[row]
        coef = self.coefficients.coef[term, output]
        test = self.coefficients.test(term, output)
        label = text.cut(predictor.term_names[term], LEVEL_WIDTH)
        if len(terms) > 1:
            return Contrast(f"of {label}, one of {len(terms)} terms", coef, np.nan, *test), output
        if np.isnan(coef):
            return Contrast("not identified"), output
        meaning = "per day" if name in schema.date_names else "per unit"
        if not self.coefficients.is_lone_slope[term]:
            meaning = f"per unit of {label}"
        return Contrast(meaning, coef, ratio_of(coef), *test), output


def _spelled_value(axis: Grid, value: float) -> str:
    if isinstance(axis, LevelGrid):
        return text.cut(axis.shown(np.array([value]))[0], LEVEL_WIDTH)
    assert isinstance(axis, LineGrid)
    if axis.is_date:
        return str(np.datetime_as_string(as_dates(np.array(value)), "auto"))
    return f"{value + 0.0:.15g}"
