"""A model as one table for each term, whose effects add up to the linear predictor.

Each table is measured from its commonest level, and the intercept's table has what that takes out.
That restatement is linear, so it is applied alike to the coefficients and to their covariance's
root. Each interval is therefore that of the contrast which the table shows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from tfregress.diagnostics.grids import as_dates
from tfregress.errors import SettingError
from tfregress.families.logged import Logged
from tfregress.inference.covariance import AbsorbedCovariance, Covariance, column_runs
from tfregress.inference.estimates import check_level
from tfregress.process.forks import cached_property
from tfregress.reports.effects.coefficients import ratio_of
from tfregress.reports.effects.curves import covariance_for_bands
from tfregress.reports.effects.term_table import TermTable, term_tables
from tfregress.runs.model import Model
from tfregress.terms.basis import primed
from tfregress.terms.category import Category
from tfregress.terms.hierarchy import placed_tables
from tfregress.terms.interaction import Interaction
from tfregress.terms.season import Season
from tfregress.terms.shrunk import Shrunk
from tfregress.terms.smooth import Smooth

_LINKS_WITH_RATIOS = "log", "logit", "multinomial logit"


def effect_tables(model: Model, confidence: float = 0.95) -> dict[str, pd.DataFrame]:
    """Return the intercept's table and each term's, under the names that `explain` gives them."""
    check_level("confidence", confidence)
    if model.predictor.correction:
        raise SettingError(
            "This model has a network, so tables of its terms would not give its predictions. "
            "Fit it without network=True (--network) to get them."
        )
    return _Tables(model.as_reported()).frames(confidence)


class _Move(NamedTuple):
    """An interaction's effect at one category's commonest level, which a lower term takes over.

    Attributes:
        own: The positions of the interaction's coefficients, with that category on the first axis.
        lower: Those of the lower term's, in the order of the other axes.
    """

    table: TermTable
    own: np.ndarray
    level: int
    lower: np.ndarray


@dataclass(frozen=True)
class _Tables:
    model: Model

    def frames(self, confidence: float) -> dict[str, pd.DataFrame]:
        predictor = self.model.predictor
        effects = self._restated(self._coef)
        if isinstance(predictor.family, Logged):
            effects[0] += np.log(predictor.family.smearing)
        covariance, freedom = covariance_for_bands(self.model)
        margins = np.full_like(effects, np.nan)
        if covariance:
            margins = special.stdtrit(freedom, (1 + confidence) / 2) * self._errors(covariance)

        base = TermTable(self.model, predictor.basis.terms[0], slice(0, 1), [], [])
        tables = [base, *self._tables]
        labels = primed(["intercept", *predictor.basis.parts])
        frames = {}
        for label, table, rows in zip(labels, tables, self._rows, strict=True):
            index = pd.Index(["base"], name="intercept") if table is base else table.index
            frame = self._frame(index, effects[rows], margins[rows], table.totals)
            notes = self._base_notes() if table is base else self._notes(table, effects[rows])
            frame.attrs = {"exact": table.is_exact, "note": " ".join(notes)}
            frames[label] = frame
        return frames

    def _frame(
        self, index: pd.Index, effect: np.ndarray, margin: np.ndarray, totals: dict[str, np.ndarray]
    ) -> pd.DataFrame:
        predictor = self.model.predictor
        effect, margin = effect.T.ravel() + 0.0, margin.T.ravel()
        columns = {"effect": effect, "ci_low": effect - margin, "ci_high": effect + margin}
        if predictor.family.link in _LINKS_WITH_RATIOS:
            ratios = map(ratio_of, list(columns.values()))
            columns |= zip(("ratio", "ratio_low", "ratio_high"), ratios, strict=True)
        for name, total in totals.items():
            is_count = name == "rows" and (total % 1 == 0).all()
            columns[name] = np.resize(total.astype(np.int64) if is_count else total, len(effect))
        if predictor.schema.outputs > 1:
            empty = pd.DataFrame(index=index)
            index = pd.concat(dict.fromkeys(predictor.schema.labels, empty), names=["class"]).index
        return pd.DataFrame(columns, index)

    # The restatement.

    @cached_property
    def _tables(self) -> list[TermTable]:
        return term_tables(self.model)

    @cached_property
    def _rows(self) -> list[slice]:
        """Where the intercept's row and each table's rows are, in what `_restated` returns."""
        ends = np.cumsum([0, 1, *(table.size for table in self._tables)]).tolist()
        return list(map(slice, ends, ends[1:]))

    @cached_property
    def _coef(self) -> np.ndarray:
        predictor = self.model.predictor
        return predictor.basis.in_own_units(_against_first_class(predictor.coef))

    def _restated(self, coef: np.ndarray) -> np.ndarray:
        """Turn columns of coefficients in the data's own units into the rows of all the tables."""
        coef = coef.copy()
        for table in self._tables:
            if isinstance(table.term, Interaction):
                _average_unseen(coef[table.span].reshape(-1, *table.shape, coef.shape[1]), table)
        for _, own, level, lower in self._moves:
            margin = coef[own[level]]
            coef[own] -= margin
            coef[lower] += margin
        restated = np.vstack([coef[:1], *(table.effects(coef) for table in self._tables)])
        for table, rows in zip(self._tables, self._rows[1:], strict=True):
            if not table.slopes:
                reference = restated[rows][self._references[table]].copy()
                restated[rows] -= reference
                restated[0] += reference
        return restated

    @cached_property
    def _moves(self) -> list[_Move]:
        """Recode each interaction as if the commonest levels were the references, highest first."""
        basis = self.model.predictor.basis
        by_term = {
            span.start: placed_tables(span.start, one.tables) for span, one in basis.placed()
        }
        by_meaning = {one.meaning: one for tables in by_term.values() for one in tables}
        moves = []
        for table in self._tables:
            if not isinstance(table.term, Interaction):
                continue
            for own in by_term[table.span.start]:
                for name, level in zip(own.categories, table.commonest_levels, strict=True):
                    others = [other for other in own.categories if other != name]
                    lower = by_meaning.get((own.monomial, frozenset(others)))
                    if lower:
                        positions = own.along([name, *others])
                        moves.append(_Move(table, positions, level, lower.along(others)))
        return sorted(moves, key=lambda move: -move.own.ndim)

    @cached_property
    def _references(self) -> dict[TermTable, int]:
        """The cell that each table of levels is measured from."""
        cells = {table: table.commonest_cell for table in self._tables if not table.slopes}
        for table, *_ in self._moves:
            cells[table] = int(np.ravel_multi_index(table.commonest_levels, table.shape))
        return cells

    # The errors.

    def _errors(self, covariance: Covariance) -> np.ndarray:
        """Return the standard error of each row of `_restated`, for each output."""
        basis, outputs = self.model.predictor.basis, self.model.predictor.schema.outputs
        root, apart = covariance.whole_root(basis, outputs)
        variance = np.zeros((self._rows[-1].stop, outputs))
        for columns in column_runs(root.shape[1], len(variance) * outputs):
            part = _against_first_class(root[:, columns]).reshape(basis.size, -1)
            restated = self._restated(basis.in_own_units(part))
            variance += np.square(restated).reshape(len(variance), -1, outputs).sum(axis=1)
        for table, rows in zip(self._tables, self._rows[1:], strict=True):
            if apart[table.span].any():  # The means of an absorbed category's levels.
                of_reference = apart[table.span][self._references[table]]
                variance[rows] += apart[table.span, None] + of_reference
                variance[0] += of_reference
        variance += self._restated(np.where(self._lacks_errors(covariance), np.nan, 0)[:, None])
        # A reference is zero whatever the coefficients are.
        anything = np.random.default_rng(0).normal(size=(basis.size, 1))
        return np.where(self._restated(anything) == 0, 0, np.sqrt(variance))

    def _lacks_errors(self, covariance: Covariance) -> np.ndarray:
        """Mask the coefficients that the rows did not determine, or whose errors are withheld."""
        predictor, estimates = self.model.predictor, self.model.estimates
        basis = predictor.basis
        is_covered = np.isin(np.arange(basis.size), covariance.terms(basis))
        lacks = ~is_covered & predictor.coef.any(axis=1)
        if isinstance(covariance, AbsorbedCovariance):  # Its levels include the intercept.
            lacks[0] = False
        if estimates.std_err is not None:
            is_withheld = np.isnan(estimates.std_err.T.ravel()[covariance.positions])
            lacks[covariance.positions[is_withheld] % basis.size] = True
        if estimates.dependent is not None:
            lacks |= estimates.dependent
        for levels in basis.levels:
            lacks[levels.span] |= levels.shares == 0
        for table in self._tables:
            if isinstance(table.term, Interaction):
                is_empty = np.resize(table.totals["rows"] == 0, table.size)
                lacks[table.span] |= is_empty & ~is_covered[table.span]
        return lacks

    # What the numbers do not say.

    def _base_notes(self) -> list[str]:
        predictor = self.model.predictor
        notes = ["The base has the commonest levels, and 0 for every number that has a slope."]
        if isinstance(predictor.family, Logged) and predictor.family.smearing != 1:
            notes.append(f"It includes the smearing factor of {predictor.family.smearing:.6g}.")
        if predictor.basis.limits is not None:
            low, high = np.array(predictor.basis.limits) - self._smooths_at_references()
            notes.append(
                f"The sum of the smooth terms' effects is held between {low:.6g} and {high:.6g}, "
                "as it is in the training rows."
            )
        if predictor.floor > -np.inf:
            notes.append(f"A prediction below {predictor.floor:g} is raised to that.")
        return notes

    def _smooths_at_references(self) -> float:
        """Return their sum as `Basis.limits` measures it, which is from their training means."""
        total = 0.0
        for table in self._tables:
            if isinstance(table.term, Smooth):
                total += table.effects(self._coef)[self._references[table], 0]
                total -= table.term.scaling_or_identity.center @ self._coef[table.span, 0]
        return total

    def _notes(self, table: TermTable, effects: np.ndarray) -> list[str]:
        predictor, term = self.model.predictor, table.term
        schema, basis = predictor.schema, predictor.basis
        if table.slopes:
            notes = ["Slopes: each effect is for one unit of its number."]
        elif isinstance(term, Season):
            notes = ["Samples a cycle. Totals are from each row up to the next."]
        elif not table.is_exact:
            notes = ["Samples a curve. Totals are from each row up to the next."]
        else:
            notes = []
        for name in self._columns(table):
            if name in basis.pools:
                notes.append(f"A rare or a new level of {name} is {basis.pools[name].names[-1]}.")
            elif name in schema.levels or isinstance(term, Shrunk):
                average = self._average(table, effects)
                notes.append(f"A new level of {name} gets the average{average}.")
            if name not in schema.levels and not term.sees_gaps:
                mean: Any = basis.fill[self._numbers[name]]
                is_date = name in schema.date_names
                spelled = np.datetime_as_string(as_dates(mean), "m") if is_date else f"{mean:.6g}"
                notes.append(f"A missing {name} counts as its mean, {spelled}.")
                if is_date and table.slopes:
                    notes.append("A date is in days from 1970-01-01.")
        return notes

    def _average(self, table: TermTable, effects: np.ndarray) -> str:
        """Spell a new level's effect, if that is one number."""
        term = table.term
        if len(table.axes) > 1 or effects.shape != (*table.shape, 1):
            return ""
        if isinstance(term, Shrunk):
            new = np.full((1, len(term.numbers)), np.inf), np.full((1, len(term.categories)), -1)
            reference = table.effects(self._coef)[self._references[table]]
            average = term.values(*new) @ self._coef[table.span] - reference
        else:
            average = table.axes[0].shares @ effects
        effect = f"an effect of {average.item():.6g}"
        if self.model.predictor.family.link in _LINKS_WITH_RATIOS:
            return f", a ratio of {ratio_of(average).item():.6g} or {effect}"
        return f", {effect}"

    def _columns(self, table: TermTable) -> list[str]:
        """One term holds all the plain numbers, and one all the categories."""
        if table.term.plain:
            return table.slopes or [table.axes[0].column]
        if isinstance(table.term, Category):
            return [table.axes[0].column]
        return list(dict.fromkeys(table.term.columns))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.model.predictor.schema.number_names)}


def _against_first_class(by_output: np.ndarray) -> np.ndarray:
    """What all of a softmax's classes share moves no probability."""
    return by_output if by_output.shape[-1] == 1 else by_output - by_output[..., :1]


def _average_unseen(coef: np.ndarray, table: TermTable) -> None:
    """Give a level without rows the average, as `predict` does. `coef` has an axis for each."""
    for at, axis in enumerate(table.axes, 1):
        assert axis.shares is not None
        seen = axis.shares > 0
        if not seen.all():
            along = np.moveaxis(coef, at, 0)
            along[~seen] = np.tensordot(axis.shares[seen], along[seen], 1)
