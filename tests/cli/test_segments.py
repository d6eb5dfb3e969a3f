"""`tfregress evaluate --by`, `--full` and `--page`."""

import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import tfregress
from tests.diagnostics.test_validation import FEATURES, NEW, OLD, psi

HOSTILE = "<script>alert(1)</script> & \x1b[31m"


@pytest.fixture
def model(command, no_saved_model):
    fitted = tfregress.LinearRegressor(family="poisson", exposure="years")
    fitted.fit(OLD[[*FEATURES, "years"]], OLD.claims).export("model")
    return fitted


@pytest.mark.parametrize("by", ["region", "fuel", "age", "years", "claims", "start", "young"])
def test_the_command_gives_what_python_does(command, model, monkeypatch, by):
    monkeypatch.setattr("tfregress.cli.scored._MEMORY", 0)
    rows = NEW.assign(
        region=NEW.region.mask(NEW.index < 40),
        claims=NEW.claims.mask(NEW.index % 50 == 3),
        start=pd.date_range("2024-01-01", periods=len(NEW), freq="5h", tz="Asia/Tokyo"),
        young=NEW.age < 25,
    )
    rows.to_csv("new.csv", index=False)
    found = json.loads(
        command("evaluate", "model", "new.csv", "--by", by, "--weights", "weight", "--json").out
    )
    rows = rows.dropna(subset="claims")
    expected = tfregress.assess(model, rows, rows.claims, rows.weight, by=by).to_dict()
    assert (found["by"], found["weights"], found["rows"]) == (by, "weight", len(rows))
    for name, value in found["metrics"].items():
        assert found["scores"][0][name] == pytest.approx(value, rel=1e-12)
    for name in ("scores", "lift", "lift_by_segment", "coverage", "drift", "drift_by_segment"):
        ours, theirs = (pd.DataFrame(one[name]).infer_objects() for one in (found, expected))
        theirs = theirs.dropna(axis=1, how="all")
        pd.testing.assert_frame_equal(ours[theirs.columns], theirs, rtol=1e-9)


def test_the_tables_follow_the_usual_output_for_each_model(command, model):
    NEW.to_csv("new.csv", index=False)
    for models in (["model"], ["model", "model/1"]):
        plain = command("evaluate", *models, "new.csv").out
        full = command("evaluate", *models, "new.csv", "--full").out
        assert "Gini" not in plain
        assert full.startswith(plain) and full.count("Gini") == len(models)
    found = json.loads(command("evaluate", *models, "new.csv", "--by", "Region", "--json").out)
    assert [len(one["scores"]) for one in found["models"]] == [4, 4]
    assert (
        "Did you mean" in command("evaluate", "model", "new.csv", "--by", "regon", fails=True).err
    )
    assert ".html" in command("evaluate", "model", "new.csv", "--page", "new.csv", fails=True).err


def test_a_page_stands_alone_and_keeps_text_as_text(command, no_saved_model):
    rows = NEW.assign(label=np.where(NEW.claims > 0, HOSTILE, "0"))
    rows[HOSTILE] = rows.region.replace("west", HOSTILE)
    tfregress.LinearClassifier().fit(rows[["age", HOSTILE]], rows.label).export("model")
    rows.to_parquet("new.parquet")
    printed = command("evaluate", "model", "new.parquet", "--by", HOSTILE, "--page", "v.html").out
    page = Path("v.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert not re.search("<script|\x1b|https?:", page) and "\x1b" not in printed
    charts = [
        ElementTree.fromstring(base64.b64decode(c)) for c in re.findall('base64,(.*?)"', page)
    ]
    assert len(charts) == 5
    assert not any("script" in element.tag for chart in charts for element in chart.iter())


def test_a_folder_without_deciles_takes_drift_from_its_charts(command, no_saved_model, monkeypatch):
    monkeypatch.setattr("tfregress.runs.codec._encode_distributions", lambda _: {})
    tfregress.LinearRegressor().fit(OLD[FEATURES], OLD.cost).export("model")
    new = NEW.assign(
        age=18 + (NEW.age - 18) ** 1.5 / 62**0.5, fuel=NEW.fuel.replace("petrol", "diesel")
    )
    drift = tfregress.assess(tfregress.load("model"), new, new.cost).drift.psi
    edges = [0, *OLD.age.quantile(np.arange(1, 10) / 10), 100]
    tenths = [pd.cut(rows.age, edges).value_counts() for rows in (OLD, new)]
    assert_allclose(drift.age, psi(*tenths), rtol=0.1)
    assert_allclose(drift.fuel, psi(OLD.fuel.value_counts(), new.fuel.value_counts()))
