"""`evaluate` with several models."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tfregress import LinearClassifier, LinearRegressor
from tfregress.diagnostics.paired import RowScores, paired_difference
from tfregress.prediction.predictor import Predictor
from tfregress.rows.source import Source


@pytest.fixture
def table(command, rng, monkeypatch, no_saved_model, no_figures):
    monkeypatch.setattr("tfregress.diagnostics.paired._READ_BYTES", 800)
    frame = pd.DataFrame({"a": rng.normal(size=600), "b": rng.normal(size=600)})
    frame["years"] = rng.uniform(1, 2, 600)
    frame["count"] = rng.poisson(frame.years * np.exp(0.5 * frame.a + 0.3 * frame.b))
    frame["kind"] = np.where(frame["count"] > 1, "many", "few")
    frame.to_csv("data.csv", index=False)
    return frame


def differences(command, *models, file="data.csv"):
    found = json.loads(command("evaluate", *models, file, "--json").out)
    return found, {
        (each["model"], each["against"]): [each["difference"], each["lower"], each["upper"]]
        for each in found["differences"]
    }


def paired_t(one, other):
    return pytest.approx([np.mean(one - other), *stats.ttest_rel(one, other).confidence_interval()])


def test_classifiers_differ_by_scipys_paired_interval(command, table):
    losses, is_many = {}, table.kind == "many"
    reordered = table.kind.astype(pd.CategoricalDtype(["many", "few"], ordered=True))
    for name, columns, y in [("old", ["a"], table.kind), ("new", ["a", "b"], reordered)]:
        model = LinearClassifier().fit(table[columns], y)
        model.export(name)
        many = model.predict_proba(table[columns])[:, list(model.classes_).index("many")]
        losses[name] = -stats.bernoulli.logpmf(is_many, many)
    losses["baseline"] = -stats.bernoulli.logpmf(is_many, is_many.mean())
    found, pairs = differences(command, "old", "new")
    assert list(pairs) == [("old", "baseline"), ("new", "baseline"), ("new", "old")]
    assert pairs == {(a, b): paired_t(losses[a], losses[b]) for a, b in pairs}
    alone = json.loads(command("evaluate", "new", "data.csv", "--json").out)
    assert list(alone) == ["rows", "metrics", "rare_class"]
    assert found["models"][1]["metrics"] == alone["metrics"]
    assert command("evaluate", "old", "new", "data.csv").out.count("better") == 4
    assert differences(command, "old", "old")[1]["old'", "old"] == [0, 0, 0]
    table[is_many].to_csv("one_class.csv", index=False)
    assert differences(command, "old", "new", file="one_class.csv")[0]["baseline"]["accuracy"] == 1


def test_one_family_compares_by_deviance_and_two_by_rmse(command, table):
    y, means = table["count"], {"baseline": table.years * table["count"].sum() / table.years.sum()}
    for name, columns, settings in [
        ("old", ["a", "years"], {"family": "poisson", "exposure": "years"}),
        ("new", ["a", "b", "years"], {"family": "poisson", "exposure": "years"}),
        ("line", ["a"], {}),
    ]:
        model = LinearRegressor(**settings).fit(table[columns], y)
        model.export(name)
        means[name] = model.predict(table[columns])
    deviance = {
        name: 2 * (stats.poisson.logpmf(y, y) - stats.poisson.logpmf(y, mean))
        for name, mean in means.items()
    }
    found, pairs = differences(command, "old", "new")
    assert found["score"] == "mean_deviance"
    assert pairs == {(a, b): paired_t(deviance[a], deviance[b]) for a, b in pairs}

    found, pairs = differences(command, "new", "line")
    assert (found["score"], found["baseline"]["rmse"]) == ("rmse", pytest.approx(y.std(ddof=0)))
    peer = stats.bootstrap(
        [np.square(means[name] - y) for name in ("line", "new")],
        lambda one, other, axis: np.sqrt(one.mean(axis)) - np.sqrt(other.mean(axis)),
        paired=True,
        n_resamples=2000,
        rng=0,
    )
    _, lower, upper = pairs["line", "new"]
    assert (upper - lower) / 2 / 1.964 == pytest.approx(peer.standard_error, rel=0.1)
    assert "deviance" not in command("evaluate", "new", "line", "data.csv").out
    table.assign(count=0).to_csv("quiet.csv", index=False)
    assert differences(command, "old", "new", file="quiet.csv")[1]["old", "baseline"][1] > 0


def test_the_interval_for_rmse_covers_the_truth(rng):
    x = rng.normal(size=(10, 1))
    line = LinearRegressor().fit(x, x[:, 0]).run_.predictor

    def model(slope):
        return Predictor(line.schema, line.basis, slope * line.coef)

    covered = []
    for _ in range(1000):
        x = rng.normal(size=(200, 1))
        rows = Source.of(x, 2 * x[:, 0] + rng.normal(size=200))
        _, lower, upper = paired_difference(*(RowScores(model(b), rows, "rmse") for b in (0, 2)))
        covered.append(lower < 5**0.5 - 1 < upper)
    assert 0.93 < np.mean(covered) < 0.97


def test_models_that_do_not_compare_are_refused(command, table):
    X, y = table[["a"]], table["count"]
    LinearRegressor().fit(X, y).export("number")
    LinearRegressor().fit(X, table.b).export("other")
    LinearClassifier().fit(X, y.clip(0, 1)).export("two")
    LinearClassifier().fit(X, y.clip(0, 2)).export("three")
    command("fit", "data.csv", "--target=count", "--task=regression", "--missing=0", "--out=coded")
    for models, message in [
        (("number", "other"), "number predicts 'count', and other 'b'"),
        (("number", "two"), "predicts a number, and two the classes 0, 1."),
        (("two", "three"), "the classes 0, 1, and three the classes 0, 1, 2."),
        (("number", "coded"), "read different targets"),
    ]:
        assert message in command("evaluate", *models, "data.csv", fails=True).err
