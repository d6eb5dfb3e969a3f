"""Smooth terms do not depend on units, on the rows' order or on rows without weight."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from tests.smooth_tables import design, rows, target
from tfregress import LinearClassifier, LinearRegressor
from tfregress.families import Quantile

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


@pytest.mark.parametrize("family", ["huber", Quantile(0.7)])
@pytest.mark.parametrize("factor", [1e-4, 10, 1e4])
def test_a_robust_fit_does_not_depend_on_the_targets_units(rng, family, factor):
    frame, eta = rows(rng, 150)
    y = eta + 0.3 * rng.standard_t(3, 150)
    model = LinearRegressor(formula="s(a) + s(b) + s(a, by=k) + shrunk(k)", family=family)
    edf, predictions = model.fit(frame, y).edf_, model.predict(frame)
    assert_allclose(model.fit(frame, factor * y).edf_, edf, atol=1e-3)
    assert_allclose(model.predict(frame) / factor, predictions, atol=1e-4)


@pytest.mark.parametrize("knots", range(15, 19))
def test_a_level_without_weight_does_not_change_a_softmax(rng, knots):
    """At these sizes the level's coefficients would decide how the Hessian is factored."""
    frame, eta = rows(rng, 300)
    y, kept = target(rng, 2 * eta, "softmax"), frame.c != "p"
    formula = f"s(a, k={knots}) + s(b, by=c, k=12) + shrunk(k) + c"
    weighted = LinearClassifier(formula=formula).fit(frame, y, sample_weight=kept * 1.0)
    without = LinearClassifier(formula=formula).fit(frame[kept], y[kept])
    assert_allclose(weighted.predict_proba(frame), without.predict_proba(frame), atol=1e-7)


@pytest.mark.parametrize("count", [50, 200, 1000])
@pytest.mark.parametrize("share", [0.5, 0.9])
@pytest.mark.parametrize("formula", ["b + s(a)", "b + c + shrunk(k)"])
def test_a_quantiles_errors_do_not_depend_on_the_order_of_the_rows(rng, count, share, formula):
    frame, eta = rows(rng, count)
    y, order = eta + 1000 * frame.b.to_numpy(), rng.permutation(count)
    model = LinearRegressor(formula=formula, family=Quantile(share))
    errors = model.fit(frame, y).summary()["std_err"]
    assert_allclose(model.fit(frame.iloc[order], y[order]).summary()["std_err"], errors, rtol=1e-4)


def test_a_median_of_mostly_equal_targets_does_not_depend_on_their_order(rng):
    frame, eta = rows(rng, 1000)
    y, order = (rng.normal(eta, 0.5) / 2).round(), rng.permutation(1000)
    model = LinearRegressor(formula="b + s(a)", family=Quantile())
    errors = model.fit(frame, y).summary()["std_err"]
    assert_allclose(model.fit(frame.iloc[order], y[order]).summary()["std_err"], errors, rtol=1e-4)


def test_a_smooth_quantile_with_rare_levels_has_the_textbook_error(rng):
    frame, _ = rows(rng, 3000)
    frame["g"] = rng.geometric(0.3, 3000).astype(str)
    y = rng.normal(np.sin(2 * frame.a) + frame.b)
    model = LinearRegressor(formula="b + s(a) + g", family=Quantile(0.9)).fit(frame, y)
    expected = np.sqrt(0.09 / 3000) / frame.b.std() / stats.norm.pdf(stats.norm.ppf(0.9))
    assert model.summary().loc["b", "std_err"] == pytest.approx(expected, rel=0.2)


def test_a_smooth_quantile_of_many_rows_minimises_the_pinball_loss(rng):
    """At the optimum, slopes within the kink for the rows on the fit cancel the gradient."""
    frame, eta = rows(rng, 20_000)
    y = rng.normal(eta)
    model = LinearRegressor(formula="b + s(a, k=8)", family=Quantile(0.8)).fit(frame, y)
    matrix, errors = design(model, frame), model.predict(frame) - y
    on_fit = np.abs(errors) < 1e-7
    gradient = matrix[~on_fit].T @ ((errors[~on_fit] > 0) - 0.8)
    predictor = model.run_.predictor
    gradient[2:] += len(y) * predictor.basis.terms[-1].ridge * predictor.coef[2:, 0]
    assert optimize.lsq_linear(matrix[on_fit].T, -gradient, (-0.8, 0.2)).cost < 1e-6
