"""Each exercise's worked answer runs, and finds what its text says."""

import importlib

import numpy as np
import pytest
from pytest import approx
from tfregress.experiments.noisy_line import points

from tfregress.experiments import TITLES

pytestmark = pytest.mark.slow


def check_noisy_line(rate):
    design = np.column_stack([points().x, np.ones(1000)])
    limit = 2 / np.linalg.eigvalsh(2 * design.T @ design / 1000).max()
    assert limit - 0.001 < rate == 0.060 < limit


def check_quadratic_as_line(found):
    assert found == {"shape": (20, 20), "w": approx(0, abs=0.01), "b": approx(124.5, abs=0.01)}


def check_population_profit(traces):
    assert traces == {"with a signature": 1, "Python numbers": 3, "tensors": 1}


def check_frameworks(weights):
    assert weights["NumPy"] == approx(weights["Keras"], abs=1e-5)


def check_quadratic_feature(value):
    assert value == approx(129)


def check_feature_selection(features):
    assert features == [2, 4, 8]


def check_house_prices(price):
    assert price == approx(293_081.46, abs=1)  # The course's figure for the normal equations.


def check_cosine_polynomial(results):
    assert results["XLA"]["loss"] == approx(results["graph"]["loss"], rel=1e-4)


def check_house_prices_sgd(epochs):
    def pairs(name):
        return [set(map(frozenset, epoch)) for epoch in epochs[name]]

    assert pairs("shuffle, batch")[0] != pairs("shuffle, batch")[1]
    assert pairs("batch, shuffle")[0] == pairs("batch, shuffle")[1]
    assert epochs["shuffle, cache"][0] == epochs["shuffle, cache"][1]


def check_population_profit_sgd(shown):
    assert shown == {"reset": [9, 3, 0], "not reset": [9, 6, 4]}


def check_house_features(rates):
    assert rates == approx({"model": 0.01, "model and optimizer": 0.01 / 201**0.25})


def check_sigmoid_boundary(gradients):
    assert list(gradients.values()) == [[None, 6]] * 3


def check_overfitting(found):
    assert found["epochs"] == found["best epoch"] + 10 < 1000
    assert found["val_loss now"] == approx(found["lowest val_loss"], rel=1e-5)


def check_digits_softmax(sizes):
    assert sizes[0] > sizes[1] > 2 * sizes[1000]


def check_mnist_softmax(digits):
    assert np.mean(np.equal(digits["read"], digits["true"])) >= 0.85


def check_line_plus_network(found):
    assert found["last loss"] < found["first loss"]
    assert found["val loss with the whole network"] > found["val loss of the line"]
    assert found["share"] < 0.2


@pytest.mark.parametrize("name", TITLES)
def test_the_answer(name, data_dir, monkeypatch):
    monkeypatch.setenv("TFREGRESS_DATA_DIR", str(data_dir))
    found = importlib.import_module(f"tfregress.experiments.answers.{name}").answer()
    globals()[f"check_{name}"](found)
