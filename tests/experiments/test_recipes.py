"""The tutorials' values, from an independent float64 NumPy calculation."""

import functools
import importlib
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from tests.training.models import numpy_descent
from tfregress import batches

pytestmark = pytest.mark.slow

assert_close = functools.partial(assert_allclose, rtol=1e-6, atol=1e-8)


def train(name, **options):
    result = importlib.import_module(f"tfregress.experiments.{name}").run(**options)
    first = 1 if result.run.batch_size else 0  # A full step's loss is from before its epoch.
    epochs = range(first, first + len(result.plain))
    assert_allclose(result.plain, result.run.history.set_index("epoch")["loss"][epochs], 1e-3)
    return result


def weights(result):
    """Return b, then w."""
    w, b = result.run.model.trainable_variables
    return np.append(b, w)


def losses(result, *steps):
    return result.run.history.set_index("step")["loss"][list(steps)]


def test_population_profit(data_dir):
    result = train("population_profit", data_dir=data_dir)
    assert_close(weights(result), [-3.8957808, 1.1930336])
    assert_close(losses(result, 0, 1000, 10_000), [32.0727339, 4.5159555, 4.4769714])
    result = train("population_profit", data_dir=data_dir, epochs=1000)
    assert_close(weights(result), [-3.2414021, 1.1272942])


def test_population_profit_sgd(data_dir):
    result = train("population_profit_sgd", data_dir=data_dir)
    rows = np.loadtxt(data_dir / "course/ex1data1.txt", delimiter=",")
    kept, held = train_test_split(rows, test_size=0.2, random_state=42)
    (w, b), _ = numpy_descent(batches(kept[:, :1], kept[:, 1], 32), 0.01, 100)
    assert_close(weights(result), [b, w])
    assert -3.21 < b < -2.89
    assert_close(
        result.run.history["val_loss"][100], np.mean((w * held[:, 0] + b - held[:, 1]) ** 2)
    )


def test_house_prices(data_dir):
    result = train("house_prices", data_dir=data_dir)
    assert_close(weights(result), [0, 0.87850365, -0.04691666])
    assert_close(losses(result, 1000), 0.13070337)
    assert_close(result.served(np.array([[1650.0, 3]])), 293_251.858)


def test_house_prices_sgd(data_dir):
    result = train("house_prices_sgd", data_dir=data_dir)
    assert_allclose(weights(result)[1:], [0.884766, -0.053179], atol=0.02)
    assert result.run.scores["loss"] < 0.262


def test_house_features(data_dir):
    result = train("house_features", data_dir=data_dir)
    assert len(result.data.y) == 100
    assert_allclose(weights(result), [362.23952, 110.61335, -21.47324, -32.6607, -37.77938], atol=1)
    assert result.notes[1].endswith("[110.61335, -21.47324, -32.6607, -37.77938], b 362.23952")


def test_noisy_line():
    last = train("noisy_line").run.history.iloc[-1]
    assert (abs(last[["w", "b", "loss"]] - [13.927, -6.570, 26.031]) < [1e-3, 3e-3, 1e-3]).all()


def test_frameworks():
    result = train("frameworks")
    assert len(result.notes) >= 6
    for row in result.notes[1:]:
        assert "1.00727930 0.00810967 0.00461947" in row


def test_frameworks_claims_the_same_steps_only_for_plain_descent():
    figure = train("frameworks", optimizer="adam", epochs=3).figures["frameworks"]
    assert figure.get_suptitle() == "tfregress with adam, and the others with plain descent"


def test_overfitting_and_its_cure(data_dir):
    result = train("overfitting", data_dir=data_dir)
    steps = PolynomialFeatures(6, include_bias=False), StandardScaler()
    penalised = LogisticRegression(C=1 / (0.03 * len(result.data.y)), tol=1e-10, max_iter=1000)
    peer = make_pipeline(*steps, penalised).fit(result.data.x, result.data.y)
    assert_allclose(
        result.run.model(result.data.x)[:, 0], peer.decision_function(result.data.x), atol=1e-4
    )
    own, held_out = map(float, re.findall(r"loss ([\d.]+)", result.notes[0]))
    assert own < result.run.scores["loss"]
    assert held_out > 1.3 * result.run.scores["val_loss"]


def test_the_network_starts_from_the_exact_line_and_leaves_only_the_noise():
    result = train("line_plus_network")
    x, y = result.data.x[:, 0], result.data.y
    line = np.polyfit(x, y, 1)
    assert_allclose(result.run.model.non_trainable_weights, line, 1e-6)
    assert_allclose(losses(result, 0), np.mean((np.polyval(line, x) - y) ** 2) / 2, 1e-5)
    grid = np.linspace(-2, 2, 101)
    truth = 2 * grid + 1 + 3 * np.exp(-4 * (grid - 0.5) ** 2)
    assert np.std(result.served(grid[:, None])[:, 0] - truth) < 0.2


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
    result = train(name)
    assert_close(weights(result)[:4], expected)
    assert_close(losses(result, *by_step), list(by_step.values()))


def test_the_lasso_picks_the_square_alone():
    assert "w [0.0, 0.9999, 0.0]" in train("feature_selection", epochs=1).notes[0]


def test_digits_softmax(data_dir):
    result = train("digits_softmax", data=data_dir / "course/ex3_layout_from_mnist.mat")
    last = result.run.history.iloc[-1]
    assert_allclose(last[["loss", "accuracy"]], [0.2402229, 0.9442], rtol=1e-4)


def test_mnist_softmax(data_dir):
    result = train("mnist_softmax", data_dir=data_dir)
    trained = result.run
    assert len(result.data.y) == 55_000
    assert_allclose(float(result.notes[0].split()[-1]), 0.919, atol=0.002)
    assert_allclose(trained.history["test_accuracy"].iloc[-1], 0.919, atol=0.002)
    assert trained.history[["loss", "accuracy", "val_accuracy"]].count().tolist() == [51, 11, 11]
