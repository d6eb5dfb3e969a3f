"""What each column does in a model: its coefficients as contrasts, and how much it matters.

A penalised fit has a coefficient for every level, and only their differences mean anything. So a
level is always shown against a reference level, which is named with its number of rows.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfregress.diagnostics.grids import Axis, LevelGrid, LineGrid, as_dates
from tfregress.diagnostics.importance import importances_if_uncorrelated
from tfregress.errors import listing
from tfregress.families.gamma import Gamma
from tfregress.families.logged import Logged
from tfregress.families.tweedie import Tweedie
from tfregress.process.forks import cached_property
from tfregress.reports import text
from tfregress.reports.curves import Curves
from tfregress.reports.smooths import edf_of
from tfregress.runs.model import Model
from tfregress.tables.columns import MISSING_LEVEL, Kind
from tfregress.terms.term import Levels

#: What the linear predictor is, by the family's link.
_SCALES = {
    "identity": "the predictions",
    "log": "the log of the predictions",
    "logit": "the log odds",
    "multinomial logit": "the log odds",
}
#: What `exp(coef)` is, for the links where it means something.
_RATIOS = {"log": "rate ratio", "logit": "odds ratio"}
# The share of the rows at either end of a curve that is too rare to sum it up.
_TAIL = 0.01
# A category is of groups, such as people or firms, if it has more levels than this, or if no level
# has more than this share of the rows.
_MANY_LEVELS, _SMALL_LEVEL = 100, 1 / 16
# The widths to which a level and a class's label are cut.
_LEVEL, _LABEL = 26, 12


class Contrast(NamedTuple):
    """A coefficient, what it compares, and any odds or rate ratio.

    Attributes:
        brief: The `meaning` without its levels' numbers of rows, if it names levels.
    """

    meaning: str
    coef: float = np.nan
    ratio: Any = np.nan
    p_value: float = np.nan
    std_err: float = np.nan
    brief: str = ""


@dataclass(frozen=True)
class Effects:
    """The effects of a run's columns."""

    run: Model
    _plainest: dict[str, Contrast] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def curves(self) -> Curves:
        return Curves(self.run)

    @property
    def shares(self) -> dict[str, float]:
        run = self.run
        measured = run.diagnostics.histograms.importances
        return measured or importances_if_uncorrelated(run.predictor, run.swings)

    @cached_property
    def ranking(self) -> pd.Series:
        """The columns' shares, the largest first, but those of `groups` after all the others."""
        shares = pd.Series(self.shares).sort_values(ascending=False, kind="stable")
        return shares.iloc[np.argsort(shares.index.isin(self.groups), kind="stable")]

    @cached_property
    def groups(self) -> list[str]:
        """The categories with an effect for each of many small groups, as a panel has.

        They are there to be held still, and no two of their levels sum them up.
        """
        predictor = self.run.predictor
        found = [
            name
            for name, levels in predictor.schema.levels.items()
            if name in predictor.basis.columns
            and (len(levels) > _MANY_LEVELS or self._largest_level(name) <= _SMALL_LEVEL)
        ]
        return found if len(found) < len(predictor.basis.columns) else []

    def _largest_level(self, name: str) -> float:
        return self._levels[name].shares.max() if name in self._levels else 1

    @property
    def groups_key(self) -> str:
        """Say which categories are put last."""
        levels = self.run.predictor.schema.levels

        def spell(name: str) -> str:
            return (
                f"{len(levels[name]):,} levels of {text.cut(name)} (share {self.ranking[name]:.0%})"
            )

        named = listing(self.groups, spell)
        return named and f"The model also has an effect for each of the {named}."

    @property
    def unit(self) -> str:
        if self.run.diagnostics.histograms.importances:
            return self.scale
        return f"{self.scale}, taking the columns as uncorrelated"

    @property
    def scale(self) -> str:
        return _SCALES.get(self._link, "the linear predictor")

    def strongest(self, name: str) -> Contrast:
        """Return the contrast that best sums up a column."""
        if name not in self._levels and (smooth := self._largest_smooth(name)):
            return Contrast(f"{text.cut(smooth, 48)}, edf {edf_of(self.run, smooth)}")
        find = self._strongest_level if name in self._levels else self._strongest_term
        return self._for_class(*find(name))

    def plainest(self, name: str) -> Contrast:
        """Return the strongest contrast, or for a smooth effect its highest against its lowest."""
        if name in self.groups:
            return Contrast(
                f"one for each of {len(self.run.predictor.schema.levels[name]):,} levels"
            )
        if name not in self._plainest:
            is_smooth = name not in self._levels and self._largest_smooth(name)
            is_curve = is_smooth and name in self.curves.singles
            self._plainest[name] = self._extremes(name) if is_curve else self.strongest(name)
        return self._plainest[name]

    def _extremes(self, name: str) -> Contrast:
        """Compare the ends of an effect, among the values that leave 1% of the rows beyond them.

        If that leaves only one value, as in a column that is nearly always 0, all values count.
        """
        for pair in self.curves.pairs.get(name, ()):
            if pair.cancels:  # Its own curve is then of rows that do not occur.
                (other,) = set(pair.panel.columns) - {name}
                return Contrast(f"only together with {text.cut(other, _LEVEL)}")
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
        return self._for_class(Contrast(meaning, gap, _ratio(gap)), output)

    def _for_class(self, contrast: Contrast, output: int) -> Contrast:
        if (schema := self.run.predictor.schema).outputs == 1:
            return contrast
        label = text.cut(schema.labels[output], _LABEL)
        brief = f"{contrast.brief}, for {label}" if contrast.brief else ""
        return contrast._replace(meaning=f"{contrast.meaning}, for {label}", brief=brief)

    def _largest_smooth(self, name: str) -> str | None:
        terms, swings = self.run.predictor.basis.terms, self.run.swings
        labels = [term.label for term in terms if term.is_smooth and name in term.columns]
        return max(labels, key=lambda label: swings.get(label, (0,)), default=None)

    def _strongest_level(self, name: str) -> tuple[Contrast, int]:
        """Of more than two levels, find the one that moves rows most from the commonest."""
        terms, shares = self._terms_of(name), self._levels[name].shares
        reference = self._levels[name].first if len(shares) <= 2 else int(shares.argmax())
        against = self._level(name, reference)
        briefly_against = self._level(name, reference, brief=True)
        if len(shares) == 1:
            return Contrast(f"always {against}", brief=f"always {briefly_against}"), 0
        gaps = self._coef[terms] - self._coef[terms[reference]]
        pull = np.nan_to_num(shares[:, None] * abs(gaps), nan=-1)
        pull[reference] = -2
        level, output = divmod(int(pull.argmax()), pull.shape[1])
        gap, is_tested = gaps[level, output], reference == self._references.get(name)
        test = self._test(terms[level], output) if is_tested else (np.nan, np.nan)
        meaning = f"{self._level(name, level)} against {against}"
        brief = f"{self._level(name, level, brief=True)} against {briefly_against}"
        if len(self.run.predictor.basis.coefficients_of(name)) > len(terms):
            meaning += ", before its interactions"
            brief += ", before its interactions"
        return Contrast(meaning, gap, _ratio(gap), *test, brief), output

    def _strongest_term(self, name: str) -> tuple[Contrast, int]:
        """Of the coefficients that involve a column, find the largest in standardised units."""
        predictor, schema = self.run.predictor, self.run.predictor.schema
        terms = predictor.basis.coefficients_of(name)
        row, output = divmod(int(abs(predictor.coef[terms]).argmax()), schema.outputs)
        term = terms[row]
        coef, test = self._coef[term, output], self._test(term, output)
        if not self._is_lone_slope[term]:
            meaning = (
                f"of {text.cut(predictor.term_names[term], _LEVEL)}, one of {len(terms)} terms"
            )
            return Contrast(meaning, coef, np.nan, *test), output
        if np.isnan(coef):
            return Contrast("not identified"), output
        is_date = schema.columns[schema.names.index(name)].kind == Kind.DATE
        return Contrast("per day" if is_date else "per unit", coef, _ratio(coef), *test), output

    def ranking_key(self, shown: int) -> str:
        """Say what the shares of the first few columns are."""
        count = len(self.ranking)
        which = f"Top {shown} of {count:,} columns" if count > shown else "Columns"
        return f"{which} by share of the variance of {self.unit}. {self.groups_key}".strip()

    # The table of coefficients.

    @cached_property
    def listed_terms(self) -> np.ndarray:
        """The positions of the coefficients that mean something one by one."""
        basis = self.run.predictor.basis
        hidden = basis.is_smooth.copy()
        # The intercept too depends on how the smooth terms' bases are turned.
        hidden[0] = basis.has_smooths or not self._intercept
        hidden[list(self._held_cells)] = True
        for name, span, shares in basis.levels:
            hidden[span] |= (shares == 0) | (np.arange(len(shares)) == self._references.get(name))
        return np.flatnonzero(~hidden)

    @cached_property
    def other_terms(self) -> np.ndarray:
        """The `listed_terms` but for the levels of `groups`, and the intercept, which is one's."""
        own = [self._terms_of(name) for name in self.groups if name in self._levels]
        return np.setdiff1d(self.listed_terms, np.concatenate([[0], *own]) if own else [])

    @property
    def listed_outputs(self) -> range:
        return range(self._has_reference_class, self.run.predictor.schema.outputs)

    @property
    def headings(self) -> list[str]:
        return list(self._columns)

    def term_names(self, terms: np.ndarray, most: int) -> list[str]:
        """Name some coefficients in `most` cells, which a column and its level share."""
        predictor = self.run.predictor
        names = predictor.term_names
        spelled = {term: text.cut(names[term], most) for term in terms}
        for name, span, _ in predictor.basis.levels:
            for term in terms[(span.start <= terms) & (terms < span.stop)]:
                level = predictor.schema.levels[name][term - span.start]
                level = _spelled(level, max(most // 2, most - 1 - text.width(name)))
                spelled[term] = f"{text.cut(name, most - 1 - text.width(level))}={level}"
        return list(spelled.values())

    def cells(self, term: int, output: int) -> list[str]:
        """Spell what stands under `headings` for one coefficient."""
        spell = {"coef": text.number, "p_value": text.p_value, self.ratio_name: text.ratio}
        return [
            spell.get(heading, lambda value: text.number(value, 4))(values[term, output])
            for heading, values in self._columns.items()
        ]

    def by_class(self, terms: np.ndarray, most: int) -> list[list[str]]:
        """Tabulate some coefficients of a softmax with a column for each class."""
        labels = [text.cut(label, _LABEL) for label in self.run.predictor.schema.labels]
        named = zip(self.term_names(terms, most), self._columns["coef"][terms], strict=True)
        return [["", *labels], *([name, *map(text.number, coef)] for name, coef in named)]

    def references(self, most: int, but: Collection[str] = ()) -> str:
        """Name the reference levels of the first few categories."""

        def spell(name: str) -> str:
            return f"{text.cut(name)}={self._level(name, self._references[name])}"

        named = listing([name for name in self._references if name not in but], spell, most)
        return named and f"Levels are against {named}."

    @property
    def reference_class(self) -> str:
        labels = self.run.predictor.schema.labels
        return f"Classes are against {text.cut(labels[0])}." if self._has_reference_class else ""

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        coef = self.run.predictor.basis.against_references(self._coef, self._intercept)
        columns = self._statistics | {"coef": coef}
        if self.ratio_name:
            is_ratio = self._is_lone_slope.copy()
            for name in self._references:  # Levels that have no reference are not ratios.
                is_ratio[self._levels[name].span] = True
            columns[self.ratio_name] = np.where(is_ratio[:, None], _ratio(coef), np.nan)
        return columns

    @property
    def _coef(self) -> np.ndarray:
        """The coefficients in the data's own units, with NaN for one that is not identified."""
        return self._statistics["coef"]

    @cached_property
    def _references(self) -> dict[str, int]:
        """Each category's reference level. Without an intercept, the first category has none."""
        sets = self.run.predictor.basis.with_references(self._intercept)
        return {levels.column: levels.first for levels in sets}

    @cached_property
    def _held_cells(self) -> set[int]:
        """The coefficients of interactions that the fit held at zero, like reference levels."""
        held = self.run.predictor.basis.redundant
        return {position for position in held if not self.run.estimates.coef[position].any()}

    @cached_property
    def _is_lone_slope(self) -> np.ndarray:
        """Mask the slopes of the columns that enter the model in no other way."""
        basis = self.run.predictor.basis
        shared = basis.powers.sign().sum(axis=0) > 1
        return basis.is_slope & (basis.powers @ shared == 0)

    @cached_property
    def _statistics(self) -> dict[str, np.ndarray]:
        """The summary's columns, each as `[terms, outputs]`."""
        summary = self.run.estimates.table(self.run.predictor, intercept=True)
        return {
            heading: summary[heading].to_numpy().reshape(self.run.estimates.coef.T.shape).T
            for heading in ("coef", "std_err", "p_value", "ci_low", "ci_high")
            if heading in summary
        }

    def _test(self, term: int, output: int) -> tuple[float, float]:
        """Give a coefficient's p-value and standard error, if the fit has them."""
        known = self._statistics
        if "std_err" not in known:
            return np.nan, np.nan
        return known["p_value"][term, output], known["std_err"][term, output]

    def _level(self, name: str, level: int, brief: bool = False) -> str:
        """Name a level with its number of rows, or its share of the weight if rows differ in it."""
        record, shares = self.run.record, self._levels[name].shares
        rows = shares * record.rows
        weighted = "class_weight" in record.settings or record.data.get("weights")
        spelled = _spelled(self.run.predictor.schema.levels[name][level], _LEVEL)
        if weighted or not np.allclose(rows, rows.round(), rtol=1e-9):
            return f"{spelled} ({100 * shares[level]:.3g}% by weight)"
        unit = "row" if round(rows[level]) == 1 else "rows"
        return spelled if brief else f"{spelled} ({rows[level]:,.0f} {unit})"

    def _terms_of(self, name: str) -> np.ndarray:
        return np.r_[self._levels[name].span]

    @cached_property
    def _levels(self) -> dict[str, Levels]:
        return {levels.column: levels for levels in self.run.predictor.basis.levels}

    @property
    def _intercept(self) -> bool:
        return self.run.record.settings["fit_intercept"]

    @property
    def _has_reference_class(self) -> bool:
        """Whether the first of several classes is held at zero, as it is without a penalty."""
        first, *others = np.nan_to_num(self._coef[~self.run.predictor.basis.is_smooth]).T
        return bool(others) and not (self.run.record.alpha or first.any())

    @property
    def _link(self) -> str:
        return self.run.predictor.family.link

    @property
    def ratio_name(self) -> str:
        family = self.run.predictor.family
        is_amount = isinstance(family, Logged | Gamma | Tweedie)
        return "ratio" if is_amount else _RATIOS.get(self._link, "")


def _spelled(level: str, most: int) -> str:
    return "(missing)" if level == MISSING_LEVEL else text.cut(level, most)


def _spelled_value(axis: Axis, value: float) -> str:
    if isinstance(axis, LevelGrid):
        return text.cut(axis.shown(np.array([value]))[0], _LEVEL)
    assert isinstance(axis, LineGrid)
    if axis.is_date:
        return str(np.datetime_as_string(as_dates(np.array(value)), "auto"))
    return f"{value + 0.0:.15g}"


def _ratio(coef: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(coef)
