import json
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
from numpy.testing import assert_allclose
from sklearn import metrics

from tests.problems import correlated, houses, target_for
from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.reports import plots
from tfregress.rows.source import Source
from tfregress.rows.splits import hold_out

pytestmark = pytest.mark.slow


@pytest.fixture
def fit(command):
    def run(text, *options):
        Path("data.csv").write_text(text, encoding="utf-8")
        return json.loads(command("fit", "data.csv", "--json", *options).out)

    return run


@pytest.mark.parametrize("text", ["0,10\n1,1\n2,2\n3,3\n", "x,y\n0,10,\n1,1,\n2,2,\n3,3,\n"])
def test_four_lines(fit, text):
    record = fit(text)
    assert_allclose([*record["coefficients"].values(), record["intercept"]], [-2, 7])
    assert "too few" in record["notices"][0]


def test_a_fraction_after_many_whole_numbers(fit):
    record = fit("x,y\n" + "".join(f"{x},{2 * x}\n" for x in [*range(150), 2.5]))
    assert_allclose([record["rows"], record["coefficients"]["x"]], [151, 2], rtol=1e-14)


def test_a_spreadsheets_export_equals_the_estimator(fit, command, rng):
    frame, price = houses(rng)
    table = frame.assign(name=[f"n{i}" for i in range(300)], price=price)
    table.loc[:4, "price"] = None
    text = "\ufeffSales\r\n\r\n" + table.to_csv(index=False, sep=";", decimal=",")
    record, model = fit(text), LinearRegressor().fit(frame[5:], price[5:])
    assert_allclose(list(record["coefficients"].values()), model.coef_, rtol=1e-10)
    report = command("show", "saved_models/data").out
    for expected in (
        "295",
        "'name'",
        "5 row(s) with no 'price'",
        "town=York",
        "baseline",
        "p_value",
    ):
        assert expected in report
    assert len(report.splitlines()) < 30


def test_a_saved_index_is_no_feature(fit, rng):
    record = fit(pd.DataFrame({"x": rng.normal(size=40), "y": np.repeat(["a", "b"], 20)}).to_csv())
    assert list(record["coefficients"]) == ["x"]
    assert "saved index" in record["notices"][0]


def test_a_text_column_says_nothing_of_the_decimal_mark(fit):
    record = fit("x\tnote\ty\n1.401\t1,2\t1.401\n1.402\tok\t1.402\n1.404\tok\t1.404\n")
    assert_allclose(record["coefficients"]["x"], 1)
    assert record["baseline"]["rmse"] < 0.01


def test_the_report_points_out_what_may_surprise(fit, command):
    rows = [f"0{2100 + i},{i % 7}%,{['Ayr', 'ayr'][i % 2]},{i % 4 == 0}\n" for i in range(20)]
    fit("zip code,rate,town,sold\n" + "".join(rows), "--balanced")
    report = " ".join(command("show", "saved_models/data").out.split())
    for part in (
        "zeros: 'zip code'",
        "0.07: 'rate'",
        "'Ayr', 'ayr'",
        "as zip_code",
        "25.0% are True",
    ):
        assert part in report


def test_rare_levels_do_not_crowd_the_report(fit, command, rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "name": rng.integers(0, 150, 400)})
    frame["y"] = frame["x"] / 2 + rng.normal(size=400)
    fit(frame.to_csv(index=False), "--categorical", "name")
    assert "\nx " in command("show", "saved_models/data").out


def test_a_currency_may_be_a_code(fit):
    assert fit("x,y\n1,USD 2.50\n2,USD 5.00\n4,10 USD\n")["coefficients"] == pytest.approx(
        {"x": 2.5}
    )


def test_columns_named_like_terms(fit, rng):
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["intercept", "x", "x^2"])
    assert (
        len(fit(frame.assign(y=range(60)).to_csv(index=False), "--degree", "2")["coefficients"])
        == 9
    )


@pytest.mark.parametrize(("rows", "classes"), [(400, 0), (400, 2), (400, 3), (8000, 2), (8000, 3)])
def test_hold_out_scores_equal_scikit_learns(fit, rng, rows, classes):
    X = correlated(rng, rows, 3)
    y = target_for(rng, X, classes)
    task = ["--task", "classification"] * (classes == 3)
    record = fit(pd.DataFrame(X, columns=list("abc")).assign(y=y).to_csv(index=False), *task)
    held = hold_out(Source.of(X, y), 0.2, classes, 0)[1].take(np.arange(rows)).weight > 0
    model = (LinearClassifier() if classes else LinearRegressor()).fit(X[~held], y[~held])
    truth, guess = y[held], model.predict(X[held])
    if classes:
        chances = model.predict_proba(X[held])
        ranked = chances[:, 1] if classes == 2 else chances
        expected = {
            "accuracy": metrics.accuracy_score(truth, guess),
            "log_loss": metrics.log_loss(truth, chances),
            "auc": metrics.roc_auc_score(truth, ranked, multi_class="ovr"),
        }
        assert record["baseline"]["auc"] == 0.5
    else:
        expected = {
            "rmse": metrics.root_mean_squared_error(truth, guess),
            "mae": metrics.mean_absolute_error(truth, guess),
            "r2": metrics.r2_score(truth, guess),
        }
        assert_allclose(record["baseline"]["mae"], np.abs(truth - y[~held].mean()).mean())
    assert {name: record["metrics"][name] for name in expected} == pytest.approx(expected, abs=5e-4)
    assert_allclose(load("saved_models/data").coef_, model.fit(X, y).coef_, rtol=1e-9)


def test_array_files_give_identical_fits(command, rng):
    X, y = rng.normal(size=(6, 2)), rng.normal(size=(6, 1))
    scipy.io.savemat("v5.mat", {"X": X, "y": y})
    np.savez("arrays.npz", X=X, y=y)
    with h5py.File("v73.mat", "w", userblock_size=512) as file:
        file["X"], file["y"] = X.T, y.T
    with Path("v73.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(6)]), y[:, 0])[0][:2]
    for name in ("v5.mat", "v73.mat", "arrays.npz"):
        record = json.loads(command("fit", name, "--json").out)
        assert_allclose(list(record["coefficients"].values()), expected, rtol=1e-12)
        assert list(record["inputs"]) == ["features"]


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        ("ex1data1.txt", [], 97),
        ("ex1data2.txt", [], 47),
        ("ex2data1.txt", ["--alpha", "0", "--compare", "--holdout", "0.4"], 100),
        ("ex2data2.txt", ["--degree", "6", "--alpha", "cv"], 118),
        ("houses.txt", ["--epochs", "50", "--batch-size", "8", "--compare"], 100),
        ("ex5data1.mat", [], 12),
        ("spamTrain.mat", [], 4000),
        ("spamTest.mat", ["--x-array", "Xtest", "--y-array", "ytest"], 1000),
        ("ex3_layout_from_mnist.mat", ["--task", "classification"], 5000),
    ],
)
def test_each_course_table_fits(command, data_dir, name, options, rows):
    record = json.loads(command("fit", data_dir / "course" / name, "--json", *options).out)
    measure = "rmse" if "rmse" in record["metrics"] else "log_loss"
    assert record["rows"] == rows
    assert record["metrics"][measure] < record["baseline"][measure]
    assert ("compare" in record) == ("--compare" in options)


def test_options_choose_the_columns(fit, rng):
    frame, price = houses(rng)
    weight = rng.integers(0, 3, 300)
    text = frame.assign(w=weight).join(price)[["price", *frame, "w"]].to_csv(index=False)
    record = fit(
        text, "--target", "PRICE", "--drop", "sold", "--categorical", "rooms", "--weights", "w"
    )
    model = LinearRegressor().fit(
        frame.drop(columns="sold").astype({"rooms": "category"}), price, weight
    )
    assert record["coefficients"] == pytest.approx(
        dict(zip(model.terms_, model.coef_, strict=True))
    )


RATINGS = "x,stars\n" + "".join(f"{x},{x % 5 + 1}\n" for x in range(40))


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1,2\n3,4\nabout 12,5\n7,1\n", [], "line 4"),
        (RATINGS, [], "--task"),
        (RATINGS, ["--target", "star"], "Did you mean 'stars'"),
        (RATINGS, ["--drop", "x"], "no column to predict"),
        (RATINGS, ["--alpha", "much"], "--alpha"),
        (RATINGS, ["--data-memory", "lots"], "256MB"),
        (RATINGS, ["--out", "data.csv/model"], "not a writable folder"),
        (RATINGS, ["--task", "regression", "--l1-ratio", "1"], "'cv'"),
        (RATINGS, ["--task", "regression", "--learning-rate", "9"], "diverged"),
        (RATINGS, ["--task", "regression", "--optimizer", "adamm"], "no optimizer"),
        ("x,y\n1,a\n2,a\n3,b\n4,b\n", ["--alpha", "0"], "separable"),
        ("x,y\n1,a\n2,b\n", ["--task", "regression"], "holds text"),
        ("x,y\n" + "".join(f"{i},name {i}\n" for i in range(30)), [], "nearly all distinct"),
        ("x,y\n" + "".join(f"{i},1\nask,2\nask,3\n" for i in range(30)), [], "'ask' is not a"),
        ('x,n,y\n1.401,"1,2",1\n1.402,3,2\n', [], "--decimal"),
        ("x,y\n1,Yes\n2,yes\n3,no\n", [], "'Yes', 'yes'"),
        ("x,y\n1,5\n2,5\n", [], "only one value"),
        ("x,y\n1,\n2,\n", [], "no rows"),
        ("x,y\n" + "".join(f"{i},c{i}\n" for i in range(1001)), [], "1,000 classes"),
    ],
)
def test_mistakes_name_their_cause_and_export_nothing(command, text, options, cause):
    Path("data.csv").write_text(text)
    assert cause in command("fit", "data.csv", *options, fails=True).err
    assert not Path("saved_models").exists()


@pytest.mark.filterwarnings("error")
def test_names_stay_plain_text(fit, command):
    names = ["cost $ in $\\bad{", "[bold]面积[/]", "=SUM(A1)"]
    fit(",".join([*names, "y"]) + "\n" + "".join(f"{i},{i**2},{i**3},{i % 2}\n" for i in range(9)))
    assert all(name in command("show", "saved_models/data").out for name in names)
    assert "'=SUM(A1)" in Path("saved_models/data/1/coefficients.csv").read_text(encoding="utf-8")
    figure = plots.importances(pd.Series([1, 2, 3], names), names, "$y$")
    figure.savefig("drawn.png")
    assert figure.axes[0].get_yticklabels()[0].get_text() == r"cost \$ in \$\bad{"
