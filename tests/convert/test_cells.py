"""A query reads cells of any type as `predict` does, and gives NULL where that would refuse."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.databases import assert_same, assert_scores, is_refused, predicted, quoted
from tfregress import LinearClassifier, LinearRegressor, load
from tfregress.errors import SettingError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

AWKWARD = ["o'hare", 'a"; --', "back\\slash\\", "100%s", "two\nlines", "?", ":x", "$1", "Zoë", "/*"]


def model_of(values):
    """Fit a line through some values of `x`, or a mean for each, that gives 0, 1, 2 and so on."""
    return LinearRegressor().fit(pd.DataFrame({"x": values}), np.arange(len(values)))


def assert_cells(database, model, kind, cells, expected):
    database.load_cells(kind, cells)
    found = database.score(model)["prediction"].astype(float)
    assert_allclose(found, np.array(expected, float), atol=1e-9, err_msg=kind)


def test_numbers_of_any_type(database):
    model = model_of([0.0, 4, 8])
    assert_cells(database, model, "INTEGER", [1, 2_000_000_001, "NULL"], [0.25, 500_000_000.25, 1])
    assert_cells(database, model, "DECIMAL(6, 2)", [0.01, -3], [0.0025, -0.75])
    assert_cells(database, model, "BOOLEAN", ["TRUE", "FALSE", "NULL"], [0.25, 0, 1])
    assert_cells(database, model, "DOUBLE PRECISION", ["'NaN'", "'Infinity'", 2], [1, None, 0.5])
    text = ["'2'", "' -1.5e1 '", "''", "'N/A'", "'abc'", "'12 kg'", "'1,200'"]
    assert_cells(database, model, "TEXT", text, [0.5, -3.75, 1, 1, None, None, None])


def test_dates_of_any_type_whatever_the_zone_of_the_session(database):
    model = model_of(pd.to_datetime(["2024-02-28", "2024-02-29", "2024-03-01"]))
    if database.dialect != "sqlite":
        database.run("SET TimeZone = 'Asia/Tokyo'")
    if database.dialect == "postgres":
        database.run("SET DateStyle = 'German'")
    assert_cells(database, model, "DATE", ["'2024-03-02'", "'1969-12-31'"], [3, -19782])
    assert_cells(database, model, "TIMESTAMP", ["'2024-02-28 06:00:00'", "NULL"], [0.25, 1])
    assert_cells(database, model, "TIMESTAMPTZ", ["'2024-02-28 08:00:00+02:00'"], [0.25])
    text = {
        "2024-03-02": 3,
        "2024-03": 2,
        "2024-13": None,
        "2024-02-28T12:00": 0.5,
        "2024-02-28T06:00:00Z": 0.25,
        "2024-02-28 01:00:00.864-05:00": 0.25001,
        "": 1,
        "01/02/24": None,
        "now": None,
        "20240228.5": None,
    }
    assert_cells(database, model, "TEXT", [f"'{cell}'" for cell in text], list(text.values()))
    assert_cells(database, model, "INTEGER", [2460000], [None])
    if database.dialect != "postgres":  # There it is an error.
        assert_cells(database, model, "TEXT", ["'2024-02-30'"], [None])


def test_levels_that_are_stored_as_numbers_or_booleans(database):
    model = model_of(pd.Categorical([1e-5, 2.5, 3, 10, None]))
    assert_cells(database, model, "INTEGER", [3, 10, 1, "NULL"], [2, 3, 2, 4])
    assert_cells(database, model, "DOUBLE PRECISION", [10, 2.5, 1e-5, "'NaN'"], [3, 1, 0, 4])
    assert_cells(database, model, "DECIMAL(6, 2)", [10, 2.5, 100], [3, 1, 2])
    assert_cells(database, model, "TEXT", ["'10.0'", "'010'", "'100'"], [3, 2, 2])
    model = model_of(pd.Categorical([False, True, None]))
    assert_cells(database, model, "BOOLEAN", ["FALSE", "TRUE", "NULL"], [0, 1, 2])


def test_the_other_spellings_of_a_level(database):
    model = model_of(["EU", "eu", " padded", "Zoë", "New York", None, "NA"])
    cells = [
        " EU",
        "eu\r\n",
        "Eu",
        " padded",
        "padded",
        "Zoe\u0308",
        "New\xa0York",
        "N/A",
        "NA",
        "",
    ]
    assert_scores(database, model, pd.DataFrame({"x": cells}))


def test_a_collation_that_ignores_case_does_not_merge_levels(database):
    model = model_of([*"abcdefghijABCDEFGHIJ"])
    kind = 'TEXT COLLATE "und-x-icu"' if database.dialect == "postgres" else "TEXT COLLATE NOCASE"
    assert_cells(database, model, kind, ["'a'", "'j'", "'A'", "'J'"], [0, 9, 10, 19])


@pytest.mark.usefixtures("no_saved_model", "no_figures")
def test_the_users_codes_for_a_missing_value(engine, command, rng):
    days = pd.date_range("2024-01-01", periods=60)
    frame = pd.DataFrame({"a": rng.normal(size=60), "g": list("pqr") * 20, "d": days})
    frame.loc[::7, ["a", "g", "d"]] = -999, "unknown", pd.Timestamp("1900-01-01")
    frame.assign(y=rng.normal(size=60)).to_csv("coded.csv", index=False)
    codes = ["--missing=-999", "--missing=unknown", "--missing=1900-01-01"]
    command("fit", "coded.csv", "--formula", "y ~ a + missing(a) + g + d", *codes)
    model = load("saved_models/coded")
    assert_same(engine.score(model, frame), predicted(model, frame.mask(frame.a == -999, axis=0)))


def test_a_row_that_predict_would_refuse_has_no_answer(engine, rng):
    frame = pd.DataFrame(rng.uniform(1, 2, (50, 4)), columns=["a", "b", "c", "years"])
    model = LinearRegressor(family="poisson", exposure="years", formula="log(a) + sqrt(b) + c")
    model.fit(frame, rng.poisson(np.exp(frame.c)))
    refused = [("a", 0), ("b", -1), ("c", 1e4), ("c", np.inf), ("years", 0), ("years", np.nan)]
    rows = frame[:8].copy()
    for row, (name, value) in enumerate([*refused, ("b", 0), ("c", -1e4)]):
        rows.loc[row, name] = value
    answers = engine.score(model, rows)
    assert is_refused(answers) == [True] * 6 + [False] * 2
    assert_same(answers[6:], predicted(model, rows[6:]))


def test_a_refused_row_has_no_class(engine):
    x = pd.DataFrame({"x": [1.0, 2, 3, 4, 5, 6]})
    for labels in ("aaabbb", "aabbcc"):
        model = LinearClassifier(formula="log(x)").fit(x, list(labels))
        if engine.dialect == "onnx":
            with pytest.raises(Exception, match="a row has a value that the model refuses"):
                engine.score(model, x - 1)
        else:
            assert is_refused(engine.score(model, x - 1)) == [True] + [False] * 5


def test_names_levels_and_classes_stay_text(engine, rng):
    frame = pd.DataFrame({name: rng.choice(AWKWARD, 80) for name in AWKWARD[:2]})
    frame[[*AWKWARD[2:], "prediction", "source", "select"]] = rng.normal(size=(80, 11))
    assert_scores(engine, LinearClassifier().fit(frame, np.resize(AWKWARD[:5], 80)), frame)


def test_a_qualified_table_and_its_kept_columns(database):
    schema, table = 'my "own"', "o'hare.2024; --"
    attach = "ATTACH ':memory:' AS" if database.dialect == "sqlite" else "CREATE SCHEMA"
    database.run(f"{attach} {quoted(schema)}")
    name = f"{quoted(schema)}.{quoted(table)}"
    database.run(f'CREATE TABLE {name} AS SELECT 7 AS "Key No", 8 AS x')
    model = model_of([0.0, 4, 8])
    sql = model.to_sql(f"{schema}.{quoted(table)}", database.dialect, keep=["Key No", "x"])
    database.run(f"CREATE TEMPORARY VIEW scores AS {sql}")
    (answer,) = database.read("SELECT * FROM scores").to_dict("records")
    assert answer == {"Key No": 7, "x": 8, "prediction": pytest.approx(2)}


def test_a_column_that_the_table_lacks_is_an_error_and_not_text(database):
    with pytest.raises(Exception, match=r"(?i)column"):
        database.score(model_of(["x", "y"]), pd.DataFrame({"other": ["x"]}))


def test_columns_that_differ_only_in_case(engine, rng):
    frame = pd.DataFrame(rng.normal(size=(9, 2)), columns=["age", "Age"])
    model = LinearRegressor().fit(frame, rng.normal(size=9))
    if engine.dialect in ("postgres", "onnx"):
        assert_scores(engine, model, frame)
    else:
        with pytest.raises(SettingError, match="'age' and 'Age' are one column"):
            model.to_sql("rows", engine.dialect)


def test_a_level_with_a_decimal_comma(database):
    model = model_of(pd.Categorical([1.5, 2, 7]))
    predictor = model.run_.predictor
    predictor = replace(predictor, schema=replace(predictor.schema, decimal=","))
    model.run_ = replace(model.run_, predictor=predictor)
    assert_scores(database, model, pd.DataFrame({"x": ["1,50", "7,0", "1.5", "7,5"]}))
