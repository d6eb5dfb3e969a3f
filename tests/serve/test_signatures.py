"""Signatures other than the shared server's, answered in this process to save starting more."""

import asyncio
import json
import math

import numpy as np
import pytest
import tensorflow as tf
from starlette.requests import Request

from tfregress import LinearClassifier
from tfregress.errors import RunFolderError
from tfregress.serve.routes import SLICE_VALUES, respond
from tfregress.serve.watcher import Watcher


def echo(folder, dtype, shape=(None,), signature="serving_default"):
    function = tf.function(lambda x: {"prediction": x}, autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec(shape, dtype))
    tf.saved_model.save(tf.Module(), folder, signatures={signature: concrete})
    return Watcher(folder)


async def send(watcher, **request):
    async def receive():
        return {"type": "http.request", "body": json.dumps(request).encode()}

    path = f"/v1/models/{watcher.name}:predict"
    scope = {"type": "http", "method": "POST", "path": path, "headers": []}
    return json.loads((await respond(watcher, Request(scope, receive))).body)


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
        ({"dtype": tf.float32}, "input x is not float64 or string"),
        ({"dtype": tf.float64, "shape": [None, None]}, "one free axis"),
        ({"dtype": tf.float64, "signature": "other"}, "no signature serving_default"),
    ],
)
def test_a_foreign_signature_is_refused_at_loading(tmp_path, options, message):
    with pytest.raises(RunFolderError, match=message):
        echo(tmp_path, **options)
