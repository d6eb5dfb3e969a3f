"""`assess` and its baseline, on a part of the rows."""

import numpy as np
import pytest
from sklearn import metrics

from tfregress import LinearClassifier, LinearRegressor
from tfregress.diagnostics.assessment import assess, assess_baseline
from tfregress.rows.source import Source


def test_a_part_of_the_rows_is_scored_against_the_mean_of_the_others(rng):
    X = rng.normal(size=(100, 2))
    y = X[:, 0] + rng.normal(size=100)
    model, rows, part = LinearRegressor().fit(X, y), Source.of(X, y).cut(7), X[:, 0] > 0
    predictor = model.run_.predictor
    scores = assess(predictor, rows.where(part)).scores
    assert scores["r2"] == pytest.approx(metrics.r2_score(y[part], model.predict(X[part])))
    baseline = assess_baseline(predictor, rows.where(part), train=rows.where(~part)).scores
    assert baseline["mae"] == pytest.approx(np.abs(y[part] - y[~part].mean()).mean())


def test_a_part_without_some_class_has_a_baseline_and_keeps_the_rare_class(rng):
    X, y = rng.normal(size=(100, 2)), np.repeat([0, 1, 2], [10, 30, 60])
    predictor = LinearClassifier().fit(X, y).run_.predictor
    part = Source.of(X, y).where(y > 0)
    assert assess(predictor, part).rare_class == 1
    assert assess(predictor, part, class_shares=[0.1, 0.3, 0.6]).rare_class == 0
    entropy = -(np.log(1 / 3) + 2 * np.log(2 / 3)) / 3
    assert assess_baseline(predictor, part).scores["log_loss"] == pytest.approx(entropy)
