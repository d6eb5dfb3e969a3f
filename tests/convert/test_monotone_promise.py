"""A converted model keeps to its directions, for usual rows and for wild ones."""

import pytest

from tests.monotone_tables import assert_monotone, target, turning
from tfregress import LinearClassifier, LinearRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

DIRECTIONS = {"a": 1, "b": -1, "grade": 1}


def test_a_rate(engine, rng):
    X, eta = turning(rng)
    formula = "s(a) + s(c) + bands(b, -1, 0, 1, 9) + shrunk(grade) + town"
    model = LinearRegressor(family="gamma", formula=formula, monotonic_cst=DIRECTIONS)
    model.fit(X, target(rng, eta, "gamma"))
    assert engine.score(model, X).prediction.std() > 0.1
    assert_monotone(lambda rows: engine.score(model, rows).prediction, DIRECTIONS, rng)


def test_the_probability_of_a_positive_class_that_comes_first(engine, rng):
    X, eta = turning(rng, 600)
    outcome = ["bad" if is_bad else "good" for is_bad in target(rng, eta, "binomial")]
    formula = "s(a) + clip(b, -2, 2) + grade + c"
    model = LinearClassifier(formula=formula, positive="bad", monotonic_cst=DIRECTIONS)
    model.fit(X, outcome)
    assert engine.score(model, X).probability_bad.std() > 0.05
    assert_monotone(lambda rows: engine.score(model, rows).probability_bad, DIRECTIONS, rng)
