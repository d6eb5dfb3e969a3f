"""Logistic and softmax regression."""

from typing import Any, Literal

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin

from tfregress.estimators.base import LinearEstimator
from tfregress.fitting.monotone import MonotonicCst
from tfregress.fitting.spec import Cluster, FoldsSetting, Seed
from tfregress.prediction.predictor import probabilities
from tfregress.rows.weights import ClassWeight, WeightKind
from tfregress.training.gradient_descent import GradientDescent


class LinearClassifier(ClassifierMixin, LinearEstimator):
    """Logistic regression for two classes and softmax for more, with the log loss.

    Args:
        degree: The highest power, with all interactions, of the numeric columns.
        alpha: The strength of the penalty, or `"cv"`. The default is one over the sum of the
            weights, which is scikit-learn's `C=1`, or 0 if `cov_type` or `cluster` asks for errors.
        l1_ratio: 0 is ridge, 1 is the lasso, and between is the elastic net.
        class_weight: `"balanced"`, or a factor for the rows of each label.
        positive: Which of two classes `threshold`, `summary` and `explain` are about. The default
            is the last in the order of a categorical target, and otherwise the second.
            `classes_`, `predict_proba`, `decision_function` and `coef_` keep the sorted order and
            the signs that scikit-learn's scorers assume, whichever it is.
        threshold: `predict` gives the positive class where its probability is above this.
        offset: For two classes, a column of X that is added to the log odds of the second.
        formula: The terms, as in `"s(age) + town"`, or `"auto"` to have them chosen.
        monotonic_cst: As for `LinearRegressor`, for the probability of the positive of two classes.
        fit_intercept, standardize, solver, folds, random_state: As for `LinearRegressor`.
        cov_type, cluster, weight_kind, network, n_jobs, device: As for `LinearRegressor`.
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
        folds: FoldsSetting = 5,
        random_state: Seed = 0,
        *,
        positive: Any = None,
        threshold: float = 0.5,
        cov_type: str | None = None,
        cluster: Cluster = None,
        weight_kind: WeightKind = "relative",
        offset: str | int | None = None,
        formula: str | None = None,
        monotonic_cst: MonotonicCst = None,
        network: bool = False,
        n_jobs: int | None = None,
        device: str = "auto",
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.solver = solver
        self.class_weight = class_weight
        self.folds = folds
        self.random_state = random_state
        self.positive = positive
        self.threshold = threshold
        self.cov_type = cov_type
        self.cluster = cluster
        self.offset = offset
        self.weight_kind = weight_kind
        self.formula = formula
        self.monotonic_cst = monotonic_cst
        self.network = network
        self.n_jobs = n_jobs
        self.device = device

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return `(rows, classes)` probabilities, in the order of `classes_`.

        Args:
            X: New rows, with the columns that `fit` had.
        """
        return probabilities(self._eta(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the log of `predict_proba`, which is accurate even for tiny probabilities.

        Args:
            X: New rows, with the columns that `fit` had.
        """
        eta = self._eta(X)
        if eta.shape[1] == 1:
            return special.log_expit(eta * [-1, 1])
        return special.log_softmax(eta, axis=1)

    def decision_function(self, X: Any) -> np.ndarray:
        """Return the logits: `(rows,)` for two classes, and `(rows, classes)` for more.

        Args:
            X: New rows, with the columns that `fit` had.
        """
        eta = self._eta(X)
        return eta[:, 0] if eta.shape[1] == 1 else eta
