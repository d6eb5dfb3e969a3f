"""Fits on a TensorFlow device give NumPy's answers. The device is a GPU where there is one."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

from tfregress import LinearClassifier, LinearRegressor
from tfregress.accelerator.device import Device
from tfregress.errors import DataError, SeparationError
from tfregress.families import Family

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

DEVICE = "GPU:0" if tf.config.list_physical_devices("GPU") else "CPU:0"
ROWS = 700


class LogCosh(Family):
    def loss(self, target, eta):
        return tf.math.softplus(2 * (eta - target)) - (eta - target)


TARGETS = {
    "gaussian": lambda rng, eta: eta + rng.normal(size=ROWS),
    "huber": lambda rng, eta: eta + rng.standard_t(2, ROWS),
    LogCosh(): lambda rng, eta: eta + rng.standard_t(3, ROWS),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "negative-binomial": lambda rng, eta: rng.poisson(rng.gamma(2, np.exp(eta))),
    "gamma": lambda rng, eta: rng.gamma(2, np.exp(eta)),
    "tweedie:1.5": lambda rng, eta: rng.gamma(rng.poisson(np.exp(eta)), 1.0),
    "tweedie:3": lambda rng, eta: rng.wald(np.exp(eta), 5),
    "binomial": lambda rng, eta: (eta + rng.logistic(size=ROWS) > 0).astype(int),
    "multinomial": lambda rng, eta: (eta[:, None] * [0, 1, -1] + rng.gumbel(size=(ROWS, 3))).argmax(
        1
    ),
}


def table(rng, family):
    """Return an estimator, and rows with gaps, a far column, a category and an offset."""
    a, b, shift = rng.normal(size=(3, ROWS))
    town = rng.integers(4, size=ROWS)
    y = TARGETS[family](rng, 0.5 * a - 0.3 * b + 0.2 * town + 0.1 * shift)
    a[rng.random(ROWS) < 0.05] = np.nan
    X = pd.DataFrame(
        {"a": a, "b": 1e5 + 10 * b, "town": np.array([*"wxyz"])[town], "o": shift / 10}
    )
    if family == "multinomial":
        return LinearClassifier(), X, y
    if family == "binomial":
        return LinearClassifier(offset="o"), X, y
    return LinearRegressor(family=family, offset="o"), X, y


def assert_same_fit(model, X, y, weight=None, tolerance=1e-6):
    ours = clone(model).set_params(device=DEVICE).fit(X, y, weight)
    expected = clone(model).set_params(device="cpu").fit(X, y, weight)
    assert ours.notices_ == [
        *expected.notices_,
        f"The passes over the rows ran on the device {DEVICE}.",
    ]
    assert ours.converged_
    assert_allclose(ours.alpha_, expected.alpha_, rtol=tolerance)
    assert_allclose(ours.coef_, expected.coef_, rtol=tolerance, atol=tolerance / 10)
    assert_allclose(ours.intercept_, expected.intercept_, rtol=10 * tolerance, atol=tolerance)
    assert ours.statistics_ == pytest.approx(expected.statistics_, rel=tolerance)
    if not ours.alpha_:
        assert_allclose(ours.summary()["std_err"], expected.summary()["std_err"], rtol=tolerance)
    return ours, expected


@pytest.mark.parametrize("family", TARGETS, ids=lambda family: getattr(family, "name", family))
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (0.02, 0), (0.02, 0.7)])
def test_each_family_with_weights_offsets_categories_and_gaps(rng, family, alpha, l1_ratio):
    model, X, y = table(rng, family)
    weight = rng.uniform(0.5, 2, ROWS) * (rng.random(ROWS) > 0.1)
    assert_same_fit(model.set_params(alpha=alpha, l1_ratio=l1_ratio), X, y, weight)


@pytest.mark.parametrize(
    ("family", "l1_ratio"), [("gaussian", 0), ("gaussian", 1), ("binomial", 0), ("poisson", 1)]
)
def test_cross_validation(rng, family, l1_ratio):
    model, X, y = table(rng, family)
    ours, expected = assert_same_fit(model.set_params(alpha="cv", l1_ratio=l1_ratio, folds=2), X, y)
    assert_allclose(ours.cv_results_["loss"], expected.cv_results_["loss"], rtol=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"degree": 2},
        {"formula": "log(b) + a * town + poly(b, 2)", "alpha": 0.01},
        {"formula": "town"},
        {"fit_intercept": False, "standardize": False},
        {"class_weight": "balanced", "alpha": 0, "cov_type": "HC1"},
    ],
    ids=str,
)
def test_other_designs(rng, settings):
    model, X, y = table(rng, "binomial")
    assert_same_fit(model.set_params(**settings), X.assign(b=X.b - 99_900), y)


def test_a_softmax_too_large_for_a_whole_hessian(rng):
    X, y = rng.normal(size=(1500, 140)), rng.integers(30, size=1500)
    assert_same_fit(LinearClassifier(alpha=0.1), X, y, tolerance=1e-3)


def test_a_row_without_weight_may_overflow(rng):
    model, X, y = table(rng, "poisson")
    X.loc[5, "a"] = 1e9
    assert_same_fit(model, X, y, np.arange(ROWS) != 5)


@pytest.mark.parametrize("family", ["poisson", "gamma", "tweedie:1.5", "negative-binomial"])
def test_large_counts_keep_their_digits(rng, family):
    level = np.arange(200) % 4
    X, y = pd.DataFrame({"level": pd.Categorical(level)}), rng.gamma(5, 10.0 ** (3 * level))
    predicted = LinearRegressor(family=family, device=DEVICE).fit(X, y).predict(X)
    assert_allclose(predicted, pd.Series(y).groupby(level).transform("mean"), 1e-8)


def test_constant_and_dependent_columns_are_found(rng):
    X = rng.normal(size=(ROWS, 2))
    X = np.column_stack([X, np.full(ROWS, 0.1), X @ [1, 2], np.full(ROWS, np.nan)])
    y, weight = X[:, 0] + rng.normal(size=ROWS), rng.uniform(size=ROWS)
    assert_same_fit(LinearRegressor(), X, y, weight)


@pytest.mark.parametrize("classes", [2, 3])
def test_separation_is_found(rng, classes):
    X, y = rng.normal(size=(ROWS, 2)), rng.integers(classes, size=ROWS)
    X[:, 1] = (y == 0) & (X[:, 1] > 1)
    with pytest.raises(SeparationError, match="x2"):
        LinearClassifier(alpha=0, device=DEVICE).fit(X, y)


@pytest.mark.parametrize(("value", "message"), [(np.inf, "an infinity"), (1e200, "too large")])
def test_a_bad_number_is_refused(rng, value, message):
    X = rng.normal(size=(ROWS, 2))
    X[600, 1] = value
    with pytest.raises(DataError, match=f"x2.*{message}"):
        LinearRegressor(device=DEVICE).fit(X, X[:, 0])


def test_rows_from_a_dataset(rng):
    X = rng.normal(size=(ROWS, 3))
    y = (X[:, 0] > rng.normal(size=ROWS)).astype(int)
    assert_same_fit(LinearClassifier(), tf.data.Dataset.from_tensor_slices((X, y)).batch(64), None)


@given(
    st.sampled_from(["f8", "f4", "f2", ">f8", "i8", "u1", "?"]),
    st.sampled_from("CF"),
    st.integers(0, 17),
    st.sampled_from([1, 2, -1]),
    st.sampled_from([0, 1, 9]),
    st.booleans(),
)
def test_any_array_is_copied_exactly(dtype, order, start, step, columns, writeable):
    whole = np.random.default_rng(0).uniform(0, 200, (2000, columns)).astype(dtype, order=order)
    whole.flags.writeable = writeable
    values = whole[start:][::step]
    assert_array_equal(Device(DEVICE).copy(values).numpy(), values.astype(float), strict=True)


def test_sparse_values_are_made_dense():
    values = sparse.random_array((40, 7), density=0.2, format="csr", rng=0)
    assert_array_equal(Device(DEVICE).copy(values), values.toarray())
