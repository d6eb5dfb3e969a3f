"""What a reader sees of a model's effects."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.reports import plots

pytestmark = [
    pytest.mark.usefixtures("no_saved_model"),
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning"),
]


def drawn(figure):
    figure.savefig(io.BytesIO())
    return figure.axes


def labels(side):
    return [tick.get_text() for tick in side.get_ticklabels()]


@pytest.mark.filterwarnings("error::UserWarning")
def test_panels_are_in_the_columns_own_units(rng):
    name, levels = "cost $ in $\\bad{ 面积", ["_low", "$5 to $\\x", "高"]
    frame = pd.DataFrame({"when": pd.date_range("2015", periods=3000), name: levels * 1000})
    y = np.exp(np.arange(3000) / 1000 + np.tile([0, 0.2, 0.1], 1000) + rng.normal(0, 0.1, 3000))
    model = LinearRegressor(formula=f"log(y) ~ when * `{name}`").fit(frame, y)
    dates, names, curves = drawn(model.plot_effects())
    assert {"2016", "2022"} <= set(labels(dates.xaxis))
    assert dates.get_ylabel() == names.get_xlabel() == "effect on log(y)"
    assert labels(names.yaxis) == [plots.plain(levels[at]) for at in (0, 2, 1)]
    assert len(curves.get_legend().get_texts()) == 3


def test_a_surface_is_blank_where_there_are_no_rows(rng):
    frame = pd.DataFrame(rng.uniform(size=(8000, 2)), columns=["a", "b"]).query("a < b")
    model = LinearRegressor(formula="s(a, b)").fit(frame, frame.a * frame.b)
    blank = drawn(model.plot_effects())[0].collections[0].get_array().mask
    assert blank[np.triu_indices(40, 3)].all()
    assert blank[np.tril_indices(40, -1)].mean() < 0.03


def test_the_axis_is_the_log_odds_of_the_positive_class(rng):
    x = rng.normal(size=(200, 1))
    y = np.where(x[:, 0] + rng.normal(size=200) > 0, "good", "bad")
    (axes,) = drawn(LinearClassifier(positive="bad").fit(x, y).plot_effects())
    assert axes.get_ylabel() == "effect on log odds of bad"
    assert (np.diff(axes.lines[0].get_ydata()) < 0).all()


@pytest.mark.parametrize(
    ("formula", "classes"),
    [
        ("flat + one", False),
        ("s(flat) + shrunk(one) + s(few, by=one) + s(flat, few)", False),
        ("shrunk(few) + s(a, by=few) + shrunk(few, many) + shrunk(when)", False),
        ("s(when, by=many) + s(when, a) + missing(when) + s(when)", False),
        ("0 + many + a:few:many + sqrt(few):a", False),
        ("many + a:few + s(when, by=few, k=3) + missing(when)", True),
    ],
)
def test_odd_columns_are_drawn(rng, formula, classes):
    frame = pd.DataFrame({"a": rng.normal(size=300), "flat": 7.0, "one": "k"})
    frame["few"], frame["many"] = rng.integers(0, 3, 300), [f"m{n % 25}" for n in range(300)]
    frame["when"] = pd.Series(pd.date_range("2020", periods=300)).where(frame.a < 2)
    y = frame.a.to_numpy() + rng.normal(size=300)
    model = LinearClassifier(formula=formula) if classes else LinearRegressor(formula=formula)
    model.fit(frame, np.digitize(y, [-0.5, 0.5]) if classes else y)
    panels = drawn(model.plot_effects())
    assert panels
    assert all(np.isfinite([*axes.get_xlim(), *axes.get_ylim()]).all() for axes in panels)


def test_a_fitted_curve_has_dates_on_its_axis():
    days = np.linspace(12_000, 16_000)
    figure = plots.points_and_curve(days, days, lambda x: x, ["when", "y"], is_date=True)
    assert "2008" in labels(drawn(figure)[0].xaxis)


def test_the_report_sums_up_smooths_and_its_formula_fits_again(command, rng):
    names = [f"a  rather long name of column {n}, with two spaces" for n in range(3)]
    frame = pd.DataFrame(rng.uniform(-2, 2, (1500, 4)), columns=[*names, "b"])
    parts = [np.sin(2 * frame[names[0]]), 0.5 * frame[names[1]], 0.3 * frame.b]
    frame.assign(y=np.exp(sum(parts) + rng.normal(0, 0.1, 1500))).to_csv("rows.csv", index=False)
    formula = "log(y) ~ b +\n " + " + ".join(f"s(`{name}`)" for name in names)
    report = command("fit", "rows.csv", "--formula", formula, "--out", "first").out
    rows = np.array(re.findall(r"^s\(.*\) +(\S+) +(\S+) +(\S+)$", report, re.M), float)
    assert_allclose(rows[:, 1], [parts[0].std(), parts[1].std(), 0], atol=0.01)
    assert_allclose(rows[:2, 2], 2, atol=0.06)
    assert_allclose(rows[:, 0], load("first").edf_, atol=0.05)
    assert re.search(r"^b +0\.[23]\d+ .* 1\.3[45]\d*$", report, re.M)
    assert not re.search(r"\)\[|rate ratio|intercept", report)

    printed = re.search("^Formula: +(.*)", report, re.M)[1]
    command("fit", "rows.csv", "--formula", printed, "--out", "second")
    assert_allclose(load("second").predict(frame), load("first").predict(frame))


def test_importances_go_to_the_columns_that_have_the_effect(command, rng):
    frame = pd.DataFrame({"a": rng.uniform(0, 6, 3000), "b": rng.exponential(size=3000)})
    frame["g"] = rng.choice(list("pqr"), 3000)
    parts = [np.sin(frame.a), np.sqrt(frame.b), 0 * frame.a]
    frame.assign(y=sum(parts) + rng.normal(0, 0.05, 3000)).to_csv("rows.csv", index=False)
    command("fit", "rows.csv", "--formula", "s(a, by=g) + s(b) + s(a, b)", "--out", "model")
    shares = json.loads(Path("model/1/run.json").read_bytes())["importances"]
    expected = [part.cov(sum(parts)) / sum(parts).var() for part in parts]
    assert_allclose([shares[name] for name in "abg"], expected, atol=0.01)
    model = LinearRegressor(formula="s(a) + s(b) + shrunk(g)").fit(frame, sum(parts))
    assert_allclose(model.feature_importances_, [part.std() for part in parts], atol=0.01)


def test_smooths_that_gradient_descent_fitted_are_reported(command, rng):
    x = rng.uniform(0, 6, 200)
    pd.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, 200)}).to_csv("rows.csv", index=False)
    report = command(
        "fit", "rows.csv", "--formula", "s(x)", "--learning-rate", 0.1, "--epochs", 200
    )
    deviation = re.search(r"^s\(x\) +\S+ +(\S+)", report.out, re.M)[1]
    assert float(deviation) == pytest.approx(np.sin(x).std(), abs=0.05)
