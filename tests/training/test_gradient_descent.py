import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.problems import correlated, houses, target_for
from tests.processes import python
from tfregress import GradientDescent, LinearClassifier, LinearRegressor
from tfregress.errors import DataError, DivergenceError
from tfregress.rows.source import Source
from tfregress.rows.splits import fold_numbers, hold_out
from tfregress.training.step import Step

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("l1_ratio", [0, 0.7])
def test_descent_reaches_the_exact_penalised_optimum(rng, l1_ratio):
    X = rng.normal(size=(80, 4))
    y = X[:, 0] - X[:, 1] + rng.normal(size=80)
    settings = {"alpha": 0.4, "l1_ratio": l1_ratio, "standardize": False}
    exact, descent = LinearRegressor(**settings).fit(X, y), GradientDescent(0.4, epochs=120)
    assert_allclose(LinearRegressor(solver=descent, **settings).fit(X, y).coef_, exact.coef_, 1e-9)
    assert (exact.coef_ == 0).any() == (l1_ratio > 0)


@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize("kind", [LinearRegressor, LinearClassifier])
def test_descent_on_a_weighted_table_reaches_the_exact_optimum(rng, kind, alpha):
    frame, price = houses(rng)
    y = (
        price
        if kind is LinearRegressor
        else np.digitize(price + rng.normal(0, 99, 300), [300, 400])
    )
    weight = rng.integers(0, 3, len(y))
    model = kind(alpha=alpha, solver=GradientDescent(0.5, epochs=20_000)).fit(frame, y, weight)
    assert_allclose(
        model.coef_, kind(alpha=alpha).fit(frame, y, weight).coef_, rtol=1e-6, atol=1e-9
    )


def test_sparse_rows_take_the_same_steps_as_dense_ones(rng):
    X = sparse.random_array((90, 6), density=0.4, rng=rng, format="csr")
    model, y = LinearRegressor(solver=GradientDescent(0.05, 16, 3)), rng.normal(size=90)
    assert_allclose(model.fit(X, y).coef_, model.fit(X.toarray(), y).coef_, rtol=1e-10)


@pytest.mark.parametrize("batch_size", [None, 1, 16])
def test_divergence_names_the_step_and_a_rate_that_works(batch_size):
    x = np.arange(500.0, 5000, 50)[:, None]

    def fit(rate):
        solver = GradientDescent(rate, batch_size, epochs=50)
        return LinearRegressor(standardize=False, solver=solver).fit(x, 120 * x[:, 0] + 30000)

    with pytest.raises(DivergenceError, match=r"at step [1-3]:") as caught:
        fit(0.01)
    suggestion = float(re.search(r"try (\S+),", str(caught.value))[1])
    losses = fit(suggestion).history_["loss"]
    assert losses.iloc[-1] < losses[0] / 10


@pytest.mark.parametrize("rate", [2.02, 2.001])
def test_a_slow_divergence_is_caught_at_the_end(rng, rate):
    X = rng.normal(size=(30, 1))
    with pytest.raises(DivergenceError, match="step 100"):
        LinearRegressor(solver=GradientDescent(rate, epochs=100)).fit(X, X[:, 0])


def test_any_other_descent_that_ends_above_its_start_says_so():
    solver = GradientDescent(2.5, epochs=1, optimizer="adam")  # Adam's first step is the rate.
    with pytest.warns(UserWarning, match="ended above its start"):
        LinearRegressor(solver=solver).fit([[-1], [1]], [-1, 1])


def test_a_validation_split_needs_a_row(rng):
    solver = GradientDescent(validation_fraction=0.05, patience=3)
    with pytest.raises(DataError, match="too few"):
        LinearRegressor(solver=solver).fit(rng.normal(size=(9, 1)), rng.normal(size=9))


def test_one_outlying_row_is_no_divergence(rng):
    y = np.append(rng.normal(size=20_000), 1e6)
    model = LinearRegressor(solver=GradientDescent(1e-4, 1, epochs=1))
    assert len(model.fit(rng.normal(size=(len(y), 1)), y).history_) == 2


def test_validation_rows_stay_out_of_training_and_scaling(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    held = hold_out(Source.of(X, y), 0.2, 0, seed=0)[1].take(np.arange(50)).weight > 0
    model = LinearRegressor(solver=GradientDescent(0.1, 8, 5, validation_fraction=0.2)).fit(X, y)
    alone = LinearRegressor(solver=GradientDescent(0.1, 8, 5)).fit(X[~held], y[~held])
    assert held.sum() == 10
    assert_allclose(model.coef_, alone.coef_, rtol=1e-12)
    assert model.history_["val_loss"].count() == 6
    expected = np.mean((alone.predict(X[held]) - y[held]) ** 2) / 2
    assert_allclose(model.history_["val_loss"].iloc[-1], expected)


def test_a_hold_out_of_sorted_classes_is_stratified():
    y = np.repeat([0, 1, 2], 20)
    held = hold_out(Source.of(np.zeros((60, 1)), y), 0.25, 3, seed=0)[1].take(np.arange(60))
    assert_array_equal(np.bincount(y, held.weight), [5, 5, 5])


@given(st.lists(st.integers(0, 2), min_size=1, max_size=80), st.integers(1, 9), st.integers(0, 9))
def test_folds_are_even_and_ignore_how_the_rows_are_cut(labels, block, seed):
    y = np.array(labels)
    source = Source.of(np.zeros((len(y), 1)), y)
    folds = fold_numbers(source, 4, 3, seed)
    assert_array_equal(fold_numbers(Source(source.parts, source.sizes, block), 4, 3, seed), folds)
    for label in np.flatnonzero(np.bincount(y) > 1):
        assert np.ptp(np.bincount(folds[y == label], minlength=4)) <= 1


SEEDED_FIT = """
    import numpy as np, tfregress
    X = np.random.default_rng(0).normal(size=(50, 3))
    solver = tfregress.GradientDescent(0.1, 8, 3, seed=7, validation_fraction=0.2)
    for _ in range(2):
        print(tfregress.LinearRegressor(solver=solver).fit(X, X[:, 0]).coef_.tobytes().hex())
        tfregress.LinearClassifier(solver=tfregress.GradientDescent(0.1, 5, 2)).fit(X, X[:, 1] > 0)
"""


def test_a_seed_gives_the_same_weights_in_any_process_and_after_other_fits(capsys):
    exec(re.sub(r"(?m)^    ", "", SEEDED_FIT))
    assert len({*capsys.readouterr().out.split(), *python(SEEDED_FIT).stdout.split()}) == 1


@pytest.mark.parametrize("mode", ["eager", "graph", "xla"])
@pytest.mark.parametrize("size", [None, 20])
def test_every_mode_equals_numpy(rng, mode, size):
    X = correlated(rng, 103, 3, mixed=False)
    y, design, coef = target_for(rng, X), np.column_stack([np.ones(103), X]), np.zeros(4)
    descent = GradientDescent(0.05, size, 4, shuffle=False, mode=mode, track_weights=True)
    model = LinearRegressor(standardize=False, solver=descent).fit(X, y)
    losses = [np.mean(y**2) / 2]
    for _ in range(4):
        errors = []
        for rows in np.split(np.arange(103), range(size or 103, 103, size or 103)):
            errors += list(error := design[rows] @ coef - y[rows])
            coef -= 0.05 * error @ design[rows] / len(rows)
        losses.append(np.mean(np.square(errors if size else design @ coef - y)) / 2)
    assert_allclose([model.intercept_, *model.coef_], coef, rtol=1e-13)
    assert_allclose(model.history_["loss"], losses, rtol=1e-13)
    assert_allclose(model.history_[["b", "w1", "w2", "w3"]].iloc[-1], coef, rtol=1e-13)


def test_timestamps_keep_all_their_digits():
    t, y = 1.7e9 + np.arange(60.0)[:, None], 0.5 * np.arange(60)
    model = LinearRegressor(solver=GradientDescent(0.5, epochs=60)).fit(t, y)
    assert_allclose(model.predict(t), y, atol=1e-9)


def test_the_tutorials_overflowed_powers_give_its_printed_figures():
    x = np.arange(20, dtype=np.int32)
    powers = np.column_stack([x**power for power in range(1, 14)])
    model = LinearRegressor(solver=GradientDescent(0.1, epochs=900_001)).fit(powers, np.cos(x / 2))
    assert_allclose(model.history_["loss"][[1, 900_001]], [0.224887, 0.00590594], 2e-6)


def test_early_stopping_restores_the_best_weights(rng):
    X = rng.normal(size=(40, 30))
    y = X[:, 0] + rng.normal(size=40)
    descent = GradientDescent(0.02, epochs=5000, patience=3, validation_fraction=0.4)
    model = LinearRegressor(solver=descent).fit(X, y)
    held = hold_out(Source.of(X, y), 0.4, 0, seed=0)[1].take(np.arange(40)).weight > 0
    losses = model.history_["val_loss"]
    assert losses.idxmin() == len(losses) - 4 > 0
    assert_allclose(np.mean((model.predict(X[held]) - y[held]) ** 2) / 2, losses.min())


def test_other_rates_penalties_and_rows_of_one_shape_are_not_traced_again(rng, monkeypatch):
    traces, train = [], Step.train
    monkeypatch.setattr(Step, "train", lambda *arguments: traces.append(1) or train(*arguments))
    for rate, alpha in [(0.5, 0.1), (0.4, 0.3), (0.3, 1), (0.5, 0.01)]:
        X, y = rng.normal(size=(41, 2)), rng.normal(size=41)
        model = LinearRegressor(alpha=alpha, solver=GradientDescent(rate, epochs=3000)).fit(X, y)
        assert_allclose(model.coef_, LinearRegressor(alpha=alpha).fit(X, y).coef_, rtol=1e-9)
    assert len(traces) == 1
