"""What each column does in a model: its coefficients as contrasts, and how much it matters.

A penalised fit has a coefficient for every level, and only their differences mean anything. So a
level is always shown against a reference level, which is named with its number of rows.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tfregress.families.gamma import Gamma
from tfregress.families.logged import Logged
from tfregress.families.tweedie import Tweedie
from tfregress.reports import text
from tfregress.reports.smooths import edf_of, smooth_table
from tfregress.runs.run import Run
from tfregress.statistics.importance import importances_if_uncorrelated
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
_MOST_LINES = 16
_MOST_COLUMNS = 12
_MOST_CLASSES_ABREAST = 5
# The widths to which a level and a class's label are cut.
_LEVEL, _LABEL = 26, 12


class Contrast(NamedTuple):
    """A coefficient, what it compares, and any odds or rate ratio."""

    meaning: str
    coef: float = np.nan
    ratio: Any = np.nan
    p_value: float = np.nan


@dataclass(frozen=True)
class Effects:
    """The effects of a run's columns.

    Attributes:
        measured: Each column's importance, if it was measured on the rows of the fit.
    """

    run: Run
    measured: dict[str, float] | None = None

    @cached_property
    def ranking(self) -> pd.Series:
        run = self.run
        shares = pd.Series(self.measured or importances_if_uncorrelated(run.predictor, run.swings))
        return shares.sort_values(ascending=False, kind="stable", key=abs)

    @property
    def unit(self) -> str:
        return self._scale + ", taking the columns as uncorrelated" * (not self.measured)

    @property
    def _scale(self) -> str:
        return _SCALES.get(self._link, "the linear predictor")

    def describe(self) -> str:
        """Tabulate every term if they fit on a screen, and otherwise the leading columns."""
        is_smooth = self.run.predictor.basis.is_smooth
        table = self._table() if not is_smooth[1:].all() else ""
        if table and self._has_reference_class:
            table += f"\nClasses are against {text.cut(self.run.predictor.schema.labels[0])}."
        if not is_smooth.any():
            return table
        smooths = smooth_table(self.run, self._scale)
        return "\n\n".join(filter(None, [smooths, table, self._shares()]))

    def _table(self) -> str:
        schema, basis = self.run.predictor.schema, self.run.predictor.basis
        terms = np.count_nonzero(~basis.is_smooth) - len(self._levels) - len(self._held_cells)
        abreast = schema.outputs <= _MOST_CLASSES_ABREAST and self.run.estimates.std_err is None
        if terms * (1 if abreast else schema.outputs - self._has_reference_class) > _MOST_LINES:
            return self._leading_columns()
        lines = [self._every_term(abreast and schema.outputs > 1)]
        if references := [
            f"{text.cut(name)}={self._level(name, level)}"
            for name, level in self._references.items()
        ]:
            lines.append(text.wrap(f"Levels are against {', '.join(references)}."))
        return "\n".join(filter(None, [*lines, "" if basis.has_smooths else self._shares()]))

    def _shares(self) -> str:
        if len(self.ranking) < 2:
            return ""
        leading = self.ranking.iloc[:_MOST_LINES]
        ranked = [f"{text.cut(name)} {part:z.0%}" for name, part in leading.items()]
        if others := len(self.ranking) - len(leading):
            ranked.append(f"and {others:,} more {1 - leading.sum():z.0%}")
        title = f"Shares of the variance of {self.unit}{self._offsets}"
        return text.wrap(f"{title}: {', '.join(ranked)}.")

    def strongest(self, name: str) -> Contrast:
        """Return the contrast that best sums up a column."""
        schema = self.run.predictor.schema
        if name not in self._levels and (smooth := self._largest_smooth(name)):
            return Contrast(f"{text.cut(smooth, 48)}, edf {edf_of(self.run, smooth)}")
        find = self._strongest_level if name in self._levels else self._strongest_term
        contrast, output = find(name)
        if schema.outputs == 1:
            return contrast
        label = text.cut(schema.labels[output], _LABEL)
        return contrast._replace(meaning=f"{contrast.meaning}, for {label}")

    def _largest_smooth(self, name: str) -> str | None:
        terms, swings = self.run.predictor.basis.terms, self.run.swings
        labels = [term.label for term in terms if term.is_smooth and name in term.columns]
        return max(labels, key=lambda label: swings.get(label, (0,)), default=None)

    def _strongest_level(self, name: str) -> tuple[Contrast, int]:
        """Of more than two levels, find the one that moves rows most from the commonest."""
        terms, shares = self._terms_of(name), self._levels[name].shares
        reference = self._levels[name].first if len(shares) <= 2 else int(shares.argmax())
        against = self._level(name, reference)
        if len(shares) == 1:
            return Contrast(f"always {against}"), 0
        gaps = self._coef[terms] - self._coef[terms[reference]]
        pull = np.nan_to_num(shares[:, None] * abs(gaps), nan=-1)
        pull[reference] = -2
        level, output = divmod(int(pull.argmax()), pull.shape[1])
        gap, is_tested = gaps[level, output], reference == self._references.get(name)
        p_value = self._p_values[terms[level], output] if is_tested else np.nan
        meaning = f"{self._level(name, level)} against {against}"
        if len(self.run.predictor.basis.coefficients_of(name)) > len(terms):
            meaning += ", before its interactions"
        return Contrast(meaning, gap, _ratio(gap), p_value), output

    def _strongest_term(self, name: str) -> tuple[Contrast, int]:
        """Of the coefficients that involve a column, find the largest in standardised units."""
        predictor, schema = self.run.predictor, self.run.predictor.schema
        terms = predictor.basis.coefficients_of(name)
        row, output = divmod(int(abs(predictor.coef[terms]).argmax()), schema.outputs)
        term = terms[row]
        coef, p_value = self._coef[term, output], self._p_values[term, output]
        if not self._is_lone_slope[term]:
            meaning = (
                f"of {text.cut(predictor.term_names[term], _LEVEL)}, one of {len(terms)} terms"
            )
            return Contrast(meaning, coef, np.nan, p_value), output
        if np.isnan(coef):
            return Contrast("not identified"), output
        is_date = schema.columns[schema.names.index(name)].kind == Kind.DATE
        return Contrast("per day" if is_date else "per unit", coef, _ratio(coef), p_value), output

    def _leading_columns(self) -> str:
        """With smooth terms, which have their own table, these are the leading other columns."""
        has_smooths, ranking = self.run.predictor.basis.has_smooths, self.ranking
        if has_smooths:
            ranking = ranking[
                [n in self._levels or not self._largest_smooth(n) for n in ranking.index]
            ]
        if not len(leading := ranking.iloc[: _MOST_COLUMNS // (1 + has_smooths)]):
            return ""
        contrasts = [self.strongest(name) for name in leading.index]
        rows = [["", "share", "coef", self._ratio_name, "p_value"]] + [
            [
                text.cut(name, _LEVEL),
                f"{share:z.1%}",
                text.number(contrast.coef, 4),
                text.number(contrast.ratio, 4),
                text.p_value(contrast.p_value),
            ]
            for (name, share), contrast in zip(leading.items(), contrasts, strict=True)
        ]
        shown = [True, True, True, bool(self._ratio_name), "p_value" in self._statistics]
        heading, *lines = text.table(list(compress(row, shown)) for row in rows).split("\n")
        lines = [
            text.wrap(f"{line}  {contrast.meaning}", indent=text.width(line) + 2)
            for line, contrast in zip(lines, contrasts, strict=True)
        ]
        count, columns = len(ranking), "other columns" if has_smooths else "columns"
        which = f"Top {len(leading)} of {count:,} {columns}"
        which = which if count > len(leading) else columns.capitalize()
        key = f"{which} by share of the variance of {self.unit}{self._offsets}."
        return "\n".join([heading, *lines, text.wrap(f"{key} coefficients.csv has every term.")])

    @property
    def _offsets(self) -> str:
        negative = self.ranking.iloc[:_MOST_COLUMNS].min() < -0.005
        return " (a negative share offsets other columns)" if negative else ""

    def _every_term(self, classes_abreast: bool) -> str:
        predictor, schema = self.run.predictor, self.run.predictor.schema
        coef = predictor.basis.against_references(self._coef, self._intercept)
        names = [text.cut(name, 28) for name in predictor.term_names]
        hidden = {self._terms_of(name)[level] for name, level in self._references.items()}
        hidden |= self._held_cells
        if predictor.basis.has_smooths:  # The intercept too depends on how their bases are turned.
            hidden |= {0, *np.flatnonzero(predictor.basis.is_smooth)}
        for name, span, shares in predictor.basis.levels:
            levels = (_spelled(one, max(14, 27 - text.width(name))) for one in schema.levels[name])
            names[span] = (f"{text.cut(name, max(13, 27 - text.width(a)))}={a}" for a in levels)
            hidden |= set(span.start + np.flatnonzero(shares == 0))
        terms = [term for term in range(not self._intercept, len(coef)) if term not in hidden]
        if not terms and predictor.basis.has_smooths:
            return ""
        labels = [text.cut(label, _LABEL) for label in schema.labels]
        if classes_abreast:
            rows = ([names[term], *map(text.number, coef[term])] for term in terms)
            return text.table([["", *labels], *rows])

        columns = self._statistics | {"coef": coef}
        if self._ratio_name:
            is_ratio = self._is_lone_slope.copy()
            for name in self._references:  # Levels that have no reference are not ratios.
                is_ratio[self._levels[name].span] = True
            columns[self._ratio_name] = np.where(is_ratio[:, None], _ratio(coef), np.nan)

        prefixes = [f"{label}: " for label in labels] if schema.outputs > 1 else [""]

        def cell(heading: str, term: int, output: int) -> str:
            value = columns[heading][term, output]
            if heading == "p_value":
                return text.p_value(value)
            return text.number(value, 6 if heading == "coef" else 4)

        lines = [
            [
                text.cut(prefixes[output] + names[term], 36),
                *(cell(heading, term, output) for heading in columns),
            ]
            for output in range(self._has_reference_class, schema.outputs)
            for term in terms
        ]
        return text.table([["", *columns], *lines])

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

    @property
    def _p_values(self) -> np.ndarray:
        return self._statistics.get(
            "p_value", np.broadcast_to(np.nan, self.run.estimates.coef.shape)
        )

    def _level(self, name: str, level: int) -> str:
        """Name a level with its number of rows, or its share of the weight if rows differ in it."""
        record, shares = self.run.record, self._levels[name].shares
        rows = shares * record.rows
        weighted = "class_weight" in record.settings or record.data.get("weights")
        size = f"{rows[level]:,.0f} row{'s' * (round(rows[level]) != 1)}"
        if weighted or not np.allclose(rows, rows.round(), rtol=1e-9):
            size = f"{100 * shares[level]:.3g}% by weight"
        return f"{_spelled(self.run.predictor.schema.levels[name][level], _LEVEL)} ({size})"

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
    def _ratio_name(self) -> str:
        family = self.run.predictor.family
        is_amount = isinstance(family, Logged | Gamma | Tweedie)
        return "ratio" if is_amount else _RATIOS.get(self._link, "")


def _spelled(level: str, most: int) -> str:
    return "(missing)" if level == MISSING_LEVEL else text.cut(level, most)


def _ratio(coef: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(coef)
