import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.problems import correlated, houses, target_for
from tfregress import GradientDescent, LinearClassifier, LinearRegressor, TFRegressError, load

pytestmark = [pytest.mark.usefixtures("no_saved_model", "no_figures"), pytest.mark.slow]

FEATURES = ["area", "town", "sold", "rooms"]


@pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")
@pytest.mark.parametrize(
    ("options", "model"),
    [
        (["--drop", "dear", "--degree", 2], LinearRegressor(degree=2)),
        (
            ["--drop", "dear", "--alpha", "cv", "--l1-ratio", 1],
            LinearRegressor(alpha="cv", l1_ratio=1),
        ),
        (["--drop", "price", "--balanced"], LinearClassifier(class_weight="balanced")),
        (
            ["--drop", "price", "--batch-size", 64, "--epochs", 2],
            LinearClassifier(solver=GradientDescent(batch_size=64, epochs=2)),
        ),
    ],
)
def test_files_on_disk_equal_one_frame_in_memory(command, sales, monkeypatch, options, model):
    frame, files = sales
    Path("temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temp").resolve()))
    command("fit", *files, *options, "--data-memory", 0, "--out", "streamed")
    frame.to_parquet("whole.parquet")
    command("fit", "whole.parquet", *options, "--out", "whole")
    model.fit(frame[FEATURES], frame["price" if "dear" in options else "dear"])
    streamed = load("streamed")
    pd.testing.assert_frame_equal(streamed.summary(), model.summary(), rtol=1e-8)
    assert streamed.run_.record.metrics == pytest.approx(load("whole").run_.record.metrics)
    assert not list(Path("temp").glob("tfregress*"))


def test_a_file_with_other_columns_is_named(command, sales):
    Path("odd.csv").write_text("area,price\n1,2\n")
    assert "odd.csv" in command("fit", *sales[1], "odd.csv", fails=True).err


@pytest.mark.parametrize("classes", [0, 3])
def test_a_dataset_equals_its_arrays(rng, classes):
    X = correlated(rng, 40_000, 4)
    y, weight = target_for(rng, X, classes), rng.random(40_000)
    model = LinearClassifier(alpha=0) if classes else LinearRegressor()
    expected = model.fit(X, y, weight).summary()
    dataset = tf.data.Dataset.from_tensor_slices((X, y[:, None], weight)).batch(999)
    pd.testing.assert_frame_equal(model.fit(dataset).summary(), expected, rtol=1e-8)
    with pytest.raises(TFRegressError, match="batch"):
        model.fit(tf.data.Dataset.from_tensor_slices((X, y)))


def test_a_dataset_of_named_columns_and_text_labels(rng):
    frame, price = houses(rng)
    frame, y = frame[["area", "town"]], np.where(price > 350, "chère", "cheap")
    dataset = tf.data.Dataset.from_tensor_slices((frame.to_dict("list"), y)).batch(32)
    model, expected = LinearClassifier().fit(dataset), LinearClassifier().fit(frame, y)
    assert model.classes_.tolist() == ["cheap", "chère"]
    assert_allclose(model.predict_proba(frame), expected.predict_proba(frame), atol=1e-5)
