"""Frames of Polars and Arrow, and targets of a categorical type."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

from tfregress import LinearClassifier, LinearRegressor, TFRegressError, load

LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
}


@pytest.fixture
def trial(rng):
    x = rng.normal(size=200)
    labels = np.where(rng.logistic(size=200) < 2 * x, "case", "control")
    order = pd.CategoricalDtype(["control", "unused", "case"], ordered=True)
    return pd.DataFrame({"x": x}), pd.Series(labels, name="group", dtype=order)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_columns_are_matched_by_name_with_text_and_dates(rng, convert):
    days = rng.integers(0, 900, 50)
    frame = pd.DataFrame(rng.normal(size=(50, 2)), columns=["a", "b"]).assign(
        town=rng.choice(["Ayr", "Perth"], 50), day=pd.to_datetime(days, unit="D").date
    )
    y = frame["a"] + 10 * frame["b"] + 3 * (frame["town"] == "Perth") + days / 100
    model = LinearRegressor().fit(convert(frame), pl.Series("price", y))
    assert model.terms_.tolist() == ["a", "b", "day", "town=Ayr", "town=Perth"]
    assert_allclose(model.coef_, [1, 10, 0.01, 0, 3])
    assert_allclose(model.predict(convert(frame.iloc[:, ::-1])), y)
    with pytest.raises(TFRegressError, match="'b', which is missing"):
        model.predict(convert(frame.rename(columns={"b": "c"})))


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y,
        lambda y: y.array,
        lambda y: pl.Series(y.tolist(), dtype=pl.Enum(["control", "case"])),
        pa.array,
    ],
)
def test_the_last_class_in_the_order_of_a_targets_type_is_positive(trial, convert):
    X, y = trial
    model = LinearClassifier(alpha=0).fit(X, convert(y))
    peer = sm.Logit(y == "case", sm.add_constant(X)).fit(disp=0)
    assert model.classes_.tolist() == ["case", "control"]
    assert_allclose(model.summary()["coef"], peer.params)
    assert_allclose(model.predict_proba(X)[:, 0], peer.predict())
    assert (model.predict(X) == np.where(peer.predict() > 0.5, "case", "control")).all()


def test_an_unordered_dictionary_is_sorted(trial):
    X, y = trial[0], sorted(trial[1], reverse=True)
    for target in (pl.Series(y, dtype=pl.Categorical), pa.array(y).dictionary_encode()):
        assert LinearClassifier().fit(X, target).classes_.tolist() == ["case", "control"]


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "neg_log_loss"])
def test_scorers_are_not_misled_by_the_order(trial, scoring):
    X, y = trial
    typed, plain = (
        cross_val_score(LinearClassifier(), X, target, scoring=scoring, cv=2)
        for target in (y, y.astype(str))
    )
    assert_allclose(typed, plain)


def test_parquet_keeps_the_order_too(trial, command):
    X, y = trial
    X.join(y).to_parquet("trial.parquet")
    record = json.loads(command("fit", "trial.parquet", "--alpha", "0", "--json").out)
    peer = sm.Logit(y == "case", sm.add_constant(X)).fit(disp=0)
    assert load("saved_models/trial").classes_.tolist() == ["case", "control"]
    assert record["coefficients"]["x"] == pytest.approx(peer.params["x"])
    scores = json.loads(command("evaluate", "saved_models/trial", "trial.parquet", "--json").out)
    assert scores["metrics"]["log_loss"] == pytest.approx(-peer.llf / 200)
