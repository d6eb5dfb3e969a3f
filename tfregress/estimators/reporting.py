"""The methods that describe a fit, in tables and figures."""

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pandas as pd
from sklearn.utils import estimator_html_repr

from tfregress.errors import SettingError, TFRegressWarning
from tfregress.estimators.attributes import Attributes
from tfregress.inference.wald import wald_tests

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Reporting(Attributes):
    def summary(self, confidence: float = 0.95, ratios: bool = False) -> pd.DataFrame:
        """Tabulate the coefficients, with their standard errors if the fit has no penalty.

        Args:
            confidence: The level of the confidence intervals.
            ratios: Add `exp(coef)`, the ratios of odds, rates or amounts, with their intervals.

        Returns:
            A DataFrame by term of `coef`, `std_err`, `statistic`, `p_value`, `ci_low` and
            `ci_high`. If there are no standard errors, a warning and `attrs["note"]` say why.
        """
        if ratios and self._fitted().predictor.family.link == "identity":
            raise SettingError("Only a classifier or a family with a log link has ratios.")
        table = self._fitted().summary(confidence, ratios)
        if table.attrs["note"]:
            warnings.warn(table.attrs["note"], TFRegressWarning, stacklevel=2)
        return table

    def tables(self, confidence: float = 0.95) -> dict[str, pd.DataFrame]:
        """Tabulate each term's effect against its commonest level, as a tariff does.

        Under a log link, the intercept's `ratio` times each term's is the prediction for an
        exposure of 1. Under any link, the effects add up to the linear predictor.

        Args:
            confidence: The level of the confidence intervals.

        Returns:
            A DataFrame for `intercept` and for each term, named as in `explain`. It has `effect`,
            `ci_low` and `ci_high`; `ratio`, `ratio_low` and `ratio_high` if the link has ratios;
            and the training `rows`, with any `weight` and `exposure`. Its `attrs["exact"]` is
            false if it samples a curve.
        """
        from tfregress.reports.effects.tables import effect_tables

        return effect_tables(self._fitted(), confidence)

    def test_terms(self) -> pd.DataFrame:
        """Test, for each column or each term of a formula, that all its coefficients are zero.

        Returns:
            A DataFrame of each Wald test's `statistic`, `df` and `p_value`.
        """
        model = self._fitted()
        return wald_tests(model.estimates, model.predictor, "formula" in model.record.settings)

    def plot_effects(
        self, terms: str | Iterable[str] | None = None, level: float = 0.95
    ) -> "Figure":
        """Draw each effect in its column's own units, with its band and where the data lies.

        Args:
            terms: The terms or columns to draw. The default is the twelve largest effects.
            level: The confidence of the bands.

        Returns:
            A Matplotlib figure.
        """
        from tfregress.reports.plots import plot_effects  # Matplotlib is slow to import.

        return plot_effects(self._fitted(), [terms] if isinstance(terms, str) else terms, level)

    def plot_path(self) -> "Figure":
        """Return a figure of the coefficients and the held-out loss against alpha."""
        from tfregress.reports.plots import penalty_path  # Matplotlib is slow to import.

        model = self._fitted()
        if model.validation is None:
            raise SettingError("There is a path to plot only after a fit with alpha='cv'.")
        path = model.validation.path_table(model.predictor, own_units=False)
        return penalty_path(path, self.cv_results_, self.alpha_)

    def _html_repr(self) -> str:
        """Show a fitted model's report in a notebook. A Pipeline draws its steps without this."""
        if not hasattr(self, "run_"):
            return estimator_html_repr(self)
        from tfregress.reports.page.document import Page

        return Page(self.run_).fragment()
