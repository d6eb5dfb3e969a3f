"""Logistic and softmax regression."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from tfregress.blocks.source import Source
from tfregress.errors import SettingError, listing
from tfregress.estimators.base import LinearEstimator
from tfregress.predictor import probabilities
from tfregress.solvers.gradient_descent import GradientDescent
from tfregress.tables.schema import Schema


class LinearClassifier(ClassifierMixin, LinearEstimator):
    """Logistic regression for two classes and softmax for more, with the log loss.

    Args:
        alpha: The strength of the penalty, or `"cv"`. The default is one over the sum of the
            weights, which is scikit-learn's `C=1`.
        class_weight: `"balanced"`, or a factor for the rows of each label.

    The other arguments are those of `LinearRegressor`.
    """

    def __init__(
        self,
        degree: int = 1,
        alpha: float | Literal["cv"] | None = None,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = True,
        solver: Literal["auto"] | GradientDescent = "auto",
        class_weight: Mapping[Any, float] | Literal["balanced"] | None = None,
        folds: int = 5,
        random_state: int = 0,
    ) -> None:
        self.degree, self.alpha, self.l1_ratio = degree, alpha, l1_ratio
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.solver, self.class_weight = solver, class_weight
        self.folds, self.random_state = folds, random_state

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `(rows, classes)` probabilities, in the order of `classes_`."""
        return probabilities(self._logits(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        logits = self._logits(X)
        if logits.shape[1] == 1:
            return special.log_expit(logits * [-1, 1])
        return special.log_softmax(logits, axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: `(rows,)` for two classes, and `(rows, classes)` for more."""
        logits = self._logits(X)
        return logits[:, 0] if logits.shape[1] == 1 else logits

    def weighted(self, source: Source, schema: Schema) -> Source:
        if self.class_weight is None:
            return source
        factors = self._class_factors(source, schema.labels)
        return source.map(lambda block: block.reweighted(factors[block.target]))

    def _class_factors(self, source: Source, labels: list[Any]) -> np.ndarray:
        if self.class_weight == "balanced":
            (totals,) = source.fold(lambda b: (np.bincount(b.target, b.weight, len(labels)),))
            return totals.mean() / totals
        if not isinstance(self.class_weight, Mapping):
            raise SettingError("class_weight must be 'balanced' or a dict from label to weight.")
        unknown = [label for label in self.class_weight if label not in labels]
        # A fold of a cross-validation may lack a label; a misspelt one leaves a class unweighted.
        if unknown and any(label not in self.class_weight for label in labels):
            raise SettingError(f"class_weight names labels that y lacks: {listing(unknown)}.")
        factors = np.array([self.class_weight.get(label, 1) for label in labels], np.float64)
        if not (np.isfinite(factors) & (factors > 0)).all():
            raise SettingError("Every class weight must be above 0.")
        return factors
