"""The shortcuts that passes over many rows take."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.problems import correlated, target_for
from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import DataError
from tfregress.families.binomial import Binomial
from tfregress.rows import sizes
from tfregress.rows.block import Block, are_ones, without_zeros
from tfregress.rows.threads import product
from tfregress.solvers.design import Design


@pytest.fixture
def rows(rng, monkeypatch):
    """Rows in many blocks. The first look at them leaves out the odd ones."""
    monkeypatch.setattr(sizes, "ordinary", lambda *_: 300)
    X = correlated(rng, 2999, 5)
    return X, target_for(rng, X) + 1e4


def assert_is_least_squares(model, X, y, weight=1.0):
    peer = sm.WLS(y, sm.add_constant(X) if model.fit_intercept else X, weight).fit(method="qr")
    table = model.summary().iloc[-len(peer.params) :]
    assert_allclose(table["coef"], peer.params, rtol=1e-8)
    assert_allclose(table["std_err"], peer.bse, rtol=1e-8)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.float32])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_one_pass_gives_the_scaling_and_the_fit(
    rows, rng, monkeypatch, layout, intercept, weighted
):
    monkeypatch.delattr(Design, "sums_over")
    X, y = layout(rows[0]), rows[1]
    weight = rng.uniform(0.5, 2, len(y)) if weighted else np.ones(len(y))
    model = LinearRegressor(fit_intercept=intercept, cov_type="classic")
    model.fit(X, y, weight if weighted else None)
    assert_is_least_squares(model, X.astype(float), y, weight)


def test_a_late_gap_is_filled(rows):
    X, y = rows
    X[1001, 2] = np.nan
    filled = np.where(np.isnan(X), np.nanmean(X, axis=0), X)
    assert_is_least_squares(LinearRegressor().fit(X, y), filled, y)


def test_a_late_infinity_is_refused(rows):
    rows[0][1001, 2] = np.inf
    with pytest.raises(DataError, match="holds an infinity"):
        LinearRegressor().fit(*rows)


def test_a_column_far_from_zero_keeps_its_digits(rows):
    X, y = rows
    X[:, 0] = np.round(X[:, 0] / X[:, 0].std() * 100)
    far = LinearRegressor().fit(X + np.array([1e9, 0, 0, 0, 0]), y)
    assert_allclose(far.coef_, sm.OLS(y, sm.add_constant(X)).fit().params[1:], rtol=1e-8)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("length", [0, 1, 50, 4999])
@pytest.mark.parametrize("width", [1, 7, 30])
def test_products_of_strided_blocks(rng, order, length, width):
    block = np.asarray(rng.normal(size=(10_000, width)), order=order)[: 2 * length : 2]
    assert_allclose(product(block.T, block), np.einsum("ij,ik", block, block), atol=1e-9)


@pytest.mark.parametrize("count", [5, 300_000])
def test_unit_weights_survive_taking_rows(count):
    block = Block.of(np.empty((count, 0)))
    for taken in (block.take(slice(1, 4)), block.take(np.array([4, 0, 2]))):
        assert taken.weight.tolist() == [1, 1, 1]
    assert block.weight.sum() == count
    assert not are_ones(block.reweighted(np.arange(count)).weight)


@pytest.mark.parametrize("count", [5, 300_000])
def test_weights_count_as_ones_only_if_each_is_one(count):
    block = Block.of(np.empty((count, 0)))
    last_is_zero = np.arange(count) < count - 1
    assert are_ones(block.reweighted(np.ones(count)).weight)
    assert not block.reweighted(last_is_zero).all_count
    doubled = replace(block, weight=np.broadcast_to(2.0, count)).take(slice(1, 4))
    assert doubled.weighted(np.ones(3)).tolist() == [2, 2, 2]


def test_dropping_zeros(rng):
    counts = np.asfortranarray(rng.poisson(0.1, (40, 9)))
    shrunk = without_zeros(counts)
    assert shrunk.nnz == sparse.csr_array(counts).nnz
    assert_array_equal(Block.of(shrunk).take(slice(3, 9)).numbers.toarray(), counts[3:9])


def test_the_log_loss_keeps_its_digits_at_any_logit():
    eta = np.array([-1e4, -720, -50, -1, 0, 1, 50, 720, 1e4])
    losses, slopes = Binomial().loss_and_slope(np.zeros(9, np.int32), eta)
    assert_allclose(losses, np.logaddexp(0, eta), rtol=1e-14, atol=1e-300)
    assert_allclose(slopes, np.exp(-np.logaddexp(0, -eta)), rtol=1e-14, atol=1e-300)


def test_whole_number_labels_may_skip_values(rng):
    X = rng.normal(size=(200, 2))
    y = np.where(X[:, 0] > 0, 7, 3).astype(np.int8)
    model = LinearClassifier().fit(X, y)
    assert model.classes_.tolist() == [3, 7]
    assert model.score(X, y) > 0.95


def test_repeated_sparse_cells_add_up_and_stay_as_given(rng, monkeypatch):
    monkeypatch.setattr(sizes, "ordinary", lambda *_: 100)
    cells = rng.normal(size=4000), rng.integers(0, 6, 4000), np.arange(0, 4001, 8)
    X = sparse.csr_array(cells, shape=(500, 6), copy=True)
    y = target_for(rng, X.toarray(), 2)
    model = LinearClassifier().fit(X, y)
    assert_array_equal(X.data, cells[0])
    assert_allclose(model.coef_, LinearClassifier().fit(X.toarray(), y).coef_, rtol=1e-7)
