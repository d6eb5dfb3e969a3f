"""Least squares and the other families for a numeric target, with or without a penalty."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from tfregress.diagnostics.assessment import assess, assess_baseline
from tfregress.errors import SettingError
from tfregress.estimators.base import LinearEstimator
from tfregress.estimators.inputs import as_pandas, checked_chunk
from tfregress.families import Family, as_family
from tfregress.families.family import row_check
from tfregress.fitting.monotone import MonotonicCst
from tfregress.fitting.spec import Cluster, FoldsSetting, Seed
from tfregress.inference.intervals import prediction_interval
from tfregress.rows.ingest import numeric_target
from tfregress.rows.source import Source
from tfregress.rows.threads import using_cores
from tfregress.rows.weights import WeightKind
from tfregress.training.gradient_descent import GradientDescent


class LinearRegressor(RegressorMixin, LinearEstimator):
    """Linear and polynomial regression. Its loss is half the squared error, or its family's.

    Args:
        degree: The highest power, with all interactions, of the numeric columns.
        alpha: The strength of the penalty, or `"cv"` to choose it by cross-validation.
        l1_ratio: 0 is ridge, 1 is the lasso, and between is the elastic net.
        fit_intercept: Whether there is an intercept. It is never penalised.
        standardize: Penalise the coefficients of standardised columns, so that units do not
            matter. `False` penalises the raw ones, as scikit-learn does.
        solver: `"auto"` for the exact optimum, or a `GradientDescent`.
        folds: For `alpha="cv"`: a number, a scikit-learn splitter, or pairs of rows' positions.
        random_state: Fixes the folds. `None` or a `RandomState` draws a seed for each fit.
        family: A `Family`, or a name such as `"poisson"`, `"tweedie:1.5"` or `"quantile:0.9"`.
            By default it is `"gaussian"`, and `formula="auto"` may take the target's log.
        exposure: A column of X, such as the years at risk, that multiplies the prediction.
            Gamma and Tweedie then fit the rate, weighted by the exposure.
        offset: A column of X that is added to the linear predictor.
        cov_type: The standard errors: `"classic"`, or the robust `"HC0"` to `"HC3"`.
        cluster: A column of X within whose values the rows' errors may be correlated, or a list
            of two. Like `exposure` and `offset`, a column is a name, or for an array a position.
        weight_kind: `"relative"` if only the ratios of the sample weights matter, or `"counts"`
            if a row stands for as many observations as its weight.
        formula: The terms, as in `"log(y) ~ s(area) + town"`, or `"auto"` to have them chosen.
            By default, every column of X as it is.
        monotonic_cst: 1 for a column with which the prediction may only rise, and -1 for one with
            which it may only fall: a dict by column, or a list with 1, -1 or 0 for each of X's.
        network: Add a small neural network for what the formula misses, as far as that helps on
            unseen rows. It takes its folds and its seed from `folds` and `random_state`.
        n_jobs: How many threads fit and predict. By default, one for each available core.
        device: Where the fit runs: `"cpu"`, `"gpu"`, or TensorFlow's name of a device, such as
            `"GPU:1"`. `"auto"` takes a GPU if the fit is large enough to repay the copy.
    """

    def __init__(
        self,
        degree: int = 1,
        alpha: float | Literal["cv"] = 0.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        standardize: bool = True,
        solver: Literal["auto"] | GradientDescent = "auto",
        folds: FoldsSetting = 5,
        random_state: Seed = 0,
        *,
        family: str | Family | None = None,
        exposure: str | int | None = None,
        offset: str | int | None = None,
        cov_type: str | None = None,
        cluster: Cluster = None,
        weight_kind: WeightKind = "relative",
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
        self.folds = folds
        self.random_state = random_state
        self.family = family
        self.exposure = exposure
        self.offset = offset
        self.cov_type = cov_type
        self.cluster = cluster
        self.weight_kind = weight_kind
        self.formula = formula
        self.monotonic_cst = monotonic_cst
        self.network = network
        self.n_jobs = n_jobs
        self.device = device

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Return `(rows, 2)` lower and upper bounds on a new observation.

        With `formula="auto"` or smooth terms they are learnt from the residuals, and widen past
        the training rows. Otherwise they come from the family's distribution.

        Args:
            X: New rows, with the columns that `fit` had.
            level: The probability that an observation lies within its bounds.
        """
        model = self._fitted()
        features = self._features(X)
        with using_cores(self.n_jobs):
            rows = model.predictor.encode(features)
            return prediction_interval(model.estimates, model.predictor, rows, level)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the family's loss that the model explains, which is called D².

        It compares the model with the best intercept for these rows. For least squares it is R².

        Args:
            X: The rows to score on.
            y: Their targets.
            sample_weight: Their weights.
        """
        predictor = self._fitted().predictor
        name = predictor.family.score
        if name is None:
            return float(super().score(X, y, sample_weight))
        features = self._features(X)
        chunk = checked_chunk(features, as_pandas(y), sample_weight, allow_empty=False)
        with chunk.blamed():
            rows = replace(predictor.encode(features), target=numeric_target(chunk.target))
            row_check(predictor.family, predictor.schema)(rows)
        source = Source.of_block(rows if chunk.weight is None else rows.reweighted(chunk.weight))
        with using_cores(self.n_jobs):
            ours = assess(predictor, source).scores[name]
            null = assess_baseline(predictor, source).scores[name]
        possible = null - predictor.family.perfect_loss(source)
        return (null - ours) / (abs(possible) or 1)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(SettingError):  # It is for `fit` to refuse a family.
            tags.target_tags.positive_only = not as_family(self.family).allows(np.array([-1.0]))[0]
        return tags
