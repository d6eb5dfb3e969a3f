"""What the commands and the server make of intervals that follow the noise, and of a series."""

import asyncio
import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from starlette.requests import Request

import tfregress
from tfregress.serve.routes import Routes
from tfregress.serve.watcher import Watcher


def served_intervals(routes, rows):
    async def receive():
        return {"type": "http.request", "body": json.dumps(rows).encode()}

    scope = {"type": "http", "method": "POST", "path": "/v1/models/m:records", "headers": []}
    request = Request(scope | {"query_string": b"interval=0.8"}, receive)
    return np.array(json.loads(asyncio.run(routes.respond(request)).body)["intervals"])


def record_of(folder):
    return json.loads((folder / "m/1/run.json").read_text())


def test_every_face_gives_one_interval_and_the_report_checks_it(rng, command, tmp_path):
    X = pd.DataFrame({"a": rng.normal(size=3000).round(4), "meter": rng.choice(["u", "v"], 3000)})
    # Each error comes twice with opposite signs, so the meter tells only the size of the noise.
    errors = np.where(X.meter == "u", 0.2, 1) * rng.normal(size=3000)
    rows = pd.concat([X.assign(y=3 * X.a + sign * errors) for sign in (-1, 1)])
    rows.to_csv("rows.csv", index=False)
    printed = command("fit", "rows.csv", "--auto", "--out", "m").out
    page = (tmp_path / "m/1/report.html").read_text()
    found = record_of(tmp_path)["coverage"]
    assert found["share"] == pytest.approx(0.9, abs=0.03)
    assert found["by_fifth"] == pytest.approx([0.9] * 5, abs=0.07)
    for report in (printed, page):
        assert f"90% intervals cover {found['share']:.0%} of the held-out rows" in report
        assert "a search chose the terms" in report
    assert "p_value" not in printed + (tmp_path / "m/1/coefficients.csv").read_text()
    assert "p-value<" not in page
    assert printed == command("show", "m").out

    model, new = tfregress.load("m"), X[:40]
    assert "meter" not in model.formula_
    expected = model.predict_interval(new, 0.8)
    widths = np.where(new.meter == "u", 0.2, 1) * 2 * 1.2816
    assert_allclose(np.ptp(expected, axis=1), widths, rtol=0.15)
    new.to_csv("new.csv", index=False)
    answers = pd.read_csv(io.StringIO(command("predict", "m", "new.csv", "--interval", 0.8).out))
    assert_allclose(answers[["lower", "upper"]], expected, atol=1e-6)
    refused = command("predict", "m", "new.csv", "--interval", 80, fails=True)
    assert "--interval must be between 0 and 1" in refused.err
    routes = Routes(Watcher(tmp_path / "m"))
    assert_allclose(served_intervals(routes, new.to_dict("records")), expected, atol=1e-9)
    assert widths.min() < np.ptp(served_intervals(routes, [{"a": 0}])) < widths.max()


@pytest.mark.parametrize(
    ("step", "count", "year", "shops", "formula"),
    [
        ("MS", 120, 12, ["p"], "auto"),
        ("D", 900, 364, ["p", "q"], "log(y) ~ day + shop"),
    ],
)
def test_a_series_is_compared_with_the_year_before(
    rng, command, tmp_path, step, count, year, shops, formula
):
    days = pd.date_range("2001", periods=count, freq=step)
    y = 50 + 9 * np.sin(2 * np.pi * days.day_of_year.to_numpy() / 365)[:, None]
    y = y + rng.normal(size=(count, len(shops))) + 20 * np.arange(len(shops))
    rows = pd.DataFrame({"day": days.repeat(len(shops)), "shop": shops * count, "y": y.ravel()})
    rows.to_csv("rows.csv", index=False)
    printed = command("fit", "rows.csv", "--formula", formula, "--out", "m").out
    assert "baseline (a year before)" in printed
    record = record_of(tmp_path)
    held = record["holdout"]["rows"] // len(shops)
    forecast = np.resize(y[-held - year : -held], y[-held:].shape)
    assert record["baseline"]["mae"] == pytest.approx(np.abs(forecast - y[-held:]).mean())


@pytest.mark.parametrize("gaps", [np.ones(300), np.random.default_rng(0).exponential(5, 300)])
def test_a_short_or_uneven_series_is_compared_with_its_mean(rng, command, gaps):
    days = pd.Timestamp("2001") + pd.to_timedelta(gaps.cumsum(), "D").round("s")
    pd.DataFrame({"day": days, "y": rng.normal(size=300)}).to_csv("rows.csv", index=False)
    assert "baseline (always the mean)" in command("fit", "rows.csv", "--out", "m").out
