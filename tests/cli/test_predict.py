import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.problems import houses
from tests.processes import ROOT, python
from tfregress import LinearClassifier, LinearRegressor

pytestmark = pytest.mark.slow


def answers(output):
    return pd.read_csv(io.StringIO(output.out))


@pytest.fixture(scope="module")
def sum_model(tmp_path_factory):
    frame = pd.DataFrame({"a": [0, 1, 2, 5], "b": [3, 1, 4, 0]})
    model = LinearRegressor().fit(frame, (10 * frame["a"] + frame["b"]).rename("y"))
    return model.export(tmp_path_factory.mktemp("sum"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("b,a,id\n1,2,99\n", [21]),
        (" B ;A\n1,5;2\n", [21.5]),
        ("2,1\n0,0\n", [21, 0]),
        ("2,1,777\n", [21]),
        ("a,b\n1,1\n,\n\nNA,5\n", [11, 22, 25]),
    ],
)
def test_one_answer_for_each_row(command, sum_model, text, expected):
    Path("new.csv").write_text(text)
    assert_allclose(
        answers(command("predict", sum_model, "new.csv"))["prediction"], expected, atol=1e-12
    )


def test_predictions_equal_the_estimators_and_labels_stay_text(command, rng):
    frame, price = houses(rng, 2000)
    model = LinearClassifier().fit(frame, np.where(price > 350, "=1+1", "-1"))
    model.export("model")
    frame.to_csv("new.csv", index=False)
    command("predict", "model", "new.csv", "--out", "answers.csv")
    table = pd.read_csv("answers.csv", dtype={"prediction": str})
    assert_allclose(table.iloc[:, 1:], model.predict_proba(frame), atol=1e-12)
    assert table["prediction"].tolist() == [y.replace("=", "'=") for y in model.predict(frame)]


def test_an_unseen_level_gets_the_average_and_a_warning(command):
    Path("paint.csv").write_text("colour,y\nred,1\nred,1.5\nred,0.5\nblue,5\n")
    Path("new.csv").write_text("colour\nteal\n")
    command("fit", "paint.csv")
    output = command("predict", "saved_models/paint", "new.csv")
    assert_allclose(answers(output)["prediction"], 2)
    assert "teal" in output.err


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("a,b\n1,2\n", ["--out", "./new.csv"], "is the input file"),
        ("a,c\n1,2\n", ["--out", "old.csv"], "no column 'b'"),
        ("a,b\n1,2\n3,many\n", ["--out", "old.csv"], "many"),
        ("1,2,3,4\n", [], "matched by position"),
        ("a,b\n1,2\n", ["--out", "absent/answers.csv"], "Cannot write"),
    ],
)
def test_a_mistake_loses_nothing(command, sum_model, text, options, cause):
    Path("new.csv").write_text(text)
    Path("old.csv").write_text("kept")
    assert cause in command("predict", sum_model, "new.csv", *options, fails=True).err
    assert {path.name: path.read_text() for path in Path().iterdir()} == {
        "new.csv": text,
        "old.csv": "kept",
    }


def test_evaluate(command, sum_model):
    Path("new.csv").write_text("y,a,b\n14,1,1\n18,2,2\n,3,3\n")
    output = command("evaluate", sum_model, "new.csv", "--json")
    assert json.loads(output.out)["metrics"] == pytest.approx(
        {"rmse": 12.5**0.5, "mae": 3.5, "r2": -2.125}
    )
    assert "1 row(s)" in output.err
    Path("new.csv").write_text("x1,x2,label\n1,1,1\n-1,-1,0\n2,2,0\n3,3,1\n")
    assert "0.75" in command("evaluate", ROOT / "saved_models/sigmoid_boundary/1", "new.csv").out
    Path("new.csv").write_text("x1,x2,label\n1,1,7\n")
    assert (
        "'7'"
        in command("evaluate", ROOT / "saved_models/sigmoid_boundary/1", "new.csv", fails=True).err
    )


def test_predicting_needs_no_tensorflow(sum_model, tmp_path):
    (tmp_path / "new.csv").write_text("a,b\n1,2\n")
    script = "import sys; sys.modules['tensorflow'] = None; import tfregress.cli as c; c.main()"
    assert python(script, "predict", sum_model, tmp_path / "new.csv").stdout.startswith(
        "prediction"
    )


def test_a_blank_line_in_one_column_is_a_missing_value(command):
    LinearRegressor().fit(pd.DataFrame({"x": [0, 1, 5]}), [0, 2, 10]).export("line")
    Path("new.csv").write_text("x\n\n1\n\n3\n\n")
    output = command("predict", "line", "new.csv")
    assert_allclose(answers(output)["prediction"], [4, 2, 4, 6])
    assert "2 in 'x'" in output.err


def test_a_point_is_doubted_after_training_on_decimal_commas(command):
    Path("data.tsv").write_text("x\ty\n1.500\t3.000,5\n2.500\t5.000,5\n900\t1.800,5\n")
    Path("new.tsv").write_text("x\n1.500\n")
    command("fit", "data.tsv", "--out", "model")
    assert "--decimal" in command("predict", "model", "new.tsv", fails=True).err
    output = command("predict", "model", "new.tsv", "--decimal", ",")
    assert_allclose(answers(output)["prediction"], [3000.5])


def test_names_that_contradict_their_positions_are_refused(command):
    Path("data.csv").write_text("0,3,3\n1,1,11\n2,4,24\n5,0,50\n")
    Path("new.csv").write_text("x2,id\n1,2\n")
    command("fit", "data.csv", "--out", "model")
    assert "no column 'x1'" in command("predict", "model", "new.csv", fails=True).err


@pytest.mark.parametrize("labels", [("-1", "+1"), ("0.0", "1.0"), ("no", "yes")])
def test_evaluate_reads_the_labels_as_fit_did(command, labels):
    Path("data.csv").write_text("x,y\n" + "".join(f"{x},{labels[x > 4]}\n" for x in range(10)))
    command("fit", "data.csv", "--out", "model")
    scores = json.loads(command("evaluate", "model", "data.csv", "--json").out)
    assert scores["metrics"]["accuracy"] == 1


def test_a_frames_booleans_survive_its_csv(command):
    frame = pd.DataFrame({"flag": [True, False] * 4, "y": [True, False] * 4})
    LinearClassifier().fit(frame[["flag"]], frame["y"]).export("model")
    frame.to_csv("data.csv", index=False)
    assert answers(command("predict", "model", "data.csv"))["prediction"].equals(frame["y"])
    scores = json.loads(command("evaluate", "model", "data.csv", "--json").out)
    assert scores["metrics"]["accuracy"] == 1


def test_new_rows_keep_the_training_files_habits(command):
    Path("data.csv").write_text("d,r,y\n13/01/2024,1%,14\n14/01/2024,5%,19\n20/01/2024,2%,22\n")
    command("fit", "data.csv", "--out", "model")
    Path("new.csv").write_text("d,r\n02/01/2024,3%\n")
    assert_allclose(answers(command("predict", "model", "new.csv"))["prediction"], [5])
    Path("new.csv").write_text("d,r\n02/01/2024,3\n")
    assert "with a percent sign" in command("predict", "model", "new.csv", fails=True).err
