"""The tutorials' values, from an independent float64 NumPy calculation."""

import functools
import importlib

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import train_test_split
from tfregress.experiments.kit.lab import Lab
from tfregress.experiments.kit.options import Options

from tfregress.blocks.source import Source

assert_close = functools.partial(assert_allclose, rtol=1e-6, atol=1e-8)


def train(name, **options):
    module = importlib.import_module(f"tfregress.experiments.{name}")
    return module.run(Lab(name, Options(**options)))


def weights(outcome):
    """Return b, then w."""
    return outcome.trained.result.coef[:, 0]


def losses(outcome, *steps):
    return outcome.trained.history.set_index("step")["loss"][list(steps)]


def test_population_profit(data_dir):
    outcome = train("population_profit", data_dir=data_dir)
    assert_close(weights(outcome), [-3.8957808, 1.1930336])
    assert_close(losses(outcome, 0, 1000, 10_000), [32.0727339, 4.5159555, 4.4769714])
    outcome = train("population_profit", data_dir=data_dir, epochs=1000)
    assert_close(weights(outcome), [-3.2414021, 1.1272942])


def test_population_profit_sgd(data_dir):
    outcome = train("population_profit_sgd", data_dir=data_dir)
    trained, rows = outcome.trained, np.loadtxt(data_dir / "course/ex1data1.txt", delimiter=",")
    kept, held = train_test_split(
        np.column_stack([np.ones(97), rows]), test_size=0.2, random_state=42
    )
    batches = trained.descent.make_batches(trained.model, Source.of(kept[:, 1:2], kept[:, 2]))
    coef = np.zeros(2)
    for positions in batches.positions(range(300)):
        batch = kept[positions[positions >= 0]]
        coef -= 0.01 * 2 * (batch[:, :2] @ coef - batch[:, 2]) @ batch[:, :2] / len(batch)
    assert_close(weights(outcome), coef)
    assert -3.21 < coef[0] < -2.89
    assert_close(trained.history["val_loss"][100], np.mean((held[:, :2] @ coef - held[:, 2]) ** 2))


def test_house_prices(data_dir):
    outcome = train("house_prices", data_dir=data_dir)
    assert_close(weights(outcome), [0, 0.87850365, -0.04691666])
    assert_close(losses(outcome, 1000), 0.13070337)
    assert_close(outcome.trained.predict(np.array([[1650, 3]])), 293_251.858)


def test_house_prices_sgd(data_dir):
    outcome = train("house_prices_sgd", data_dir=data_dir)
    assert_allclose(weights(outcome)[1:], [0.884766, -0.053179], atol=0.02)
    assert outcome.trained.result.loss < 0.262


def test_house_features(data_dir):
    outcome = train("house_features", data_dir=data_dir)
    assert len(outcome.trained.data.y) == 100
    assert_allclose(
        weights(outcome), [362.23952, 110.61335, -21.47324, -32.6607, -37.77938], atol=1
    )
    assert outcome.notes[1].endswith("[110.61335, -21.47324, -32.6607, -37.77938], b 362.23952")


def test_noisy_line():
    last = train("noisy_line").trained.history.iloc[-1]
    assert (abs(last[["w", "b", "loss"]] - [13.927, -6.570, 26.031]) < [1e-3, 3e-3, 1e-3]).all()


def test_frameworks():
    outcome = train("frameworks")
    assert len(outcome.notes) >= 5
    for row in outcome.notes[1:]:
        assert "1.00727930 0.00810967 0.00461947" in row


@pytest.mark.parametrize(
    ("name", "expected", "by_step"),
    [
        ("quadratic_as_line", [-52.083410, 18.698070], {1000: 440.96498}),
        ("quadratic_feature", [0.3701470, 1.0027650], {100_000: 0.09081948}),
        (
            "feature_selection",
            [0.01868654, 0.14887398, 0.97626726, 0.00086790846],
            {1: 1140.2924, 10_001: 79.056798, 90_001: 0.015229539, 100_000: 0.014989505},
        ),
        (
            "cosine_polynomial",
            [-0.00728719, -1.3356556, -10.002317, 24.777996],
            {1: 0.22018849, 100_001: 0.017007358, 1_000_000: 0.0028056913},
        ),
        ("sigmoid_boundary", [-0.00214852, 0.27856858, 0.14998565], {50: 0.49045816}),
    ],
)
def test_generated_recipes(name, expected, by_step):
    outcome = train(name)
    assert_close(weights(outcome)[:4], expected)
    assert_close(losses(outcome, *by_step), list(by_step.values()))


def test_the_lasso_picks_the_square_alone():
    assert "w [0.0, 0.9999, 0.0]" in train("feature_selection", epochs=1).notes[0]


def test_digits_softmax(data_dir):
    outcome = train("digits_softmax", data=data_dir / "course/ex3_layout_from_mnist.mat")
    last = outcome.trained.history.iloc[-1]
    assert_allclose(last[["loss", "accuracy"]], [0.2402229, 0.9442], rtol=1e-4)


def test_mnist_softmax(data_dir):
    trained = train("mnist_softmax", data_dir=data_dir).trained
    assert len(trained.data.y) == 55_000
    assert_allclose(trained.history["test_accuracy"].iloc[-1], 0.919, atol=0.002)
    assert trained.history[["loss", "accuracy", "val_accuracy"]].count().tolist() == [51, 11, 11]
