"""`predict` and `evaluate`, and a DataFrame, for a network with named columns."""

import io
import json
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics

from tests.networks import by_name, dense, export, shop
from tfregress import LinearRegressor, TFRegressWarning, assess, load
from tfregress.errors import DataError
from tfregress.layers import Standardize

pytestmark = pytest.mark.slow

ROWS = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["area", "age"])
X = ROWS.to_numpy()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    model, rows = shop()
    folder = export(model, by_name(rows), tmp_path_factory.mktemp("shop"), loss="mse")
    return folder, rows, model(by_name(rows)).numpy()


def predicted(command, *arguments):
    return pd.read_csv(io.StringIO(command("predict", *arguments).out))


def test_columns_are_matched_by_name_in_any_spelling(command, exported):
    folder, rows, expected = exported
    messy = rows.iloc[:, ::-1].rename(columns={"user": " USER "}).assign(id=list("abcd"))
    messy.loc[0, "region"] = "EU "
    with pytest.warns(TFRegressWarning, match="'region' .* vocabulary: 'Mars'"):
        assert_allclose(load(folder).predict(messy), expected, atol=1e-6)
    messy.to_csv("new.csv", index=False, sep=";", decimal=",")
    messy.to_parquet("new.parquet")
    for file in ("new.csv", "new.parquet"):
        answers = predicted(command, folder, file, "--keep", "id")
        assert answers["id"].tolist() == list("abcd")
        assert_allclose(answers[["prediction"]], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("column", "cell", "problem"),
    [
        ("unit price", None, "'unit price' is missing"),
        ("unit price", 1e39, "'unit price' is 1e+39"),
        ("user", None, "'user' is missing"),
        ("user", 1.5, "'user' is 1.5, but the network needs a whole number"),
        ("user", 2**31, "'user' is 2147483648"),
        ("user", 7, "7 is not in [0, 5)"),
        ("member", 2, "'member' is 2, but the network needs true or false"),
    ],
)
def test_a_cell_that_the_network_cannot_take_is_named(command, exported, column, cell, problem):
    folder, rows, _ = exported
    rows = rows.astype({column: float}).set_axis(list("abcd"))
    rows.loc["c", column] = cell
    with pytest.raises(DataError, match=r"^Row c: ") as raised:
        load(folder).predict(rows)
    assert problem in str(raised.value)
    rows.to_csv("new.csv", index=False)
    error = command("predict", folder, "new.csv", fails=True).err
    assert "new.csv, line 4: " in error and problem in error


def test_what_cannot_apply_is_refused_by_name(command, exported):
    folder, rows, _ = exported
    rows.to_csv("new.csv", index=False)
    for option in (["--interval", "0.9"], ["--explain"]):
        assert option[0] in command("predict", folder, "new.csv", *option, fails=True).err
    assert "no target" in command("evaluate", folder, "new.csv", fails=True).err
    rows.to_csv("bare.csv", index=False, header=False)
    assert "by name" in command("predict", folder, "bare.csv", "--no-header", fails=True).err


def test_a_network_that_fills_gaps_takes_them(command):
    model = keras.Sequential([Standardize().adapt(X), keras.layers.Dense(3)])
    folder = export(model, X, Path("model"), ROWS.columns)
    Path("new.csv").write_text("age,area\n1,\n2,3\n")
    Path("bare.csv").write_text(",1\n3,2\n")
    for arguments in (["new.csv"], ["bare.csv", "--no-header"]):
        answers = predicted(command, folder, *arguments)
        assert list(answers) == ["prediction_0", "prediction_1", "prediction_2"]
        assert_allclose(answers, model(np.array([[np.nan, 1], [3, 2]])), atol=1e-6)


def scores(command, *arguments):
    return json.loads(command("evaluate", *arguments, "--json").out)


def test_a_regression_is_scored_and_compared_with_a_linear_model(command):
    model, y = dense(2), pd.Series(X @ [1, 2] + np.sin(X[:, 0]), name="price")
    export(model, X, Path("network"), ROWS.columns, loss="mean_squared_error")
    export(model, X, Path("told"), ROWS.columns, "price", loss="huber")
    ROWS.assign(price=y).to_csv("a.csv", index=False)
    ROWS.assign(price=y, id=1).to_csv("b.csv", index=False)
    rmse = metrics.root_mean_squared_error(y, model(X))
    for arguments in (
        ["network", "a.csv"],
        ["told", "b.csv"],
        ["network", "b.csv", "--target", "price"],
    ):
        found = scores(command, *arguments)["metrics"]
        assert_allclose([found["rmse"], found["r2"]], [rmse, metrics.r2_score(y, model(X))], 1e-5)
    assert "--target" in command("evaluate", "network", "b.csv", fails=True).err
    LinearRegressor().fit(ROWS, y).export("line")
    for models in (["line", "network"], ["network", "line"]):
        both = scores(command, *models, "a.csv")
        assert_allclose(both["models"][models.index("network")]["metrics"]["rmse"], rmse, 1e-5)
        assert_allclose(both["baseline"]["rmse"], y.std(ddof=0))

    side = np.resize(["left", "right"], len(y))
    ROWS.assign(price=y, side=side).to_csv("c.csv", index=False)
    found = scores(command, "told", "c.csv", "--by", "side", "--page", "told.html")
    errors = (y - model(X).numpy()[:, 0]).abs().groupby(side).mean()
    assert_allclose([row["mae"] for row in found["scores"][1:]], errors, 1e-5)
    assert "lift" in found and "drift" not in found
    for rows, by in ((ROWS.assign(side=side), "side"), (X, side)):
        assert_allclose(assess(load("told"), rows, y, by=by).scores["mae"].iloc[1:], errors, 1e-5)


def test_a_network_without_columns_is_assessed_on_arrays(tmp_path, rng):
    model, y = dense(2, 3, "softmax"), rng.integers(3, size=len(X))
    network = load(export(model, X, tmp_path, loss="sparse_categorical_crossentropy"))
    found = assess(network, X, y).scores.loc["(all)"]
    assert_allclose(found["log_loss"], metrics.log_loss(y, model(X).numpy()), 1e-5)


@pytest.mark.parametrize(
    ("units", "activation", "from_logits"),
    [
        (1, "sigmoid", False),
        (1, None, True),
        (2, "softmax", False),
        (3, "softmax", False),
        (3, None, True),
        (3, "softmax", True),
    ],
)
def test_a_classifier_is_scored(command, rng, units, activation, from_logits):
    model, y = dense(2, units, activation), rng.integers(max(units, 2), size=len(X))
    model.layers[-1].bias.assign(np.linspace(0.1, 0.3, units))
    loss = "binary_crossentropy" if units == 1 else "sparse_categorical_crossentropy"
    export(model, X, Path("model"), ROWS.columns, loss=loss, from_logits=from_logits)
    ROWS.assign(label=y).to_csv("rows.csv", index=False)
    chances = model(X).numpy()
    if activation is None:
        chances = special.expit(chances) if units == 1 else special.softmax(chances, axis=1)
    if units == 1:
        chances = np.hstack([1 - chances, chances])
    found = scores(command, "model", "rows.csv")["metrics"]
    assert_allclose(found["log_loss"], metrics.log_loss(y, chances), 1e-5)
    assert_allclose(found["accuracy"], metrics.accuracy_score(y, chances.argmax(axis=1)))


@pytest.mark.parametrize(
    ("units", "loss", "problem"),
    [
        (1, "my_loss", "'my_loss'"),
        (3, "mse", "shape (3,)"),
        (1, "binary_crossentropy", "from_logits"),
    ],
)
def test_what_cannot_be_scored_is_refused(command, units, loss, problem):
    export(dense(2, units), X, Path("model"), ROWS.columns, loss=loss)
    (100 * ROWS).assign(y=1).to_csv("rows.csv", index=False)
    assert problem in command("evaluate", "model", "rows.csv", fails=True).err


@pytest.mark.parametrize("others", [[], ["network"]])
def test_a_network_that_misses_a_class_gets_no_advice_on_options(command, others):
    model = dense(2, 1, "sigmoid")
    model.layers[-1].bias.assign([-30.0])
    export(model, X, Path("network"), ROWS.columns, loss="binary_crossentropy")
    ROWS.assign(y=1 * (np.arange(60) % 10 == 0)).to_csv("rows.csv", index=False)
    shown = " ".join(command("evaluate", "network", *others, "rows.csv").out.split())
    assert "The model misses nearly all of it." in shown
    assert "--balanced" not in shown
