"""The command and the two methods: what they write, and what they refuse."""

import io
import json
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import sqlglot
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.databases import assert_same, assert_scores, in_memory, perturbed, predicted
from tests.processes import ROOT, python
from tfregress import LinearClassifier, LinearRegressor, TFRegressWarning
from tfregress.convert.dialects import Dialect
from tfregress.convert.probes import Probes
from tfregress.convert.program import ScoringProgram
from tfregress.convert.sql import query
from tfregress.errors import SettingError
from tfregress.families.gaussian import Gaussian
from tfregress.terms.term import Term

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::tfregress.TFRegressWarning")]

HOUSES = ROOT / "saved_models/house_prices"
CLASSIFIER = ROOT / "tests/export/format_2/classifier"
NEW = ROOT / "tests/export/format_1/new.csv"


def test_the_query_gives_what_the_command_predict_writes(command):
    rows = pd.read_csv(NEW).reset_index(names="id")
    rows.to_csv("rows.csv", index=False)
    expected = command("predict", CLASSIFIER, "rows.csv", "--keep", "id").out
    options = "--to", "sql", "--dialect", "sqlite", "--table", "rows", "--keep", "id"
    sql = command("convert", CLASSIFIER, *options).out
    database = in_memory("sqlite")
    database.load(rows)
    pd.testing.assert_frame_equal(database.read(sql), pd.read_csv(io.StringIO(expected)))
    command("convert", CLASSIFIER, *options, "--out", "score.sql")
    assert Path("score.sql").read_text("utf-8") == sql


def test_the_table_and_the_file_take_the_models_name(command):
    assert 'FROM "house_prices"' in command("convert", HOUSES / "1", "--to", "sql").out
    assert "house_prices.onnx" in command("convert", HOUSES, "--to", "onnx").err
    onnx.checker.check_model("house_prices.onnx", full_check=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--to", "sql", "--dialect", "nosuch"], "tested ones are duckdb, postgres, sqlite"),
        (["--to", "sql", "--table", "a..b"], "must be a name such as"),
        (["--to", "sql", "--keep", "Prediction"], "answers have a column of that name"),
        (["--to", "sql", "--keep", "id", "--keep", "ID"], "answers have a column of that name"),
        (["--to", "sql", "--keep", ""], "give the name of a column"),
        (["--to", "onnx", "--dialect", "sqlite"], "--dialect applies only to --to sql"),
        (["--to", "onnx", "--out", "absent/model.onnx"], "Cannot write absent"),
        (["--to", "onnx", "--out", "."], "not a plain file"),
        (["--to", "onnx", "--out", HOUSES / "1/model.onnx"], "never changes"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(command, options, message):
    assert message in " ".join(command("convert", HOUSES, *options, fails=True).err.split())
    assert not list(Path().iterdir())


def test_without_the_extra_it_says_how_to_install_it(command, monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    for to in ("sql", "onnx"):
        assert "pip install '.[convert]'" in command("convert", HOUSES, "--to", to, fails=True).err


def test_converting_imports_neither_tensorflow_nor_scikit_learn(tmp_path):
    script = """
        import sys
        from tfregress.cli.convert import Format, convert
        from pathlib import Path
        for to in (Format.SQL, Format.ONNX):
            convert(Path(sys.argv[1]), to, Path(sys.argv[2]))
        print({"tensorflow", "keras", "sklearn"} & set(sys.modules))
    """
    assert python(script, CLASSIFIER, tmp_path / "model").stdout.strip() == "set()"


def test_the_graph_runs_where_tfregress_and_tensorflow_cannot_be_imported(table, tmp_path):
    model = LinearRegressor(formula="log(price) ~ s(a, by=g) + b").fit(table)
    script = """
        import json, sys
        sys.modules.update(dict.fromkeys(["tfregress", "tensorflow", "keras", "onnx"]))
        import numpy as np, onnxruntime
        feed = {name: np.array(cells) for name, cells in json.load(sys.stdin).items()}
        print(onnxruntime.InferenceSession(sys.argv[1]).run(["prediction"], feed)[0].tolist())
    """
    rows = json.dumps(table[["a", "g", "b"]].to_dict("list"))
    done = python(script, model.to_onnx(tmp_path / "model.onnx"), input=rows)
    assert_allclose(json.loads(done.stdout), model.predict(table), rtol=1e-9)


def test_the_graph_has_the_inputs_and_outputs_of_the_saved_model(table, tmp_path):
    import tensorflow as tf

    rows = table[["a", "g", "b"]].set_axis(["área (m²)", "class", "unused"], axis=1)
    model = LinearClassifier().fit(rows, table.k)
    served = tf.saved_model.load(model.export(tmp_path)).signatures["serving_default"]
    session = onnxruntime.InferenceSession(model.to_onnx(tmp_path / "model.onnx"))
    columns = zip(["area_m2", "column_class", "unused"], rows, strict=True)
    feed = {name: rows[column].to_numpy() for name, column in columns}
    expected = served(**{name: tf.constant(cells) for name, cells in feed.items()})
    assert {output.name for output in session.get_outputs()} == set(expected)
    for found, tensor in zip(session.run(list(expected), feed), expected.values(), strict=True):
        assert found.dtype == tensor.numpy().dtype
        assert_allclose(found, tensor, rtol=1e-9)
    no_rows = session.run(["probabilities"], {name: cells[:0] for name, cells in feed.items()})
    assert_array_equal(no_rows[0].shape, [0, 3])


@pytest.mark.parametrize("dialect", ["bigquery", "mysql", "snowflake", "spark", "trino", "tsql"])
def test_another_dialect_is_written_with_a_warning(table, dialect):
    model = LinearRegressor(formula="price ~ s(a, k=4) + g").fit(table)
    with pytest.warns(TFRegressWarning, match=f"{dialect} is not tested"):
        sql = model.to_sql("sales.rows", dialect)
    assert sqlglot.parse_one(sql, dialect=dialect).named_selects == ["prediction"]


def test_the_plain_sql_of_other_dialects_is_right_in_duckdb(table, rng):
    table["day"] = pd.date_range("2024-01-01", periods=len(table), freq="7h")
    model = LinearRegressor(formula='price ~ s(a, by=g) + season(day, "week")').fit(table)
    rows = perturbed(table, rng)
    database = in_memory("duckdb")
    database.load(rows)
    sql = query(ScoringProgram.of(model.run_.predictor), "rows", Dialect("duckdb"))
    assert_same(database.read(sql), predicted(model, rows))


@dataclass(frozen=True, kw_only=True, eq=False)
class Formless(Term):
    size = 1
    usages = ("formless(a)",)

    @property
    def label(self):
        return f"{self.kind}({self.columns[0]})"

    def names(self, schema):
        return [self.label]

    def values(self, numbers, codes):
        return np.maximum(numbers - 2, 0)


class Elbow(Formless):
    usages = ("elbow(a)",)

    def form(self, numbers, levels, slopes):
        return slopes[0] * (numbers[0] - 2).clip(low=0)


class Mistaken(Formless):
    usages = ("mistaken(a)",)

    def form(self, numbers, levels, slopes):
        return slopes[0] * (numbers[0] - 2).clip(0, 2)


@pytest.fixture(autouse=True)
def _own_terms(monkeypatch):
    """Other tests list the known terms, so these are known only here."""
    for kind in (Formless, Elbow, Mistaken):
        monkeypatch.setitem(Term.kinds, kind.kind, kind)


for _kind in (Formless, Elbow, Mistaken):
    del Term.kinds[_kind.kind]


def test_every_built_in_term_has_a_form():
    ours = [kind for kind in Term.kinds.values() if kind.__module__.startswith("tfregress.")]
    assert [kind for kind in ours if kind.form is Term.form] == []


def test_a_new_term_needs_one_method_for_both(engine, table):
    assert_scores(engine, LinearRegressor(formula="price ~ elbow(a) + g").fit(table), table)


@pytest.mark.parametrize(
    ("term", "message"),
    [("formless", r"formless\(a\) cannot be converted"), ("mistaken", "differs from predict")],
)
def test_a_term_without_a_form_or_with_a_wrong_one_is_refused(table, tmp_path, term, message):
    model = LinearRegressor(formula=f"price ~ {term}(a) + g").fit(table)
    for dialect in ("duckdb", "sqlite", "postgres"):
        with pytest.raises(SettingError, match=message):
            model.to_sql("rows", dialect)
    (tmp_path / "model.onnx").write_text("as it was")
    with pytest.raises(SettingError, match=message):
        model.to_onnx(tmp_path / "model.onnx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["as it was"]


def with_family(model, family):
    model.run_ = replace(model.run_, predictor=replace(model.run_.predictor, family=family))
    return model


def test_a_users_family_is_converted_by_its_link_unless_it_has_its_own_mean(table):
    class Share(Gaussian):
        link = "logit"

    class Squared(Gaussian):
        def mean(self, eta):
            return eta**2

    model = LinearRegressor(formula="price ~ a + g").fit(table)
    assert_scores(in_memory("sqlite"), with_family(model, Share()), table)
    with pytest.raises(SettingError, match="defines its own mean"):
        with_family(model, Squared()).to_sql("rows")


def test_a_keras_network_is_refused(command):
    import keras

    from tfregress import batches, train

    network = keras.Sequential([keras.Input([2]), keras.layers.Dense(1)])
    network.compile("sgd", "mse")
    train(network, batches(np.ones((4, 2)), np.ones(4)), epochs=1).export("network")
    assert "holds a Keras model" in command("convert", "network", "--to", "sql", fails=True).err


def test_a_model_with_a_network_is_refused(table, tmp_path):
    model = LinearRegressor(formula="price ~ a + g", network=True).fit(table)
    with pytest.raises(SettingError, match="with a network cannot be written as SQL"):
        model.to_sql("rows")
    with pytest.raises(SettingError, match="with a network cannot be written as ONNX"):
        model.to_onnx(tmp_path / "model.onnx")


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=6)


@settings(max_examples=10)
@given(
    st.lists(TEXT, min_size=2, max_size=30, unique=True),
    st.lists(st.floats(-1e6, 1e6, allow_subnormal=False), min_size=1, max_size=30, unique=True),
)
def test_any_levels_and_any_edges(levels, numbers):
    edges = np.unique(numbers)
    x = np.concatenate([edges, np.nextafter(edges, -np.inf), edges + 1, [-2e6] * 30])
    frame = pd.DataFrame({"x": x, "g": pd.Categorical(np.resize(np.array(levels, object), len(x)))})
    spelled = ", ".join(np.format_float_positional(edge, trim="-") for edge in edges)
    model = LinearRegressor(formula=f"bands(x, {spelled}) + g", alpha=0.1)
    model.fit(frame, np.arange(len(x)) % 7)
    for dialect in ("duckdb", "sqlite"):
        assert_scores(in_memory(dialect), model, frame.astype({"g": "str"}))


def test_the_check_tries_a_new_level_and_a_gap_however_many_levels_there_are(rng):
    codes = pd.DataFrame({"code": [f"c{at}" for at in range(12_000)] * 2})
    predictor = LinearRegressor().fit(codes, rng.normal(size=len(codes))).run_.predictor
    tried = Probes.of(predictor, ScoringProgram.of(predictor)).rows["code"]
    assert set(tried) - set(codes["code"]) == {"", "a new level"}
