"""Quantile regression against the optimum of its linear programme."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse

from tfregress import LinearRegressor
from tfregress.families.summaries import weighted_quantile
from tfregress.rows.block import Block
from tfregress.rows.source import Source

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning:tfregress", "error::UserWarning:tfregress"
)


def pinball(error, share, weight=None):
    return np.average(np.maximum(share * error, (share - 1) * error), weights=weight)


def optimum(X, y, share, weight, l1=0.0):
    """Solve the dual programme, which has one constraint for each term."""
    weight, slack = weight / weight.mean(), np.eye(1 + X.shape[1])[:, 1:]
    bounds = [*np.outer(weight, [share - 1, share]), *[(-l1 * len(y), l1 * len(y))] * X.shape[1]]
    rows = sparse.csr_array(np.hstack([np.vstack([np.ones(len(y)), X.T]), slack]))
    cost = np.append(-y, np.zeros(X.shape[1]))
    return -optimize.linprog(cost, A_eq=rows, b_eq=np.zeros(len(slack)), bounds=bounds).fun / len(y)


def reached(X, y, share, weight, l1=0.0):
    settings = {"alpha": l1, "l1_ratio": float(l1 > 0), "standardize": False}
    model = LinearRegressor(family=f"quantile:{share}", **settings).fit(X, y, sample_weight=weight)
    return pinball(y - model.predict(X), share, weight) + l1 * np.abs(model.coef_).sum()


@given(
    st.integers(0, 999),
    st.sampled_from([0.01, 0.25, 0.5, 0.9]),
    st.sampled_from([0, 0.001, 0.05]),
    st.booleans(),
)
def test_the_loss_is_the_programmes_optimum(seed, share, l1, ties):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(int(rng.integers(20, 200)), 4))
    y = X @ [1, -2, 0, 0] + rng.standard_t(2, len(X))
    X, y = (X.round(), y.round()) if ties else (X, y)
    weight = rng.uniform(0.1, 3, len(y)) ** (seed % 2)
    assert_allclose(reached(X, y, share, weight, l1), optimum(X, y, share, weight, l1), 1e-9)


@pytest.mark.parametrize("kind", ["fan", "ties", "zeros", "rare levels", "sorted"])
@pytest.mark.parametrize(("share", "l1"), [(0.5, 0), (0.97, 0.002)])
def test_pooling_rows_keeps_the_optimum(rng, kind, share, l1):
    X = rng.lognormal(size=(12_000, 2))
    y = X[:, 0] * (1 + rng.standard_t(2, len(X)))
    match kind:
        case "ties":
            X, y = X.round(), y.round()
        case "zeros":
            y = np.abs(y) * (rng.random(len(y)) < 0.2)
        case "rare levels":
            X = np.column_stack([X, np.arange(len(y)) < 3, np.arange(len(y)) == 50])
        case "sorted":
            X, y = X[np.argsort(y)], np.sort(y)
    weight = rng.integers(0, 4, len(y)).astype(float)
    assert_allclose(reached(X, y, share, weight, l1), optimum(X, y, share, weight, l1), 1e-9)


def test_engel_equals_statsmodels():
    data = sm.datasets.engel.load_pandas().data
    model = LinearRegressor(family="quantile:0.9").fit(data[["income"]], data["foodexp"])
    peer = sm.QuantReg(data["foodexp"], sm.add_constant(data["income"])).fit(0.9, p_tol=1e-10)
    assert_allclose([model.intercept_, *model.coef_], peer.params, 1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_ridge_meets_its_dual(rng, l1_ratio):
    X = rng.normal(size=(60, 4))
    y, l1, l2 = X @ [1, -2, 0, 0] + rng.normal(size=60), 0.1 * l1_ratio, 0.1 * (1 - l1_ratio)
    model = LinearRegressor(family="quantile:0.7", alpha=0.1, l1_ratio=l1_ratio, standardize=False)
    coef = model.fit(X, y).coef_
    primal = pinball(y - model.predict(X), 0.7) + l1 * np.abs(coef).sum() + l2 / 2 * coef @ coef

    def negated_dual(pull):
        shrunk = np.sign(pull @ X) * np.maximum(np.abs(pull @ X / 60) - l1, 0) / l2
        return 30 * l2 * shrunk @ shrunk - pull @ y, X @ shrunk - y

    limits = {"bounds": [(-0.3, 0.7)] * 60, "constraints": {"type": "eq", "fun": np.sum}}
    dual = optimize.minimize(negated_dual, np.zeros(60), jac=True, tol=1e-13, **limits)
    assert_allclose(primal, -dual.fun / 60, 1e-9)


def test_the_lasso_gives_exact_zeros(rng):
    X = rng.normal(size=(500, 6))
    model = LinearRegressor(family="quantile:0.5", alpha=0.1, l1_ratio=1)
    assert np.flatnonzero(model.fit(X, 3 * X[:, 2] + rng.normal(size=500)).coef_).tolist() == [2]


def test_categories_give_each_levels_quantile(rng):
    frame, y = pd.DataFrame({"level": list("abc") * 101}), rng.lognormal(size=303)
    predicted = LinearRegressor(family="quantile:0.5").fit(frame, y).predict(frame)
    assert_allclose(predicted, pd.Series(y).groupby(frame["level"]).transform("median"), 1e-9)


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.integers(1, 3)), min_size=1), st.booleans())
def test_a_weighted_quantile_is_that_of_the_repeated_rows(pairs, median):
    (values, counts), share = np.array(pairs).T, 0.5 if median else 0.75
    rows = Source.of_block(Block.of(np.empty((len(values), 0)), values).reweighted(counts)).cut(3)
    repeated = values.repeat(counts.astype(int))
    expected = np.quantile(repeated, share, method="averaged_inverted_cdf")
    assert_allclose(weighted_quantile(rows, lambda y, _: y, share), expected, atol=1e-6)


@pytest.mark.parametrize("levels", [2, 3, 10**6])
def test_a_quantile_of_many_rows_takes_several_passes(rng, levels):
    values = rng.permutation(rng.normal(size=levels)[np.arange(600_000) % levels])
    rows = Source.of(np.empty((len(values), 0)), values)
    assert weighted_quantile(rows, lambda y, _: y, 0.5) == np.median(values)
