"""What the report of `tfregress fit` says, and that it fits on a screen."""

import json
import re
import unicodedata
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.backends.backend_agg import FigureCanvasAgg
from numpy.testing import assert_allclose
from scipy import linalg
from sklearn import metrics

from tests.problems import houses
from tests.processes import ROOT
from tfregress import load
from tfregress.cli.figures import effects_figure
from tfregress.reports import text
from tfregress.reports.effects.ranking import Effects
from tfregress.runs.codec import read_run

pytestmark = [
    pytest.mark.usefixtures("no_saved_model"),
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning"),
]


@pytest.fixture
def fit(command):
    """Fit a frame or a file, and return the report and `run.json`."""

    def run(data, *options):
        if isinstance(data, pd.DataFrame):
            data.to_csv("data.csv", index=False, quoting=1)
            data = "data.csv"
        report = command("fit", data, "--out", "model", *options).out
        return report, json.loads(command("show", "model", "--json").out)

    return run


def opening(report):
    return " ".join(report.split("\n\n")[0].split())


def numbers_after(start, report):
    is_number = re.compile(r"-?\d[\d.e+-]*").fullmatch
    (line,) = [line for line in report.splitlines() if line.startswith(start + " ")]
    return [float(cell) for cell in line.removeprefix(start).split() if is_number(cell)]


def widest(report):
    return max(
        sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in line)
        for line in report.split("\n")
    )


def test_a_model_worse_than_the_baseline_says_so_first(fit, rng):
    noise = pd.DataFrame(rng.normal(size=(60, 41))).add_prefix("c")
    report, record = fit(noise)
    assert re.match("Warning: .* worse than the baseline .* Try --alpha cv", opening(report))
    assert opening(report) == f"Warning: {record['warnings'][0]}"
    assert "log loss" in opening(fit(noise.assign(c40=noise["c40"] > 0))[0])


def test_the_advice_fits_the_options(fit, rng):
    frame = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(50, 1, 300)})
    assert "leaving out --no-intercept" in opening(fit(frame, "--no-intercept")[0])
    rare = frame.assign(y=frame["y"] > 51.5)
    assert "leaving out --balanced" in opening(fit(rare, "--balanced")[0])


def test_predictions_below_zero_are_counted(fit, rng):
    x = rng.uniform(0, 4, 200)
    below = np.sum(np.polyval(np.polyfit(x, np.exp(x), 1), x) < 0)
    report, _ = fit(pd.DataFrame({"x": x, "y": np.exp(x)}))
    assert re.match(f"Warning: .* below zero for {below} of 200 rows.* --family", opening(report))


@pytest.mark.parametrize("curve", [lambda x: np.exp(x) - 5, lambda x: x / 3])
def test_a_sound_model_has_no_warning(fit, curve):
    x = np.linspace(0, 4, 50) ** 1.1
    report, record = fit(pd.DataFrame({"x": x, "y": curve(x)}))
    assert (report.startswith("Regression"), record["warnings"]) == (True, [])


def test_ames_ranks_whole_columns(fit, data_dir):
    report, _ = fit(data_dir / "tables/ames.csv.gz")
    ranked = re.findall(r"^(\S+) +-?[\d.]+% ", report, re.M)
    assert {"area", "Overall.Qual"} <= set(ranked[:4])
    assert "Roof.Matl" not in ranked
    counts = pd.read_csv(data_dir / "tables/ames.csv.gz")["Neighborhood"].value_counts()
    reference = f"against {counts.index[0]} ({counts.iloc[0]} rows)"
    assert reference in report
    assert len(report.splitlines()) <= 40

    figure = effects_figure(Effects(read_run(Path("model"))))
    FigureCanvasAgg(figure).draw()
    axes = figure.axes[0]
    boxes = [tick.get_window_extent() for tick in axes.get_xticklabels()]
    assert not any(left.overlaps(right) for left, right in pairwise(boxes))
    assert [tick.get_text() for tick in axes.get_yticklabels()[:12]] == ranked
    assert any(reference in tick.get_text() for tick in axes.child_axes[0].get_yticklabels())


@pytest.mark.parametrize("options", [[], ["--no-standardize", "--alpha", "0.1"]])
def test_a_share_is_the_variance_of_a_columns_whitened_effect(fit, rng, options):
    frame, price = houses(rng)
    frame["rooms"] += frame["area"] // 30
    _, record = fit(frame.join(price), *options)
    model = load("model")
    whole = model.predict(frame)
    parts = [whole - model.predict(frame.assign(**{name: frame[name][0]})) for name in frame]
    variances = linalg.sqrtm(np.cov(parts)).sum(axis=1) ** 2
    assert_allclose([record["importances"][name] for name in frame], variances / whole.var(ddof=1))


def test_a_polynomial_ranks_its_columns(fit, rng):
    frame = pd.DataFrame(rng.normal(size=(3000, 4)), columns=list("abcd"))
    report, record = fit(frame.eval("y = c * c + a * b * 2 ** 0.5"), "--degree", 3)
    assert list(record["importances"].values()) == pytest.approx([0.25, 0.25, 0.5, 0], abs=0.05)
    assert re.search(r"^c .* 1 .* of c\^2", report, re.M)


@pytest.mark.parametrize("others", [0, 30])
def test_a_yes_no_column_is_an_odds_ratio_against_a_named_level(fit, rng, others):
    smoker = rng.random(1000) < 0.6
    frame = pd.DataFrame(rng.normal(size=(1000, others))).add_prefix("c")
    frame["smoker"] = np.where(smoker, "yes", "no")
    report, _ = fit(frame.assign(ill=smoker + rng.logistic(size=1000) > 1))
    no, yes = load("model").predict_proba(frame.iloc[[0, 0]].assign(smoker=["no", "yes"]))
    coef, ratio = numbers_after("smoker" if others else "smoker=yes", report)
    assert_allclose([np.exp(coef), ratio], (yes[1] / yes[0]) / (no[1] / no[0]), rtol=1e-3)
    assert re.search(rf"against (smoker=)?no \({np.sum(~smoker)} rows\)", report)
    assert "odds ratio" in report


@pytest.mark.parametrize("options", [[], ["--no-intercept"]])
def test_the_contrasts_add_up_to_the_prediction(fit, rng, options):
    frame = pd.DataFrame({"a": rng.choice(list("pqr"), 200), "b": rng.choice(list("uv"), 200)})
    report, _ = fit(frame.assign(y=rng.normal(-9, 1, 200)), "--alpha", 0.1, *options)
    terms = ["a=r", "b=v"] if options else ["intercept", "a=r", "b=v"]
    expected = load("model").predict(pd.DataFrame({"a": ["r"], "b": ["v"]}))
    assert_allclose(sum(numbers_after(term, report)[0] for term in terms), expected, rtol=1e-5)


def test_lending_shows_that_bad_loans_are_missed(fit, data_dir):
    report, record = fit(data_dir / "tables/lending.csv.gz")
    assert (record["rare_class"], record["metrics"]["recall"] < 0.05) == ("bad", True)
    assert re.search("accuracy +recall +precision", report)
    assert "rarest class, 'bad'" in report


@pytest.mark.parametrize("labels", [["a", "b"], ["z", "b"], ["a", "m", "z"]])
def test_evaluate_scores_the_class_that_was_rare_in_training(fit, command, rng, labels):
    x = rng.normal(size=400)
    classes = np.digitize(x + rng.normal(0, 0.5, 400), [-1, 0.3][: len(labels) - 1])
    frame = pd.DataFrame({"x": x, "y": np.array(labels)[classes]})
    fit(frame)
    new = frame[(x < -0.6) | (x > 2)]
    new.to_csv("new.csv", index=False)
    found = json.loads(command("evaluate", "model", "new.csv", "--json").out)
    truth, guess = new["y"] == labels[0], load("model").predict(new) == labels[0]
    assert found["rare_class"] == labels[0]
    assert set(found["metrics"]) == {"accuracy", "log_loss", "auc", "recall", "precision"}
    assert_allclose(found["metrics"]["recall"], metrics.recall_score(truth, guess))
    assert_allclose(found["metrics"]["precision"], metrics.precision_score(truth, guess))
    assert f"rarest class, {labels[0]!r}" in command("evaluate", "model", "new.csv").out


def test_the_class_share_is_of_all_rows(fit, rng):
    report, _ = fit(pd.DataFrame({"x": rng.normal(size=23), "y": ["a"] * 20 + ["b"] * 3}))
    assert "23 (13.0% are 'b')" in report


def test_a_p_value_never_prints_as_zero(fit, rng):
    x = rng.normal(size=2000)
    report, _ = fit(pd.DataFrame({"x": x, "y": x + rng.normal(0, 0.01, 2000)}))
    assert re.search("^x .* <1e-16 ", report, re.M)


@pytest.mark.parametrize(
    ("long", "classes", "others", "options"),
    [
        ("w" * 5000, 0, 0, []),
        ('it\'s a "word" ' * 400, 2, 0, ["--alpha", "0"]),
        ("面积" * 2500, 2, 20, ["--alpha", "0"]),
        ("a\r\nb\x1b[31m\x07\u202e\u2028" * 500, 3, 0, ["--alpha", "0"]),
        ("line\n" * 1000, 5, 0, []),
        ("w" * 5000, 8, 20, []),
    ],
    ids=range(6),
)
def test_long_names_and_labels_are_cut_to_fit(command, rng, long, classes, others, options):
    frame = pd.DataFrame(rng.normal(size=(200, others))).add_prefix("c")
    frame[f"{long}1"] = np.where(np.arange(200) % 50, rng.normal(size=200), np.nan)
    frame[f"{long}2"] = [f"{long}{level}" for level in rng.integers(0, 2, 200)]
    labels = [f"{long}{row % max(classes, 1)}" for row in range(200)]
    frame[f"{long}3"] = labels if classes else rng.normal(size=200)
    frame.to_parquet("data.parquet")
    fitted = command("fit", "data.parquet", "--out", "model", *options)
    assert "collapsed" not in fitted.err  # Matplotlib's word for labels that leave no room.
    for output in (fitted.out, command("evaluate", "model", "data.parquet").out):
        assert widest(output) <= 100
        assert output.replace("\n", "").isprintable()
        assert len(output.splitlines()) <= 55


@given(st.text(max_size=300), st.integers(4, 40))
def test_a_cut_name_is_one_short_line(name, most):
    cut = text.cut(name, most)
    assert text.width(cut) <= most
    assert len(cut.splitlines()) <= 1
    assert cut == name or not (name.isascii() and name.isprintable() and len(name) <= most)


@pytest.mark.parametrize(
    "folder",
    sorted([*ROOT.glob("saved_models/*/1"), *ROOT.glob("tests/export/format_1_lessons/*/1")]),
    ids=lambda path: "/".join(path.parts[-3:-1]),
)
def test_the_committed_lessons_are_shown(command, folder):
    report, record = command("show", folder).out, json.loads((folder / "run.json").read_bytes())
    assert widest(report.rpartition("Model:")[0]) <= 100
    assert f"loss {record['metrics']['loss']:.6g}" in report
    if "Columns by share" in report:  # Too many terms to list.
        return
    for term, coef in record.get("coefficients", {}).items():
        assert_allclose(numbers_after(term, report)[0], coef, rtol=1e-5)


def test_a_record_without_the_newer_keys_is_shown(fit, command, rng):
    frame, price = houses(rng)
    _, record = fit(frame.assign(dear=price > 350))
    for key in ("importances", "warnings", "rare_class"):
        del record[key]
    for scores in (record["metrics"], record["baseline"]):
        del scores["recall"], scores["precision"]
    del record["holdout"]["method"]
    Path("model/1/run.json").write_text(json.dumps(record))
    report = command("show", "model").out
    assert all(part in report for part in ("60 held-out rows", "town=York", "area ", "AUC"))


def test_an_unpenalised_softmax_names_its_reference_class(fit, rng):
    frame = pd.DataFrame({"x": rng.normal(size=90), "y": list("abc") * 30})
    report, _ = fit(frame, "--alpha", 0)
    assert "Classes are against a." in report
    assert_allclose(numbers_after("c: x", report)[0], load("model").coef_[2, 0], rtol=1e-5)
