"""The choice of mode and device, and how often the loop traces."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from tensorflow.python.framework import kernels

from tests.processes import ROOT, python
from tests.training.models import flat, line, network, numpy_descent, plain, regression
from tfregress import batches, train
from tfregress.layers import Affine, ElasticNet, Polynomial, Standardize

pytestmark = pytest.mark.slow


class Calling(keras.layers.Layer):
    def __init__(self, function):
        super().__init__(dtype="float64")
        self.function = function

    def call(self, x):
        return self.function(x)

    def compute_output_shape(self, shape):
        return shape


def through_numpy(x):
    return tf.ensure_shape(tf.numpy_function(np.copy, [x], x.dtype), x.shape)


def with_noise(x):
    return x + 0 * tf.random.normal(tf.shape(x), dtype=x.dtype)


@pytest.mark.parametrize(
    ("function", "epochs", "mode"),
    [
        (tf.identity, 3, "graph"),
        (tf.identity, 900, "xla"),
        (through_numpy, 900, "graph"),
        (with_noise, 900, "graph"),
    ],
)
def test_auto_compiles_only_what_it_can_and_what_pays(rng, function, epochs, mode):
    x, y = regression(rng)
    model = keras.Sequential([Calling(function), line()])
    run = train(model, batches(x, y, 20, shuffle=False), "mse", keras.optimizers.SGD(2**-6), epochs)
    assert run.mode == mode
    assert_allclose(
        flat(model),
        numpy_descent(batches(x, y, 20, shuffle=False), 2**-6, min(epochs, 200))[0],
        1e-9,
    )


@pytest.mark.parametrize("mode", ["graph", "xla"])
@pytest.mark.parametrize("make", [batches, plain], ids=["batches", "dataset"])
def test_a_longer_run_traces_the_step_no_more_often(rng, make, mode):
    def traces(epochs):
        calls, model = [], line()

        def step(x, y):
            calls.append(x.shape)
            return tf.reduce_mean(model(x))

        data, held = make(*regression(rng), 20), batches(*regression(rng), 7)
        train(
            model,
            data,
            "mse",
            "sgd",
            epochs,
            step=step,
            validation=held,
            validate_every=3,
            mode=mode,
        )
        return len(calls)

    assert traces(1) == traces(20) == 1


@pytest.mark.parametrize(
    ("rows", "columns", "units", "steps", "suits"),
    [
        (20, 13, 1, 10**6, False),
        (97, 1, 1, 10**4, False),
        (100, 784, 10, 27_500, True),
        (5000, 400, 10, 10**4, True),
        (100, 784, 10, 50, False),
    ],
)
def test_only_large_steps_of_long_runs_go_to_a_gpu(rows, columns, units, steps, suits):
    data = batches(np.zeros((rows, columns)), np.zeros((rows, units)))
    work = train(line(units), data, "mse", "sgd")._trainer.work
    assert (
        2 <= work.arithmetic / (rows * columns * units) < 12
    )  # The two products, and a little more.
    assert work.suits_a_gpu(steps) == suits


ON_ANOTHER_DEVICE = """
    import os, keras, numpy as np, tensorflow as tf, tfregress
    tf.config.set_logical_device_configuration(
        tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
    )
    from tests.training.models import flat, network, regression

    x, y = regression(np.random.default_rng(0), dtype=np.float32)

    def fit(**options):
        model, seen = network(), []
        where = lambda *_: seen.append(model.weights[0].value.device[-5:])
        run = tfregress.train(
            model, tfregress.batches(x, y, 20), "mse", "adam", 3, metrics=["mae"],
            validation=tfregress.batches(x, y), **options,
            callbacks=[keras.callbacks.LambdaCallback(on_epoch_end=where)],
        )
        assert abs(run.evaluate()["loss"] - run.scores["val_loss"]) < 1e-4
        print(seen[0], model.weights[0].value.device[-5:])
        return flat(model)

    expected = fit()
    for mode in ("graph", "xla"):
        np.testing.assert_allclose(fit(device="cpu:1", mode=mode), expected, atol=1e-5)
    print(tf.random.normal([2]).shape, os.environ["TF_FORCE_GPU_ALLOW_GROWTH"])
"""


def test_variables_visit_the_chosen_device_and_come_back():
    printed = python(ON_ANOTHER_DEVICE, cwd=ROOT).stdout.splitlines()
    assert printed == ["CPU:0 CPU:0", "CPU:1 CPU:0", "CPU:1 CPU:0", "(2,) true"]


def test_a_recurrent_layer_counts_for_each_of_its_steps(rng):
    def run(length):
        model = keras.Sequential([keras.layers.SimpleRNN(4), keras.layers.Dense(1)])
        data = batches(rng.normal(size=(8, length, 2)).astype("float32"), np.zeros(8))
        return train(model, data, "mse", "sgd", 200)

    short, long = run(2), run(40)
    assert 10 < long._trainer.work.arithmetic / short._trainer.work.arithmetic < 40
    assert (short.mode, long.mode) == ("graph", "xla")


def test_dropout_draws_what_keras_draws_however_long_the_run(rng):
    x, y = regression(rng, 8, dtype=np.float32)
    ours, theirs = network(dropout=0.3), network(dropout=0.3)
    train(ours, batches(x, y), "mse", keras.optimizers.SGD(1e-3), 2000)
    theirs.compile(keras.optimizers.SGD(1e-3), "mse", steps_per_execution=2000)
    theirs.fit(batches(x, y).repeat(), steps_per_epoch=2000, shuffle=False, verbose=0)
    assert_allclose(flat(ours), flat(theirs), atol=1e-5)


def lacks_a_gpu_kernel(node):
    def takes_its_types(kernel):
        return all(
            node.attr[rule.name].type in rule.allowed_values.list.type
            for rule in kernel.constraint
            if node.attr[rule.name].type
        )

    registered = kernels.get_registered_kernels_for_op(node.op).kernel
    return not any(k.device_type in ("GPU", "DEFAULT") and takes_its_types(k) for k in registered)


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build lists no GPU kernels")
@pytest.mark.parametrize("pixels", [np.float64, np.uint8])
@pytest.mark.parametrize("loss", ["mse", keras.losses.SparseCategoricalCrossentropy(True)])
def test_each_operation_has_a_gpu_kernel_for_its_types(loss, pixels):
    affine = Affine(1 if loss == "mse" else 3, kernel_regularizer=ElasticNet(0.1, 0.5))
    data = batches(np.ones((5, 2), pixels), np.ones(5, np.int32), 2)
    model = keras.Sequential([Standardize(), Polynomial(2), affine])
    program = train(model, data, loss, "sgd", mode="graph")._trainer.program
    (loop,) = program.loops["arrays"].traces.values()
    nodes = [node for part in loop.graph.as_graph_def().library.function for node in part.node_def]
    assert "MatMul" in {node.op for node in nodes}
    assert {
        node.op for node in nodes if "CPU" not in node.device and lacks_a_gpu_kernel(node)
    } == set()


def test_the_kernel_check_sees_types():
    gather = tf.function(lambda rows: tf.gather(rows, [0]))
    for dtype in (tf.uint8, tf.float64) * tf.test.is_built_with_cuda():
        graph = gather.get_concrete_function(tf.TensorSpec([2], dtype)).graph
        assert lacks_a_gpu_kernel(graph.get_operation_by_name("GatherV2").node_def) == (
            dtype == tf.uint8
        )


def test_tensorflows_own_switch_runs_the_loop_eagerly(rng):
    model, seen = line(), []
    tf.config.run_functions_eagerly(True)
    try:
        step = lambda x, y: seen.append(x.numpy()) or tf.constant(0.0)  # noqa: E731
        train(
            model,
            batches(x := rng.normal(size=(4, 1)), x, 2, shuffle=False),
            "mse",
            "sgd",
            step=step,
        )
    finally:
        tf.config.run_functions_eagerly(False)
    assert_array_equal(np.concatenate(seen), x)
