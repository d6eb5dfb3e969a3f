"""A model's coefficients as a report shows them.

A penalised fit has a coefficient for every level, and only their differences mean anything. So a
level is always shown against a reference level, which is named with its number of rows.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tfregress.errors import listing
from tfregress.families.gamma import Gamma
from tfregress.families.logged import Logged
from tfregress.families.tweedie import Tweedie
from tfregress.process.forks import cached_property
from tfregress.reports import text
from tfregress.runs.model import Model
from tfregress.tables.columns import MISSING_LEVEL
from tfregress.terms.term import Levels

#: The widths to which a level and a class's label are cut.
LEVEL_WIDTH, LABEL_WIDTH = 26, 12
#: What `exp(coef)` is, for the links where it means something.
_RATIOS = {"log": "rate ratio", "logit": "odds ratio"}


@dataclass(frozen=True)
class CoefficientTable:
    """The coefficients in the data's own units, with their tests. A term is a position among them.

    Attributes:
        replaced: Masks the coefficients that another table stands in for.
    """

    model: Model
    replaced: np.ndarray

    @cached_property
    def listed_terms(self) -> np.ndarray:
        """The positions of the coefficients that mean something one by one."""
        hidden = self.replaced.copy()
        # Without the replaced coefficients, the intercept means nothing either.
        hidden[0] = self.replaced.any() or not self._intercept
        hidden[list(self._held_cells)] = True
        for name, span, shares in self.model.predictor.basis.levels:
            hidden[span] |= (shares == 0) | (np.arange(len(shares)) == self.references.get(name))
        return np.flatnonzero(~hidden)

    @property
    def listed_outputs(self) -> range:
        first = 1 if self._has_reference_class else 0
        return range(first, self.model.predictor.schema.outputs)

    @property
    def headings(self) -> list[str]:
        return list(self._columns)

    @property
    def ratio_name(self) -> str:
        family = self.model.predictor.family
        is_amount = isinstance(family, Logged | Gamma | Tweedie)
        return "ratio" if is_amount else _RATIOS.get(family.link, "")

    def term_names(self, terms: np.ndarray, most: int) -> list[str]:
        """Name some coefficients in `most` cells, which a column and its level share."""
        predictor = self.model.predictor
        names = predictor.term_names
        spelled = {term: text.cut(names[term], most) for term in terms}
        for name, span, _ in predictor.basis.levels:
            for term in terms[(span.start <= terms) & (terms < span.stop)]:
                level = self.level_names[name][term - span.start]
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
        labels = [text.cut(label, LABEL_WIDTH) for label in self.model.predictor.schema.labels]
        named = zip(self.term_names(terms, most), self._columns["coef"][terms], strict=True)
        return [["", *labels], *([name, *map(text.number, coef)] for name, coef in named)]

    def references_key(self, most: int, but: Collection[str] = ()) -> str:
        """Name the reference levels of the first few categories."""

        def spell(name: str) -> str:
            return f"{text.cut(name)}={self.level_name(name, self.references[name])}"

        names = [name for name in self.references if name not in but]
        return f"Levels are against {listing(names, spell, most)}." if names else ""

    @property
    def reference_class_key(self) -> str:
        labels = self.model.predictor.schema.labels
        return f"Classes are against {text.cut(labels[0])}." if self._has_reference_class else ""

    def level_name(self, column: str, level: int, counted: bool = True) -> str:
        """Name a level with its share of the weight if rows differ in that, or else its rows.

        Args:
            counted: Whether to give the number of rows.
        """
        name = _spelled(self.level_names[column][level], LEVEL_WIDTH)
        record, shares = self.model.record, self.levels[column].shares
        rows = shares * record.rows
        weighted = "class_weight" in record.settings or record.data.get("weights")
        if weighted or not np.allclose(rows, rows.round(), rtol=1e-9):
            return f"{name} ({100 * shares[level]:.3g}% by weight)"
        if not counted:
            return name
        noun = "row" if round(rows[level]) == 1 else "rows"
        return f"{name} ({rows[level]:,.0f} {noun})"

    @property
    def coef(self) -> np.ndarray:
        """`[terms, outputs]`, as fitted, with NaN for a coefficient that is not identified."""
        return self._statistics["coef"]

    def test(self, term: int, output: int) -> tuple[float, float]:
        """Give a coefficient's p-value and standard error, or NaN if the fit has none."""
        known = self._statistics
        if "std_err" not in known:
            return np.nan, np.nan
        return known["p_value"][term, output], known["std_err"][term, output]

    @cached_property
    def levels(self) -> dict[str, Levels]:
        return {levels.column: levels for levels in self.model.predictor.basis.levels}

    @cached_property
    def level_names(self) -> dict[str, Sequence[str]]:
        return self.model.predictor.basis.level_names(self.model.predictor.schema)

    @cached_property
    def references(self) -> dict[str, int]:
        """Each category's reference level. Without an intercept, the first category has none."""
        sets = self.model.predictor.basis.with_references(self._intercept)
        return {levels.column: levels.first for levels in sets}

    @cached_property
    def is_lone_slope(self) -> np.ndarray:
        """Mask the slopes of the columns that enter the model in no other way."""
        basis = self.model.predictor.basis
        shared = basis.powers.sign().sum(axis=0) > 1
        return basis.is_slope & (basis.powers @ shared == 0)

    @cached_property
    def _columns(self) -> dict[str, np.ndarray]:
        coef = self.model.predictor.basis.against_references(self.coef, self._intercept)
        columns = self._statistics | {"coef": coef}
        if self.ratio_name:
            is_ratio = self.is_lone_slope.copy()
            for name in self.references:  # Levels that have no reference are not ratios.
                is_ratio[self.levels[name].span] = True
            columns[self.ratio_name] = np.where(is_ratio[:, None], ratio_of(coef), np.nan)
        return columns

    @cached_property
    def _statistics(self) -> dict[str, np.ndarray]:
        """The summary's columns, each as `[terms, outputs]`."""
        estimates = self.model.estimates
        summary = estimates.table(self.model.predictor, intercept=True)
        return {
            heading: summary[heading].to_numpy().reshape(estimates.coef.T.shape).T
            for heading in ("coef", "std_err", "p_value", "ci_low", "ci_high")
            if heading in summary
        }

    @cached_property
    def _held_cells(self) -> set[int]:
        """The coefficients of interactions that the fit held at zero, like reference levels."""
        held = self.model.predictor.basis.redundant
        return {position for position in held if not self.model.estimates.coef[position].any()}

    @property
    def _intercept(self) -> bool:
        return self.model.record.settings["fit_intercept"]

    @property
    def _has_reference_class(self) -> bool:
        """Whether the first of several classes is held at zero, as it is without a penalty."""
        first, *others = np.nan_to_num(self.coef[~self.replaced]).T
        return bool(others) and not (self.model.record.alpha or first.any())


def ratio_of(coef: np.ndarray | float) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.exp(coef)


def _spelled(level: str, most: int) -> str:
    return "(missing)" if level == MISSING_LEVEL else text.cut(level, most)
