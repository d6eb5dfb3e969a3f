"""Signatures other than the shared server's, answered in this process to save starting more."""

import asyncio
import json
import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from starlette.requests import Request

from tfregress import LinearClassifier
from tfregress.errors import RunFolderError
from tfregress.serve.answer import SLICE_VALUES
from tfregress.serve.routes import Routes
from tfregress.serve.watcher import Watcher

pytestmark = pytest.mark.slow


def echo(folder, dtype, shape=(None,), signature="serving_default", body=lambda x: {"y": x}):
    function = tf.function(body, autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec(shape, dtype))
    tf.saved_model.save(tf.Module(), folder, signatures={signature: concrete})
    return Watcher(folder)


async def send(watcher, **request):
    async def receive():
        return {"type": "http.request", "body": json.dumps(request).encode()}

    path = f"/v1/models/{watcher.name}:predict"
    scope = {"type": "http", "method": "POST", "path": path, "query_string": b"", "headers": []}
    return json.loads((await Routes(watcher).respond(Request(scope, receive))).body)


def ask(watcher, **request):
    return asyncio.run(send(watcher, **request))


@pytest.fixture(scope="module")
def matrix(matrix_model):
    return Watcher(matrix_model)


def test_every_float64_comes_back_exactly(tmp_path, rng):
    edges = [5e-324, 1.7976931348623157e308, -0.0, 3.0, math.nan, math.inf, -math.inf]
    numbers = edges + np.frombuffer(rng.bytes(80_000)).tolist()
    answer = ask(echo(tmp_path, tf.float64), instances=numbers)
    assert repr(answer) == repr({"predictions": numbers})


def test_one_text_input_takes_bare_strings_and_base64(tmp_path):
    watcher = echo(tmp_path, tf.string)
    sent, expected = [{"b64": "aGk="}, '面"\0', ""], ["hi", '面"\0', ""]
    assert ask(watcher, instances=sent) == {"predictions": expected}
    assert ask(watcher, inputs=sent) == {"outputs": expected}


def test_one_input_may_go_with_or_without_its_name(matrix, regressor, rng):
    X = rng.normal(size=(4, 3))
    rows, expected = X.tolist(), pytest.approx(regressor.predict(X), rel=0, abs=1e-12)
    assert ask(matrix, instances=rows) == {"predictions": expected}
    assert ask(matrix, instances=[{"features": row} for row in rows]) == {"predictions": expected}
    assert ask(matrix, inputs=rows) == {"outputs": expected}
    assert ask(matrix, inputs={"features": rows}) == {"outputs": expected}


@pytest.mark.parametrize(
    "rows",
    [[1, 2, 3], [[1, 2]], [[1, 2, 3], [1, 2]], [[[1, 2, 3]]], [[1, 2, 3], {"features": [1, 2, 3]}]],
)
@pytest.mark.parametrize("form", ["instances", "inputs"])
def test_a_matrix_of_the_wrong_shape_is_refused(matrix, form, rows):
    assert '"features" needs a list of 3 values' in ask(matrix, **{form: rows})["error"]


@pytest.mark.parametrize("labels", [[-1, 1], [False, True]])
def test_labels_keep_their_type(tmp_path, labels):
    model = LinearClassifier().fit([[0.0], [1.0], [2.0], [3.0]], np.repeat(labels, 2))
    outputs = ask(Watcher(model.export(tmp_path)), inputs=[[0], [3]])["outputs"]
    assert repr(outputs["prediction"]) == repr(outputs["classes"][0]) == repr(labels)


def test_a_small_request_overtakes_a_large_one(matrix):
    async def race():
        sizes = (SLICE_VALUES, 1)
        tasks = [asyncio.create_task(send(matrix, inputs=[[1, 2, 3]] * size)) for size in sizes]
        return [len((await task)["outputs"]) for task in asyncio.as_completed(tasks)]

    assert asyncio.run(race()) == [1, SLICE_VALUES]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dtype": tf.complex64}, "x is not a dense tensor of real numbers"),
        ({"dtype": tf.float64, "signature": "other"}, "no signature serving_default"),
    ],
)
def test_a_signature_that_json_cannot_express_is_refused_at_loading(tmp_path, options, message):
    with pytest.raises(RunFolderError, match=message):
        echo(tmp_path, **options)


def test_an_integer_past_2_to_the_53_is_rounded_to_a_float(tmp_path):
    sent = [2**53 + 1, -(2**63), 10**30]
    assert ask(echo(tmp_path, tf.float64), inputs=sent) == {"outputs": list(map(float, sent))}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_integers_are_exact_and_checked_for_range(tmp_path, dtype):
    watcher, low, high = echo(tmp_path, dtype), np.iinfo(dtype).min, np.iinfo(dtype).max
    assert repr(ask(watcher, instances=[low, high])) == repr({"predictions": [low, high]})
    for bad in (low - 1, high + 1, 1.0, True, "1"):
        message = f"an integer from {low} to {high}, but got {json.dumps(bad)}"
        assert message in ask(watcher, instances=[0, bad])["error"]


@pytest.mark.parametrize(("dtype", "too_large"), [("float32", 1e39), ("float16", 70_000)])
def test_narrow_floats_are_rounded_but_never_overflow(tmp_path, dtype, too_large):
    watcher, sent = echo(tmp_path, dtype), [0.1, 3, -math.inf, 1e-60]
    assert ask(watcher, inputs=sent) == {"outputs": np.array(sent).astype(dtype).tolist()}
    assert f"fits {dtype}" in ask(watcher, inputs=[too_large])["error"]


def test_booleans_take_only_true_and_false(tmp_path):
    watcher = echo(tmp_path, tf.bool)
    assert repr(ask(watcher, inputs=[True, False])) == repr({"outputs": [True, False]})
    assert "true or false, but got 1" in ask(watcher, inputs=[1])["error"]


@pytest.mark.parametrize(
    ("shape", "good", "bad"),
    [
        ((), 1.5, [1.5]),
        ((2, 1), [[1], [2]], [[1]]),
        ((None, None), [[], []], [[1], [1, 2]]),
        ((None, None, 2), [[[1, 2]] * 3], [[[1, 2, 3]]]),
        (None, [[[[1], [2]]]], [[1], 2]),
        ((None, None), [[1]] * 20_000, [[1]] * 19_999 + [[1, 2]]),
    ],
    ids=["scalar", "fixed", "empty", "free", "any rank", "ragged in a late slice"],
)
def test_any_shape_is_taken_and_checked(tmp_path, shape, good, bad):
    watcher = echo(tmp_path, tf.float32, shape)
    assert ask(watcher, inputs=good) == {"outputs": good}
    assert ask(watcher, inputs=bad)["error"].startswith('Input "x" needs a')


def test_a_model_that_looks_across_rows_sees_them_all(tmp_path):
    watcher = echo(tmp_path, tf.float64, body=lambda x: {"y": x - tf.reduce_mean(x)})
    sent = np.arange(3.0 * SLICE_VALUES)
    assert ask(watcher, inputs=sent.tolist()) == {"outputs": (sent - sent.mean()).tolist()}


def test_an_output_without_rows_needs_the_column_form(tmp_path):
    watcher = echo(tmp_path, tf.int32, body=lambda x: {"x": x, "sum": tf.reduce_sum(x)})
    assert ask(watcher, inputs=[1, 2]) == {"outputs": {"x": [1, 2], "sum": 3}}
    assert 'Send "inputs"' in ask(watcher, instances=[1, 2])["error"]


def test_a_lone_string(tmp_path):
    assert ask(echo(tmp_path, tf.string, ()), inputs="é") == {"outputs": "é"}


def test_bytes_come_back_as_base64_if_the_name_says_so(tmp_path):
    sent = [{"b64": "/9j/"}]
    named = echo(tmp_path / "a", tf.string, body=lambda x: {"image_bytes": x})
    assert ask(named, instances=sent) == {"predictions": sent}
    assert "not UTF-8" in ask(echo(tmp_path / "b", tf.string), instances=sent)["error"]


def test_a_keras_export_of_images_of_any_size(tmp_path, rng):
    layers = keras.layers
    model = keras.Sequential(
        [
            keras.Input((None, None, 3), dtype="uint8"),
            layers.Rescaling(1 / 255),
            layers.Conv2D(4, 3),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
            layers.GlobalAveragePooling2D(),
        ]
    )
    model.export(str(tmp_path / "photos" / "3"), verbose=False)
    watcher = Watcher(tmp_path / "photos")
    assert (watcher.name, watcher.current.number) == ("photos", 3)
    for shape, signature in [((2, 5, 4, 3), "serve"), ((30, 16, 16, 3), "")]:
        images = rng.integers(0, 256, shape, np.uint8)
        answer = ask(watcher, instances=images.tolist(), signature_name=signature)
        np.testing.assert_allclose(answer["predictions"], model(images), atol=1e-5)
    assert list(ask(watcher, instances=[[[[1, 2]]]])) == ["error"]


def test_a_keras_export_with_named_inputs_and_outputs(tmp_path, rng):
    inputs = {"words": keras.Input((None,), dtype="int32"), "size": keras.Input((2,))}
    meaning = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(9, 2)(inputs["words"]))
    outputs = {"meaning": meaning, "score": keras.layers.Dense(1)(meaning + inputs["size"])}
    for name, tensor in inputs.items():
        tensor.name = name
    model = keras.Model(inputs, outputs)
    model.export(str(tmp_path), verbose=False)
    watcher = Watcher(tmp_path)
    x = {"words": rng.integers(0, 9, (2000, 4)), "size": rng.normal(size=(2000, 2))}
    columns = {name: cells.tolist() for name, cells in x.items()}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    by_column, by_row = ask(watcher, inputs=columns), ask(watcher, instances=rows)
    for name, expected in model(x).items():
        np.testing.assert_allclose(by_column["outputs"][name], expected, atol=1e-5)
        assert [row[name] for row in by_row["predictions"]] == by_column["outputs"][name]
    assert "not in [0, 9)" in ask(watcher, inputs={"words": [[9]], "size": [[0, 0]]})["error"]
