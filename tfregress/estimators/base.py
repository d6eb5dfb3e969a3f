"""What the regressor and the classifier share."""

import math
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, estimator_html_repr

from tfregress.diagnostics.importance import column_deviations
from tfregress.errors import SettingError, TFRegressError, TFRegressWarning, listing
from tfregress.estimators.inputs import (
    as_pandas,
    is_dataset,
    prediction_features,
    reading_notices,
    training_chunks,
)
from tfregress.fitting.fit import fit
from tfregress.fitting.spec import Spec
from tfregress.inference.wald import wald_tests
from tfregress.prediction.explanation import explanation_by
from tfregress.rows.cache import Cache
from tfregress.rows.ingest import ingest
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter, refuse_positions
from tfregress.rows.threads import using_cores
from tfregress.runs.model import Model
from tfregress.training.gradient_descent import GradientDescent
from tfregress.training.team import current_team

if TYPE_CHECKING:
    import keras
    from matplotlib.figure import Figure

_SETTINGS = frozenset(field.name for field in fields(Spec))
# The attributes that only some fits have.
_OPTIONAL = (
    *("feature_names_in_", "cv_results_", "path_", "formula_"),
    *("network_share_", "network_history_"),
)


class NotFittedError(TFRegressError, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class NoCovarianceError(SettingError, AttributeError):
    """The fit has no standard errors, and so no `covariance_`."""


class ReadOnlyError(SettingError, AttributeError):
    """A fitted coefficient was assigned to, which would not have changed the predictions."""


class LinearEstimator(BaseEstimator):
    """A linear model, fitted to its exact optimum unless `solver` says otherwise.

    It minimises the weighted mean loss plus
    `alpha * (l1_ratio * |w|₁ + (1 - l1_ratio) / 2 * |w|²)`.

    Attributes:
        coef_, intercept_: In the data's own units, shaped as in scikit-learn. They are read-only.
        terms_: The name of each coefficient in `coef_`.
        alpha_: The penalty that was used.
        history_: The loss at each step of the solver.
        converged_: Whether an exact solver reached the optimum.
        formula_: The formula, if the model has one.
        edf_: The effective degrees of freedom of each smooth term, as a Series.
        notices_: What the fit warned about, and its other notes.
        covariance_: The covariance of the estimated coefficients, as a DataFrame by term.
        statistics_: The deviance, log-likelihood, AIC, R² and so on, by name.
        feature_importances_: How much each column's terms move the predictions.
        network_share_, network_history_: With `network=True`, how much of the network was kept,
            from 0 to 1, and its losses as it trained. The coefficients, their errors and
            `statistics_` remain those of the formula alone.
        cv_results_, path_: With `alpha="cv"`, the held-out loss and the coefficients by alpha.
    """

    n_jobs: int | None = None
    device: str = "auto"
    network: bool = False

    @property
    def coef_(self) -> np.ndarray:
        predictor = self._fitted().predictor
        if _is_read_by_selector() and predictor.basis.names(predictor.schema) != self._given:
            raise AttributeError("coef_ has an entry for each term, not for each column.")
        if predictor.correction and _is_read_by_selector():
            raise AttributeError("coef_ does not tell how much the network uses each column.")
        slopes = self._read_only_coef()[1:]
        return slopes[:, 0] if predictor.schema.classes is None else slopes.T

    @coef_.setter
    def coef_(self, value: Any) -> None:
        raise _read_only("coef_")

    @property
    def intercept_(self) -> float | np.ndarray:
        intercept = self._read_only_coef()[0]
        return float(intercept[0]) if self.run_.predictor.schema.classes is None else intercept

    @intercept_.setter
    def intercept_(self, value: Any) -> None:
        raise _read_only("intercept_")

    @property
    def feature_importances_(self) -> np.ndarray:
        model = self._fitted()
        of_terms = column_deviations(model.predictor, self._given, model.effect_sizes)
        measured = (model.record.network or {}).get("importances", {})
        return np.array(list(map(measured.get, self._given, of_terms)))

    @property
    def history_(self) -> pd.DataFrame:
        return self._fitted().history

    @property
    def edf_(self) -> pd.Series:
        return pd.Series(self._fitted().estimates.edf, dtype=float, name="edf").rename_axis("term")

    @property
    def covariance_(self) -> pd.DataFrame:
        model = self._fitted()
        try:
            return model.estimates.covariance_table(model.predictor)
        except SettingError as error:
            raise NoCovarianceError(str(error)) from None

    @property
    def statistics_(self) -> dict[str, float]:
        return self._fitted().statistics

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the model, and return it.

        Args:
            X: An array, a sparse matrix, a DataFrame, or a `tf.data.Dataset` of batches. A missing
                number is filled with the training mean.
            y: The target. Leave it out if `X` is a Dataset, or if the formula names it in `X`.
            sample_weight: A weight for each row. They are relative, unless `weight_kind` says that
                they count copies of their rows.
            groups: A label for each row. The rows of one label stay together in the folds of
                `alpha="cv"`, and in the validation rows of gradient descent.
        """
        spec = self.settings()
        runtime = Runtime(current_team())
        spec.check_workers(runtime.team.size > 1)
        classifies = isinstance(self, ClassifierMixin)
        if classifies and (spec.logs_target or spec.family):
            raise SettingError("A classifier's target is labels, so a formula cannot take its log.")
        chunks, plan, names = training_chunks(X, y, sample_weight, runtime.team, spec)
        given = plan.schema
        if is_dataset(X) and runtime.team.size > 1:
            refuse_positions(spec.folds, groups)
        spec.check_size(given)
        cache = Cache(None if is_dataset(X) else math.inf)
        droppable = plan.droppable
        check = spec.row_check(given)
        with using_cores(self.n_jobs):
            source, schema = ingest(chunks, given, classifies, cache, runtime, droppable, check)
            schema = spec.decided(schema, given.labels)
            model = fit(spec, source, schema, Splitter.of(source, X, as_pandas(groups)))
        if reading := reading_notices(plan, schema):
            model = model.with_first_notices(reading)
        self._adopt(model, names)
        for notice in model.record.notices:
            if notice.is_warning:
                warnings.warn(notice.text, TFRegressWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return a number in the target's units, or a label, for each row.

        Args:
            X: New rows. A DataFrame's columns are matched by name.
        """
        predictor = self._fitted().predictor
        rows = predictor.encode(self._features(X))
        # Deciding block by block never holds the logits of all rows and classes.
        width = predictor.basis.made + predictor.schema.outputs
        blocks = Source.of_block(rows).cut_for(width)
        decided = blocks.each(lambda block: predictor.decide(predictor.block_eta(block)))
        with using_cores(self.n_jobs):
            return np.concatenate([predictor.decide(predictor.coef[:0]), *decided])

    def explain(self, X: Any, by: Literal["term", "column"] = "term") -> pd.DataFrame:
        """Split each row's linear predictor into one part for each term, or for each column.

        Args:
            X: New rows, with the columns that `fit` had.
            by: With `"column"`, a part says how far that column moves the row from the average
                training row. What several columns do together is shared equally among them.

        Returns:
            A DataFrame with the columns `intercept` and the parts. A softmax has them by class.
            Of two classes, they add up to the log odds of the positive one.
        """
        predictor = self._fitted().predictor
        features = self._features(X)
        explanation = explanation_by(by, predictor)
        rows = predictor.encode(features)
        width = len(explanation.columns)
        blocks = Source.of_block(rows).cut_for(predictor.basis.made + width)
        with using_cores(self.n_jobs):
            effects = np.concatenate([np.empty((0, width)), *blocks.each(explanation.effects)])
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(effects, index, explanation.columns, copy=False)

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

    def export(
        self, path: str | os.PathLike[str], figures: Mapping[str, "Figure"] | None = None
    ) -> Path | None:
        """Write the next version of a run folder, with its SavedModel and `report.html`.

        Args:
            path: The model's folder, which holds its numbered versions.
            figures: More Matplotlib figures to save, by name.

        Returns:
            The new version's folder. Of several workers only the chief writes, and the others
            return `None`.
        """
        from tfregress.export.writer import export_run

        model = self._fitted()
        return export_run(model, Path(path), figures) if self._is_chief else None

    def to_keras(self, raw: bool = False) -> "keras.Model":
        """Return a Keras model of the linear predictor, whose `losses` add up to the fit's penalty.

        Args:
            raw: Take a dict of the table's own columns, exposure and offset included, and come
                compiled with the fit's loss. Otherwise it takes numbers and the levels' positions,
                and adds no offset.
        """
        from tfregress.export.raw_model import raw_model
        from tfregress.export.writer import keras_model

        return raw_model(self._fitted()) if raw else keras_model(self._fitted())

    def to_sql(self, table: str, dialect: str = "duckdb", keep: str | Iterable[str] = ()) -> str:
        """Return one SELECT that gives the columns of `tfregress predict` for a table's rows.

        Args:
            table: The table or view, such as `"policies"` or `"sales.policies"`.
            dialect: `"duckdb"`, `"postgres"` or `"sqlite"`. SQLGlot's others are not tested.
            keep: Columns of the table to put first, such as its key.
        """
        from tfregress.convert import to_sql

        return to_sql(self._fitted(), table, dialect, keep)

    def to_onnx(self, path: str | os.PathLike[str]) -> Path:
        """Write the model as ONNX, with the SavedModel's inputs and outputs. A date is in days.

        Args:
            path: The file, which is replaced if it exists.

        Returns:
            That file's path.
        """
        from tfregress.convert import to_onnx, write_file

        return write_file(Path(path), to_onnx(self._fitted()))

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

    def set_params(self, **params: Any) -> Self:
        """Change arguments for the next fit, and return the estimator.

        Args:
            params: New values by name. `solver__epochs` and the like reach into a solver.
        """
        inner = {n.removeprefix("solver__"): v for n, v in params.items() if "solver__" in n}
        super().set_params(**{n: v for n, v in params.items() if "solver__" not in n})
        if inner:
            solver = self.get_params()["solver"]
            if not isinstance(solver, GradientDescent) or set(inner) - set(vars(solver)):
                raise SettingError(f"The solver {solver!r} has no setting {listing(inner)}.")
            super().set_params(solver=replace(solver, **inner))
        return self

    def settings(self) -> Spec:
        """Return the arguments that a fit needs, which are all but `n_jobs`."""
        return Spec(**{name: value for name, value in vars(self).items() if name in _SETTINGS})

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.degree == 1
        return tags

    def _html_repr(self) -> str:
        """Show a fitted model's report in a notebook. A Pipeline draws its steps without this."""
        if not hasattr(self, "run_"):
            return estimator_html_repr(self)
        from tfregress.reports.page.document import Page

        return Page(self.run_).fragment()

    def _fitted(self) -> Model:
        if not hasattr(self, "run_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.run_

    def _read_only_coef(self) -> np.ndarray:
        """Make the view on each use, since a pickle or a copy would be writeable again."""
        coef = self._fitted().estimates.coef.view()
        coef.flags.writeable = False
        return coef

    def _features(self, X: Any) -> Any:
        return prediction_features(X, self._fitted().predictor.schema, type(self).__name__)

    def _eta(self, X: Any) -> np.ndarray:
        predictor = self._fitted().predictor
        with using_cores(self.n_jobs):
            return predictor.eta(self._features(X))

    def _adopt(self, model: Model, given: list[str] | None = None) -> Self:
        """Take on a model. `given` names the columns of X, if the model has left some out."""
        for stale in _OPTIONAL:
            if hasattr(self, stale):
                delattr(self, stale)
        schema = model.predictor.schema
        self.run_ = model
        self._is_chief = current_team().rank == 0
        self.alpha_ = model.record.alpha
        self.notices_ = [notice.text for notice in model.record.notices]
        self.converged_ = model.record.stop == "converged"
        self.terms_ = np.array(model.predictor.term_names[1:], dtype=object)
        self._given = given or list(schema.input_names)
        self.n_features_in_ = len(self._given)
        if "formula" in model.record.settings:
            self.formula_ = model.record.settings["formula"]
        if schema.named:
            self.feature_names_in_ = np.array(self._given, dtype=object)
        if schema.classes is not None:
            self.classes_ = schema.classes
        if model.record.network:
            self.network_share_ = model.record.network["share"]
            self.network_history_ = model.network_history
        if model.validation is not None:
            self.cv_results_ = model.validation.scores()
            self.path_ = model.validation.path_table(model.predictor, own_units=True)
        return self


def _read_only(name: str) -> ReadOnlyError:
    return ReadOnlyError(
        f"{name} is read-only: predictions and exports come from the fit. To change the weights, "
        "use the Keras model from to_keras()."
    )


def _is_read_by_selector() -> bool:
    """Tell whether the property that calls this is read by one of scikit-learn's selectors.

    They take `coef_` for one number a column, and use `feature_importances_` only if there is no
    `coef_`. No tag or hook says otherwise. They read it just as a user does, also through a
    `FrozenEstimator`, so only the caller tells the two apart.
    """
    frame = sys._getframe(1).f_back
    while frame and frame.f_code.co_name in ("__getattr__", "__getattribute__", "coef_"):
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "") if frame else ""
    return module.startswith("sklearn.feature_selection")
