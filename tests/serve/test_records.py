"""`:records` gives the answers of `tfregress predict`."""

import asyncio
import io
import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from starlette.exceptions import HTTPException

from tests.motor import TARIFF, policies
from tfregress.errors import DataError
from tfregress.runs.codec import read_run
from tfregress.serve.budget import Budget
from tfregress.serve.metrics import Metrics
from tfregress.serve.record_reader import RecordReader
from tfregress.serve.records import answer_records

pytestmark = pytest.mark.slow

ROW = {"area": 80, "built": "2001-02-03", "town": "Ayr"}


@pytest.fixture
def fit(command, no_saved_model, no_figures):
    """Fit a file, and return what answers a body as the server would. No SavedModel is written."""

    def fit(file, *options):
        command("fit", file, "--out", "model", "--holdout", "0", *options)
        signature = SimpleNamespace(output_width=5, text_bytes=0)
        reader = RecordReader(read_run(Path("model")))
        version = SimpleNamespace(reader=reader, signatures={"serving_default": signature})

        def ask(rows):
            body = (rows if isinstance(rows, str) else json.dumps(rows)).encode()
            answer = answer_records(version, body, Budget().share(), Metrics([], lambda: 1))
            return json.loads(asyncio.run(answer))

        return ask

    return fit


def numbers(predictions):
    return [each["probabilities"][-1] if type(each) is dict else each for each in predictions]


def predicted(command, file):
    output = command("predict", "model", file)
    warnings = [line.removeprefix("warning: ") for line in output.err.splitlines()]
    return pd.read_csv(io.StringIO(output.out)).iloc[:, -1], warnings


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("telco", "--categorical SeniorCitizen"),
        ("ames", "--categorical MS.SubClass --alpha 1"),
        ("adult", ""),
        ("ridership", ""),
        (
            "car_claims",
            "--target numclaims --family poisson --exposure exposure --drop clm --drop claimcst0 "
            "--categorical agecat --alpha 0.001",
        ),
    ],
)
def test_training_rows_as_pandas_sends_them(fit, command, data_dir, name, options):
    path = data_dir / "tables" / f"{name}.csv.gz"
    text = pd.read_csv(path, dtype=str, keep_default_na=False, nrows=3000)
    text.to_csv("rows.csv", index=False)
    ask = fit("rows.csv", *options.split())
    expected, _ = predicted(command, "rows.csv")
    dates = ["date"] * (name == "ridership")
    frame = pd.read_csv("rows.csv", keep_default_na=False, na_values=[""], parse_dates=dates)
    bodies = [
        frame.astype(dict.fromkeys(dates, str)).to_dict("records"),
        frame.to_json(orient="records", date_format="iso"),
        frame.assign(**{d: frame[d].dt.as_unit("ms").astype(int) for d in dates}).to_dict(
            "records"
        ),
        text.to_dict("records"),
    ]
    for body in bodies:
        assert_allclose(numbers(ask(body)["predictions"]), expected, rtol=1e-9)
        rows = json.loads(body) if isinstance(body, str) else body
        alone = [ask([row])["predictions"][0] for row in rows[::100]]
        assert_allclose(numbers(alone), expected[::100], rtol=1e-9)


def test_a_model_with_smooth_terms(fit, command, rng):
    frame = pd.DataFrame({"x": rng.uniform(1, 9, 300), "g": rng.choice(list("abc"), 300)})
    frame.assign(y=np.sin(frame.x) + rng.normal(size=300)).to_csv("data.csv", index=False)
    ask = fit("data.csv", "--formula", "s(x) + shrunk(g) + log(x)")
    Path("new.csv").write_text("x,g\n2,a\n,z\n")
    answer = ask([{"x": 2, "g": "a"}, {"x": None, "g": "z"}])
    assert_allclose(answer["predictions"], predicted(command, "new.csv")[0], rtol=1e-12)
    with pytest.raises(DataError, match="Row 1: 'x' is -1, but for log"):
        ask([{"x": 2, "g": "a"}, {"x": -1, "g": "a"}])


def test_odd_cells_are_read_and_refused_as_in_a_file(fit, command, rng):
    columns = {
        "cost": rng.uniform(0, 5000, 60).round(2),
        "flag": rng.choice(["true", "false"], 60),
        "day": (pd.Timestamp("2020-01-13") + pd.to_timedelta(np.arange(60), "D")).strftime(
            "%d/%m/%Y"
        ),
        "grade": rng.choice(["1", "2.5", "3", ""], 60),
        "member": rng.choice(["TRUE", "FALSE"], 60),
        "rate": [f"{rate}%" for rate in rng.integers(1, 9, 60)],
        "years": rng.uniform(1, 2, 60),
        "y": rng.poisson(5, 60),
    }
    pd.DataFrame(columns).to_csv("data.csv", index=False)
    options = "--categorical grade --categorical member --missing -999 --missing unknown"
    ask = fit("data.csv", *options.split(), "--family", "poisson", "--exposure", "years")
    rest = {"rate": "5%", "years": 1}
    rows = [
        {"cost": "$1,234.50", "flag": True, "day": "01/02/2020", "grade": 3.0, "member": True},
        {"cost": -999, "flag": "false", "day": 1580515200000, "grade": "2.50", "member": " TRUE"},
        {" COST": "unknown", "flag": None, "day": -999, "grade": 7, "member": False, "more": [1]},
        {"cost": np.nan, "flag": 0, "day": "Feb 3, 2020", "grade": -999},
    ]
    Path("new.csv").write_text(
        "cost,flag,day,grade,member,rate,years\n"
        '"$1,234.50",true,01/02/2020,3,TRUE,5%,1\n'
        "-999,false,2020-02-01,2.50, TRUE,5%,1\n"
        "unknown,,-999,7,FALSE,5%,1\n"
        ',false,"Feb 3, 2020",-999,,5%,1\n'
    )
    expected, warnings = predicted(command, "new.csv")
    answer = ask([row | rest for row in rows])
    assert_allclose(answer["predictions"], expected, rtol=1e-12)
    assert answer["warnings"] == warnings
    assert "'7'" in warnings[0]
    assert "3 in 'cost'" in warnings[-1]

    good = rows[0] | rest | {"cost": 1}
    slope = read_run(Path("model")).estimates.coef[1, 0]
    for bad, message in [
        ({"cost": "lots"}, "Row 5000, column 'cost': 'lots' is not a number"),
        ({"cost": "1,234"}, "Row 5000, column 'cost': '1,234' may .* Send it as a JSON number.$"),
        ({"cost": np.inf}, "Row 5000, column 'cost': Infinity is infinite"),
        ({"cost": 10**400}, "Row 5000, column 'cost': .* is infinite"),
        ({"cost": [1]}, r"Row 5000, column 'cost': \[1\] is not"),
        ({"cost": 1e300 * slope}, "Row 5000: .*overflows"),
        ({"grade": {}}, "Row 5000, column 'grade': {} is not"),
        ({"day": "2020-02-30"}, "Row 5000, column 'day': '2020-02-30' is not a date"),
        *[
            ({"day": number}, f"Row 5000, column 'day': {number} is not clearly milliseconds")
            for number in (1580515200, 1580515200000000, 20200201, 202002011230, 43862, 0)
        ],
        ({"rate": 5}, "Row 5000, column 'rate': 5 may be a percentage or a fraction"),
        ({"years": None}, "Row 5000: the exposure 'years' is missing"),
    ]:
        with pytest.raises(DataError, match=message):
            ask([good] * 5000 + [good | bad])
    with pytest.raises(HTTPException, match="rows at a time"):
        ask([good] + [{}] * 300_000)


def test_the_answer_has_the_form_of_predict(server):
    [strict] = server.predict(instances=[ROW])["predictions"]
    strict["probabilities"] = pytest.approx(strict["probabilities"], abs=1e-12)
    for route in (":records", "/versions/1:records"):
        answer = server.send("POST", route, json.dumps([ROW | {"id": 7}]))
        assert answer == (200, {"predictions": [strict], "warnings": []})
    assert server.send("POST", ":records", "[]") == (200, {"predictions": [], "warnings": []})


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (ROW, "must be an array"),
        ([ROW, 3], "Row 1: 3 is not an object"),
        ([{"area": 1, "built": None}], "Row 0 lacks 'town', which the model needs"),
        ([{"Area": 1, "AREA": 2}], "Row 0: more than one key spells the column 'area'"),
        ([ROW | {"built": "01/02/2003"}], "the day or the month first. Write it like 2024-01-31."),
    ],
)
def test_a_bad_body_is_a_400(server, body, message):
    status, answer = server.send("POST", ":records", json.dumps(body))
    assert status == 400
    assert message in answer["error"]


def test_too_long_an_answer_is_a_413(server):
    assert server.send("POST", ":records", json.dumps([ROW] + [{}] * 150_000))[0] == 413


def test_what_bands_pools_and_caps_make_harmless_draws_no_warning(fit, command):
    policies().to_csv("policies.csv", index=False)
    ask = fit("policies.csv", "--formula", f"claims ~ {TARIFF}", "--family", "poisson")
    rows = [{"age": 9000, "make": "new", "power": 1e7}, {"age": 70, "make": "m13", "power": 300}]
    pd.DataFrame(rows).to_csv("new.csv", index=False)
    expected, warnings = predicted(command, "new.csv")
    answer = ask(rows)
    assert not warnings
    assert not answer.get("warnings")
    assert_allclose(answer["predictions"], [expected[1]] * 2, 1e-12)
