"""Every kind of term and of answer is the same in SQL and in ONNX as from `predict`."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.databases import assert_same, assert_scores, perturbed, predicted
from tfregress import LinearClassifier, LinearRegressor, load

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

OLDER = Path(__file__).parent.parent / "export"


def simulated(rows=700):
    rng = np.random.default_rng(1)
    seconds = pd.to_timedelta(rng.integers(0, 3 * 365 * 86400, rows), "s")
    frame = pd.DataFrame(
        {
            "a": rng.uniform(0, 4, rows).round(1),
            "b": rng.normal(size=rows),
            "positive": rng.uniform(1, 3, rows),
            "k": rng.choice([4, 6, 8], rows),
            "flag": rng.random(rows) < 0.4,
            "g": rng.choice(["p", "q", "r", None], rows),
            "h": rng.choice(list("stuvw"), rows, p=[0.5, 0.3, 0.14, 0.03, 0.03]),
            "when": (pd.Timestamp("2021-01-01", tz="UTC") + seconds).tz_convert("Europe/Oslo"),
            "years": rng.uniform(0.1, 1, rows),
        }
    )
    eta = 0.4 * frame.a * (1 + (frame.g == "q")) + 0.5 * frame.b + np.sin(frame.a * frame.b)
    eta += np.sin(frame.when.dt.hour / 4) + 0.1 * frame.k * (frame.h == "t")
    frame.loc[::11, "b"] = np.nan
    return frame, eta.to_numpy() + rng.normal(0, 0.3, rows)


FRAME, Y = simulated()
AMOUNTS = np.exp(Y / 3)
COUNTS = np.random.default_rng(2).poisson(AMOUNTS * FRAME.years)
THIRDS = pd.qcut(Y, 3, labels=False)
YES = np.where(THIRDS > 0, "yes", "no")

MODELS = {
    "columns": (LinearRegressor(), Y),
    "degree": (LinearRegressor(degree=2, alpha=0.01, l1_ratio=1), Y),
    "products": (
        LinearRegressor(
            formula="poly(a, 4) + log(positive) * b + sqrt(positive) + flag:a + missing(b) "
            "+ equals(a, 0.3) + clip(years, 0.2, 0.8)"
        ),
        Y,
    ),
    "interactions": (LinearRegressor(formula="g * h * a + g:poly(b, 2)", alpha=0.01), Y),
    "tariff": (
        LinearRegressor(
            family="poisson",
            exposure="years",
            formula="bands(a, 1, 2.3) * lump(h, 50) + lump(g, 1) + clip(b, -1, 1):lump(h, 50) "
            '+ bands(when, "2022-01-01")',
        ),
        COUNTS,
    ),
    "splines": (LinearRegressor(formula="s(a, by=g) + s(b, positive, k=4) + s(b, by=k)"), Y),
    "floor": (LinearRegressor(formula="s(a) + b", offset="years"), Y - Y.min()),
    "limits and smearing": (LinearRegressor(formula="log(y) ~ s(a) + s(b) + s(a, b)"), AMOUNTS),
    "shrunk": (LinearRegressor(formula="shrunk(g, h) + shrunk(a) + shrunk(k, h)"), Y),
    "seasons": (LinearRegressor(formula='s(when) + season(when, "day") + season(when, "year")'), Y),
    "monotone": (LinearRegressor(formula="s(a) + s(b) + g", monotonic_cst={"b": 1}), Y),
    "intercept": (LinearRegressor(alpha=1e6, l1_ratio=1), Y),
    "two classes": (LinearClassifier(formula="s(a) + b + g", threshold=0.7, offset="years"), YES),
    "first is positive": (LinearClassifier(positive=False, threshold=0.2), THIRDS > 0),
    "softmax": (LinearClassifier(formula="s(a, k=5) + b * g + shrunk(h)"), THIRDS * 10),
}


@functools.cache
def fitted(name):
    model, y = MODELS[name]
    return model.fit(FRAME, pd.Series(y, name="y"))


@pytest.mark.parametrize("name", MODELS)
def test_ordinary_rows_gaps_new_levels_and_far_values(engine, name, rng):
    odd = perturbed(FRAME[:200], rng, spared=["positive", "years"])
    assert_scores(engine, fitted(name), pd.concat([FRAME[:100], odd]))


def test_those_models_have_a_floor_limits_and_curves_that_go_on():
    assert fitted("floor").run_.predictor.floor == 0
    basis = fitted("limits and smearing").run_.predictor.basis
    assert basis.limits is not None
    assert any(term.goes_on for term in basis.terms)


def test_the_hours_in_which_the_clocks_change(engine):
    starts = pd.to_datetime(["2024-03-31 00:59:58Z", "2024-10-27 00:59:58Z"])
    times = [start + pd.Timedelta(seconds=step) for start in starts for step in (0, 1, 2, 3.000007)]
    assert_scores(engine, fitted("seasons"), FRAME[:8].assign(when=times))


def test_a_model_of_an_array_reads_a_matrix_or_columns_x1_and_so_on(engine, rng):
    X = rng.normal([0, 1.7e9, 5], [1, 2, 3], (50, 3))
    model = LinearRegressor().fit(X, X @ [1, 2, 3] - 3.4e9)
    X[::5, 1] = np.nan
    rows = X if engine.dialect == "onnx" else pd.DataFrame(X, columns=["x1", "x2", "x3"])
    assert_same(engine.score(model, rows), predicted(model, X))


def test_probabilities_survive_logits_whose_exponential_does_not(engine):
    rows = FRAME[:6].assign(b=[-1e6, -2000, -400, 400, 2000, 1e6])
    assert_scores(engine, fitted("two classes"), rows)
    assert_scores(engine, fitted("softmax"), rows)


def test_a_row_at_the_threshold_is_not_of_the_positive_class(engine):
    x = pd.DataFrame({"x": [-1.0, -2, 1, 2]})
    for positive, other in ["ab", "ba"]:
        model = LinearClassifier(fit_intercept=False, positive=positive).fit(x, list("aabb"))
        assert engine.score(model, x * 0)["prediction"].tolist() == [other] * 4


@pytest.mark.parametrize(
    "folder",
    [
        *(f"format_1/{name}" for name in ("categories", "dates", "descent", "softmax")),
        *(f"format_2/{name}" for name in ("formula", "classifier")),
    ],
)
def test_an_older_run_folder_gives_what_its_release_predicted(engine, folder):
    model = load(OLDER / folder)
    rows = pd.read_csv(OLDER / "format_1/new.csv")
    for name in model.run_.predictor.schema.date_names:
        rows[name] = pd.to_datetime(rows[name], format="ISO8601")
    assert_same(engine.score(model, rows), pd.read_csv(OLDER / folder / "predictions.csv"))


def test_more_levels_than_an_expression_may_be_deep(engine, rng):
    names = np.array([f"{'aZé'[at % 3]}{at}" for at in range(1500)])
    frame = pd.DataFrame({"g": np.tile(names, 2)})
    model = LinearRegressor(alpha=1e-3).fit(frame, rng.normal(size=3000))
    assert_scores(engine, model, pd.DataFrame({"g": [*names, "b", None]}))


@functools.cache
def wide():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame(rng.normal(size=(100, 800))).add_prefix("c")
    terms = [*frame.columns[100:], *(f"poly({name}, 4)" for name in frame.columns[:100])]
    model = LinearRegressor(formula=" + ".join(terms), alpha=1)
    return model.fit(frame, frame.sum(axis=1)), frame[:5]


def test_more_terms_than_an_expression_may_be_deep(engine):
    assert_scores(engine, *wide())
