"""An estimator's fitted model, and the attributes that scikit-learn's users read from it."""

import sys
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn import exceptions
from sklearn.base import BaseEstimator

from tfregress.diagnostics.importance import column_deviations
from tfregress.errors import SettingError, TFRegressError
from tfregress.runs.model import Model
from tfregress.training.team import current_team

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


class Attributes(BaseEstimator):
    """Holds the model as `run_`. `LinearEstimator` describes the attributes."""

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

    def _fitted(self) -> Model:
        if not hasattr(self, "run_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.run_

    def _read_only_coef(self) -> np.ndarray:
        """Make the view on each use, since a pickle or a copy would be writeable again."""
        coef = self._fitted().estimates.coef.view()
        coef.flags.writeable = False
        return coef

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
