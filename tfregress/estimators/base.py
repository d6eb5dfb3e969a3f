"""The fit and the predictions, which the regressor and the classifier share."""

import math
import warnings
from dataclasses import fields, replace
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from tfregress.errors import SettingError, TFRegressWarning, listing
from tfregress.estimators.exporting import Exporting
from tfregress.estimators.inputs import (
    as_pandas,
    is_dataset,
    prediction_features,
    reading_notices,
    training_chunks,
)
from tfregress.estimators.reporting import Reporting
from tfregress.fitting.fit import fit
from tfregress.fitting.spec import Spec
from tfregress.prediction.explanation import explanation_by
from tfregress.rows.cache import Cache
from tfregress.rows.ingest import ingest
from tfregress.rows.runtime import Runtime
from tfregress.rows.source import Source
from tfregress.rows.splitter import Splitter, refuse_positions
from tfregress.rows.threads import using_cores
from tfregress.training.gradient_descent import GradientDescent
from tfregress.training.team import current_team

_SETTINGS = frozenset(field.name for field in fields(Spec))


class LinearEstimator(Reporting, Exporting):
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

    def _features(self, X: Any) -> Any:
        return prediction_features(X, self._fitted().predictor.schema, type(self).__name__)

    def _eta(self, X: Any) -> np.ndarray:
        predictor = self._fitted().predictor
        with using_cores(self.n_jobs):
            return predictor.eta(self._features(X))
