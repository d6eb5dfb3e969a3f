"""The terminal's report fits on a screen, and its numbers can be read."""

import re

import numpy as np
import pandas as pd
import pytest

from tfregress import LinearClassifier, LinearRegressor
from tfregress.errors import Notice
from tfregress.reports import text
from tfregress.reports.effects.ranking import Effects
from tfregress.reports.scoring import spell_score
from tfregress.reports.terminal.report import report

pytestmark = pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")


def test_a_long_formula_is_whole_and_the_rest_makes_room(rng):
    frame = pd.DataFrame(rng.normal(size=(600, 40))).add_prefix("a_long_column_name_")
    y = frame.sum(axis=1) + rng.normal(size=600)
    formula = " + ".join(f"s({name}, k=4)" for name in frame)
    shown = report(LinearRegressor(formula=formula).fit(frame.mask(frame > 2.5), y).run_)
    assert f"Formula:  {formula}\n" in shown
    assert sum(max(len(line) - 1, 0) // 100 + 1 for line in shown.splitlines()) <= 37
    assert all(part in shown for part in ("baseline", "of 40 columns", "Missing numbers"))


def test_a_smooth_effect_is_summed_up_by_its_extremes(rng):
    frame = pd.DataFrame({"x": rng.uniform(0, 6.3, 4000), "g": rng.choice(list("pqr"), 4000)})
    y = np.sin(frame.x) + frame.g.map({"p": 0, "q": 0.5, "r": -1}) + rng.normal(0, 0.05, 4000)
    effects = Effects(LinearRegressor(formula="s(x) + shrunk(g)").fit(frame, y).run_)
    curve, levels = effects.plainest("x"), effects.plainest("g")
    ends = list(map(float, re.fullmatch("from (.*) to (.*)", curve.meaning).groups()))
    assert [*ends, curve.coef] == pytest.approx([np.pi / 2, 3 * np.pi / 2, -2], abs=0.06)
    assert (levels.meaning, levels.coef) == ("q against r", pytest.approx(1.5, abs=0.01))


@pytest.mark.parametrize(
    ("formula", "draw"),
    [
        ("s(x)", lambda rng: rng.choice(3, 3000, p=[0.994, 0.004, 0.002])),
        ("s(x)", lambda rng: rng.choice(2, 3000, p=[0.005, 0.995])),
        ("s(x)", lambda rng: rng.poisson(0.5, 3000)),
        ("s(x)", lambda rng: 1e12 + rng.integers(0, 30, 3000)),
        ("s(x) + equals(x, 0)", lambda rng: rng.uniform(0, 9, 3000) * (rng.random(3000) < 0.3)),
    ],
)
def test_a_range_has_two_ends_and_the_effect_between_them(rng, formula, draw):
    frame = pd.DataFrame({"x": draw(rng)})
    y = 5 * (frame.x == frame.x.min()) + frame.x - frame.x.min() + rng.normal(0, 0.1, 3000)
    model = LinearRegressor(formula=formula).fit(frame, y)
    contrast = Effects(model.run_).plainest("x")
    low, high = map(float, re.fullmatch("from (.*) to (.*)", contrast.meaning).groups())
    assert frame.x.min() <= low < high <= frame.x.max()
    first, last = model.predict(pd.DataFrame({"x": [low, high]}))
    assert contrast.coef == pytest.approx(last - first)


def test_a_column_of_lending_that_is_nearly_always_zero_has_a_range(data_dir):
    loans = pd.read_csv(data_dir / "tables/lending.csv.gz")
    model = LinearClassifier(formula="Class ~ int_rate + s(acc_now_delinq)").fit(loans)
    assert Effects(model.run_).plainest("acc_now_delinq").meaning in ("from 0 to 1", "from 0 to 2")


@pytest.mark.parametrize(
    ("name", "value", "spelled"),
    [
        ("r2", -9.99207e-05, "-0.0001"),
        ("r2", -1e-9, "0.0000"),
        ("r2", -31234.5, "-31234"),
        ("rmse", 23329.6, "23330"),
        ("rmse", 41.0, "41.00"),
        ("precision", None, "-"),
        ("precision", np.nan, "-"),
    ],
)
def test_a_score_has_sensible_digits(name, value, spelled):
    assert spell_score(name, value) == spelled


def test_a_ratio_near_one_is_not_one():
    assert [text.ratio(value) for value in (1.000286, 2.34567)] == ["1.00029", "2.346"]


def test_a_shortened_list_counts_what_it_leaves_out():
    notice = Notice.naming("Constant: {}. Try x.", ["a", "b', 'c", "{}", *"defghijklmnop"])
    assert notice.text.endswith("'l' and 4 more. Try x.")
    assert text.note(notice, brief=True) == """Constant: 'a', "b', 'c", '{}' and 13 more. Try x."""


def test_a_long_line_drops_the_counts_of_rows_and_no_part_of_a_levels_name(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 20))).add_prefix("a_long_column_name_")
    frame["seats"] = ["a large cabin (12 rows)", "a small cabin (3 rows)"] * 150
    y = frame.seats.str.contains("small") + rng.normal(0, 0.1, 300)
    shown = " ".join(report(LinearRegressor().fit(frame, y).run_).split())
    assert "a small cabin (3 rows) against a large cabin (12 rows) " in shown
    assert "150 rows" not in shown


@pytest.mark.filterwarnings("ignore:Column .* has only 5 clusters")
def test_the_notices_about_clusters_shorten_a_long_name(rng):
    name = "the {firm} " + "x" * 200
    frame = pd.DataFrame({"a": rng.normal(size=100), name: np.arange(100) % 5})
    model = LinearRegressor(cluster=name).fit(frame, rng.normal(size=100)).run_
    assert sum(name in notice.text for notice in model.record.notices) == 2
    shown = " ".join(report(model).split())
    assert "clustered by 'the {firm} x" in shown and "has only 5 clusters" in shown
    assert shown.count("x") < 200
