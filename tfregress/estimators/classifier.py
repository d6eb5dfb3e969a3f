"""Logistic and softmax regression."""

from typing import Any, Literal, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from tfregress.blocks.weights import ClassWeight
from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.settings import Seed
from tfregress.predictor import probabilities
from tfregress.solvers.gradient_descent import GradientDescent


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
        class_weight: ClassWeight = None,
        folds: int = 5,
        random_state: Seed = 0,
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

    def __sklearn_clone__(self) -> Self:
        """Make a copy that sorts its classes, as scikit-learn's scorers assume in a search."""
        twin = super().__sklearn_clone__()
        twin._sorts_classes = True
        return twin
