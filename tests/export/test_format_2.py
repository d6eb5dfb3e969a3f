"""Run folders from before smooth terms open whole, and give the answers that they gave."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from tfregress import load

FOLDERS = Path(__file__).parent / "format_2"
NEW = FOLDERS.parent / "format_1" / "new.csv"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning"),
    pytest.mark.parametrize("name", ["formula", "classifier"]),
]


def assert_as_before(name, model):
    rows, then = pd.read_csv(NEW), pd.read_csv(FOLDERS / name / "predictions.csv")
    if hasattr(model, "classes_"):
        assert_allclose(model.predict_proba(rows), then.iloc[:, 1:], rtol=1e-10)
    else:
        assert_allclose(model.predict(rows), then["prediction"], rtol=1e-10)
    tables = {
        "summary": model.summary().reset_index(),
        "tests": model.test_terms().reset_index(),
        "explained": model.explain(rows),
    }
    for file, now in tables.items():
        then = pd.read_csv(FOLDERS / name / f"{file}.csv")
        if file == "tests" and name == "formula":  # Its main effects were tested at the references.
            now, then = now.iloc[[0, 3]], then.iloc[[0, 3]]
        assert_frame_equal(now[then.columns], then, rtol=1e-9, check_names=False)


def test_load_and_a_new_export(name, tmp_path):
    assert_as_before(name, model := load(FOLDERS / name))
    assert_as_before(name, load(model.export(tmp_path)))


def test_the_commands(name, command):
    answers = pd.read_csv(io.StringIO(command("predict", FOLDERS / name, NEW).out))
    assert_frame_equal(answers, pd.read_csv(FOLDERS / name / "predictions.csv"), rtol=1e-10)
    then = json.loads((FOLDERS / name / "scores.json").read_bytes())["metrics"]
    now = json.loads(command("evaluate", FOLDERS / name, NEW, "--json").out)["metrics"]
    assert {score: now[score] for score in then} == pytest.approx(then)


def test_the_report_has_all_its_figures(name, command):
    figures = re.compile(r"-?\d+\.\d+(?:e-?\d+)?")
    then = figures.findall((FOLDERS / name / "report.txt").read_text("utf-8"))
    scores = json.loads((FOLDERS / name / "1/run.json").read_bytes())
    scores = [*scores["metrics"].values(), *scores["baseline"].values()]
    # A score now has four decimals if it is a share, and otherwise four digits.
    shorter = {f"{s:.6g}": f"{s:.4f}" if abs(s) < 1 else f"{s:#.4g}" for s in filter(None, scores)}
    now = figures.findall(command("show", FOLDERS / name).out)
    assert {shorter.get(figure, figure) for figure in then} <= set(now)
